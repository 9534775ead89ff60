"""Poisson distributions."""

import math
from dataclasses import dataclass, field
from typing import Any

import lab as B

from .. import ops
from ..ops import Array, State
from .independent import Independent
from .normal import LOG_2_PI
from .support import Support

# Below this rate, the entropy is summed over so many counts. From it on, the asymptotic
# series is used. Either is then within 1e-6.
_LARGE_RATE, _COUNTS = 16, 56


def _log_mass(rate: Array, y: Array) -> Array:
    return y * B.log(rate) - rate - B.loggamma(y + 1)


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Independent):
    r"""Counts with probability :math:`\lambda^y e^{-\lambda} / y!`.

    Args:
        rate: Positive rates :math:`\lambda`, ``(*b, c, *n)``.
        shape: The shape ``(c, *n)``.
    """

    rate: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def support(self) -> Support:
        return Support(0, math.inf, closed=True, whole=True)

    @property
    def mean(self) -> Array:
        return self.rate

    @property
    def var(self) -> Array:
        return self.rate

    def log_densities(self, y: Array) -> Array:
        return _log_mass(self.rate, y)

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        return ops.rand_poisson(ops.broadcast_to(self.rate, (*shape, *self.rate.shape)), state)

    def cumulative(self, y: Array) -> Array:
        return ops.gamma_survival(B.floor(y) + 1, ops.broadcast_to(self.rate, ops.shape(y)))

    def entropies(self) -> Array:
        small = self.rate < _LARGE_RATE
        logs = _log_mass(B.where(small, self.rate, 1)[..., None], ops.arange(self.rate, _COUNTS))
        r = 1 / B.where(~small, self.rate, 1)
        correction = r * (1 / 12 + r * (1 / 24 + r * (19 / 360 + r * 9 / 80)))
        series = 0.5 * (1 + LOG_2_PI - B.log(r)) - correction
        return B.where(small, -B.sum(B.exp(logs) * logs, axis=-1), series)

    def divergences(self, other: "Poisson") -> Array:
        return self.rate * B.log(self.rate / other.rate) + (other.rate - self.rate)
