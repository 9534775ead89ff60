"""Set convolutions by matrix products, which weigh every point against every node.

Values at points are ``(b, n, c)``, and values on a grid ``(b, *size, c)``.
"""

import functools
import math
import operator
from collections.abc import Sequence

import lab as B

from ... import ops
from ...ops import Array
from .axis import Axis, chunks, outer


def _entries(axes: Sequence[Axis], width: int) -> int:
    """Counts what is held for each point: its weights, and a slab of the grid."""
    return sum(a.size for a in axes) + math.prod(a.size for a in axes[1:]) * width


def cost(axes: Sequence[Axis], width: int) -> float:
    """Estimates the time for each point, in elementwise operations."""
    cells = math.prod(a.size for a in axes)
    return 4 * sum(a.size for a in axes) + _entries(axes, width) + cells * width / 30


def to_grid(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of points at each node of a grid."""
    batch, _, width = z.shape

    def term(axes: Sequence[Axis], values: Array) -> Array:
        for axis in axes[:0:-1]:
            values = outer(axis.weights(), values)
        return ops.transpose(axes[0].weights()) @ values

    terms = (term(*chunk) for chunk in chunks(axes, _entries(axes, width), z))
    total = functools.reduce(operator.add, terms)
    return ops.reshape(total, (batch, *(a.size for a in axes), width))


def from_grid(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of a grid at each point."""
    table, results = ops.flatten(z, 2), []
    for (first, *others), _ in chunks(axes, _entries(axes, z.shape[-1])):
        values = first.weights() @ table
        for i, axis in enumerate(others, 2):
            rest = math.prod(z.shape[i + 1 :])
            values = ops.reshape(values, (*values.shape[:2], axis.size, rest))
            values = B.sum(axis.weights()[..., None] * values, axis=2)
        results.append(values)
    return ops.concat(results, axis=1)


def between_points(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of the nodes, taken as scattered points, at each point."""
    results = [
        functools.reduce(operator.mul, (axis.weights() for axis in part)) @ z
        for part, _ in chunks(axes, axes[0].size)
    ]
    return ops.concat(results, axis=1)
