"""Each likelihood next to an answer from SciPy, made of the same channels."""

import numpy as np
from scipy import special, stats

import neuralprocesses as core
from neuralprocesses.architectures.heads import build_likelihood, build_transform

from .helpers import numpy

SHAPE = (2, 3, 4)
"""Tasks, outputs and points. One shape for all tests, since JAX compiles for each."""


def softplus(x):
    return np.logaddexp(0, x)


def channels(name, seed=0):
    """Draws the parameters ``(2, blocks, 3, 4)`` of a likelihood."""
    sizes = (SHAPE[0], build_likelihood(name, 2).blocks, *SHAPE[1:])
    return np.random.default_rng(seed).standard_normal(sizes).astype("float32").astype(float)


def head(name, z, transform=None):
    """Runs a likelihood and a transform on parameters ``(b, blocks, c, *n)``."""
    likelihood = build_likelihood(name, 2)
    axes = tuple(np.zeros((1, 1, n)) for n in z.shape[3:])
    x, z = axes if len(axes) > 1 else axes[0], core.ops.flatten(z, 1, 3)
    for coder in (likelihood, *build_transform(transform, likelihood)):
        _, z = core.code(coder, x, z, x)
    return z


class Mixed:
    """A mixture of point masses and SciPy's distributions, with weights on axis 0."""

    def __init__(self, logits, spikes, slabs):
        self.weights = special.softmax(logits, axis=0)
        self.spikes, self.slabs = spikes, slabs

    def average(self, of_spike, of_slab):
        parts = [*map(of_spike, self.spikes), *map(of_slab, self.slabs)]
        return sum(w * part for w, part in zip(self.weights, parts, strict=True))

    def mean(self):
        return self.average(lambda s: s, lambda d: d.mean())

    def var(self):
        return self.average(lambda s: s**2, lambda d: d.var() + d.mean() ** 2) - self.mean() ** 2

    def cdf(self, y):
        return self.average(lambda s: y >= s, lambda d: d.cdf(y))

    def logpdf(self, y):
        spiked = np.isin(y, self.spikes)
        inside = np.where(spiked, 0.5, y)
        return np.log(self.average(lambda s: y == s, lambda d: ~spiked * d.pdf(inside)))

    def entropy(self):
        return stats.entropy(self.weights) + self.average(lambda s: 0, lambda d: d.entropy())


def reference(name, z):
    z = np.moveaxis(z, 1, 0)
    shapes, sd = 1e-3 + softplus(z), np.sqrt(1e-6 + softplus(z))
    if name == "spikes-beta":
        return Mixed(z[2:], (1, 0), [stats.beta(shapes[0], shapes[1])])
    if name == "bernoulli-gamma":
        return Mixed(z[2:], (0,), [stats.gamma(shapes[0], scale=shapes[1])])
    if name == "mixture":
        return Mixed(z[6:], (), [stats.norm(z[i], sd[3 + i]) for i in range(3)])
    if name == "student-t":
        return stats.t(2 + shapes[2], z[0], sd[1])
    if name == "poisson":
        return stats.poisson(1e-6 + softplus(z[0]))
    return stats.bernoulli(special.expit(z[0]))


def log_densities(theirs, y):
    return theirs.logpmf(y) if hasattr(theirs, "logpmf") else theirs.logpdf(y)


def values(name, rng):
    """Draws values in the support of a likelihood, with some on every spike."""
    u = rng.uniform(-0.3, 1.3, SHAPE).astype("float32").astype(float)
    return {
        "spikes-beta": u.clip(0, 1),
        "bernoulli-gamma": 4 * u.clip(0),
        "poisson": np.floor(4 * u.clip(0)),
        "bernoulli": 1.0 * (u > 0.5),
        "categorical": 1.0 * (u == u.max(axis=1, keepdims=True)),
    }.get(name, 4 * u - 2)


def total(terms):
    return np.sum(terms, axis=(-2, -1))


def unchecked_logpdf(backend, d, y):
    """Scores values that the checks cannot see: under a tracer, if the backend has one."""
    if backend.name == "torch":
        return numpy(d.log_density(d.read(y, "y")))
    return numpy(backend.compile(lambda d, y: d.logpdf(y))(d, backend.array(y)))
