"""The operations that a backend supplies, because lab lacks them or does them badly.

Each one dispatches on the type of its first argument. Data types are given by name,
such as ``"float32"``. Convolutions take channels last, and weights in torch's layout.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from typing import Any
from typing import cast as typed

import lab as B
from plum import Dispatcher

Array = Any
"""An array of any backend."""
State = Any
"""A ``torch.Generator``, a ``tf.random.Generator`` or a JAX key."""

Cells = tuple[tuple[int, int], ...]
"""A range ``(start, stop)`` for each axis."""


def primitive[F: Callable[..., Any]](declaration: F) -> F:
    """Declares an operation, for backends to fill in with :func:`implement`."""
    return typed(F, Dispatcher().abstract(declaration))


def implement(operation: Any, kind: Any, method: Callable[..., Any]) -> None:
    """Makes ``method`` carry out ``operation`` when the first argument is a ``kind``."""

    # Plum would check the annotations of `method` at every call.
    @operation.dispatch
    def _method(first: kind, *args: Any, **kwargs: Any) -> Any:
        return method(first, *args, **kwargs)


def implementer[F: Callable[..., Any]](kind: Any) -> Callable[[Any], Callable[[F], F]]:
    """Makes a decorator out of :func:`implement`, for one backend's arrays."""

    def implements(operation: Any) -> Callable[[F], F]:
        def register(method: F) -> F:
            implement(operation, kind, method)
            return method

        return register

    return implements


# Types, devices and values


@primitive
def convert(like: Array, value: Any, dtype: str) -> Array:
    """Brings an array to the framework and device of ``like``, and to ``dtype``."""


@primitive
def widest_float(like: Array) -> Any:
    """Names the most precise floating type that the device of ``like`` has."""


@primitive
def emulates_bfloat16(like: Array) -> Any:
    """Tells whether matrix work in bfloat16 is far slower than in float32, on this device."""


@primitive
def fetch(like: Array, arrays: Sequence[Array]) -> Any:
    """Copies small arrays to NumPy, waiting for the device once.

    Returns a list, with ``None`` for each array that is being traced.
    """


@primitive
def peek(x: Array) -> Any:
    """Returns a NumPy view of an array, or ``None`` if that means waiting for a device."""


@primitive
def is_concrete(*arrays: Array) -> Any:
    """Tells whether arrays have values now, which is not so in a compiled function."""


@primitive
def guard(x: Array, ok: Array, message: str) -> Array:
    """Returns ``x``, in a compiled function that fails at run time unless ``ok``."""


@primitive
def stop_gradient(x: Array) -> Array:
    """Returns ``x`` as a constant."""


@primitive
def with_gradient(
    first: Array, *rest: Array, forward: Callable[..., Any], backward: Callable[..., Any]
) -> Array:
    """Evaluates a number for each task, whose gradient has a cheaper closed form.

    ``forward(*args)`` returns the result and one intermediate array. Given the gradient of
    the result, ``backward(gradient, intermediate, *args)`` returns that of each argument.
    """


@primitive
def sum_over(count: Array, term: Callable[..., Array], *args: Any) -> Array:
    """Sums ``term(i, *args)`` over ``0 <= i < count``, where ``count`` may be traced.

    ``count`` is at least 1. ``term`` must get every array that it uses through ``args``.
    """


@primitive
def scan_chunks(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any
) -> Any:
    """Runs ``carry, result = f(carry, *chunks)`` along axis 1 of several arrays.

    Returns the last carry and the results joined on that axis. Either may be ``None``.
    """


@primitive
def scan_points(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any
) -> Any:
    """Does what :func:`scan_chunks` does, along the last axis of arrays of one rank."""


@primitive
def loop(like: Array, count: int, body: Callable[..., Any], state: State | None, carry: Any) -> Any:
    """Runs ``state, carry = body(i, state, carry)`` for ``0 <= i < count``, compiled once.

    The carry is a nest of arrays that keep their shapes and types. If ``like`` is no array of a
    framework, the loop stays in Python.
    """


@primitive
def shape_compiler(like: Array) -> Any:
    """Returns ``None``, unless the framework compiles each eager operation anew for each shape.

    Then it is a compiler for functions whose first argument is static, and few shapes are best.
    """


@primitive
def no_graph(like: Array) -> Any:
    """Returns a context in which no operations are recorded for a later gradient."""


@primitive
def for_inputs_only(like: Array, inputs: Any, parameters: Iterable[Array]) -> Any:
    """Returns a context that records a graph only for the ``inputs`` that are marked for one."""


@primitive
def mode(like: Array) -> Any:
    """Returns the framework's settings that change what is computed, as something hashable.

    It is ``None`` while a tape may be recording the parameters.
    """


@primitive
def stamp(parameter: Array) -> Any:
    """Returns something that changes with a parameter's value, or ``None`` if it is traced."""


# Making and rearranging arrays


@primitive
def full(like: Array, shape: Sequence[int], value: float) -> Array:
    """Makes a constant array with the type and device of ``like``."""


@primitive
def arange(like: Array, n: int) -> Array:
    """Counts from 0 to ``n - 1``, with the type and device of ``like``."""


@primitive
def pad(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    """Adds zeros before and after each of the last ``len(widths)`` axes."""


@primitive
def pad_edges(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    """Repeats the outermost cells of ``(b, *n, c)``, along each axis of ``n``."""


@primitive
def reshaped(x: Array, shape: tuple[int, ...]) -> Array:
    """Reshapes. Like the next two, it is lab's unless a backend has a quicker way."""


@primitive
def permuted(x: Array, order: tuple[int, ...]) -> Array:
    """Reorders the axes."""


@primitive
def joined(first: Array, arrays: Sequence[Array], axis: int) -> Array:
    """Concatenates arrays, which start with ``first``."""


@primitive
def crop(x: Array, cells: Cells) -> Array:
    """Slices the axes that follow the first."""


@primitive
def unstack(x: Array, axis: int) -> Any:
    """Lists the slices along an axis. Unlike indexing, it has one gradient for all."""


@primitive
def flip(x: Array, axes: tuple[int, ...]) -> Array:
    """Reverses some axes."""


@primitive
def take(x: Array, index: Array, axis: int) -> Array:
    """Selects entries along an axis. The index has one axis, and may be NumPy's."""


@primitive
def put(x: Array, index: Array, values: Array) -> Array:
    """Returns a copy with ``x[index] = values``. Of equal indices, any one prevails."""


@primitive
def argsort(x: Array) -> Array:
    """Returns the indices that sort the last axis, and keep the order of equal entries."""


@primitive
def take_along(x: Array, index: Array) -> Array:
    """Selects from ``(*b, c, n)`` the points that each task's index ``(*b, k)`` names."""


@primitive
def gather_sum(table: Array, index: Array, weight: Array) -> Array:
    """Computes ``out[i] = sum(weight[i, k] * table[index[i, k]] for k in ...)``."""


@primitive
def scatter_sum(table: Array, index: Array, weight: Array, values: Array) -> Array:
    """Adds ``weight[i, k] * values[i]`` to ``table[index[i, k]]``, perhaps in place."""


# Elementwise functions


@primitive
def clip(x: Array, lower: float | None, upper: float | None) -> Array:
    """Limits ``x`` to an interval."""


@primitive
def activate(x: Array, name: str) -> Array:
    """Applies ``relu``, ``leaky_relu``, ``elu``, ``gelu``, ``silu``, ``tanh``,
    ``sigmoid`` or ``softplus``, as torch defines it."""


@primitive
def normal_cdf(x: Array) -> Array:
    """Computes the distribution function of the standard normal."""


@primitive
def normal_quantile(p: Array) -> Array:
    """Inverts :func:`normal_cdf`."""


# Layers


@primitive
def linear(x: Array, weight: Array, bias: Array) -> Array:
    """Maps ``(..., in)`` to ``(..., out)`` with a weight ``(out, in)``."""


@primitive
def conv(x: Array, weight: Array, bias: Array, stride: int, groups: int) -> Array:
    """Cross-correlates ``(b, *n, in)`` with ``(out, in / groups, *k)``, unpadded.

    ``groups`` is 1, or ``in`` for a depthwise convolution.
    """


@primitive
def conv_transpose(
    x: Array, weight: Array, bias: Array, stride: int, groups: int, cells: Cells
) -> Array:
    """Computes ``out[j] = sum(x[i] * weight[j - stride * i] for i in ...)``.

    Takes ``(b, *n, in)`` and ``(in, out / groups, *k)``. Returns the ``cells``, which lie
    between ``stride * (ceil(k / stride) - 1)`` and ``stride * n`` and so need no padding.
    """


@primitive
def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    """Standardises the last axis, with 1e-5 added to its variance, then scales and shifts it."""


@primitive
def attention(query: Array, key: Array, value: Array, bias: Array) -> Array:
    """Computes scaled dot-product attention, on arrays ``(b, points, heads, width)``.

    ``bias`` is ``None``, or is added to the logits ``(b, heads, queries, keys)``.
    """


# Linear algebra, on the last two axes


@primitive
def matmul(a: Array, b: Array) -> Array:
    """Multiplies matrices in full precision, also on tensor cores."""


@primitive
def quadratic_forms(x: Array, matrices: Array) -> Array:
    """Computes ``x @ m @ x`` for rows ``(n, d)`` and symmetric ``(k, d, d)``, as ``(n, k)``."""


@primitive
def cholesky(a: Array) -> Array:
    """Computes the lower Cholesky factor; NaN if ``a`` is not positive definite."""


@primitive
def eigenvectors(a: Array) -> Array:
    """Computes the eigenvectors of a symmetric matrix as columns, by rising eigenvalue."""


@primitive
def qr_triangle(a: Array) -> Array:
    """Computes the upper triangle ``r`` of the QR decomposition of a tall matrix."""


@primitive
def solve_triangular(lower: Array, b: Array, transposed: bool) -> Array:
    """Solves ``lower @ x = b``, or ``lower.T @ x = b``. Batch axes must be equal."""


# Randomness


@functools.singledispatch  # Plum cannot cache on the types of these states.
def is_random_state(value: Any) -> bool:
    """Tells whether a value is a :data:`State`."""
    return False


@primitive
def randn(like: Array, state: State | None, shape: Sequence[int]) -> Any:
    """Draws standard normals. Returns the new state and the draws.

    Without a state, the framework's global seed decides.
    """


def _python_loop(like: Array, count: int, body: Any, state: State, carry: Any) -> Any:
    for i in range(count):
        state, carry = body(i, state, carry)
    return state, carry


def _quadratic_forms(x: Array, matrices: Array) -> Array:
    (n, d), k = x.shape, matrices.shape[0]
    products = matmul(x, permuted(reshaped(matrices, (k * d, d)), (1, 0)))
    return B.sum(reshaped(products, (n, k, d)) * x[:, None], axis=-1)


implement(quadratic_forms, object, _quadratic_forms)
implement(loop, object, _python_loop)
implement(for_inputs_only, object, lambda *args: contextlib.nullcontext())
implement(shape_compiler, object, lambda like: None)
implement(mode, object, lambda like: ())
implement(reshaped, object, lambda x, shape: B.reshape(x, *shape))
implement(permuted, object, lambda x, order: B.transpose(x, perm=order))
implement(joined, object, lambda first, arrays, axis: B.concat(*arrays, axis=axis))
implement(crop, object, lambda x, cells: x[(slice(None), *starmap(slice, cells))])
implement(no_graph, object, lambda like: contextlib.nullcontext())
implement(with_gradient, object, lambda *args, forward, backward: forward(*args)[0])
