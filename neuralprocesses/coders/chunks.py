"""Many points, a chunk at a time, so that wide hidden layers take bounded memory."""

import math
from collections.abc import Callable
from typing import Any

from .. import ops
from ..ops import Array

POINTS = 2**13
"""The number of points in a chunk, over all tasks."""


def chunk_size(z: Array) -> int:
    """Tells how many of the points of ``(*b, c, n)`` to take at a time."""
    return max(POINTS // max(math.prod(z.shape[:-2]), 1), 256)


def scan_points(f: Callable[..., Any], carry: Any, *arrays: Array) -> tuple[Any, Array]:
    """Runs ``carry, result = f(carry, *chunks)`` along the points of arrays ``(*b, c, n)``.

    Returns the last carry and the joined results. These, and all but the first array, may be
    ``None``.
    """

    def step(carry: Any, *chunks: Array) -> tuple[Any, Array]:
        given = (ops.move_axis(chunk[0], 0, -1) for chunk in chunks)
        carry, result = f(carry, *(None if a is None else next(given) for a in arrays))
        return carry, ops.map_arrays(_points_first, result)

    first, *rest = (_points_first(array) for array in arrays if array is not None)
    carry, result = ops.scan_chunks(first, rest, chunk_size(arrays[0]), step, carry)
    return carry, None if result is None else ops.move_axis(result[0], 0, -1)


def _points_first(z: Array) -> Array:
    return ops.move_axis(z, -1, 0)[None]


def over_points(f: Callable[[Array], Array], z: Array) -> Array:
    """Applies a pointwise function to ``(*b, c, n)``."""
    if z.shape[-1] <= chunk_size(z):
        return f(z)
    return scan_points(lambda _, chunk: (None, f(chunk)), None, z)[1]
