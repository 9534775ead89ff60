"""Categorical distributions."""

import math
from dataclasses import dataclass, field
from typing import Any

import lab as B

from .. import ops
from ..inputs.masked import Checks, Masked
from ..ops import Array, State
from . import choice
from .base import Distribution
from .independent import point_mass
from .normal import MultiOutputNormal


@dataclass(frozen=True, eq=False, repr=False)
class Categorical(Distribution):
    """One class at each point, independently, written one-hot on the channel axis.

    The mean holds the probabilities of the classes. If a point has missing channels and
    no 1, then its class is known to be one of the missing ones.

    Args:
        logprobs: Log-probabilities ``(*b, *n, c)``, with the classes last.
        shape: The shape ``(c, *n)``.
    """

    logprobs: Array
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    def _as_channels(self, values: Array) -> Array:
        return ops.move_axis(values, -1, -len(self.shape))

    def _total_of_points(self, terms: Array) -> Array:
        return self._total(self._as_channels(terms[..., None]))

    @property
    def mean(self) -> Array:
        return self._as_channels(B.exp(self.logprobs))

    @property
    def var(self) -> Array:
        return self.mean * self._as_channels(-ops.expm1(self.logprobs))

    @property
    def noiseless(self) -> MultiOutputNormal:
        """The point mass at the probabilities of the classes."""
        return point_mass(self.mean, self.shape)

    def _possible(self, values: Masked) -> tuple[Array, Array]:
        """Tells which classes each point may have, and whether its values make sense."""
        y, mask = ops.map_arrays(
            lambda array: ops.move_axis(array, -len(self.shape), -1), (values.y, values.mask)
        )
        ones = B.sum(y, axis=-1)
        possible = y == 1
        if mask is not None:
            possible = possible | (~mask & (ones == 0)[..., None])
        binary = B.all((y == 0) | (y == 1), axis=-1)
        return possible, binary & (ones <= 1) & B.any(possible, axis=-1)

    def check_support(self, values: Masked, name: str, checks: Checks) -> None:
        checks.forbid(
            ~self._possible(values)[1],
            f"{name} holds a value outside the support of the likelihood: each point must "
            f"be one-hot over the {self.shape[0]} channels. Use NaN or Masked for a "
            "missing class.",
        )

    def log_density(self, y: Masked) -> Array:
        possible, valid = self._possible(y)
        possible = possible | ~valid[..., None]  # An empty sum has no finite gradient.
        terms = B.logsumexp(B.where(possible, self.logprobs, -math.inf), axis=-1)
        terms = B.where(B.any(~possible, axis=-1), terms, 0)
        return self._total_of_points(B.where(valid, terms, -math.inf))

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, chosen = choice.choose(self.logprobs, state, shape)
        return state, self._as_channels(ops.match(self.logprobs, chosen))

    def entropy(self) -> Array:
        return self._total_of_points(choice.expectation(self.logprobs, -self.logprobs))

    def kl(self, other: Any) -> Array:
        self._check_comparable(other)
        ratios = self.logprobs - ops.match(self.logprobs, other.logprobs)
        return self._total_of_points(choice.expectation(self.logprobs, ratios))
