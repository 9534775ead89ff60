"""A prediction depends on the observed context, and on nothing else."""

import lab as B
import numpy as np
import pytest

import neuralprocesses as core
from neuralprocesses import Masked

from . import plain
from .helpers import (
    KINDS,
    build,
    close,
    gridded,
    numpy,
    points,
    roughen,
    same_prediction,
    scatter,
    task,
    total_loglik,
    weights,
)

CASES = {
    **{kind: (kind, {}) for kind in KINDS},
    "convgnp-2d": ("convgnp", {"dim_x": 2, "points_per_unit": (5, 3), "unet_channels": (4, 4)}),
    "convgnp-wide": ("convgnp", {"encoder_scales": 0.5, "decoder_scale": 0.7, "margin": 0}),
}


@pytest.fixture(params=CASES)
def model(nps, request):
    kind, options = CASES[request.param]
    return build(nps, kind, dim_y=2, **options)


@pytest.fixture(params=[0, 1])
def data(model, request):
    return task(np.random.default_rng(request.param), model.dims.x, 2)


def test_the_context_matters(model, data):
    xc, yc, xt, _ = data
    change = numpy(model(xc, yc, xt).mean) - numpy(model(xc, yc[..., ::-1], xt).mean)
    assert np.abs(change).max() > 0.01 * np.abs(numpy(model(xc, yc, xt).mean)).max()


def test_the_order_of_points_does_not_matter(model, data, rng):
    xc, yc, xt, _ = data
    i, j = rng.permutation(7), rng.permutation(5)
    same_prediction(model(xc, yc, xt), model(xc[..., i], yc[..., i], xt[..., j]), (..., j))


def test_other_targets_do_not_matter(model, data):
    xc, yc, xt, _ = data
    more = xt.copy()
    more[..., 3:] = [-7.3, 11.9]
    same_prediction(model(xc, yc, more), model(xc, yc, xt[..., :3]), np.s_[..., :3])


def test_other_tasks_do_not_matter(model, data):
    xc, yc, xt, _ = data
    stretch = np.float32([1, 3.7])[:, None, None]
    together = model(xc * stretch, yc, xt * stretch)
    same_prediction(together, model(xc[:1], yc[:1], xt[:1]), np.s_[:1])


@pytest.mark.parametrize("how", ["mask", "nan", "nan-in-one-channel"])
def test_masking_a_point_equals_dropping_it(model, data, how):
    xc, yc, xt, _ = data
    keep = np.array([1, 0, 1, 1, 0, 1, 1], bool)
    x, y = xc.copy(), yc.copy()
    if how == "nan-in-one-channel":
        y[:, 1, ~keep] = np.nan
    else:
        x[..., ~keep], y[..., ~keep] = [np.nan, 1e9], np.nan if how == "nan" else np.inf
    y = Masked(y, keep[None, None]) if how == "mask" else y
    same_prediction(model(x, y, xt), model(xc[..., keep], yc[..., keep], xt))


def test_merged_equals_separate(nps, model, rng):
    dim_x = model.dims.x
    sets = [points(rng, n, dim_x, 2, (1,)) for n in (7, 0, 3)]
    sets[2] = sets[2][0], Masked(sets[2][1], np.array([[[1, 0, 1]]]))
    targets = [points(rng, n, dim_x, 2, (1,)) for n in (2, 5, 0)]
    merged = nps.loglik(
        model, *nps.merge_contexts(*sets, multiple=4), *nps.merge_contexts(*targets)
    )
    separate = [numpy(nps.loglik(model, *c, *t)) for c, t in zip(sets, targets, strict=True)]
    close(merged, np.concatenate(separate))


@pytest.mark.parametrize("kind", KINDS)
def test_masked_values_never_reach_a_gradient(backend, nps, rng, kind):
    model, (xc, yc, xt, yt) = build(nps, kind), task(rng)
    clean = backend.gradients(total_loglik, model, xc[:1, :, 2:], yc[:1, :, 2:], xt[:1], yt[:1])
    mask = np.arange(7).reshape(1, 1, 7) >= 2
    xc[..., :2], yc[..., :2] = [np.nan, np.inf], [np.inf, np.nan]
    xt[1], yt[1] = np.nan, np.nan  # A task with no targets.
    for name, gradient in backend.gradients(
        total_loglik, model, xc, Masked(yc, mask), xt, yt
    ).items():
        close(gradient, clean[name])


@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_equals_its_points(nps, rng, kind):
    model = build(nps, kind, dim_x=2, dim_y=2)
    (xc, yc), (xt, _) = gridded(rng, (4, 3), 2), gridded(rng, (2, 5), 2)
    mask = rng.random((2, 1, 4, 3)) < 0.7
    on_grid = model(xc, Masked(yc, mask), xt)
    flat = Masked(yc.reshape(2, 2, -1), mask.reshape(2, 1, -1))
    scattered = model(scatter(xc), flat, scatter(xt))
    close(numpy(scattered.mean).reshape(2, 2, 2, 5), on_grid.mean)
    close(scattered.covariance, on_grid.covariance)


@pytest.mark.parametrize("kind", KINDS)
def test_merged_grids_equal_separate_ones(nps, rng, kind):
    model, xt = build(nps, kind, dim_x=2), points(rng, 3, 2)[0]
    sets = [gridded(rng, sizes, batch=(1,)) for sizes in [(4, 2), (3, 5)]]
    merged = model(*nps.merge_contexts(*sets, multiple=(1, 2)), xt)
    for i, context in enumerate(sets):
        same_prediction(merged, model(*context, xt[i : i + 1]), np.s_[i : i + 1])


def test_the_whole_model_equals_a_plain_one_on_a_wide_grid(nps, rng):
    model = build(nps, "convgnp", likelihood="het")
    xc, yc, xt, _ = task(rng)
    first, second = (np.exp(w) for w in weights(model).values() if w.ndim == 0)
    nodes = np.broadcast_to(np.arange(-96, 96) / 8, (2, 1, 192))
    density, data = (plain.set_conv(xc, y, nodes, first) for y in (np.ones_like(yc), yc))
    z = plain.network(model.decoder[0], np.concatenate([density, data / (density + 1e-4)], 1))
    z = plain.set_conv(nodes, z, xt, second)
    prediction = model(xc, yc, xt)
    close(prediction.mean, z[:, :1])
    close(prediction.var, 1e-6 + np.logaddexp(0, z[:, 1:]))


@pytest.mark.parametrize(("shift", "dtype"), [(2000, "float32"), (1.7e9, "float64")])
def test_a_shift_by_whole_periods_changes_nothing_and_costs_nothing(nps, rng, shift, dtype):
    model, (xc, yc, xt, _) = build(nps, "convgnp"), task(rng)
    shifts = np.array([0, shift], dtype)[:, None, None]
    yc[:, :, 0] = np.nan
    same_prediction(model(xc + shifts, yc, xt + shifts), model(xc, yc, xt))
    assert model.grid(xc + shifts, yc, xt + shifts).window.box.shape[0] < 100


def test_padding_never_widens_the_window(nps, rng):
    model = build(nps, "convgnp", max_cells=200)
    xc, yc, xt, yt = task(rng)
    expected = nps.loglik(model, xc, yc, xt, yt)
    padded = [
        np.pad(a, [(0, 0), (0, 0), (0, 2)], constant_values=value)
        for a, value in [(xc + 2000, 0), (yc, np.nan), (xt + 2000, 0), (yt, np.nan)]
    ]
    close(nps.loglik(model, *padded), expected)


def test_networks_in_sequence_and_in_parallel_stay_exact(nps, rng):
    def unet(strides):
        return nps.UNet(1, 2, 2, (3, 3), strides=strides)

    encoder = nps.FunctionalCoder(
        nps.Discretisation(8, multiple=12),
        nps.Chain(nps.PrependDensityChannel(), nps.SetConv(0.1), nps.Linear(2, 2), unet(2)),
    )
    decoder = nps.Chain(
        nps.Parallel(nps.Identity(), unet((3, 2))),
        nps.Sum(),
        nps.Chain(unet(2), lambda z: 2 * z),
        nps.Conv(1, 2, 2, 5),
        nps.SetConv(0.1, learnable=False),
    )
    model, (xc, yc, xt, _) = roughen(nps.Model(encoder, decoder)), task(rng)
    xt[..., 0] = 9.4

    w, nodes = weights(model), np.broadcast_to(np.arange(-192, 192) / 8, (2, 1, 384))
    scale = np.exp(w["encoder.coder.links.1.log_scale"])
    z = plain.set_conv(xc, np.concatenate([np.ones_like(yc), yc], 1), nodes, scale)
    z = w["encoder.coder.links.2.weight"] @ z + w["encoder.coder.links.2.bias"][:, None]
    z = plain.network(model.encoder.coder[3], z)
    z = z + plain.network(model.decoder[0][1], z)
    z = plain.network(model.decoder[3], 2 * plain.network(model.decoder[2][0], z))
    close(model(xc, yc, xt), plain.set_conv(nodes, z, xt, 0.1))


def test_a_box_is_centred_on_the_data_and_padded_with_zeros(nps, rng):
    model = build(nps, "convgnp", likelihood="het", boundary="box")
    xc, yc, xt, _ = task(rng)
    xc[0, 0, :2] = -1.5, 2.0
    # With the margin and one more cell on each side, that is 32.6 points, rounded up to 40.
    close(model.grid(xc, yc, xt)[0], np.arange(-18, 22)[None] / 8)
    encoding = numpy(nps.Model(model.encoder, lambda z: z)(xc, yc, xt))
    nodes = np.broadcast_to(np.arange(-18, 22) / 8, (2, 1, 40))
    scale = np.exp(weights(model)["decoder.links.1.log_scale"])
    z = plain.set_conv(nodes, plain.network(model.decoder[0], encoding), xt, scale)
    close(model(xc, yc, xt).mean, z[:, :1])


def lattice_encoder(nps, *more):
    links = nps.PrependDensityChannel(), nps.SetConv(1 / 8), nps.DivideByFirstChannel(1e-4)
    return nps.FunctionalCoder(nps.Discretisation(8, 4), nps.Chain(*links, *more))


def lattice_decoder(nps, width, *first):
    head = nps.HeterogeneousGaussianLikelihood()
    return nps.Chain(*first, nps.UNet(1, width, 2, (4, 4)), nps.SetConv(1 / 8), head)


def test_encodings_of_separate_functional_coders_line_up(nps, rng):
    xc, yc, xt, _ = task(rng)
    contexts = [(xc + 1.5, yc), (xc - 0.5, -yc)]
    decoder = roughen(lattice_decoder(nps, 4, nps.Concatenate()))
    apart = nps.Model(nps.Parallel(lattice_encoder(nps), lattice_encoder(nps)), decoder)
    same_prediction(apart(contexts, xt), nps.Model(lattice_encoder(nps), decoder)(contexts, xt))


class Wave(core.Module):
    """A coder whose result depends on the position, and so never becomes constant."""


@core.code.dispatch
def _wave(coder: Wave, xz, z, x):
    return xz, z + B.sin(core.ops.match(z, xz[0]))


@pytest.mark.parametrize("case", ["inputs", "in the encoder", "in the decoder", "smoothing"])
def test_other_targets_do_not_matter_when_the_encoding_does_not_repeat(nps, rng, case):
    encoder, decoder = lattice_encoder(nps), lattice_decoder(nps, 2)
    if case == "inputs":
        both = nps.Parallel(nps.InputsCoder(), nps.SetConv(1 / 8))
        encoder = nps.FunctionalCoder(encoder.disc, nps.Chain(both, nps.Concatenate()))
    elif case == "in the decoder":
        decoder = lattice_decoder(nps, 2, Wave())
    else:
        encoder = lattice_encoder(nps, nps.SetConv(0.3) if case == "smoothing" else Wave())
    model, (xc, yc, xt, _) = roughen(nps.Model(encoder, decoder)), task(rng)
    more = np.concatenate([xt, xt[..., :2] * 0 + np.float32([-9, 7])], axis=-1)
    same_prediction(model(xc, yc, more), model(xc, yc, xt), np.s_[..., :5])


def test_random_networks_do_not_depend_on_other_targets():
    import neuralprocesses.torch as nps

    for seed in range(150):
        rng = np.random.default_rng(seed)
        depth = rng.integers(1, 4)
        model = build(
            nps,
            "convgnp",
            conv_arch=str(rng.choice(["unet", "unet-res", "unet-res-sep"])),
            unet_channels=(3,) * depth,
            unet_strides=rng.integers(1, 5, depth),
            unet_kernels=rng.choice([1, 3, 5], depth),
            unet_resize_convs=rng.random() < 0.4,
            unet_resize_conv_interp_method=str(rng.choice(["nearest", "bilinear"])),
            decoder_scale=rng.choice([0.03, 0.1, 0.4]),
        )
        xc, yc, xt = rng.uniform(-3, 3, (3, 1, 1, 1))
        more = np.append(xt, [-40, 40])[None, None]
        same_prediction(model(xc, yc, more), model(xc, yc, xt), np.s_[..., :1], 1e-3)


def test_a_task_without_targets_does_not_widen_the_window(nps, rng):
    xc, yc, xt, yt = task(rng)
    xt, _ = nps.merge_contexts((xt[:1] + 2000, yt[:1]), (xt[1:, :, :0], yt[1:, :, :0]))
    assert build(nps, "convgnp").grid(xc + 2000, yc, xt).window.box.shape[0] < 100
