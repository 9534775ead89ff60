"""Many points, a chunk at a time, so that wide hidden layers take bounded memory."""

import math
from collections.abc import Callable

from .. import ops
from ..ops import Array

POINTS = 2**13
"""The number of points in a chunk, over all tasks."""


def chunk_size(z: Array) -> int:
    """Tells how many of the points of ``(*b, c, n)`` to take at a time."""
    return max(POINTS // max(math.prod(z.shape[:-2]), 1), 256)


def over_points(f: Callable[[Array], Array], z: Array) -> Array:
    """Applies a pointwise function to ``(*b, c, n)``."""
    if z.shape[-1] <= chunk_size(z):
        return f(z)
    return ops.scan_points(z, [], chunk_size(z), lambda _, chunk: (None, f(chunk)), None)[1]
