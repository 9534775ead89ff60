"""Layers on JAX, in the forms for which XLA has fast kernels."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from .. import ops
from ..ops import Array
from .primitives import implements

implements(ops.conv_transpose)(jax.jit(ops.conv_transpose_by_phase, static_argnums=(3, 4, 5)))


def _row(bias: Array, x: Array) -> Array:
    return lax.expand_dims(bias, range(x.ndim - 1))


@implements(ops.linear)
@jax.jit
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    # With one axis of points, the gradient of the weight is a plain matrix product too.
    return (ops.flatten(x, 0, -1) @ weight.T + bias[None]).reshape(*x.shape[:-1], len(weight))


@implements(ops.attention)
@jax.jit
def _attention(query: Array, key: Array, value: Array, bias: Array) -> Array:
    if jax.default_backend() != "cpu":
        return jax.nn.dot_product_attention(query, key, value, bias)
    # A CPU is slow to reduce a short last axis, so the keys go before the queries.
    logits = jnp.einsum("bqhd,bkhd->bhkq", query * query.shape[-1] ** -0.5, key)
    logits = logits if bias is None else logits + bias.mT
    weights = jnp.exp(logits - lax.stop_gradient(logits.max(2, keepdims=True)))
    total = weights.sum(2).mT[..., None]
    return jnp.einsum("bhkq,bkhd->bqhd", weights, value) / total


@implements(ops.layer_norm)
@jax.jit
def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    standard = jax.nn.standardize(x, variance=jnp.var(x, -1, keepdims=True), epsilon=1e-5)
    return standard * _row(weight, x) + _row(bias, x)


@implements(ops.conv)
@functools.partial(jax.jit, static_argnums=(3, 4))
def _conv(x: Array, weight: Array, bias: Array, stride: int, groups: int) -> Array:
    dim, kernel, on_cpu = x.ndim - 2, weight.shape[-1], jax.default_backend() == "cpu"
    if kernel == stride == groups == 1:
        return _linear(x, ops.flatten(weight, 1), bias)
    if on_cpu and dim > 1 and stride > 1 and groups == 1:
        return ops.conv_by_phase(x, weight, bias, stride)  # Its own gradient multiplies zeros.
    # Inside a loop, XLA has no fast kernel for any other layout than this.
    x, weight = (x[:, None], weight[:, :, None]) if dim == 1 else (x, weight)
    axes = "XYZ"[: x.ndim - 2]
    # Without padding, a CPU first writes out all patches, which takes five times as long.
    spare = int(on_cpu and dim > 1)
    z = lax.conv_general_dilated(
        x,
        jnp.moveaxis(weight, (0, 1), (-1, -2)),
        (stride,) * len(axes),
        [(0, 0)] * (len(axes) - 1) + [(0, spare * stride)],
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        feature_group_count=groups,
    )
    z = z[:, 0] if dim == 1 else z[..., : z.shape[-2] - spare, :]
    return z + _row(bias, z)
