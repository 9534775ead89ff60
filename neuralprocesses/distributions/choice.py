"""Choices among components, which lie on the last axis."""

from typing import Any

import lab as B

from .. import ops
from ..ops import Array, State


def normalise(logits: Array) -> Array:
    """Turns logits into log-probabilities."""
    return logits - B.logsumexp(logits, axis=-1)[..., None]


def choose(logprobs: Array, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
    """Draws components. Returns the new state and a boolean one-hot array."""
    state, uniform = ops.rand_uniform(logprobs, state, (*shape, *ops.shape(logprobs)))
    index = B.argmax(logprobs - B.log(-B.log(uniform)), axis=-1)  # The Gumbel-max trick.
    return state, index[..., None] == ops.arange(index, logprobs.shape[-1])


def expectation(logprobs: Array, values: Array) -> Array:
    """Averages a value for each component. An impossible one adds nothing."""
    probs = B.exp(logprobs)
    return B.sum(probs * B.where(probs != 0, values, 0), axis=-1)


def total_variance(logprobs: Array, means: Array, variances: Array) -> Array:
    """Computes the variance of a mixture, from the moments of its components."""
    offsets = means - expectation(logprobs, means)[..., None]
    return expectation(logprobs, variances + offsets * offsets)
