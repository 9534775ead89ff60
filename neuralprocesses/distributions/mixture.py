"""Mixtures of Gaussians."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs import arguments
from ..ops import Array, State
from . import choice
from .independent import Independent
from .normal import LOG_2_PI


@dataclass(frozen=True, eq=False, repr=False)
class GaussianMixture(Independent):
    r"""Values that each have their own density :math:`\sum_k w_k \mathcal{N}(m_k, v_k)`.

    Args:
        means: Means ``(*b, c, *n, components)``.
        variances: Variances, likewise.
        logprobs: Logarithms of the weights, likewise.
        shape: The shape ``(c, *n)``.
    """

    means: Array
    variances: Array
    logprobs: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def template(self) -> Array:
        return self.means[..., 0]

    @property
    def mean(self) -> Array:
        return choice.expectation(self.logprobs, self.means)

    @property
    def var(self) -> Array:
        return choice.total_variance(self.logprobs, self.means, self.variances)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Replaces the variance of every component by a constant."""
        variance = arguments.positive("The variance of the noise", variance)
        return replace(self, variances=ops.full(self.means, ops.shape(self.means), variance))

    def log_densities(self, y: Array) -> Array:
        error = y[..., None] - self.means
        penalty = error * error / self.variances + B.log(self.variances) + LOG_2_PI
        return B.logsumexp(self.logprobs - 0.5 * penalty, axis=-1)

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, chosen = choice.choose(self.logprobs, state, shape)
        state, noise = ops.randn(self.means, state, (*ops.shape(chosen)[:-1], 1))
        samples = self.means + B.sqrt(self.variances) * noise
        return state, B.sum(B.where(chosen, samples, 0), axis=-1)

    def cumulative(self, y: Array) -> Array:
        parts = ops.normal_cdf((y[..., None] - self.means) / B.sqrt(self.variances))
        return choice.expectation(self.logprobs, parts)


@dataclass(frozen=True, eq=False, repr=False)
class NoisyMixture(GaussianMixture):
    """A mixture for the value of a function, with noise added.

    Args:
        noise: The part ``(*b, c, *n)`` of every component's variance that is noise.
    """

    noise: Array

    @property
    def noiseless(self) -> GaussianMixture:  # type: ignore[override]
        """The marginals of the function."""
        variances = ops.clip(self.variances - self.noise[..., None], 1e-30, None)
        return GaussianMixture(self.means, variances, self.logprobs, self.shape)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Replaces the variance of the noise. With ``alone``, the components lose their own."""
        fixed = super().with_noise(variance).variances
        own = 0 if alone else self.noiseless.variances
        return replace(self, variances=own + fixed, noise=fixed[..., 0])
