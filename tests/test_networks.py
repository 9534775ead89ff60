import numpy as np
import pytest
import scipy.special

from neuralprocesses.networks.field import Field
from neuralprocesses.networks.window import Box, Window

from . import plain
from .helpers import close, numpy, roughen, weights

RESIZE = {"resize_convs": True}
BILINEAR = {**RESIZE, "resize_conv_interp_method": "bilinear"}
UNETS = {
    "default": (1, {"channels": (3, 4, 3, 2)}),
    "mixed": (1, {"channels": (3, 4, 2), "strides": (1, 3, 2), "kernels": (3, (3, 5), 1)}),
    "nearest": (1, {"strides": (3, 2), **RESIZE}),
    "bilinear": (1, {"strides": (3, 2), **BILINEAR}),
    "residual": (1, {"channels": (3, 4, 2), "residual": True}),
    "residual-resized": (1, {"residual": True, "separable": True, **BILINEAR}),
    "separable": (1, {"channels": (3, 4, 2), "separable": True}),
    "2d": (2, {"channels": (3, 2, 2), "strides": (1, 2, 2), "kernels": 3}),
    "2d-separable": (2, {"separable": True, "kernels": 3, **BILINEAR}),
    "3d": (3, {"channels": (2,), "kernels": 3}),
    "3d-separable": (3, {"channels": (2,), "kernels": 3, "separable": True, **BILINEAR}),
}


@pytest.fixture(params=[*UNETS, "convnet", "convnet-residual"])
def network(nps, request):
    if request.param in UNETS:
        dim, options = UNETS[request.param]
        return roughen(nps.UNet(dim, 2, 3, **{"channels": (3, 4), **options}))
    residual = request.param.endswith("residual")
    return roughen(nps.ConvNet(1, 2, 3, 4, 3, kernel=5, separable=residual, residual=residual))


def test_on_an_array_a_network_equals_its_unfused_form(backend, network, rng):
    z = rng.standard_normal((2, 2, *[network.multiple * (2 + i) for i in range(network.dim)]))
    close(network(backend.array(z)), plain.network(network, z))


def test_on_a_lattice_a_network_equals_itself_in_a_far_wider_box(backend, network, rng):
    dim = network.dim
    reach = network.multiple * (network.receptive_field // network.multiple + 3)
    z = rng.standard_normal((1, 2, *range(3, 3 + dim)))
    expected = plain.network(
        network, np.pad(z, [(0, 0)] * 2 + [(reach + 1, reach - 1 - n) for n in z.shape[2:]])
    )
    window = Window(Box((1,) * dim, tuple(1 + n for n in z.shape[2:])).grow(1), period=1)
    field = Field.pack(backend.array(np.pad(z, [(0, 0)] * 2 + [(1, 1)] * dim)), window)

    half = reach // 2 - 1
    wide, off_centre = Box((-half,) * dim, (half,) * dim), Box((half - 3,) * dim, (half,) * dim)
    for wanted, box in [(None, wide), (off_centre, off_centre)]:
        cells = [slice(a + reach, b + reach) for a, b in zip(*box, strict=True)]
        result = np.moveaxis(numpy(network(field, wanted).take(box)), -1, 1)
        close(result, expected[(..., *cells)])


def test_a_unet_takes_any_size_and_any_batch_axes(backend, nps, rng):
    unet = roughen(nps.UNet(1, 2, 3, (4, 4, 4)))
    z = backend.array(rng.standard_normal((2, 3, 2, 13)))
    assert unet(z).shape == (2, 3, 3, 13)
    close(unet(z)[1, 2], unet(z[1, 2]))


@pytest.mark.parametrize(("transposed", "size"), [(False, 4), (True, 16)])
def test_a_strided_block_changes_the_resolution(backend, nps, rng, transposed, size):
    conv = roughen(nps.Conv(1, 2, 3, 3, 2, transposed, activation="relu", residual=True))
    z = rng.standard_normal((1, 2, 8))
    assert conv(backend.array(z)).shape == (1, 3, size)
    close(conv(backend.array(z)), plain.network(conv, z))


@pytest.mark.parametrize(
    ("options", "cells"),
    [({"channels": (8,) * 6}, 445), ({"channels": (8,) * 4, "strides": (1, 2, 2, 2)}, 65)],
)
def test_the_receptive_field_is_known_before_a_call(nps, options, cells):
    assert nps.UNet(1, 2, 2, **options).receptive_field == cells


def test_an_mlp_equals_its_formula(backend, nps, rng):
    mlp = roughen(nps.MLP(3, 2, num_layers=1, width=5, nonlinearity="LeakyReLU"))
    w, z = weights(mlp), rng.standard_normal((4, 2, 3, 6))
    hidden = w["layers.0.weight"] @ z + w["layers.0.bias"][:, None]
    hidden = np.maximum(hidden, 0.01 * hidden)
    close(mlp(backend.array(z)), w["layers.1.weight"] @ hidden + w["layers.1.bias"][:, None])


ACTIVATIONS = {
    "ELU": lambda z: np.where(z > 0, z, np.expm1(z)),
    "GELU": lambda z: z * scipy.special.ndtr(z),
    "SiLU": lambda z: z * scipy.special.expit(z),
    "tanh": np.tanh,
    "sigmoid": scipy.special.expit,
    "softplus": lambda z: np.logaddexp(z, 0),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_equal_their_formulas(backend, nps, name):
    z = np.linspace(-4, 4, 9)
    close(nps.Activation(name)(backend.array(z)), ACTIVATIONS[name](z), 1e-6)


def test_sinusoids_follow_the_coordinates_and_keep_the_other_channels(backend, nps, rng):
    z = rng.standard_normal((2, 3, 5))
    angles = [2 * np.pi * k * z[:, i] / 3 for i in range(2) for k in (1, 2)]
    waves = np.stack([f(angle) for f in (np.sin, np.cos) for angle in angles], axis=1)
    layer = nps.Sinusoids(dim_x=2, num_frequencies=2, period=3)
    close(layer(backend.array(z)), np.concatenate([np.sqrt(2) * z, waves], axis=1))
    close(nps.Sinusoids(num_frequencies=0)(backend.array(z)), z)
    with pytest.raises(ValueError, match="Arrays are"):
        layer(backend.array(z[:, :1]))
