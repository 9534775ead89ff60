import math

import lab as B
import numpy as np
import pytest

from neuralprocesses import Masked
from neuralprocesses.coders.setconv import axis, dense, windowed

from . import plain
from .helpers import close, gridded, numpy, points, scatter


@pytest.fixture(params=["dense", "windowed", "unfolded"])
def method(request, monkeypatch):
    """Forces one way of computing, in several chunks."""
    monkeypatch.setattr(dense, "cost", lambda *_: 0 if request.param == "dense" else math.inf)
    monkeypatch.setattr(
        windowed, "_unfolds", lambda axes, _: request.param == "unfolded" and len(axes) > 1
    )
    monkeypatch.setattr(axis, "BUDGET", 1)


def draw(rng, layout, dim, sizes=(4, 3, 2)):
    """Returns inputs and values, and both as scattered points."""
    if layout == "points":
        x, y = points(rng, 32, dim, 2)
        return x, y, x, y
    x, y = gridded(rng, sizes[:dim], 2)
    return x, y, scatter(x), y.reshape(2, 2, -1)


def flat(z):
    return numpy(z).reshape(*z.shape[:2], -1)


def native(backend, x):
    return tuple(map(backend.array, x)) if isinstance(x, tuple) else backend.array(x)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("source", ["points", "grid"])
@pytest.mark.parametrize("target", ["points", "grid"])
def test_between_any_inputs(backend, nps, rng, monkeypatch, dim, source, target):
    monkeypatch.setattr(axis, "BUDGET", 1)
    xz, z, xz_flat, z_flat = draw(rng, source, dim)
    x, expected, x_flat, _ = draw(rng, target, dim, (2, 5, 3))
    _, result = nps.code(nps.SetConv(0.4), *(native(backend, a) for a in (xz, z, x)))
    assert tuple(result.shape) == expected.shape
    close(flat(result), plain.set_conv(xz_flat, z_flat, x_flat, 0.4), 1e-5)


@pytest.mark.usefixtures("method")
@pytest.mark.parametrize(
    ("dim", "layout", "boundary"),
    [
        (1, "points", "lattice"),
        (2, "points", "lattice"),
        (2, "points", "box"),
        (2, "grid", "lattice"),
        (3, "points", "box"),
    ],
)
def test_onto_and_off_a_lattice(backend, nps, rng, dim, layout, boundary):
    xc, yc, xc_flat, yc_flat = draw(rng, layout, dim)
    xt, _, xt_flat, _ = draw(rng, layout, dim)
    xc, yc, xt = (native(backend, a) for a in (xc, yc, xt))
    disc = nps.Discretisation((8, 6, 7)[:dim], boundary=boundary)

    lattice, z = nps.code(nps.FunctionalCoder(disc, nps.SetConv(0.11)), xc, yc, xt)
    nodes = scatter([np.broadcast_to(numpy(a), (2, 1, a.shape[-1])) for a in lattice])
    expected = plain.set_conv(xc_flat, yc_flat, nodes, 0.11)
    close(flat(z), expected, 1e-5)

    _, result = nps.code(nps.SetConv(0.1), lattice, z, xt)
    close(flat(result), plain.set_conv(nodes, expected, xt_flat, 0.1), 1e-5)


def round_trip(nps, dim):
    encoder = nps.FunctionalCoder(nps.Discretisation(8, dim=dim), nps.SetConv(0.05))
    return nps.Model(encoder, nps.SetConv(0.05))


@pytest.mark.usefixtures("method")
@pytest.mark.parametrize("dim", [1, 2])
def test_a_learnt_scale_is_not_truncated_when_compiled(backend, nps, rng, dim):
    model, (xc, yc), (xt, _) = round_trip(nps, dim), points(rng, 9, dim), points(rng, 4, dim)
    logs = {"encoder.coder.log_scale": np.log(0.14), "decoder.log_scale": np.log(0.12)}
    nps.set_parameters(model, logs)
    nodes = scatter([np.broadcast_to(np.arange(-20, 21) / 8, (2, 1, 41))] * dim)

    def expected(first, second):
        z = plain.set_conv(xc, yc, nodes, np.exp(first))
        return (plain.set_conv(nodes, z, xt, np.exp(second)) ** 2).sum()

    def loss(model, *data):
        return B.sum(model(*data, span=2) ** 2)

    def both(model, *data):
        return loss(model, *data), backend.gradients(loss, model, *data)

    value, gradients = backend.compile(both)(model, *map(backend.array, (xc, yc, xt)))
    at = np.array(list(logs.values()))
    close(value, expected(*at))
    for name, step in zip(logs, 1e-5 * np.eye(2), strict=True):
        close(gradients[name], (expected(*at + step) - expected(*at - step)) / 2e-5)


@pytest.mark.usefixtures("method")
def test_gradients_reach_the_inputs(backend, nps, rng):
    model, (xc, yc), (xt, _) = round_trip(nps, 1), points(rng, 9), points(rng, 4)
    nodes = np.broadcast_to(np.arange(-20, 21) / 8, (2, 1, 41))
    z = plain.set_conv(xc, yc, nodes, 0.05)
    above, below = (plain.set_conv(nodes, z, xt.astype(float) + h, 0.05) for h in (1e-6, -1e-6))
    gradient = backend.gradient(lambda xt: B.sum(model(xc, yc, xt)), backend.array(xt))
    close(gradient, (above - below) / 2e-6)


@pytest.mark.parametrize("epsilon", [1e-4, 1e-8, 1e-12])
def test_the_cut_off_is_far_below_the_epsilon_of_the_division(backend, nps, epsilon):
    chain = nps.Chain(
        nps.PrependDensityChannel(), nps.SetConv(0.1), nps.DivideByFirstChannel(epsilon)
    )
    xc, yc = np.full((1, 1, 1), 0.013), np.ones((1, 1, 1))
    encoder = nps.FunctionalCoder(nps.Discretisation(64, margin=2), chain)
    lattice, z = nps.code(encoder, *map(backend.array, (xc, yc, xc)))
    density = plain.set_conv(xc, yc, numpy(lattice[0]), 0.1)
    close(z[:, 1:], density / (density + epsilon), 5e-5)


def test_masked_values_have_no_weight(backend, nps, rng):
    (xz, z), (x, _) = points(rng, 6), points(rng, 3)
    mask = np.broadcast_to(np.arange(6) < 4, z.shape)
    masked = Masked(backend.array(np.where(mask, z, np.nan)), backend.array(mask))
    _, result = nps.code(nps.SetConv(0.3), backend.array(xz), masked, backend.array(x))
    close(result, plain.set_conv(xz[..., :4], z[..., :4], x, 0.3))


def test_many_points_on_a_large_grid_need_little_memory(rng):
    import torch

    import neuralprocesses.torch as nps

    n = 20_000
    xc, xt = torch.tensor(rng.uniform(0, 500, (2, 1, 1, n)), dtype=torch.float32)
    model = nps.construct_convgnp(unet_channels=(4, 4), likelihood="het")
    with torch.profiler.profile(profile_memory=True) as profile:
        nps.loglik(model, xc, xc.sin(), xt, xt.sin()).backward()
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 100 * n * 4
