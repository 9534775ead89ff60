"""Student's t distributions."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs import arguments
from ..ops import Array, State
from .gamma import draw_log_gamma
from .independent import Independent


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Independent):
    r"""Values :math:`m + s t`, where :math:`t` has heavy tails.

    Args:
        loc: Centres :math:`m`, ``(*b, c, *n)``.
        scale: Scales :math:`s`, likewise.
        df: Degrees of freedom, likewise. They exceed 2, so that the variance is finite.
        shape: The shape ``(c, *n)``.
    """

    loc: Array
    scale: Array
    df: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def mean(self) -> Array:
        return self.loc

    @property
    def var(self) -> Array:
        return self.scale * self.scale * self.df / (self.df - 2)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Rescales to a constant variance, and keeps the degrees of freedom."""
        variance = arguments.positive("The variance of the noise", variance)
        return replace(self, scale=B.sqrt(variance * (self.df - 2) / self.df))

    def _log_normaliser(self) -> Array:
        ratio = B.loggamma(self.df / 2) - B.loggamma((self.df + 1) / 2)
        return ratio + 0.5 * B.log(math.pi * self.df) + B.log(self.scale)

    def log_densities(self, y: Array) -> Array:
        t = (y - self.loc) / self.scale
        return -(self.df + 1) / 2 * B.log1p(t * t / self.df) - self._log_normaliser()

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, log_gamma = draw_log_gamma(self.df / 2, state, shape)
        state, noise = ops.randn(self.loc, state, ops.shape(log_gamma))
        return state, self.loc + self.scale * noise * B.sqrt(self.df / 2) * B.exp(-log_gamma / 2)

    def cumulative(self, y: Array) -> Array:
        t = (y - self.loc) / self.scale
        square, a = t * t, ops.broadcast_to(self.df / 2, ops.shape(t))
        # The mass in the tails or its complement: whichever does not round to 1.
        far, half = square > 1, ops.full(t, ops.shape(t), 0.5)
        x = B.where(far, self.df, square) / (self.df + square)
        mass = ops.beta_cdf(B.where(far, a, half), B.where(far, half, a), x)
        tail = 0.5 * B.where(far, mass, 1 - mass)
        return B.where(t > 0, 1 - tail, tail)

    def entropies(self) -> Array:
        power = (self.df + 1) / 2
        return power * (ops.digamma(power) - ops.digamma(self.df / 2)) + self._log_normaliser()
