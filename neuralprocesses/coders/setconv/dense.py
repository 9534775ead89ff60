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
from .axis import Axis, accumulate, at_points, outer


def _entries(axes: Sequence[Axis], width: int) -> int:
    """Counts what is held for each point: its weights, and a slab of the grid."""
    return sum(a.size for a in axes) + math.prod(a.size for a in axes[1:]) * width


def cost(axes: Sequence[Axis], width: int) -> float:
    """Estimates the time for each point, in elementwise operations."""
    cells = math.prod(a.size for a in axes)
    return 4 * sum(a.size for a in axes) + _entries(axes, width) + cells * width / 50


def to_grid(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of points at each node of a grid."""

    def add(total: Array, axes: Sequence[Axis], values: Array) -> Array:
        for axis in axes[:0:-1]:
            values = outer(axis.weights(), values)
        return total + ops.reshape(
            ops.matmul(ops.transpose(axes[0].weights()), values), total.shape
        )

    batch, _, width = z.shape
    zero = ops.full(z, (batch, *(axis.size for axis in axes), width), 0)
    return accumulate(add, axes, _entries(axes, width), zero, z)


def from_grid(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of a grid at each point."""
    table = ops.flatten(z, 2)

    def read(axes: Sequence[Axis]) -> Array:
        values = ops.matmul(axes[0].weights(), table)
        for i, axis in enumerate(axes[1:], 3):
            values = ops.reshape(values, (*values.shape[:2], axis.size, math.prod(z.shape[i:])))
            values = B.sum(axis.weights()[..., None] * values, axis=2)
        return values

    return at_points(read, axes, _entries(axes, z.shape[-1]))


def between_points(axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of the nodes, taken as scattered points, at each point."""

    def read(axes: Sequence[Axis]) -> Array:
        return ops.matmul(functools.reduce(operator.mul, (axis.weights() for axis in axes)), z)

    return at_points(read, axes, axes[0].size)
