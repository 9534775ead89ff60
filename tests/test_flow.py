import pickle

import lab as B
import numpy as np
import pytest
from scipy import integrate, stats

from neuralprocesses import Masked, ops
from neuralprocesses.distributions import spline

from .backends import BACKENDS
from .helpers import build, close, numpy, roughen, task

TORCH = BACKENDS["torch"]
BOUNDS = [(0.1, 0.3), (2, None), (None, -1), (None, None)]


def flow(backend, dim, points=2, dtype="float32", **options):
    """Makes a flow for one task, far from the identity."""
    head = backend.nps.FlowLikelihood(dim, 2, layers=(7, 5), bins=5, dtype=dtype, **options)
    rng = np.random.default_rng(0)
    values = {
        k: rng.normal(0, 0.45, p.shape) for k, p in backend.nps.named_parameters(head).items()
    }
    backend.nps.set_parameters(head, values)
    z = backend.array(rng.standard_normal((1, head.blocks * dim, points)), dtype)
    return backend.nps.code(head, np.zeros((1, 1, points)), z, None)[1]


def naive_spline(parameters, x):
    """Evaluates equation 4 of Durkan et al. for one value."""
    bins = (len(parameters) + 1) // 3
    sizes = np.exp(parameters / (1 + abs(parameters) / spline.LIMIT))
    xs, ys = (10 * np.cumsum([0, *own]) / own.sum() - 5 for own in sizes[: 2 * bins].reshape(2, -1))
    if abs(x) >= 5:
        return x
    k, slopes = np.searchsorted(xs, x) - 1, [1, *sizes[2 * bins :], 1]
    t, s = (x - xs[k]) / np.diff(xs)[k], np.diff(ys)[k] / np.diff(xs)[k]
    below = s + (slopes[k] + slopes[k + 1] - 2 * s) * t * (1 - t)
    return ys[k] + np.diff(ys)[k] * (s * t**2 + slopes[k] * t * (1 - t)) / below


def test_a_spline_matches_the_formula_its_slope_and_its_inverse(backend, rng):
    parameters, x = rng.standard_normal((40, 14)), np.append(rng.uniform(-6, 6, 38), [-5, 5])

    def run(parameters, x):
        y, slopes = spline.forward(parameters, x)
        return y, slopes, spline.inverse(parameters, y)

    y, slopes, back = backend.compile(run)(backend.array(parameters), backend.array(x))
    at, after = (np.array(list(map(naive_spline, parameters, x + d))) for d in (0, 1e-7))
    close(y, at, 1e-5)
    np.testing.assert_allclose(numpy(slopes), (after - at) / 1e-7, rtol=1e-3)
    close(back, x)


def test_extreme_splines_stay_finite_and_rising(rng):
    parameters = TORCH.array(100 * rng.standard_normal((50, 1, 23)))
    x = TORCH.array(np.tile(np.linspace(-5.5, 5.5, 2001), (50, 1)))
    y, slopes = spline.forward(parameters, x)
    assert (slopes > 0).all()
    assert (y.diff() > -1e-5).all()
    assert (spline.inverse(parameters, x).diff() > -1e-5).all()


@pytest.mark.parametrize("bounds", [None, BOUNDS])
def test_the_inverse_and_the_jacobian(rng, bounds):
    d = flow(TORCH, 4, 1, "float64", bounds=bounds, mean=0.2, sd=0.4)
    noise = TORCH.array(rng.standard_normal((1, 1, 4)), "float64")
    y = d._from_noise(noise)
    close(d._to_noise(y)[0], noise, 1e-8)
    jacobian = TORCH.framework.autograd.functional.jacobian(d._from_noise, noise).reshape(4, 4)
    assert (jacobian.abs() > 1e-9).all()  # With two orders, each value depends on all the noise.
    expected = stats.norm.logpdf(numpy(noise)).sum() - np.linalg.slogdet(numpy(jacobian))[1]
    close(d.logpdf(y.mT), [expected], 1e-8)


def test_the_density_integrates_to_one_and_gives_the_moments():
    d = flow(TORCH, 2, 1, "float64", bounds=[(-1, 2), (0, 1)], sd=0.25)
    axes = np.linspace(-1, 2, 401), np.linspace(0, 1, 401)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    density = np.exp(numpy(d.logpdf(grid[:, :, None, :, None])))

    def integral(values):
        return integrate.trapezoid(integrate.trapezoid(values, axes[0], axis=0), axes[1], axis=0)

    close(integral(density), [1], 2e-3)
    mean = integral(density * grid)
    close(d.mean[0, :, 0], mean, 2e-3)
    close(d.var[0, :, 0], integral(density * (grid - mean) ** 2), 2e-2)


@pytest.mark.parametrize("bounds", BOUNDS)
def test_one_output_has_a_cdf_and_quantiles(bounds):
    d = flow(TORCH, 1, 2, "float64", bounds=[bounds], sd=0.3)
    lower, upper = (numpy(d.quantile(p)) for p in (0.1, 0.8))
    close(d.cdf(upper), np.full((1, 1, 2), 0.8), 1e-7)
    y = np.linspace(lower, upper, 4001)
    y[..., 1] = np.nan
    close(integrate.trapezoid(np.exp(numpy(d.logpdf(y)))[:, 0], y[:, 0, 0, 0]), 0.7, 1e-3)
    close(d.cdf([[[-np.inf, np.inf]]]), [[[0, 1]]])
    close(d.cdf(-1e9), np.zeros((1, 1, 2)))
    close(d.cdf(1e9), np.ones((1, 1, 2)))
    ends = numpy(d.quantile([[[0, 1]]])).ravel()
    assert (ends[0] < lower[0, 0, 0]) & (ends[1] > upper[0, 0, 1])


def test_backends_agree_and_samples_keep_to_their_bounds(backend, rng):
    d, twin = (flow(own, 4, bounds=BOUNDS, sd=3) for own in (backend, TORCH))

    def run(state, d):
        y = d.sample(state, 2, 1500)[1]
        return y, d.logpdf(y), d.mean

    y, scores, mean = map(numpy, backend.compile(run)(backend.state(0), d))
    assert y.shape == (2, 1500, 1, 4, 2)
    lower, upper = np.array(BOUNDS, float).T[..., None]
    assert not ((y.astype(float) < lower) | (y.astype(float) > upper)).any()
    assert np.isfinite(scores).all()
    inner = numpy(twin.sample(5)).clip([[0.11], [2.1], [-99], [-99]], [[0.29], [99], [-1.1], [99]])
    close(d.logpdf(inner), twin.logpdf(inner), 1e-3)
    close(mean[:, [0, 3]], twin.mean[:, [0, 3]], 1e-3)
    own = y[:, :, :, [0, 3]]
    assert (abs(own.mean((0, 1)) - mean[:, [0, 3]]) < 0.1 * own.std((0, 1))).all()


def test_missing_points_are_left_out_and_missing_channels_refused(rng):
    d, y = flow(TORCH, 2, 3), rng.standard_normal((1, 2, 3))
    masks = np.eye(3)[:, None, None]
    close(sum(d.logpdf(Masked(y, mask)) for mask in masks), d.logpdf(y))
    close(pickle.loads(pickle.dumps(ops.map_arrays(B.identity, d))).logpdf(y), d.logpdf(y))
    y[0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="lacks only some of its channels"):
        d.logpdf(y)
    assert d.log_density(d.read(y, "y")).isnan().all()
    with pytest.raises(ValueError, match="outside the bounds"):
        flow(TORCH, 1, 1, bounds=[(0, 1)]).logpdf([[[1.1]]])
    with pytest.raises(NotImplementedError, match="no quantile for several outputs"):
        d.quantile(0.5)
    with pytest.raises(ValueError, match="bounds must be a pair"):
        flow(TORCH, 2, bounds=[(1, 0), (0, 1)])


def test_a_flow_follows_a_latent_variable_and_scores_each_value(rng):
    nps, data = TORCH.nps, task(rng, dim_y=2)
    model = build(nps, "gnp", dim_y=2, likelihood="flow", dim_lv=2)
    assert nps.predict(model, *data[:3], num_samples=5, batch_size=2)[3].shape == (5, 2, 2, 5)
    model = roughen(nps.construct_cnp(dim_y=2, likelihood="flow"))
    close(nps.loglik(model, *data, normalise=True), nps.loglik(model, *data) / 10)
    close(model(*data[:3], num_samples=3).logpdf(data[3])[0], nps.loglik(model, *data))


def test_a_flow_learns_two_modes(rng):
    nps, x = TORCH.nps, np.zeros((8, 1, 32))
    B.set_random_seed(0)
    batches = [
        (x[..., :0], x[..., :0], x, rng.normal(rng.choice([-1, 1], x.shape), 0.1))
        for _ in range(60)
    ]
    model = nps.construct_cnp(1, 1, 4, (), (), likelihood="flow")
    model = nps.fit(model, batches[1:], steps=150, rate=1e-2, progress=False).model
    best = -stats.norm(0, 0.1).entropy() - np.log(2)  # A Gaussian gets -1.42.
    assert nps.loglik(model, *batches[0], normalise=True).mean() > best - 0.15
