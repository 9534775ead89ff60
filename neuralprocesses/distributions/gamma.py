"""Gamma distributions."""

import math
from dataclasses import dataclass, field
from typing import Any

import lab as B

from .. import ops
from ..ops import Array, State
from .independent import Independent
from .support import Support


def draw_log_gamma(k: Array, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
    r"""Draws logarithms of gammas of unit scale.

    It uses :math:`G_k = G_{k + 1} U^{1 / k}`, since for a small :math:`k` the gamma underflows.
    """
    k = ops.broadcast_to(k, (*shape, *ops.shape(k)))
    state, gamma = ops.rand_gamma(k + 1, state)
    state, uniform = ops.rand_uniform(k, state, ops.shape(k))
    return state, B.log(gamma) + B.log1p(-uniform) / k


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Independent):
    r"""Positive values with density proportional to :math:`y^{k - 1} e^{-y / \theta}`.

    Args:
        k: Shape parameters ``(*b, c, *n)``.
        scale: Scales :math:`\theta`, likewise.
        shape: The shape ``(c, *n)``.
    """

    k: Array
    scale: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def support(self) -> Support:
        return Support(0, math.inf)

    @property
    def mean(self) -> Array:
        return self.k * self.scale

    @property
    def var(self) -> Array:
        return self.mean * self.scale

    def log_densities(self, y: Array) -> Array:
        normaliser = B.loggamma(self.k) + self.k * B.log(self.scale)
        return (self.k - 1) * B.log(y) - y / self.scale - normaliser

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, log_gamma = draw_log_gamma(self.k, state, shape)
        return state, self.support.confine(self.scale * B.exp(log_gamma))

    def cumulative(self, y: Array) -> Array:
        return ops.gamma_cdf(ops.broadcast_to(self.k, ops.shape(y)), y / self.scale)

    def entropies(self) -> Array:
        k = self.k
        return k + B.log(self.scale) + B.loggamma(k) + (1 - k) * ops.digamma(k)

    def divergences(self, other: "Gamma") -> Array:
        ratio = self.scale / other.scale
        return (
            (self.k - other.k) * ops.digamma(self.k)
            + (B.loggamma(other.k) - B.loggamma(self.k))
            + (self.k * (ratio - 1) - other.k * B.log(ratio))
        )
