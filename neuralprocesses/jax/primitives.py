"""The primitives for JAX."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import lab as B
import lab.jax
import numpy as np
from jax import lax

from .. import ops
from ..ops import Array

implements = ops.implementer(B.JAXNumeric)

implements(ops.convert)(lambda like, value, dtype: jnp.asarray(value, dtype))
implements(ops.emulates_bfloat16)(lambda like: False)  # XLA widens it where it must.
implements(ops.widest_float)(lambda like: jax.dtypes.canonicalize_dtype(float).name)
implements(ops.stop_gradient)(lax.stop_gradient)
implements(ops.full)(lambda like, shape, value: jnp.full(shape, value, like.dtype))
implements(ops.arange)(lambda like, n: jnp.arange(n, dtype=like.dtype))
implements(ops.take)(functools.partial(jnp.take, mode="clip"))
implements(ops.put)(lambda x, index, values: x.at[index].set(values))
implements(ops.is_concrete)(lambda *arrays: not any(isinstance(a, jax.core.Tracer) for a in arrays))
implements(ops.stamp)(id)  # An array never changes, but is replaced.
implements(ops.shape_compiler)(lambda like: functools.partial(jax.jit, static_argnums=0))
implements(ops.unstack)(lambda x, axis: jnp.unstack(x, axis=axis))
implements(ops.flip)(jnp.flip)
implements(ops.argsort)(jnp.argsort)
implements(ops.clip)(jnp.clip)
implements(ops.normal_cdf)(jax.jit(jax.scipy.special.ndtr))
implements(ops.normal_quantile)(jax.jit(jax.scipy.special.ndtri))
implements(ops.matmul)(functools.partial(jnp.matmul, precision="highest"))
implements(ops.take_along)(lambda x, index: jnp.take_along_axis(x, index[..., None, :], -1))


@ops.register_structures
def _register(kind: type[ops.Structure]) -> None:
    jax.tree_util.register_pytree_node(kind, lambda s: s.split()[::-1], kind.join)


@implements(ops.fetch)
def _fetch(like: Array, arrays: Sequence[Array]) -> list[np.ndarray | None]:
    # Under `jax.grad` alone, a tracer still knows its value.
    values = [a.to_concrete_value() if isinstance(a, jax.core.Tracer) else a for a in arrays]
    return jax.device_get(values)


@implements(ops.peek)
def _peek(x: Array) -> np.ndarray | None:
    if isinstance(x, jax.core.Tracer) or not x.is_fully_addressable:
        return None
    return np.asarray(x) if all(d.platform == "cpu" for d in x.devices()) else None


@implements(ops.guard)
def _guard(x: Array, ok: Array, message: str) -> Array:
    def check(ok: np.ndarray) -> np.ndarray:
        if not np.all(ok):  # Under `vmap`, both branches of a condition run.
            raise ValueError(message)
        return ok

    def report(ok: Array) -> Array:
        result = jax.ShapeDtypeStruct((), bool)
        return jax.pure_callback(check, result, ok, vmap_method="expand_dims")

    return jnp.where(lax.cond(ok, lambda ok: ok, report, ok), x, jnp.nan)


@implements(ops.with_gradient)
def _with_gradient(*args: Array, forward: Any, backward: Any) -> Array:
    def derivative(args: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        result, intermediate = forward(*args)
        slopes = backward(jnp.ones_like(result), intermediate, *args)
        terms = (slope * tangent for slope, tangent in zip(slopes, tangents, strict=True))
        return result, sum(jnp.sum(t, axis=tuple(range(result.ndim, t.ndim))) for t in terms)

    f = jax.custom_jvp(lambda *args: forward(*args)[0])
    f.defjvp(derivative)
    return f(*args)


@implements(ops.sum_over)
def _sum_over(count: Array, term: Callable[..., Array], *args: Array) -> Array:
    # JAX cannot reverse a loop of unknown length, but the gradient of a sum is a sum.
    def accumulate(count: Array, f: Callable[[Array], Any]) -> Any:
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(f, count))
        return lax.fori_loop(0, count, lambda i, total: jax.tree.map(jnp.add, total, f(i)), zero)

    def is_real(array: Array) -> bool:
        return jnp.issubdtype(array.dtype, jnp.floating)

    @jax.custom_vjp
    def total(count: Array, args: tuple[Array, ...]) -> Array:
        return accumulate(count, lambda i: term(i, *args))

    def backward(inputs: Any, cotangent: Array) -> Any:
        count, args = inputs

        def gradient(i: Array) -> Any:
            parts = jax.vjp(functools.partial(term, i), *args)[1](cotangent)
            return list(filter(is_real, jax.tree.leaves(parts)))

        parts = iter(accumulate(count, gradient))
        return None, jax.tree.map(lambda a: next(parts) if is_real(a) else None, args)

    total.defvjp(lambda *inputs: (total(*inputs), inputs), backward)
    return total(count, args)


@implements(ops.scan_chunks)
def _scan_chunks(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any
) -> tuple[Any, Array]:
    # A Python loop would be compiled once for each chunk. Equal ones leave few points over.
    batch, n = first.shape[:2]
    count = -(-n // (size if jax.default_backend() == "cpu" else size * ops.ACCELERATED))
    if count <= 1:
        return f(carry, first, *rest)
    size, arrays = n // count, (first, *rest)
    stacks = [a[:, : count * size].reshape(batch, count, size, *a.shape[2:]) for a in arrays]
    carry, results = lax.scan(lambda c, xs: f(c, *xs), carry, [a.swapaxes(0, 1) for a in stacks])
    if results is not None:
        results = results.swapaxes(0, 1).reshape(batch, count * size, *results.shape[3:])
    if count * size == n:
        return carry, results
    carry, last = f(carry, *(a[:, count * size :] for a in arrays))
    return carry, None if last is None else jnp.concatenate([results, last], axis=1)


@implements(ops.loop)
def _loop(like: Array, count: int, body: Any, state: Array | None, carry: Any) -> Any:
    key = state
    if state is None:  # The body is traced, and so cannot use the global key.
        with contextlib.suppress(ValueError):
            key = next_global_key()
    key, carry = lax.fori_loop(0, count, lambda i, both: body(i, *both), (key, carry))
    return None if state is None else key, carry


@implements(ops.pad)
def _pad(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    return jnp.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths))


@implements(ops.pad_edges)
def _pad_edges(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    return jnp.pad(x, [(0, 0), *widths, (0, 0)], mode="edge")


def _gather_at_once(table: Array, index: Array, weight: Array) -> Array:
    return jnp.sum(weight[:, :, None] * table.at[index].get(mode="promise_in_bounds"), axis=1)


@jax.custom_jvp
def _gather_in_turn(table: Array, index: Array, weight: Array) -> Array:
    """Adds a few rows at a time: on a CPU, XLA would first write all of them out."""

    def add(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
        rows = table.at[column[0]].get(mode="promise_in_bounds")
        return total + column[1][:, None] * rows, None

    zero = jnp.zeros((len(index), table.shape[1]), table.dtype)
    return lax.scan(add, zero, (index.T, weight.T), unroll=16)[0]


_gather_in_turn.defjvp(functools.partial(jax.jvp, _gather_at_once))
implements(ops.gather_sum)(jax.jit(_gather_in_turn))


@implements(ops.scatter_sum)
@jax.jit
def _scatter_sum(table: Array, index: Array, weight: Array, values: Array) -> Array:
    updates = weight[:, :, None] * values[:, None]
    return table.at[index].add(updates, mode="promise_in_bounds")


@implements(ops.activate)
def _activate(x: Array, name: str) -> Array:
    return jax.nn.gelu(x, approximate=False) if name == "gelu" else getattr(jax.nn, name)(x)


def _is_random_state(value: Array) -> bool:
    typed = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return typed or (value.dtype == jnp.uint32 and value.ndim == 1)


for _kind in (jax.Array, jax.core.Tracer, type(jax.random.key(0))):
    ops.is_random_state.register(_kind, _is_random_state)


def next_global_key() -> Array:
    """Splits a key off the global one, which ``B.set_random_seed`` sets."""
    state, key = jax.random.split(B.global_random_state(jnp.float32))
    if isinstance(state, jax.core.Tracer):
        raise ValueError(
            "Random numbers under jax.jit need a key, or every call would get the same "
            "ones. Pass it first, as in `key, y = dist.sample(key)`, and build models "
            "outside jax.jit."
        )
    B.set_global_random_state(state)
    return key


def split_key(state: Array | None) -> Any:
    """Returns the new state and a key. Without a state, the key is the global one's."""
    return (None, next_global_key()) if state is None else jax.random.split(state)


@implements(ops.randn)
def _randn(like: Array, state: Array | None, shape: Sequence[int]) -> tuple[Any, Array]:
    state, key = split_key(state)
    return state, jax.random.normal(key, tuple(shape), like.dtype)
