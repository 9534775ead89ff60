"""Layers on TensorFlow."""

import functools

import tensorflow as tf

from .. import ops
from ..ops import Array
from .primitives import implements


@implements(ops.layer_norm)
def _layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    mean, variance = tf.nn.moments(x, [len(x.shape) - 1], keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, bias, weight, 1e-5)


@implements(ops.attention)
def _attention(query: Array, key: Array, value: Array, bias: Array) -> Array:
    # TensorFlow has no fused operation for this.
    query, key, value = (tf.transpose(x, (0, 2, 1, 3)) for x in (query, key, value))
    logits = tf.matmul(query * query.shape[-1] ** -0.5, key, transpose_b=True)
    weights = tf.nn.softmax(logits if bias is None else logits + bias)
    return tf.transpose(weights @ value, (0, 2, 1, 3))


@implements(ops.linear)
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    z = tf.matmul(ops.flatten(x, 0, -1), weight, transpose_b=True)
    return tf.reshape(tf.nn.bias_add(z, bias), (*x.shape[:-1], weight.shape[0]))


def _as_kernel(weight: Array) -> Array:
    return tf.transpose(weight, (*range(2, len(weight.shape)), 1, 0))


@implements(ops.conv)
def _conv(x: Array, weight: Array, bias: Array, stride: int, groups: int) -> Array:
    kernel = _as_kernel(weight)
    if x.shape[0] == 0:  # Without tasks, oneDNN returns an array of the input's shape.
        return _conv(tf.zeros((1, *x.shape[1:]), x.dtype), weight, bias, stride, groups)[:0]
    if groups == 1:
        z = tf.nn.convolution(x, kernel, stride, "VALID")
    else:
        z = _depthwise(x, tf.reshape(kernel, (*kernel.shape[:-2], groups, -1)), stride)
    return tf.nn.bias_add(z, bias)


def _depthwise(x: Array, kernel: Array, stride: int) -> Array:
    """Builds on the 2-D operation: grouped convolutions have no gradient on a CPU."""
    if len(x.shape) == 3:
        return _depthwise(x[:, None], kernel[None], stride)[:, 0]
    if len(x.shape) == 4:
        return tf.nn.depthwise_conv2d(x, kernel, (1, stride, stride, 1), "VALID")
    reach = x.shape[1] - kernel.shape[0] + 1
    slabs = [x[:, i : i + reach : stride] for i in range(kernel.shape[0])]
    z = functools.reduce(
        tf.add,
        (_depthwise(ops.flatten(s, 0, 2), kernel[i], stride) for i, s in enumerate(slabs)),
    )
    return tf.reshape(z, (*slabs[0].shape[:2], *z.shape[1:]))


@implements(ops.conv_transpose)
def _conv_transpose(
    x: Array, weight: Array, bias: Array, stride: int, groups: int, cells: ops.Cells
) -> Array:
    batch, *sizes, _ = ops.shape(x)
    kernel = weight.shape[-1]
    if groups > 1 or len(sizes) > 1 or batch == 0 or kernel < stride:
        return ops.conv_transpose_by_phase(x, weight, bias, stride, groups, cells)
    shape = (batch, *((n - 1) * stride + kernel for n in sizes), weight.shape[1])
    z = tf.nn.conv_transpose(x, _as_kernel(weight), shape, stride, "VALID")
    return tf.nn.bias_add(ops.crop(z, cells), bias)
