"""The special functions and random numbers for JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
from jax import lax

from .. import ops
from ..ops import Array
from .primitives import implements, split_key

implements(ops.expm1)(jnp.expm1)
implements(ops.digamma)(jax.scipy.special.digamma)
implements(ops.gamma_cdf)(jax.scipy.special.gammainc)
implements(ops.gamma_survival)(jax.scipy.special.gammaincc)
implements(ops.beta_cdf)(jax.scipy.special.betainc)


@implements(ops.rand_uniform)
def _rand_uniform(like: Array, state: Array | None, shape: Sequence[int]) -> tuple[Any, Array]:
    state, key = split_key(state)
    return state, jax.random.uniform(key, tuple(shape), like.dtype)


@implements(ops.rand_gamma)
def _rand_gamma(k: Array, state: Array | None) -> tuple[Any, Array]:
    state, key = split_key(state)
    return state, jax.random.gamma(key, k, dtype=k.dtype)


@implements(ops.rand_poisson)
def _rand_poisson(rate: Array, state: Array | None) -> tuple[Any, Array]:
    state, key = split_key(state)
    return state, jax.random.poisson(key, lax.stop_gradient(rate)).astype(rate.dtype)
