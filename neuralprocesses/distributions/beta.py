"""Beta distributions."""

from dataclasses import dataclass, field
from typing import Any

import lab as B

from .. import ops
from ..ops import Array, State
from .gamma import draw_log_gamma
from .independent import Independent
from .support import Support


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Independent):
    r"""Fractions with density proportional to :math:`y^{\alpha - 1} (1 - y)^{\beta - 1}`.

    Args:
        alpha: Positive parameters ``(*b, c, *n)``.
        beta: Likewise.
        shape: The shape ``(c, *n)``.
    """

    alpha: Array
    beta: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def support(self) -> Support:
        return Support(0, 1)

    @property
    def mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    @property
    def var(self) -> Array:
        total = self.alpha + self.beta
        return self.mean * self.beta / (total * (total + 1))

    def _log_density_of(self, log_y: Array, log_rest: Array) -> Array:
        a, b = self.alpha, self.beta
        normaliser = B.loggamma(a) + B.loggamma(b) - B.loggamma(a + b)
        return (a - 1) * log_y + (b - 1) * log_rest - normaliser

    def _expected_logs(self) -> tuple[Array, Array]:
        total = ops.digamma(self.alpha + self.beta)
        return ops.digamma(self.alpha) - total, ops.digamma(self.beta) - total

    def log_densities(self, y: Array) -> Array:
        return self._log_density_of(B.log(y), B.log1p(-y))

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, logs = draw_log_gamma(B.stack(self.alpha, self.beta, axis=-1), state, shape)
        return state, self.support.confine(ops.activate(logs[..., 0] - logs[..., 1], "sigmoid"))

    def cumulative(self, y: Array) -> Array:
        a, b = (ops.broadcast_to(p, ops.shape(y)) for p in (self.alpha, self.beta))
        return ops.beta_cdf(a, b, y)

    def entropies(self) -> Array:
        return -self._log_density_of(*self._expected_logs())

    def divergences(self, other: "Beta") -> Array:
        logs = self._expected_logs()
        return self._log_density_of(*logs) - other._log_density_of(*logs)
