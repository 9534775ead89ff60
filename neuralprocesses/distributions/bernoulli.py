"""Bernoulli distributions."""

from dataclasses import dataclass, field
from typing import Any

from .. import ops
from ..ops import Array, State
from .independent import Independent
from .support import Support


@dataclass(frozen=True, eq=False, repr=False)
class Bernoulli(Independent):
    """Values that are 1 with probability ``sigmoid(logits)``, and otherwise 0.

    Args:
        logits: Log-odds ``(*b, c, *n)``.
        shape: The shape ``(c, *n)``.
    """

    logits: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def support(self) -> Support:
        return Support(0, 1, closed=True, whole=True)

    @property
    def mean(self) -> Array:
        return ops.activate(self.logits, "sigmoid")

    @property
    def _complement(self) -> Array:
        return ops.activate(-self.logits, "sigmoid")

    @property
    def var(self) -> Array:
        return self.mean * self._complement

    def log_densities(self, y: Array | int) -> Array:
        return -ops.activate((1 - 2 * y) * self.logits, "softplus")

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, uniform = ops.rand_uniform(self.logits, state, (*shape, *self.logits.shape))
        return state, ops.match(uniform, uniform < self.mean)

    def cumulative(self, y: Array) -> Array:
        return self._complement

    def _expected_log(self, other: "Bernoulli") -> Array:
        return self.mean * other.log_densities(1) + self._complement * other.log_densities(0)

    def entropies(self) -> Array:
        return -self._expected_log(self)

    def divergences(self, other: "Bernoulli") -> Array:
        return self._expected_log(self) - self._expected_log(other)
