import pickle

import lab as B
import numpy as np
import pytest
from scipy import integrate, special, stats

from neuralprocesses import Masked, ops
from neuralprocesses.architectures.heads import build_likelihood
from neuralprocesses.coders.heads import MixtureLikelihood

from .backends import BACKENDS
from .helpers import close, numpy
from .likelihoods import (
    SHAPE,
    channels,
    head,
    log_densities,
    reference,
    softplus,
    total,
    unchecked_logpdf,
    values,
)

SCALAR = ["spikes-beta", "bernoulli-gamma", "mixture", "student-t", "poisson", "bernoulli"]
NAMES = [*SCALAR, "categorical"]
OUTSIDE = {
    "spikes-beta": 1.5,
    "bernoulli-gamma": -1e-3,
    "poisson": 0.5,
    "bernoulli": 2,
    "categorical": 0.5,
}
TORCH = BACKENDS["torch"]


@pytest.mark.parametrize("name", SCALAR)
def test_density_moments_cdf_and_entropy_match_scipy(backend, rng, name):
    z, y = channels(name), values(name, rng)
    ours, theirs = head(name, backend.array(z)), reference(name, z)
    close(ours.logpdf(y), total(log_densities(theirs, y)))
    close(ours.mean, theirs.mean())
    close(ours.var, theirs.var())
    y[0, 0] = -np.inf, -0.5, 1.5, np.inf
    close(ours.cdf(y), theirs.cdf(y))
    if name != "mixture":
        close(ours.entropy(), total(theirs.entropy()))


@pytest.mark.parametrize("name", SCALAR)
def test_a_quantile_is_the_least_value_at_which_the_cdf_reaches_p(backend, rng, name):
    z, p = channels(name), rng.uniform(0.01, 0.99, SHAPE)
    p[0, 0, :2] = 0, 1
    quantile = backend.compile(lambda d, p: d.quantile(p))
    y = numpy(quantile(head(name, backend.array(z)), backend.array(p))).astype(float)
    support = head(name, backend.array(z)).support
    assert list(y[0, 0, :2]) == [support.lower, support.upper]
    y, p, theirs = y[1], p[1], reference(name, z[1:])
    assert (theirs.cdf(y + 1e-6 * abs(y)) >= p - 1e-4).all()
    assert (theirs.cdf(y - 1e-6 * abs(y) - 1e-30) <= p + 1e-4).all()
    if support.whole:
        np.testing.assert_array_equal(y, theirs.ppf(p)[0])


@pytest.mark.parametrize("name", NAMES)
def test_samples_have_the_moments_and_the_entropy_and_divergence(backend, name):
    z, count = channels(name), 4000
    z = z + 6 * (name == "student-t") * (np.arange(z.shape[1]) == 2)[:, None, None]
    p, q = (head(name, backend.array(a)) for a in (z, channels(name, seed=1)))

    def sample_and_score(state, p, q):
        y = p.sample(state, 2, count // 2)[1]
        return y, p.logpdf(y), q.logpdf(y)

    y, own, other = map(numpy, backend.compile(sample_and_score)(backend.state(0), p, q))
    assert y.shape == (2, count // 2, *SHAPE)

    def agree(samples, expected):
        error = samples.mean(axis=(0, 1), dtype=float) - numpy(expected)
        assert (abs(error) < 4.5 * samples.std(axis=(0, 1)) / count**0.5).all()

    agree(y, p.mean)
    agree((y - numpy(p.mean)) ** 2, p.var)
    if name not in ("mixture", "spikes-beta"):  # A beta's samples round off near 1.
        agree(-own, p.entropy())
    if name not in ("mixture", "spikes-beta", "student-t"):
        agree(own - other, p.kl(q))
        close(p.kl(p), np.zeros(2), 1e-6)


def test_the_divergence_of_spikes_and_a_beta_matches_an_integral(backend):
    zs = [channels("spikes-beta", seed) + 2 for seed in (0, 1)]
    p, q = (reference("spikes-beta", z) for z in zs)
    (a,), (b,) = p.slabs, q.slabs
    within = integrate.quad_vec(
        lambda y: a.pdf(y) * (a.logpdf(y) - b.logpdf(y)), 0, 1, epsrel=1e-5
    )[0]
    expected = stats.entropy(p.weights, q.weights) + p.weights[-1] * within
    ours = [head("spikes-beta", backend.array(z)) for z in zs]
    close(ours[0].kl(ours[1]), total(expected))


@pytest.mark.parametrize("name", ["bernoulli-gamma", "poisson"])
def test_a_state_or_the_global_seed_decides_the_samples(backend, nps, name):
    d = head(name, backend.array(channels(name)))
    state, first = d.sample(backend.state(1))
    close(d.sample(backend.state(1))[1], first, 0)
    assert (numpy(d.sample(state)[1]) != numpy(first)).any()
    B.set_random_seed(1)
    first, second = d.sample(), d.sample()
    B.set_random_seed(1)
    close(d.sample(), first, 0)
    assert (numpy(second) != numpy(first)).any()


@pytest.mark.parametrize("name", NAMES)
def test_missing_values_are_marginalised_and_have_no_gradient(backend, rng, name):
    z, y = backend.array(channels(name)), values(name, rng)
    mask = np.array([[[1, 0, 1, 0]], [[0, 0, 0, 0]]]) == 1
    if name == "categorical":
        terms = y * special.log_softmax(channels(name)[:, 0], axis=1)
    else:
        terms = log_densities(reference(name, channels(name)), y)
    for gappy in (np.where(mask, y, np.nan), Masked(np.where(mask, y, -np.inf), mask)):
        result = head(name, z).logpdf(gappy)
        close(result, total(terms * mask))
        assert numpy(result)[1] == 0

    def score(z):
        return B.sum(head(name, z).logpdf(gappy))

    gradient = backend.compile(lambda z: backend.gradient(score, z))(z)
    assert np.isfinite(numpy(gradient)).all()
    np.testing.assert_array_equal(numpy(gradient).any(axis=(1, 2)), mask[:, 0])


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_value_outside_the_support_is_an_error_or_impossible(backend, rng, name):
    d, y = head(name, backend.array(channels(name))), values(name, rng)
    y[0, 0, 0] = OUTSIDE[name]
    with pytest.raises(ValueError, match="y holds a value outside the support"):
        d.logpdf(y)
    result = unchecked_logpdf(backend, d, y)
    assert result[0] == -np.inf
    assert np.isfinite(result[1])


def test_only_exact_zeros_and_ones_are_spikes(backend):
    z = np.zeros_like(channels("bernoulli-gamma"))
    z[:, 0] = np.log(np.expm1(0.099))
    d, y = head("bernoulli-gamma", backend.array(z)), np.full(SHAPE, 1e-30)
    close(d.logpdf(y), total(reference("bernoulli-gamma", z).logpdf(y)))
    for name, slabs in (("bernoulli-gamma", 1 / 2), ("spikes-beta", 1 / 3)):
        z = np.zeros_like(channels(name))
        z[:, :2] = -30  # Nearly all of such a slab rounds to an end.
        d = head(name, backend.array(z))
        y = numpy(backend.compile(lambda s, d: d.sample(s, 500)[1])(backend.state(0), d))
        assert np.mean(~np.isin(y, d.spikes)) == pytest.approx(slabs, abs=0.02)


def test_spike_likelihoods_show_their_parameters():
    z = channels("spikes-beta")
    beta, gamma = (
        head("spikes-beta", TORCH.array(z)),
        head("bernoulli-gamma", TORCH.array(z[:, :4])),
    )
    for i, pair in enumerate([(beta.slab.alpha, gamma.slab.k), (beta.slab.beta, gamma.slab.scale)]):
        close(np.stack(list(map(numpy, pair))), 2 * [1e-3 + softplus(z[:, i])])
    close(beta.logprobs, np.moveaxis(special.log_softmax(z[:, 2:], axis=1), 1, -1))
    assert (beta.spikes, gamma.spikes) == ((1, 0), (0,))


def test_categorical_matches_scipy_and_sums_over_missing_classes(backend, rng):
    z, y = channels("categorical"), values("categorical", rng)
    d, probs = head("categorical", backend.array(z)), special.softmax(z[:, 0], axis=1)
    close(d.mean, probs)
    close(d.entropy(), stats.entropy(probs, axis=1).sum(axis=1))
    close(d.logpdf(y), total(y * np.log(probs)))
    first = y[:, 0].copy()
    y[:, 1:] = np.nan
    close(d.logpdf(y), stats.bernoulli(probs[:, 0]).logpmf(first).sum(axis=1))
    for wrong in (np.zeros(SHAPE), np.ones(SHAPE)):
        with pytest.raises(ValueError, match="one-hot over the 3 channels"):
            d.logpdf(wrong)


def test_poisson_is_accurate_from_small_to_large_rates():
    rate = np.geomspace(1e-2, 3e3, 24).reshape(SHAPE)
    d = head("poisson", TORCH.array((rate + np.log(-np.expm1(-rate)))[:, None], "float64"))
    theirs = stats.poisson(numpy(d.rate))
    close(d.entropies(), stats.entropy(theirs.pmf(np.arange(4000)[:, None, None, None])), 1e-6)
    np.testing.assert_array_equal(numpy(d.quantile(0.9)), theirs.ppf(0.9))


@pytest.mark.parametrize("name", NAMES)
def test_extreme_channels_give_finite_densities_and_gradients(backend, rng, name):
    z, y = backend.array(100 * channels(name)), values(name, rng)

    def score(z):
        d = head(name, z)
        return B.sum(d.logpdf(y)) + B.sum(d.mean + d.var)

    for result in backend.compile(lambda z: (score(z), backend.gradient(score, z)))(z):
        assert np.isfinite(numpy(result)).all()


@pytest.mark.parametrize("name", NAMES)
def test_grids_empty_targets_and_slices_of_the_batch(rng, name):
    z, y = TORCH.array(channels(name)), values(name, rng)
    d, grid = head(name, z), head(name, z.reshape(*z.shape[:-1], 2, 2))
    close(grid.logpdf(y.reshape(2, 3, 2, 2)), d.logpdf(y))
    close(grid.var, d.var.reshape(2, 3, 2, 2))
    assert grid.sample(5).shape == (5, 2, 3, 2, 2)
    close(ops.map_arrays(lambda a: a[1:], d).logpdf(y[1:]), d.logpdf(y)[1:])
    close(pickle.loads(pickle.dumps(d)).astype("float64").logpdf(y), d.logpdf(y))
    close(d.noiseless.sample(1)[0], d.mean)
    empty = head(name, z[..., :0])
    close(empty.logpdf(y[..., :0]), np.zeros(2))
    assert empty.sample(5).shape == (5, 2, 3, 0)


def test_with_noise_fixes_the_variance_where_there_is_one():
    t, mixture, poisson = (
        head(name, TORCH.array(channels(name))) for name in ("student-t", "mixture", "poisson")
    )
    close(t.with_noise(0.3).var, np.full(SHAPE, 0.3))
    close(mixture.with_noise(0.3).variances, np.full((*SHAPE, 3), 0.3))
    with pytest.raises(ValueError, match="no variance of noise"):
        poisson.with_noise(0.3)


def test_errors_name_the_cause():
    d = {name: head(name, TORCH.array(channels(name))) for name in NAMES}
    with pytest.raises(NotImplementedError, match="GaussianMixture prediction has no entropy"):
        d["mixture"].entropy()
    with pytest.raises(NotImplementedError, match="Categorical prediction has no cdf"):
        d["categorical"].cdf(0.5)
    with pytest.raises(ValueError, match="other must be a distribution like <Poisson"):
        d["poisson"].kl(d["bernoulli"])
    with pytest.raises(ValueError, match="other must have the spikes"):
        d["spikes-beta"].kl(d["bernoulli-gamma"])
    with pytest.raises(ValueError, match="p must lie between 0 and 1"):
        d["student-t"].quantile(95)
    with pytest.raises(ValueError, match="two or more classes"):
        head("categorical", TORCH.array(np.zeros((2, 1, 1, 4))))
    with pytest.raises(ValueError, match="Did you mean 'student-t'"):
        build_likelihood("student_t", 2)
    with pytest.raises(ValueError, match="num_components"):
        MixtureLikelihood(0)
