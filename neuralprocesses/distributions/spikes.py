"""Continuous values that pile up at the ends of their range."""

from dataclasses import dataclass, field, replace
from typing import Any

import lab as B

from .. import ops
from ..ops import Array, State
from . import choice
from .deepsensor import AsMarginals
from .independent import Independent
from .support import Support


@dataclass(frozen=True, eq=False, repr=False)
class SpikesSlab(AsMarginals, Independent):
    """A mixture of point masses and one continuous distribution.

    Only a value that equals a spike exactly is one. There the density is a probability,
    and elsewhere it is the slab's density times its weight. The entropy is of that density.

    Args:
        spikes: The places of the point masses: the finite ends of the slab's support.
        slab: The continuous distribution.
        logprobs: Log-probabilities ``(*b, c, *n, len(spikes) + 1)``, the slab's last.
        shape: The shape ``(c, *n)``.
    """

    spikes: tuple[float, ...] = field(metadata=ops.STATIC)
    slab: Independent
    logprobs: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @property
    def support(self) -> Support:
        return replace(self.slab.support, closed=True)

    @property
    def template(self) -> Array:
        return self.logprobs[..., 0]

    def _components(self, slab: Array, spikes: tuple[float, ...] | None = None) -> Array:
        """Stacks a constant for each spike, by default zero, and an array for the slab."""
        constants = spikes or (0,) * len(self.spikes)
        return B.stack(*(ops.full(slab, ops.shape(slab), c) for c in constants), slab, axis=-1)

    @property
    def mean(self) -> Array:
        return choice.expectation(self.logprobs, self._components(self.slab.mean, self.spikes))

    @property
    def var(self) -> Array:
        means = self._components(self.slab.mean, self.spikes)
        return choice.total_variance(self.logprobs, means, self._components(self.slab.var))

    def log_densities(self, y: Array) -> Array:
        support = self.slab.support
        terms = self.slab.log_densities(B.where(support.contains(y), y, support.example))
        terms = terms + self.logprobs[..., -1]
        for i, spike in enumerate(self.spikes):
            terms = B.where(y == spike, self.logprobs[..., i], terms)
        return terms

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, chosen = choice.choose(self.logprobs, state, shape)
        state, slab = self.slab.draw(state, shape)
        return state, B.sum(B.where(chosen, self._components(slab, self.spikes), 0), axis=-1)

    def cumulative(self, y: Array) -> Array:
        steps = (ops.match(y, y >= spike) for spike in self.spikes)
        parts = B.stack(*steps, self.slab.cumulative_anywhere(y), axis=-1)
        return choice.expectation(self.logprobs, parts)

    def entropies(self) -> Array:
        within = self._components(self.slab.entropies())
        return choice.expectation(self.logprobs, within - self.logprobs)

    def divergences(self, other: "SpikesSlab") -> Array:
        if other.spikes != self.spikes or type(other.slab) is not type(self.slab):
            raise ValueError(
                f"other must have the spikes {self.spikes} and a {type(self.slab).__name__} "
                f"slab, but has {other.spikes} and a {type(other.slab).__name__}."
            )
        within = self._components(self.slab.divergences(other.slab))
        return choice.expectation(self.logprobs, within + self.logprobs - other.logprobs)
