"""The primitives for TensorFlow."""

import functools
import importlib
import math
import sys
import types
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import lab as B
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.util import _pywrap_utils

from .. import ops
from ..ops import Array


def _import_lab() -> None:
    """Imports lab's extension, which wants TensorFlow Probability for one function."""
    name = "tensorflow_probability"
    if name in sys.modules:
        importlib.import_module("lab.tensorflow")
        return
    # `B.quantile` still works for those who have it.
    deferred = sys.modules[name] = types.ModuleType(name)
    try:
        importlib.import_module("lab.tensorflow")
    finally:
        del sys.modules[name]
    vars(deferred)["__getattr__"] = lambda a: getattr(importlib.import_module(name), a)


_import_lab()

implements = ops.implementer(B.TFNumeric)

implements(ops.widest_float)(lambda like: "float64")
implements(ops.stop_gradient)(tf.stop_gradient)
implements(ops.full)(lambda like, shape, v: tf.fill(shape, tf.constant(v, like.dtype)))
implements(ops.arange)(lambda like, n: tf.cast(tf.range(n), like.dtype))
implements(ops.take)(lambda x, index, axis: tf.gather(x, index, axis=axis))
implements(ops.put)(lambda x, index, values: tf.tensor_scatter_nd_update(x, index[:, None], values))
implements(ops.is_concrete)(lambda *arrays: tf.executing_eagerly())
implements(ops.unstack)(lambda x, axis: tf.unstack(x, axis=axis))
implements(ops.scan_points)(functools.partial(ops.loop_over_chunks, axis=-1))  # Transposes copy.
implements(ops.mode)(lambda like: None if record.could_possibly_record() else ())
implements(ops.flip)(tf.reverse)
implements(ops.argsort)(lambda x: tf.argsort(x, stable=True))
implements(ops.normal_cdf)(lambda x: 0.5 * tf.math.erfc(x * -math.sqrt(0.5)))
implements(ops.normal_quantile)(tf.math.ndtri)
implements(ops.matmul)(tf.matmul)
implements(ops.cholesky)(tf.linalg.cholesky)
implements(ops.eigenvectors)(lambda a: tf.linalg.eigh(a)[1])
implements(ops.qr_triangle)(lambda a: tf.linalg.qr(a).r)
ops.is_random_state.register(tf.random.Generator, lambda value: True)


@implements(ops.emulates_bfloat16)
def _emulates_bfloat16(like: Array) -> bool:
    native = _pywrap_utils.IsDataTypeSupportedByOneDNNOnThisCPU(tf.bfloat16)
    return not (native or tf.config.get_visible_devices("GPU"))


@implements(ops.convert)
def _convert(like: Array, value: Any, dtype: str) -> Array:
    if tf.is_tensor(value):
        return tf.cast(tf.convert_to_tensor(value), dtype)
    return tf.constant(np.asarray(value, dtype))


@implements(ops.fetch)
def _fetch(like: Array, arrays: Sequence[Array]) -> list[np.ndarray | None]:
    eager = tf.executing_eagerly()
    return [np.asarray(a.numpy()) if eager else None for a in arrays]


@implements(ops.stamp)
def _stamp(parameter: Array) -> int | None:
    # A variable does not count its assignments.
    return zlib.crc32(parameter.numpy().tobytes()) if tf.executing_eagerly() else None


@implements(ops.peek)
def _peek(x: Array) -> np.ndarray | None:
    return np.asarray(x) if tf.executing_eagerly() and "CPU" in x.device else None


@implements(ops.guard)
def _guard(x: Array, ok: Array, message: str) -> Array:
    # XLA drops assertions. There, the NaN is what remains of the error.
    with tf.control_dependencies([tf.debugging.Assert(ok, [message])]):
        return tf.where(ok, x, tf.constant(math.nan, x.dtype))


@implements(ops.sum_over)
def _sum_over(count: Array, term: Callable[..., Array], *args: Array) -> Array:
    return tf.while_loop(
        lambda i, total: i < count,
        lambda i, total: (i + 1, total + term(i, *args)),
        (tf.constant(1), term(tf.constant(0), *args)),
    )[1]


@implements(ops.loop)
def _loop(like: Array, count: int, body: Any, state: Any, carry: Any) -> Any:
    generator = state
    if state is None and tf.executing_eagerly():
        # After `set_seed`, every new `tf.function` would draw the same numbers.
        generator = tf.random.Generator.from_seed(int(tf.random.uniform((), 0, 2**62, tf.int64)))

    @tf.function(autograph=False)
    def run(carry: Any) -> Any:
        return tf.while_loop(
            lambda i, carry: i < count,
            lambda i, carry: (i + 1, body(i, generator, carry)[1]),
            (0, carry),
            maximum_iterations=count,
        )[1]

    return state, run(carry)


@implements(ops.take_along)
def _take_along(x: Array, index: Array) -> Array:
    return tf.gather(x, index, axis=len(x.shape) - 1, batch_dims=len(x.shape) - 2)


@implements(ops.crop)
def _crop(x: Array, cells: ops.Cells) -> Array:
    # Indexing makes a strided slice, whose gradient is several times as slow.
    rest = len(x.shape) - 1 - len(cells)
    sizes = (stop - start for start, stop in cells)
    return tf.slice(x, (0, *(start for start, _ in cells), *[0] * rest), (-1, *sizes, *[-1] * rest))


@implements(ops.pad)
def _pad(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    return tf.pad(x, [(0, 0)] * (len(x.shape) - len(widths)) + list(widths))


@implements(ops.pad_edges)
def _pad_edges(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    for axis, (before, after) in enumerate(widths, 1):
        if x.shape[axis] == 1:
            x = tf.concat([x] * (before + 1 + after), axis)
        elif before or after:
            first, middle, last = tf.split(x, [1, x.shape[axis] - 2, 1], axis)
            x = tf.concat([first] * (before + 1) + [middle] + [last] * (after + 1), axis)
    return x


@implements(ops.gather_sum)
def _gather_sum(table: Array, index: Array, weight: Array) -> Array:
    return tf.matmul(weight[:, None], tf.gather(table, index))[:, 0]


@implements(ops.scatter_sum)
def _scatter_sum(table: Array, index: Array, weight: Array, values: Array) -> Array:
    updates = weight[:, :, None] * values[:, None]
    return tf.tensor_scatter_nd_add(table, index[:, :, None], updates)


@implements(ops.clip)
def _clip(x: Array, lower: float | None, upper: float | None) -> Array:
    x = x if lower is None else tf.maximum(x, tf.constant(lower, x.dtype))
    return x if upper is None else tf.minimum(x, tf.constant(upper, x.dtype))


@implements(ops.activate)
def _activate(x: Array, name: str) -> Array:
    return tf.nn.leaky_relu(x, 0.01) if name == "leaky_relu" else getattr(tf.nn, name)(x)


@implements(ops.solve_triangular)
def _solve_triangular(lower: Array, b: Array, transposed: bool) -> Array:
    return tf.linalg.triangular_solve(lower, b, adjoint=transposed)


@implements(ops.randn)
def _randn(like: Array, state: Any, shape: Sequence[int]) -> tuple[Any, Array]:
    return state, (tf.random if state is None else state).normal(shape, dtype=like.dtype)
