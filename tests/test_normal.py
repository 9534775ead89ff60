import lab as B
import numpy as np
import pytest
from scipy import stats

from neuralprocesses import Masked, MultiOutputNormal

from .helpers import close, numpy

SHAPE, N = (2, 4), 8
KINDS = {"diagonal": 0, "tall": 3, "wide": 11, "dense": 8}


def gaussian(backend, rng, kind, n=N, shape=SHAPE, noise=None, factor=None):
    """Returns two Gaussians as one batch of ours, and as a list of SciPy's."""
    mean = rng.standard_normal((2, n)).astype("float32")
    noise = np.float32(rng.uniform(0.2, 1, (2, n)) if noise is None else np.full((2, n), noise))
    factor = np.float32(rng.standard_normal((2, n, KINDS[kind])) if factor is None else factor)
    var = factor.astype(float) @ factor.swapaxes(1, 2)
    middle = {"diagonal": [], "dense": [var]}.get(kind, [factor])
    make = getattr(MultiOutputNormal, kind, MultiOutputNormal.lowrank)
    ours = make(*map(backend.array, (mean, *middle, noise)), shape)
    return ours, [stats.multivariate_normal(mean[b], var[b] + np.diag(noise[b])) for b in (0, 1)]


def divergence(p, q):
    shift = p.mean.astype(float) - q.mean
    trace = np.trace(np.linalg.solve(q.cov, p.cov + np.outer(shift, shift)))
    return 0.5 * (trace - len(shift)) + q.entropy() - p.entropy()


@pytest.fixture(params=KINDS)
def pair(backend, rng, request):
    return gaussian(backend, rng, request.param)


def test_moments_density_and_entropy_match_scipy(pair, rng):
    ours, theirs = pair
    y = rng.standard_normal((3, 2, N))
    close(ours.mean, np.reshape([d.mean for d in theirs], (2, *SHAPE)))
    close(ours.var, np.reshape([np.diag(d.cov) for d in theirs], (2, *SHAPE)))
    close(ours.covariance, [d.cov for d in theirs])
    close(ours.entropy(), [d.entropy() for d in theirs])
    expected = np.stack([d.logpdf(y[:, b]) for b, d in enumerate(theirs)], axis=1)
    close(ours.logpdf(y.reshape(3, 2, *SHAPE)), expected)
    close(ours.logpdf(y[0].reshape(2, *SHAPE)), expected[0])


def test_cdf_and_quantile_match_scipy(pair, rng):
    ours, _ = pair
    marginal = stats.norm(numpy(ours.mean), numpy(ours.var) ** 0.5)
    y, p = rng.standard_normal((2, *SHAPE)), np.reshape([0.025, 0.5, 0.9], (3, 1, 1, 1))
    close(ours.cdf(y), marginal.cdf(y))
    close(ours.cdf(0), marginal.cdf(0))
    close(ours.quantile(p), marginal.ppf(p))
    with pytest.raises(ValueError, match="between 0 and 1"):
        ours.quantile(95)
    with pytest.raises(ValueError, match="does not broadcast"):
        ours.cdf(y.swapaxes(1, 2))


@pytest.mark.parametrize("other", KINDS)
def test_kl_matches_the_dense_formula(backend, pair, rng, other):
    (p, ps), (q, qs) = pair, gaussian(backend, rng, other)
    close(p.kl(q), list(map(divergence, ps, qs)))


@pytest.mark.parametrize("how", ["nan", "masked"])
def test_missing_values_are_marginalised(pair, rng, how):
    ours, (theirs, _) = pair
    y, seen = rng.standard_normal((2, N)), np.array([[1, 0, 1, 1, 0, 0, 1, 1], [0] * N], bool)
    marginal = stats.multivariate_normal(theirs.mean[seen[0]], theirs.cov[seen[0]][:, seen[0]])
    given = np.where(seen, y, np.nan if how == "nan" else np.inf).reshape(2, *SHAPE)
    given = given if how == "nan" else Masked(given, seen.reshape(2, *SHAPE))
    close(ours.logpdf(given), [marginal.logpdf(y[0, seen[0]]), 0])


def test_samples_have_the_right_moments(backend, pair):
    ours, theirs = pair
    for noiseless in (False, True):
        _, samples = (ours.noiseless if noiseless else ours).sample(backend.state(0), 20_000)
        samples = numpy(samples).reshape(-1, 2, N).astype(float)
        cov = theirs[1].cov - noiseless * np.diag(numpy(ours._nugget)[1])
        scale = np.diag(theirs[1].cov).max()
        np.testing.assert_allclose(samples[:, 1].mean(0), theirs[1].mean, atol=0.04 * scale**0.5)
        np.testing.assert_allclose(np.cov(samples[:, 1].T), cov, atol=0.04 * scale)


def test_sampling_follows_the_state_or_the_global_seed(backend, nps, rng):
    ours, _ = gaussian(backend, rng, "tall")
    assert ours.sample().shape == (2, *SHAPE)
    assert ours.sample(3, 5).shape == (3, 5, 2, *SHAPE)
    state, first = ours.sample(backend.state(1))
    close(ours.sample(backend.state(1))[1], first, 0)
    assert not np.allclose(numpy(ours.sample(state)[1]), numpy(first))
    draws = []
    for _ in range(2):
        B.set_random_seed(3)
        draws.append(numpy([numpy(ours.sample()), numpy(ours.sample())]))
    close(*draws, 0)
    assert not np.allclose(*draws[0])


@pytest.mark.parametrize("noise", [1e-4, 1e-6])
@pytest.mark.parametrize("n", [200, 24])
@pytest.mark.parametrize("smooth", [False, True], ids=["random", "nearly-dependent"])
def test_low_rank_is_accurate_when_noise_is_tiny(backend, rng, noise, n, smooth):
    factor = rng.standard_normal((2, n, 16))
    if smooth:
        factor = np.exp(-((np.linspace(0, 1, n)[:, None] - rng.uniform(size=(2, 1, 16))) ** 2))
    ours, theirs = gaussian(backend, rng, "tall", n, (1, n), noise, factor)
    y = np.float32([d.rvs(random_state=rng) for d in theirs])
    expected = [
        -0.5 * (e @ np.linalg.solve(d.cov, e) + np.linalg.slogdet(2 * np.pi * d.cov)[1])
        for d, e in zip(theirs, y - numpy(ours._mean).astype(float), strict=True)
    ]
    np.testing.assert_allclose(numpy(ours.logpdf(y[:, None])), expected, rtol=1e-3)
    np.testing.assert_allclose(numpy(ours.kl(ours)), 0, atol=1e-3)


@pytest.mark.parametrize("n", [5, 40, 100])
def test_first_and_second_derivatives_of_the_density(backend, rng, n):
    mean, noise, y = rng.standard_normal(n), rng.uniform(0.5, 1, n), rng.standard_normal(n)
    factor, turn = rng.standard_normal((2, n, 33)) / 3

    def ours(t):
        m, f, g, d = map(backend.array, (mean, factor, turn, noise))
        return MultiOutputNormal.lowrank(m * t, f + t * g, d * t, (1, n)).logpdf(y[None])

    def theirs(t):
        f = factor + t * turn
        return stats.multivariate_normal(mean * t, f @ f.T + np.diag(noise * t)).logpdf(y)

    below, at, above = map(theirs, (0.999, 1, 1.001))
    one = backend.array(1)
    close(backend.gradient(ours, one), (above - below) / 2e-3, 1e-3)
    second = backend.gradient(lambda t: backend.gradient(ours, t), one)
    close(second, (above - 2 * at + below) / 1e-6, 1e-3)


def test_a_prediction_without_noise(backend, rng):
    diagonal = gaussian(backend, rng, "diagonal")[0].noiseless
    close(diagonal.quantile(0.0), diagonal.mean)
    close(diagonal.cdf(0.0), numpy(diagonal.mean) <= 0)
    with pytest.raises(ValueError, match="singular"):
        diagonal.logpdf(diagonal.mean)
    wide, theirs = gaussian(backend, rng, "wide", noise=0)
    close(wide.noiseless.entropy(), [d.entropy() for d in theirs])


def test_a_singular_dense_covariance_can_be_sampled(backend):
    ones = backend.array(np.ones((1, 6, 6)))
    samples = numpy(MultiOutputNormal.dense(ones[0] * 0, ones, ones[0], (1, 6)).noiseless.sample())
    np.testing.assert_allclose(samples, np.broadcast_to(samples[..., :1], (6, 1, 6)), atol=1e-2)


def test_numpy_alone_will_do(rng):
    factor, y = rng.standard_normal((5, 2)), rng.standard_normal(5)
    ours = MultiOutputNormal.lowrank(np.zeros(5), factor, np.ones(5), (1, 5))
    close(ours.logpdf(y[None]), stats.multivariate_normal(cov=ours.covariance).logpdf(y), 1e-12)
    assert ours.sample(rng, 3)[1].shape == (3, 1, 5)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2, 4, 2), "swap the last two axes"), ((1, 2, 4), r"\(2, 2, 4\)"), ((2, 4), "has shape")],
)
def test_values_are_never_broadcast(backend, rng, shape, message):
    with pytest.raises(ValueError, match=message):
        gaussian(backend, rng, "diagonal")[0].logpdf(np.zeros(shape))


@pytest.mark.parametrize("kind", ["lowrank", "dense"])
def test_repeated_targets_without_noise_have_no_density(backend, nps, rng, kind):
    factor, zero = rng.standard_normal((1, 3, 8)), backend.array(np.zeros((1, 3)))
    factor[0, 2] = factor[0, 0]
    covariance = factor @ factor.swapaxes(1, 2)
    make = getattr(nps.MultiOutputNormal, kind)
    noiseless = make(zero, factor if kind == "lowrank" else covariance, zero + 1, (1, 3)).noiseless
    for method in (lambda: noiseless.logpdf(zero[None]), noiseless.entropy):
        with pytest.raises(ValueError, match="repeated targets"):
            method()
    distinct = stats.multivariate_normal(cov=covariance[0, :2, :2])
    close(noiseless.logpdf([[[0, 0, np.nan]]]), [distinct.logpdf([0, 0])])
