"""Factorisations and solves on JAX."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .. import ops
from ..ops import Array
from .primitives import implements


def _one_at_a_time(f: Callable[..., Array], *matrices: Array) -> Array:
    """Calls LAPACK for each matrix of a batch in turn, on a CPU.

    Given a batch, jaxlib shares it out to XLA's threads and blocks one of them until the others
    are done. As many such calls at once as there are cores then wait for each other for ever.
    """
    batch = matrices[0].shape[:-2]
    if math.prod(batch) <= 1 or jax.default_backend() != "cpu":
        return f(*matrices)
    results = lax.map(lambda own: f(*own), [ops.flatten(m, 0, -2) for m in matrices])
    return results.reshape(*batch, *results.shape[1:])


def _implement(operation: Any, f: Callable[[Array], Array]) -> None:
    implements(operation)(jax.jit(functools.partial(_one_at_a_time, f)))


_implement(ops.cholesky, jnp.linalg.cholesky)
_implement(ops.eigenvectors, lambda a: jnp.linalg.eigh(a)[1])
_implement(ops.qr_triangle, functools.partial(jnp.linalg.qr, mode="r"))


@implements(ops.solve_triangular)
@functools.partial(jax.jit, static_argnums=2)
def _solve_triangular(lower: Array, b: Array, transposed: bool) -> Array:
    n, k = b.shape[-2:]
    if n * k < 1024 or n > 256 or jax.default_backend() != "cpu":
        sides = {"left_side": True, "lower": True, "transpose_a": transposed}
        return _one_at_a_time(functools.partial(lax.linalg.triangular_solve, **sides), lower, b)
    # A larger solve wakes the threads of OpenBLAS, which then spin and slow all of XLA
    # down by half. So it is split into small solves and matrix products.
    if n < 32:
        identity = jnp.broadcast_to(jnp.eye(n, dtype=b.dtype), lower.shape)
        return _solve_triangular(lower, identity, transposed) @ b
    head, tail = slice(n // 2), slice(n // 2, n)
    coupling = lower[..., tail, head]
    if transposed:
        head, tail, coupling = tail, head, coupling.mT
    first = _solve_triangular(lower[..., head, head], b[..., head, :], transposed)
    rest = _solve_triangular(lower[..., tail, tail], b[..., tail, :] - coupling @ first, transposed)
    return jnp.concatenate([rest, first] if transposed else [first, rest], axis=-2)
