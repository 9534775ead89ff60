"""Patches, tiles and chunks change no result."""

import lab as B
import numpy as np
import pytest

from neuralprocesses import Masked
from neuralprocesses.coders import chunks, readout
from neuralprocesses.distributions import normal
from neuralprocesses.networks import cost
from neuralprocesses.networks.patches import Split

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, same_prediction, total_loglik

TORCH = BACKENDS["torch"]
NETWORKS = {
    "plain": {},
    "2-d": {"dim_x": 2, "dim_yc": (1, 2), "points_per_unit": (8, 6)},
    "3-d": {"dim_x": 3, "unet_channels": (2, 2, 2), "unet_kernels": 3, "points_per_unit": 3},
    "strides": {"unet_strides": (1, 3, 2), "unet_kernels": (3, (5, 3), 7)},
    "resizing": {"unet_resize_convs": True, "unet_resize_conv_interp_method": "bilinear"},
    "residual": {"conv_arch": "unet-res-sep", "unet_resize_convs": True},
    "convnet": {"conv_arch": "conv", "conv_receptive_field": 2, "conv_channels": 3},
}


def sparse_task(rng, dims, width=6):
    contexts = [points(rng, 4, dims.x, channels) for channels in dims.yc]
    contexts[0][1][0, 0, 1] = np.nan
    xt, yt = points(rng, 3, dims.x)
    xt[..., 0] = contexts[0][0][..., 0] + 1 / 64
    yt[1, 0, 2] = np.nan
    return [(width * x + 40, y) for x, y in contexts], width * xt + 40, yt


@pytest.fixture
def force(monkeypatch):
    """Overrules the choice by cost, and lists the times that it is asked for."""

    def force(split):
        asked = []
        monkeypatch.setattr(readout, "SPARSE", 0)
        monkeypatch.setattr(cost, "choose", lambda *args: asked.append(args) or split)
        return asked

    return force


def same_gradients(backend, model, data, switch):
    expected = backend.gradients(total_loglik, model, *data)
    switch()
    for name, gradient in backend.gradients(total_loglik, model, *data).items():
        close(gradient, expected[name], 1e-3)


@pytest.mark.parametrize("network", NETWORKS)
def test_patches_equal_the_whole_window(rng, force, network):
    model = build(TORCH.nps, "convgnp", **NETWORKS[network])
    contexts, xt, yt = data = sparse_task(rng, model.dims)
    splits = [(0, None)] + [(0, 1), (1, 1), (1, 2), (2, 2)] * (network != "convnet")
    for split in splits:
        force(None)
        expected = model(contexts, xt)
        same_gradients(TORCH, model, data, lambda split=split: force(Split(*split)))
        asked = force(Split(*split))
        same_prediction(model(contexts, xt), expected)
        assert asked
    assert np.isnan(yt).any()


@pytest.mark.parametrize("name", ["tensorflow", "jax"])
def test_patches_on_other_backends_and_compiled(rng, force, name):
    backend, reference = BACKENDS[name], build(TORCH.nps, "convgnp")
    model, data = build(backend.nps, "convgnp"), sparse_task(rng, reference.dims)
    force(None)
    expected = TORCH.gradients(total_loglik, reference, *data)
    force(Split(2, 2))
    same_prediction(model(*data[:2]), reference(*data[:2]))

    ((xc, yc),), xt, yt = data

    def gradients(*arrays):
        return backend.gradients(lambda m: total_loglik(m, *arrays, span=12), model)

    for key, gradient in backend.compile(gradients)(*map(backend.array, (xc, yc, xt, yt))).items():
        close(gradient, expected[key], 1e-3)


@pytest.mark.parametrize("set_conv", [lambda m: m.encoder.coder[1][0], lambda m: m.decoder[1]])
def test_compiled_patches_never_cut_a_grown_scale_short(rng, force, set_conv):
    jax = BACKENDS["jax"]
    model = build(jax.nps, "convgnp")
    ((xc, yc),), xt, _ = sparse_task(rng, model.dims)
    set_conv(model).log_scale += 1.5
    force(Split(1, 1))

    def mean(**options):
        compiled = jax.compile(lambda m, *data: m(*data, span=40, **options).mean)
        return numpy(compiled(model, xc, yc, xt))

    with pytest.raises(Exception, match="larger headroom"):
        mean()
    close(mean(headroom=6), model(xc, yc, xt).mean)


def test_patches_with_samples_of_a_latent_function(rng, force):
    model = build(TORCH.nps, "convgnp", dim_lv=2)
    results = []
    for split in (None, Split(0, 2)):
        force(split)
        data = sparse_task(np.random.default_rng(0), model.dims)[:2]
        results.append(model(TORCH.state(0), *data, num_samples=3)[1])
    same_prediction(*results)


def test_sparse_data_takes_a_fraction_of_the_operations(rng, force):
    from torch.utils.flop_counter import FlopCounterMode

    model = TORCH.nps.construct_convgnp(dim_x=2, unet_channels=(32,) * 5)
    data = [2.5 * array for array in (*points(rng, 8, 2), points(rng, 8, 2)[0])]
    counts = []
    for _ in range(2):
        with FlopCounterMode(display=False) as counter:
            model(*data)
        counts.append(counter.get_total_flops())
        force(None)
    assert 8 * counts[0] < counts[1]


@pytest.fixture
def small_tiles(monkeypatch):
    def switch():
        tiles, in_tiles = [], readout.in_tiles

        def counting(f, *args):
            return in_tiles(lambda part: tiles.append(part) or f(part), *args)

        monkeypatch.setattr(readout, "TILE", 16)
        monkeypatch.setattr(readout, "in_tiles", counting)
        return tiles

    return switch


SHALLOW = {"unet_channels": (4, 4), "unet_kernels": 3}


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("options", [{}, {"dim_lv": 1}, {"boundary": "box"}, {"dim_aux_t": 1}])
def test_tiles_equal_the_whole_and_samples_stay_joint(rng, small_tiles, options, grid):
    model = build(TORCH.nps, "convgnp", dim_x=2, **SHALLOW, **options)
    (xc, yc), (xt, yt) = points(rng, 40, 2), gridded(rng, (7, 5)) if grid else points(rng, 30, 2)
    far = np.array([0, 2000 * ("boundary" not in options)])[:, None, None]
    xt = tuple(3 * axis + far for axis in xt) if grid else 3 * xt + far
    aux = {"aux_t": yt} if "dim_aux_t" in options else {}

    def predict():
        return TORCH.nps.predict(TORCH.state(0), model, 3 * xc + far, yc, xt, num_samples=3, **aux)

    expected, tiles = predict(), small_tiles()
    for pair in zip(predict()[1:], expected[1:], strict=True):
        close(*pair)
    assert len(tiles) > 4


def test_tiles_with_missing_targets(backend, nps, rng, small_tiles):
    model, reference = (build(own, "convgnp", **SHALLOW) for own in (nps, TORCH.nps))
    (xc, yc), (xt, yt) = points(rng, 7), points(rng, 5)
    xt[0, 0, 0] = np.nan
    data = 2 * xc + 30, yc, 2 * xt + 30, Masked(yt, np.isfinite(xt))
    expected = TORCH.nps.loglik(reference, *data)
    same_gradients(TORCH, reference, data, small_tiles)
    close(nps.loglik(model, *data), expected)


def test_a_posterior_predicts_far_apart_in_little_memory(rng):
    model, context = build(TORCH.nps, "convgnp", dim_x=2), points(rng, 7, 2)
    xt = points(rng, 3, 2)[0] + np.array([0, 5e4, -7e4])
    prediction = model.condition(*context)(xt)
    same_prediction(prediction, model(*context, xt[..., :1]), np.s_[..., :1])
    alone = model(context[0][..., :0], context[1][..., :0], xt[..., 2:])
    same_prediction(prediction, alone, np.s_[..., 2:])


@pytest.mark.parametrize(
    ("kind", "options"), [("gnp", {}), ("cnp", {"agg": "max"}), ("agnp", {}), ("tnp", {})]
)
def test_chunks_of_points_equal_the_whole(backend, nps, rng, monkeypatch, kind, options):
    model, reference = (build(own, kind, **options) for own in (nps, TORCH.nps))
    (xc, yc), (xt, _) = points(rng, 600), points(rng, 530)
    yc[0, 0, ::3] = np.nan
    expected = reference(xc, yc, xt)
    monkeypatch.setattr(chunks, "POINTS", 1)
    close(backend.compile(lambda *data: model(*data).var)(xc, yc, xt), expected.var)


def test_chunks_of_a_sample_are_joint(backend, rng, monkeypatch):
    mean, factor = rng.standard_normal((2, 50)), rng.standard_normal((2, 50, 3))
    arrays = map(backend.array, (mean, factor, np.full((2, 50), 0.01)))
    prediction = backend.nps.MultiOutputNormal.lowrank(*arrays, (1, 50))
    _, whole = prediction.noiseless.sample(backend.state(0), 200)
    monkeypatch.setattr(normal, "DRAWS", 8000)
    close(prediction.noiseless.sample(backend.state(0), 200)[1], whole)
    noise = numpy(prediction.sample(backend.state(0), 200)[1] - whole)
    assert noise.std() == pytest.approx(0.1, rel=0.03)
    assert abs(np.mean(noise[..., :20] * noise[..., 20:40])) < 1e-3


def test_a_large_prediction_keeps_no_graph_unless_asked(rng):
    model, data = build(TORCH.nps, "convgnp"), (*points(rng, 5), points(rng, 40_000)[0])
    assert TORCH.nps.predict(model, *data[:2], data[0])[0].requires_grad
    assert not TORCH.nps.predict(model, *data, num_samples=1)[0].requires_grad
    B.sum(TORCH.nps.predict(model, *data, num_samples=1, gradients=True)[0]).backward()
    assert model.decoder[1].log_scale.grad != 0


def test_a_function_between_patches_and_their_reading_finds_the_channels(rng, force):
    built = build(TORCH.nps, "convgnp")
    unet, *rest = built.decoder
    model = TORCH.nps.Model(built.encoder, TORCH.nps.Chain(unet, lambda z: z.softmax(1), *rest))
    data, results = sparse_task(rng, built.dims)[:2], []
    for split in (None, Split(1, 1)):
        force(split)
        results.append(model(*data))
    same_prediction(*results)


def test_a_tile_of_masked_targets_alone(rng, small_tiles):
    model, (xc, yc) = build(TORCH.nps, "convgnp", dim_x=2, dim_lv=1, **SHALLOW), points(rng, 5, 2)
    xt, yt = np.tile([[[20.0, 26, 0], [26, 20, 0]]], (2, 1, 1)), np.tile([1, 1, np.nan], (2, 1, 1))
    _, expected = TORCH.nps.loglik(TORCH.state(0), model, xc, yc, xt, yt)
    tiles = small_tiles()
    close(TORCH.nps.loglik(TORCH.state(0), model, xc, yc, xt, yt)[1], expected)
    assert len(tiles) == 3
