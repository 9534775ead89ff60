import pickle

import numpy as np
import pytest

import neuralprocesses as core
from neuralprocesses import Masked

from . import plain
from .helpers import close, numpy, points, task, weights


class Shift(core.Module):
    """A user's coder, written for no backend in particular."""

    def __init__(self):
        super().__init__()
        self.offset = core.Parameter((), centre=0.5)


@core.code.dispatch
def _shift(coder: Shift, xz, z, x):
    return xz + coder.offset, z


def test_a_users_coder_runs_trains_and_pickles(backend, nps, rng):
    model = nps.Model(nps.Chain(Shift(), core.SetConv(0.3)), core.Identity())
    xc, yc, xt, _ = task(rng)
    model = pickle.loads(pickle.dumps(model))
    assert isinstance(model.encoder[0], nps.Module)
    close(model(xc, yc, xt), plain.set_conv(xc + 0.5, yc, xt, 0.3))
    gradients = backend.gradients(lambda m: m(xc, yc, xt)[0, 0, 0], model)
    assert numpy(gradients["encoder.links.0.offset"]) != 0


def test_a_blueprint_says_that_it_has_no_weights():
    with pytest.raises(TypeError, match="belongs to no backend"):
        core.Linear(2, 2)(np.ones((2, 3)))


@pytest.mark.parametrize("agg", ["sum", "mean", "max"])
def test_a_deep_set_aggregates_the_observed_points(backend, nps, rng, agg):
    x, y = points(rng, 5, 2)
    seen = np.array([[[1, 1, 0, 1, 0]], [[0] * 5]])
    deep_set = nps.DeepSet(lambda z: z - 3, agg)
    embedded = np.concatenate([x, y], axis=1) - 3
    x, y = backend.array(x), backend.array(y)
    close(nps.code(deep_set, x, y, x)[1], getattr(np, agg)(embedded, -1, keepdims=True))
    xz, z = nps.code(deep_set, x, Masked(y, backend.array(seen)), x)
    assert xz is None
    close(z[..., 0], [getattr(np, agg)(embedded[0][:, [0, 1, 3]], -1), np.zeros(3)])


def test_a_density_for_each_channel_uses_incomplete_points(nps, rng):
    chain = nps.Chain(nps.PrependMultiDensityChannel(), nps.SetConv(0.5), nps.DivideByFirstHalf())
    xc, yc, xt, _ = task(rng, dim_y=2)
    yc[:, 0, :3] = yc[:, 1, 5:] = np.nan
    density, data = (plain.set_conv(xc, y, xt, 0.5) for y in (yc == yc, np.nan_to_num(yc)))
    close(nps.Model(chain, nps.Identity())(xc, yc, xt), np.hstack([density, data / density]))


def test_splitting_and_joining(backend, nps, rng):
    x, y = points(rng, 4, dim_y=3)
    swap = nps.Chain(
        nps.Splitter(1, 2), nps.Parallel(lambda z: -z, nps.Identity()), nps.Concatenate()
    )
    total = nps.Chain(nps.Parallel(nps.Identity(), nps.DeepSet(lambda z: z[:, 1:])), nps.Sum())
    arrays = [backend.array(a) for a in (x, y, x)]
    close(nps.code(swap, *arrays)[1], y * [[-1], [1], [1]])
    close(nps.code(total, *arrays)[1], y + y.sum(axis=-1, keepdims=True))


def test_a_mask_passes_through_pointwise_coders(nps, rng):
    chain = nps.Chain(
        nps.Splitter(1, 1),
        nps.Parallel(nps.Linear(1, 2), lambda z: z + 1),
        nps.Concatenate(),
        nps.DeterministicLikelihood(),
    )
    model, (xc, yc, xt, _) = nps.Model(chain, nps.SetConv(0.5)), task(rng, dim_y=2)
    expected = model(xc[..., 2:], yc[..., 2:], xt)
    yc[:, 0, 0] = yc[:, 1, 1] = np.nan
    close(model(xc, yc, xt), expected)


def test_the_low_rank_head_reads_its_channels_in_order(backend, nps, rng):
    x, z = points(rng, 3, dim_y=2 * 6)
    _, prediction = nps.code(nps.LowRankGaussianLikelihood(4), x, backend.array(z), x)
    factor = z[:, 2:-2].reshape(2, 4, 6) / 4
    noise = 1e-6 + np.logaddexp(0, z[:, -2:]).reshape(2, 6, 1)
    close(prediction.mean, z[:, :2])
    close(prediction.covariance, factor.swapaxes(1, 2) @ factor + noise * np.eye(6))


def test_the_dense_head_takes_a_covariance(backend, nps, rng):
    (x, z), root = points(rng, 3, dim_y=4), rng.standard_normal((2, 6, 6))
    var = root @ root.swapaxes(1, 2)
    encodings = [backend.array(z), backend.array(var.reshape(2, 2, 3, 2, 3))]
    _, prediction = nps.code(nps.DenseGaussianLikelihood(), [x, x], encodings, x)
    close(prediction.mean, z[:, :2])
    close(prediction.noiseless.covariance, var)


def test_the_encoding_holds_each_sets_density_and_then_its_data(nps):
    model = nps.construct_convgnp(dim_yc=(1, 2), unet_channels=(4,), points_per_unit=4)
    x = np.zeros((1, 1, 1))
    z = nps.Model(model.encoder, lambda z: z)([(x, x + 5), (x, np.array([[[6.0], [7.0]]]))], x)
    close(numpy(z).max(axis=-1), [[1, 5, 1, 6, 7]], 1e-3)


def test_parameters_are_set_all_or_not_at_all(nps):
    mlp = nps.MLP(2, 2, (3,))
    before = weights(mlp)
    zeros = {name: 0 * w for name, w in before.items()}
    with pytest.raises(ValueError, match=r"layers\.1\.bias.*has shape"):
        nps.set_parameters(mlp, {**zeros, "layers.1.bias": np.zeros(9)})
    with pytest.raises(ValueError, match=r"Unexpected: \['more'\]"):
        nps.set_parameters(mlp, {**zeros, "more": np.zeros(9)})
    close(weights(mlp)["layers.0.weight"], before["layers.0.weight"], 0)
