"""Gaussians and their mixtures, mapped onto an interval."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs.masked import Checks, Masked
from ..ops import Array, State
from . import choice
from .base import Distribution
from .bijections import Bijection
from .mixture import GaussianMixture
from .normal import MultiOutputNormal
from .quadrature import gaussian_expectations


@dataclass(frozen=True, eq=False, repr=False)
class Transformed(Distribution):
    r"""The distribution of :math:`y = f(x)`, where :math:`f` maps each value on its own.

    The joint density is :math:`p(x) / \prod_i f'(x_i)`, so correlations are kept. The mean
    and the variance are those of :math:`y`; the map of the mean is ``quantile(0.5)``.

    Args:
        base: The distribution of :math:`x`.
        bijection: The map :math:`f`.
        shape: The shape ``(c, *n)``.
    """

    base: MultiOutputNormal | GaussianMixture
    bijection: Bijection = field(metadata=ops.STATIC)
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def template(self) -> Array:
        return self.base.template

    def _moments(self) -> tuple[Array, Array]:
        base = self.base
        if isinstance(base, MultiOutputNormal):
            return self.bijection.moments(base.mean, base.var)
        means, variances = self.bijection.moments(base.means, base.variances)
        var = choice.total_variance(base.logprobs, means, variances)
        return choice.expectation(base.logprobs, means), var

    @property
    def mean(self) -> Array:
        return self._moments()[0]

    @property
    def var(self) -> Array:
        return self._moments()[1]

    @property
    def noiseless(self) -> Self:
        """The map of the function without noise, which is added before the map."""
        return replace(self, base=self.base.noiseless)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Replaces the variance of the noise, before the map, by a constant."""
        return replace(self, base=self.base.with_noise(variance, alone))

    def check_support(self, values: Masked, name: str, checks: Checks) -> None:
        self.bijection.image.check(values, name, checks)

    def _invert(self, y: Array) -> tuple[Array, Array]:
        """Tells which values lie in the image, and inverts those."""
        image = self.bijection.image
        inside = image.contains(y)
        return inside, self.bijection.inverse(B.where(inside, y, image.example))

    def log_density(self, y: Masked) -> Array:
        inside, x = self._invert(y.y)
        slopes = B.where(inside, self.bijection.log_slope(x), math.inf)
        if y.mask is not None:
            x, slopes = B.where(y.mask, x, 0), B.where(y.mask, slopes, 0)
        return self.base.log_density(Masked(x, y.mask)) - self._total(slopes)

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, x = self.base.draw(state, shape)
        return state, self.bijection.image.confine(self.bijection.forward(x))

    def cdf(self, y: Array | float) -> Array:
        y = self._broadcastable(y, "y")
        inside, x = self._invert(y)
        p = B.where(inside, self.base.cdf(x), ops.match(y, y >= self.bijection.image.upper))
        return B.where(B.isnan(y), y, p)

    def quantile(self, p: Array | float) -> Array:
        return self.bijection.forward(self.base.quantile(p))

    def entropy(self) -> Array:
        entropy = self.base.entropy()
        (slopes,) = gaussian_expectations(
            lambda x: [self.bijection.log_slope(x)], self.base.mean, self.base.var
        )
        return entropy + self._total(slopes)

    def kl(self, other: Any) -> Array:
        self._check_comparable(other)
        if other.bijection != self.bijection:
            raise ValueError(
                f"other must have the transform {self.bijection}, but has {other.bijection}."
            )
        return self.base.kl(other.base)
