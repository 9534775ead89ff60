"""A prediction for outputs that each have their own inputs."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

from .. import ops
from ..inputs.aggregate import Aggregate, Layout
from ..inputs.masked import Checks, Masked
from ..ops import Array, State
from .base import Distribution
from .deepsensor import AsElements


@dataclass(frozen=True, eq=False)
class AggregateDistribution(AsElements, Distribution):
    """A joint distribution whose values are an :class:`Aggregate`.

    Attributes:
        joint: The same distribution over all elements end to end, ``(*b, 1, N)``.
    """

    joint: Any
    layout: Layout = field(metadata=ops.STATIC)

    @property
    def shape(self) -> Any:  # type: ignore[override]
        return Aggregate(*((1, *shape) for shape in self.layout.shapes))

    @property
    def mean(self) -> Aggregate:
        return self.layout.split(self.joint.mean)

    @property
    def var(self) -> Aggregate:
        return self.layout.split(self.joint.var)

    @property
    def covariance(self) -> Array:
        """The covariance matrix over all elements, in their order."""
        return self.joint.covariance

    @property
    def noiseless(self) -> Self:
        """The distribution of the function, without the noise of observations."""
        return replace(self, joint=self.joint.noiseless)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Replaces the variance of the noise by a constant."""
        return replace(self, joint=self.joint.with_noise(variance, alone))

    def logpdf(self, y: Any) -> Array:
        checks, like = Checks(), self.joint.template
        joined = self.layout.join(like, y, "y", checks)
        checks.run(like)
        return self.joint.logpdf(joined)

    def log_density(self, y: Masked) -> Array:
        return self.joint.log_density(y)

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Aggregate]:
        state, samples = self.joint.draw(state, shape)
        return state, self.layout.split(samples)

    def entropy(self) -> Array:
        """Computes the joint entropy of each task, ``(*b,)``."""
        return self.joint.entropy()

    def kl(self, other: Any) -> Array:
        """Computes the divergence from a prediction for the same targets, ``(*b,)``."""
        if getattr(other, "layout", None) != self.layout:
            raise ValueError("other must be a prediction for the same AggregateInput.")
        return self.joint.kl(other.joint)

    def cdf(self, y: Any) -> Aggregate:
        """Computes the probability that each value is at most a number, or an aggregate's."""
        return self.layout.split(self.joint.cdf(self._joined(y, "y")))

    def quantile(self, p: Any) -> Aggregate:
        """Computes the ``p``-quantile of each value on its own."""
        return self.layout.split(self.joint.quantile(self._joined(p, "p")))

    def _joined(self, value: Any, name: str) -> Any:
        if isinstance(value, Real):
            return value
        return self.layout.join(self.joint.template, value, name, None)
