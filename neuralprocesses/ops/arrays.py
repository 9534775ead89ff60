"""Small helpers on top of lab and the primitives, the same for every backend."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import lab as B
import numpy as np

from .primitives import Array, convert, fetch, full, joined, permuted, reshaped


@functools.cache
def dtype_name(dtype: Any) -> str:
    """Names a data type of any framework, as in ``"float32"``."""
    if isinstance(dtype, type):
        return np.dtype(dtype).name
    return getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")


def dtype_of(x: Array) -> str:
    """Names the data type of an array."""
    return dtype_name(x.dtype)


def cast(x: Array, dtype: str) -> Array:
    """Changes the data type of an array."""
    return convert(x, x, dtype)


def match(like: Array, value: Any) -> Array:
    """Brings a value to the framework, device and data type of ``like``."""
    return convert(like, value, dtype_of(like))


def copy(x: Array) -> Array:
    """Copies an array, so that writing to one leaves the other as it is."""
    return x & x if dtype_of(x) == "bool" else x * 1


def fetch_all(like: Array, arrays: Sequence[Array]) -> list[Any]:
    """Like :func:`fetch`, but some of the arrays may be in NumPy already."""
    remote = [a for a in arrays if not isinstance(a, np.ndarray | np.generic)]
    values = dict(zip(map(id, remote), fetch(like, remote), strict=True))
    return [values.get(id(array), array) for array in arrays]


def to_numpy(x: Array) -> np.ndarray:
    """Copies an array of any size to NumPy, which has float32 in place of bfloat16."""
    dtype = dtype_of(x).replace("bfloat16", "float32")
    return np.array(B.to_numpy(cast(x, dtype)), dtype, order="C")


def known(x: Array) -> np.ndarray | None:
    """Returns the value of a small array, or ``None`` while it is being traced."""
    return fetch(x, [x])[0]


def shape(x: Array) -> tuple[int, ...]:
    """Returns the shape of an array as a plain tuple."""
    return tuple(x.shape)


@functools.lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """Broadcasts shapes, or raises a ``ValueError``."""
    return np.broadcast_shapes(*shapes)


def broadcast_to(x: Array, target: Sequence[int]) -> Array:
    """Broadcasts an array, at no cost if it has the shape already."""
    return x if shape(x) == tuple(target) else B.broadcast_to(x, *target)


def reshape(x: Array, target: Sequence[int]) -> Array:
    """Reshapes an array, at no cost if it has the shape already."""
    target = tuple(target)
    return x if tuple(x.shape) == target else reshaped(x, target)


def flatten(x: Array, start: int, stop: int | None = None) -> Array:
    """Joins the axes ``start:stop`` into one. Unlike a -1, it works on empty arrays."""
    sizes = shape(x)
    after = () if stop is None else sizes[stop:]
    return reshape(x, (*sizes[:start], math.prod(sizes[start:stop]), *after))


def move_axis(x: Array, source: int, destination: int) -> Array:
    """Moves one axis, and keeps the order of the others."""
    rank = len(x.shape)
    if source % rank == destination % rank:
        return x
    return permuted(x, _order(rank, source, destination))


@functools.cache
def _order(rank: int, source: int, destination: int) -> tuple[int, ...]:
    order = list(range(rank))
    order.insert(destination % rank, order.pop(source))
    return tuple(order)


def transpose(x: Array) -> Array:
    """Swaps the last two axes."""
    return move_axis(x, -1, -2)


def concat(arrays: Sequence[Array], axis: int) -> Array:
    """Concatenates arrays, at no cost if there is only one."""
    return arrays[0] if len(arrays) == 1 else joined(arrays[0], arrays, axis)


def eye(like: Array, n: int) -> Array:
    """Makes an identity matrix with the type and device of ``like``."""
    return B.diag_construct(full(like, (n,), 1))
