"""The special functions and random numbers for TensorFlow."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .. import ops
from ..ops import Array
from .primitives import implements

implements(ops.expm1)(tf.math.expm1)
implements(ops.digamma)(tf.math.digamma)
implements(ops.gamma_cdf)(tf.math.igamma)
implements(ops.gamma_survival)(tf.math.igammac)
implements(ops.beta_cdf)(tf.math.betainc)


@implements(ops.rand_uniform)
def _rand_uniform(like: Array, state: Any, shape: Sequence[int]) -> tuple[Any, Array]:
    return state, (tf.random if state is None else state).uniform(shape, dtype=like.dtype)


def _sampler(draw: Callable[..., Array]) -> Callable[..., Any]:
    """Seeds a stateless function: a generator has no gammas or counts of its own."""

    def sample(parameter: Array, state: Any) -> tuple[Any, Array]:
        source = tf.random if state is None else state
        seed = source.uniform((2,), maxval=tf.int32.max, dtype=tf.int32)
        return state, draw(ops.shape(parameter), seed, parameter, dtype=parameter.dtype)

    return sample


implements(ops.rand_gamma)(_sampler(tf.random.stateless_gamma))
implements(ops.rand_poisson)(_sampler(tf.random.stateless_poisson))
