r"""A logarithmic scale for amounts that scatter the more, the larger they are.

The warp is :math:`k \operatorname{asinh}(y / k)` for a *knee* :math:`k`. Unlike a logarithm it
takes any value, and a Gaussian's moments still have a closed form. An infinite knee does nothing.
"""

import numpy as np

from ..ops import Array
from .survey import Sample, spread
from .table import Table

GAUSSIAN = ("het", "lowrank")
GAIN = 0.05
"""The nats for each value that a warp must gain, when neighbours predict each other."""
LARGEST = 100.0
"""The largest exponent, which only a trend far beyond the data can reach."""


def choose(table: Table, y: Array, likelihood: str) -> float:
    """Returns the knee for one output."""
    seen = ~np.isnan(y)
    if likelihood not in GAUSSIAN or y[seen].min() < 0 or np.ptp(y[seen]) == 0:
        return np.inf
    if (knee := np.median(y[seen]) / 2) == 0:
        return np.inf
    sample = Sample(table.x / spread(table.x), y[:, None], table.group).take(seen).part()
    plain, warped = sample.error(), sample._replace(y=warp(sample.y, knee)).error()
    stretch = np.mean(np.log(np.hypot(1, sample.y / knee)))
    return knee if warped * np.exp(2 * (stretch + GAIN)) < plain else np.inf


def _finite(knee: Array) -> Array:
    return np.where(np.isinf(knee), 1, knee)


def warp(y: Array, knee: Array) -> Array:
    size = _finite(knee)
    return np.where(np.isinf(knee), y, size * np.arcsinh(y / size))


def unwarp(z: Array, knee: Array) -> Array:
    size = _finite(knee)
    return np.where(np.isinf(knee), z, size * np.sinh(np.clip(z / size, -LARGEST, LARGEST)))


def moments(mean: Array, sd: Array, knee: Array) -> tuple[Array, Array]:
    """Returns the mean and the standard deviation of a Gaussian, unwarped."""
    if np.isinf(knee).all():
        return mean, sd
    size = _finite(knee)
    centre, var = np.clip(mean / size, -LARGEST, LARGEST), np.minimum((sd / size) ** 2, LARGEST)
    wide = (
        np.sinh(centre) * np.exp(var / 2),
        np.sqrt(np.expm1(var) * (np.exp(var) * np.cosh(2 * centre) + 1) / 2),
    )
    return np.where(np.isinf(knee), mean, size * wide[0]), np.where(
        np.isinf(knee), sd, size * wide[1]
    )
