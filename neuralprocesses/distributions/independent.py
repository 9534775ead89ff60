"""The base of distributions under which all values are independent."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import lab as B

from .. import ops
from ..inputs.masked import Checks, Masked
from ..ops import Array
from .base import Distribution
from .normal import MultiOutputNormal
from .support import Support, limits


def point_mass(values: Array, shape: tuple[int, ...]) -> MultiOutputNormal:
    """Makes the distribution that is certain of values ``(*b, *shape)``."""
    return MultiOutputNormal(ops.flatten(values, -len(shape)), None, None, shape)


class Independent(Distribution):
    """A distribution under which the values are independent.

    A subclass describes each value on its own, and need not think of missing ones. It
    defines ``mean``, ``var``, ``draw`` and :meth:`log_densities`. It may also define
    :attr:`support`, :meth:`cumulative`, :meth:`entropies` and :meth:`divergences`.
    """

    @property
    def support(self) -> Support:
        """The values that can occur."""
        return Support()

    @abstractmethod
    def log_densities(self, y: Array) -> Array:
        """Computes the log-density of each value. All lie in the support."""

    def cumulative(self, y: Array) -> Array:
        """Computes the distribution function, at finite values between the support's ends."""
        raise self._lacks("cdf or quantile")

    def entropies(self) -> Array:
        """Computes the entropy of each value."""
        raise self._lacks("entropy")

    def divergences(self, other: Any) -> Array:
        """Computes the KL divergence of each value, to a distribution of the same kind."""
        raise self._lacks("kl")

    @property
    def noiseless(self) -> MultiOutputNormal:
        """The point mass at the mean: scatter that no two values share is all noise."""
        return point_mass(self.mean, self.shape)

    def check_support(self, values: Masked, name: str, checks: Checks) -> None:
        self.support.check(values, name, checks)

    def log_density(self, y: Masked) -> Array:
        inside = self.support.contains(y.y)
        # An infinite term would spoil the gradient, even if it is dropped afterwards.
        usable = inside if y.mask is None else inside & y.mask
        terms = self.log_densities(B.where(usable, y.y, self.support.example))
        terms = B.where(inside, terms, -math.inf)
        return self._total(terms if y.mask is None else B.where(y.mask, terms, 0))

    def entropy(self) -> Array:
        return self._total(self.entropies())

    def kl(self, other: Any) -> Array:
        self._check_comparable(other)
        return self._total(self.divergences(other.astype(self.template.dtype)))

    def cdf(self, y: Array | float) -> Array:
        y = ops.stop_gradient(self._broadcastable(y, "y"))
        return ops.map_arrays(ops.stop_gradient, self).cumulative_anywhere(y)

    def cumulative_anywhere(self, y: Array) -> Array:
        """Extends :meth:`cumulative` to all values."""
        support = self.support
        y = ops.broadcast_to(y, ops.broadcast_shapes(ops.shape(y), ops.shape(self.template)))
        between = (y >= support.lower) & (y < support.upper) & (y > -math.inf)
        p = self.cumulative(B.where(between, y, support.example))
        p = B.where(between, ops.clip(p, 0, 1), ops.match(p, y >= support.upper))
        return B.where(B.isnan(y), y, p)

    def quantile(self, p: Array | float) -> Array:
        p = ops.stop_gradient(self._probability(p))
        p = ops.broadcast_to(p, ops.broadcast_shapes(ops.shape(p), ops.shape(self.template)))
        y = _invert(ops.map_arrays(ops.stop_gradient, self).cumulative_anywhere, p)
        y = B.where(p != 1, B.where(p != 0, y, self.support.lower), self.support.upper)
        return B.where((p >= 0) & (p <= 1), y, math.nan)


def _invert(cdf: Callable[[Array], Array], p: Array) -> Array:
    """Finds the least floating-point number at which ``cdf`` reaches ``p``.

    It finds the sign, then bisects the exponent, and then the digits. That takes a step
    for each bit, at any scale, and lands exactly on a jump.
    """
    eps, tiny, largest = limits(p)
    negative = cdf(ops.full(p, ops.shape(p), 0)) >= p

    def step(i: Any, state: Any, ends: tuple[Array, Array]) -> tuple[Any, tuple[Array, Array]]:
        near, far = ends
        middle = B.where(far > 2 * near, B.sqrt(near) * B.sqrt(far), near + (far - near) / 2)
        overshot = (cdf(B.where(negative, -middle, middle)) >= p) ^ negative
        return state, (B.where(overshot, near, middle), B.where(overshot, middle, far))

    bits = math.ceil(math.log2(math.log2(largest) - math.log2(tiny)) - math.log2(eps))
    ends = tuple(ops.full(p, ops.shape(p), end) for end in (tiny, largest))
    _, (near, far) = ops.loop(p, bits + 2, step, None, ends)
    return B.where(negative, B.where(near > tiny, -near, 0), far)
