"""Each way of computing a layer equals its definition."""

import lab as B
import numpy as np
import pytest
import scipy.signal

from neuralprocesses import ops
from neuralprocesses.ops import winograd
from neuralprocesses.torch import layers

from .backends import BACKENDS
from .helpers import build, close, task, total_loglik

TORCH = BACKENDS["torch"]


def correlate(x, weight, bias, stride):
    kernels = np.moveaxis(weight, 1, -1)
    z = [[scipy.signal.correlate(own, kernel, "valid")[..., 0] for kernel in kernels] for own in x]
    return np.moveaxis(z, 1, -1)[(slice(None), *[slice(None, None, stride)] * (x.ndim - 2))] + bias


def layer(rng, shape, kernel):
    sizes = shape, (2, shape[-1], *[kernel] * (len(shape) - 2)), (2,)
    return [rng.standard_normal(size) for size in sizes]


@pytest.mark.parametrize("kernel", [3, 4, 5])
@pytest.mark.parametrize("shape", [(2, 11, 7, 3), (3, 90, 6, 2), (1, 6, 7, 5, 2)])
def test_winograd_also_in_halves(rng, monkeypatch, shape, kernel):
    monkeypatch.setattr(winograd, "ENTRIES", 500)
    arrays = layer(rng, shape, kernel)
    close(ops.conv_by_winograd(*map(TORCH.array, arrays)), correlate(*arrays, 1), 2e-5)


@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (5, 1), (5, 2), (6, 2), (5, 3)])
def test_strided_convolutions_in_two_dimensions(backend, rng, kernel, stride):
    arrays = layer(rng, (2, 12, 9, 3), kernel)
    close(ops.conv(*map(backend.array, arrays), stride, 1), correlate(*arrays, stride), 1e-5)


def test_a_large_linear_layer(rng):
    x, weight, bias = (rng.standard_normal(size) for size in [(3, 900, 70), (60, 70), 60])
    assert x.size * len(weight) > layers.LARGE
    close(ops.linear(*map(TORCH.array, (x, weight, bias))), x @ weight.T + bias, 1e-5)


def test_a_large_image_trains_as_with_the_plain_kernels(rng, monkeypatch):
    options = {"dim_x": 2, "points_per_unit": 28, "unet_channels": (64, 64), "unet_strides": (1, 2)}
    model, data, used = build(TORCH.nps, "convgnp", **options), task(rng, 2), set()
    data[2], data[3] = np.tile(data[0], 30), np.tile(data[1], 30)
    model.double().cpu()  # Only there are these kernels used.
    monkeypatch.setattr(layers, "LARGE_IMAGE", np.inf)
    expected = TORCH.gradients(total_loglik, model, *data)
    for name in ("conv_by_winograd", "conv_transpose_by_phase"):
        f = getattr(ops, name)
        monkeypatch.setattr(ops, name, lambda *args, f=f: used.add(f) or f(*args))
    monkeypatch.setattr(layers, "LARGE_IMAGE", 0)
    for name, gradient in TORCH.gradients(total_loglik, model.float(), *data).items():
        close(gradient, expected[name], 2e-3)
    assert len(used) == 2


def test_a_linear_layer_takes_parts_in_place_of_their_concatenation(backend, nps, rng):
    mlp = nps.MLP(5, 2, (4,))
    local, shared = (backend.array(rng.standard_normal(size)) for size in [(2, 2, 6), (2, 3, 1)])
    close(mlp([shared, local]), mlp(B.concat(B.broadcast_to(shared, 2, 3, 6), local, axis=1)))
