import pickle

import lab as B
import numpy as np
import pytest
from scipy import integrate, special, stats

from neuralprocesses import MultiOutputNormal, code
from neuralprocesses.coders.heads import PoissonLikelihood
from neuralprocesses.coders.likelihoods import HeterogeneousGaussianLikelihood
from neuralprocesses.coders.transform import Transform

from .backends import BACKENDS
from .helpers import close, numpy
from .likelihoods import SHAPE, channels, head, reference, softplus, total, unchecked_logpdf

MAPS = {
    "positive": np.exp,
    "softplus": softplus,
    "softplus_of_square": lambda x: softplus(x * abs(x)),
    (-1, 3): lambda x: 4 * special.expit(x) - 1,
}
TORCH = BACKENDS["torch"]

every_transform = pytest.mark.parametrize("transform", MAPS, ids=str)


def log_slope(f, x):
    return np.log((f(x + 1e-6) - f(x - 1e-6)) / 2e-6)


def transformed(transform, base):
    return code(Transform(transform), None, base, None)[1]


def gaussian(mean, var):
    arrays = (TORCH.array([value], "float64") for value in (mean, var))
    return MultiOutputNormal.diagonal(*arrays, (1, 1))


@every_transform
def test_the_joint_density_is_a_change_of_variables(backend, rng, transform):
    z, x, f = backend.array(channels("lowrank")), rng.standard_normal(SHAPE), MAPS[transform]
    base, d = head("lowrank", z), head("lowrank", z, transform)
    close(d.logpdf(f(x)), numpy(base.logpdf(x)) - total(log_slope(f, x)))
    close(d.cdf(f(x)), base.cdf(x), 1e-3)
    close(d.quantile(0.5), f(numpy(base.mean)))
    close(d.cdf(-1), np.zeros(SHAPE))
    close(d.cdf(np.inf), np.ones(SHAPE))

    mask = rng.uniform(size=SHAPE) < np.reshape([0.5, 0], (2, 1, 1))
    gappy, y = np.where(mask, x, np.nan), np.where(mask, f(x), np.nan)
    close(d.logpdf(y), numpy(base.logpdf(gappy)) - total(mask * log_slope(f, x)))
    gradient = backend.gradient(lambda z: B.sum(head("lowrank", z, transform).logpdf(y)), z)
    assert np.isfinite(numpy(gradient)).all()
    np.testing.assert_array_equal(numpy(gradient).any(axis=1), mask)


@every_transform
def test_a_correlated_density_integrates_to_one(transform):
    arrays = ([0.3, -0.2], [[0.5], [-0.4]], [0.1, 0.2])
    base = MultiOutputNormal.lowrank(*(TORCH.array(a, "float64") for a in arrays), (1, 2))
    # The cells are narrow where the density is high, but nothing here uses the map's slope.
    y = MAPS[transform](np.linspace(-4, 4, 801))
    edges, centres = y[::2], y[1::2]
    points = np.stack(np.meshgrid(centres, centres), axis=-1)[..., None, :]
    density = np.exp(numpy(transformed(transform, base).logpdf(points)))
    assert np.diff(edges) @ density @ np.diff(edges) == pytest.approx(1, abs=2e-3)


@every_transform
@pytest.mark.parametrize(("mean", "var"), [(0, 1), (1.5, 1e-6), (-3, 0.3), (20, 900), (-9, 4)])
def test_moments_and_entropy_match_adaptive_integration(transform, mean, var):
    var = min(var, 4) if transform == "positive" else var
    d, f, sd = transformed(transform, gaussian(mean, var)), MAPS[transform], var**0.5

    def expect(g):
        bends = [x for x in (-10, 0, 10, mean) if abs(x - mean) < 12 * sd]
        return integrate.quad(
            lambda x: g(x) * np.exp(-0.5 * (x - mean) ** 2 / var) / (2 * np.pi * var) ** 0.5,
            *(mean - 12 * sd, mean + 12 * sd),
            points=bends,
            epsabs=0,
            epsrel=1e-7,
        )[0]

    first = expect(f)
    assert d.mean.item() == pytest.approx(first, rel=1e-5, abs=0)
    assert d.var.item() == pytest.approx(expect(lambda x: (f(x) - first) ** 2), rel=1e-4, abs=0)
    if mean in (0, 1.5):
        entropy = stats.norm(mean, sd).entropy() + expect(lambda x: 9 + log_slope(f, x)) - 9
        assert d.entropy().item() == pytest.approx(entropy, abs=1e-4)


@every_transform
@pytest.mark.parametrize("name", ["lowrank", "mixture"])
def test_moments_match_samples(backend, name, transform):
    def summarise(state, d):
        return d.sample(state, 4000)[1], d.mean, d.var

    d = head(name, backend.array(channels(name) / 2 - 0.5), transform)
    y, mean, var = map(numpy, backend.compile(summarise)(backend.state(0), d))
    for samples, expected in ((y, mean), ((y - mean) ** 2, var)):
        # Pooled over the values, since the square of a log-normal is very skewed.
        errors = ((samples - expected) / np.sqrt(var)).mean(axis=(1, 2, 3))
        assert abs(errors.mean()) < 4 * errors.std() / len(y) ** 0.5
    assert (abs(y.mean(axis=0) - mean) < 4.5 * np.sqrt(var / len(y))).all()


def test_a_transformed_mixture_has_the_density_of_its_base(rng):
    z, x = channels("mixture"), rng.standard_normal(SHAPE)
    d = head("mixture", TORCH.array(z), "exp")
    close(d.logpdf(np.exp(x)), total(reference("mixture", z).logpdf(x) - x))
    close(d.cdf(d.quantile(0.2)), np.full(SHAPE, 0.2))


@every_transform
def test_extreme_samples_stay_in_the_support(backend, transform):
    d = head("het", backend.array(100 * channels("het")), transform)
    assert np.isfinite(numpy(d.logpdf(d.sample(backend.state(0))[1]))).all()


@every_transform
def test_noise_comes_before_the_map_and_divergences_ignore_it(transform):
    zs = [TORCH.array(channels("het", seed)) for seed in (0, 1)]
    (p, q), (base, other) = ([head("het", z, t) for z in zs] for t in (transform, None))
    close(pickle.loads(pickle.dumps(p)).kl(q), base.kl(other))
    close(p.noiseless.sample(), MAPS[transform](numpy(base.mean)))
    close(p.noiseless.mean, p.quantile(0.5))
    close(p.with_noise(0.3).base.var, np.full(SHAPE, 0.3))


@pytest.mark.parametrize(("transform", "value"), [("exp", 0), ("softplus", -1), ((0, 2), 2)])
def test_a_value_outside_the_image_is_an_error_or_impossible(backend, transform, value):
    d, y = head("het", backend.array(channels("het")), transform), np.ones(SHAPE)
    y[0, 0, 0] = value
    with pytest.raises(ValueError, match=r"y holds a value outside .* numbers in \(0, "):
        d.logpdf(y)
    result = unchecked_logpdf(backend, d, y)
    assert result[0] == -np.inf
    assert np.isfinite(result[1])


def test_transforms_compose_in_a_chain(backend, nps):
    z, x = backend.array(channels("het")), np.zeros((1, 1, 4))
    links = (HeterogeneousGaussianLikelihood(), Transform.signed_square(), Transform.softplus())
    _, d = code(pickle.loads(pickle.dumps(nps.Chain(*links))), x, B.reshape(z, 2, 6, 4), x)
    close(d.quantile(0.9), head("het", z, "softplus_of_square").quantile(0.9))
    assert np.isfinite(numpy(d.logpdf(np.full(SHAPE, np.log(2))))).all()


@pytest.mark.parametrize("transform", [(1, 0), (1, 1), (0, np.inf), (0, 1, 2), 3, "postive"])
def test_a_bad_transform_is_refused(transform):
    with pytest.raises(ValueError, match="transform must be one of"):
        Transform(transform)


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match="transform='exp' cannot follow a StudentTLikelihood"):
        head("student-t", TORCH.array(channels("student-t")), "exp")
    counts = PoissonLikelihood().distribution(TORCH.array(np.zeros((1, 1))), (1, 1))
    with pytest.raises(ValueError, match="Transform must follow a Gaussian"):
        transformed("exp", counts)
    positive = transformed("exp", gaussian(0, 1))
    with pytest.raises(ValueError, match="only the last transform"):
        transformed("softplus", positive)
    with pytest.raises(ValueError, match="other must have the transform Exp"):
        positive.kl(transformed("softplus", gaussian(0, 1)))
