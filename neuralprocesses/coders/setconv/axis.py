"""Points set against one axis of a grid. The Gaussian kernel is a product of these."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import lab as B

from ... import ops
from ...ops import STATIC, Array

BUDGET = 2**20
"""The number of entries of an intermediate array, above which points go in chunks."""


@dataclass(frozen=True, eq=False)
class Axis(ops.Structure):
    """Points ``(b, n)`` and the nodes of an axis.

    On a lattice, distances are in cells and the nodes are 0, 1, 2, and so on.

    Attributes:
        points: Coordinates. On a lattice, their whole part.
        nodes: Off a lattice, the coordinates ``(b, size)`` of the nodes.
        sharpness: Minus half the inverse of the squared length scale, in the model's type.
        size: The number of nodes.
        tolerance: The weight at which the kernel is cut off.
        fraction: On a lattice, the rest of the coordinates.
        radius: On a lattice, the distance at which the kernel ends.
        width: On a lattice, the number of nodes in the window around a point.
        blocks: If the scale is traced, how many such windows it takes side by side.
    """

    points: Array
    nodes: Array
    sharpness: Array
    size: int = field(metadata=STATIC)
    tolerance: float = field(metadata=STATIC)
    fraction: Array = None
    radius: Array = None
    width: int | None = field(default=None, metadata=STATIC)
    blocks: Array = None

    def kernel(self, distance: Array) -> Array:
        """Computes the weights for some distances."""
        # Lowering the kernel by the tolerance ends it continuously, and at the same place
        # however it is computed. It also keeps `exp` off its slow path.
        exponent = distance * distance * self.sharpness
        return B.exp(ops.clip(exponent, math.log(self.tolerance), None)) - self.tolerance

    def weights(self) -> Array:
        """Computes the weights ``(b, n, size)`` between all points and all nodes."""
        points = self.points[:, :, None]
        if self.nodes is not None:
            return self.kernel(ops.match(self.sharpness, points - self.nodes[:, None]))
        whole = ops.match(self.sharpness, points - ops.arange(points, self.size))
        return self.kernel(whole + self.fraction[:, :, None])


def reach(tolerance: float) -> float:
    """Returns the distance at which the kernel ends, in length scales."""
    return math.sqrt(-2 * math.log(tolerance))


def _in_chunks(
    f: Callable[..., Any], axes: Sequence[Axis], cost: float, carry: Array, *values: Array
) -> tuple[Array, Array]:
    """Runs ``f(carry, axes, *values)`` on chunks of points, given the entries for each."""
    arrays = [axis.points for axis in axes]
    arrays += [axis.fraction for axis in axes if axis.fraction is not None]

    def step(carry: Array, *chunks: Array) -> Any:
        points, fractions = chunks[: len(axes)], chunks[len(axes) : len(arrays)]
        parts = itertools.zip_longest(axes, points, fractions)
        return f(
            carry, [replace(a, points=p, fraction=q) for a, p, q in parts], *chunks[len(arrays) :]
        )

    size = max(int(BUDGET / max(arrays[0].shape[0] * cost, 1)), 16)
    # Coordinates off a lattice may still be NumPy's, which no compiled loop can take.
    loop = ops.scan_chunks if axes[0].nodes is None else ops.loop_over_chunks
    return loop(arrays[0], [*arrays[1:], *values], size, step, carry)


def accumulate(
    add: Callable[..., Array], axes: Sequence[Axis], cost: float, total: Array, z: Array
) -> Array:
    """Runs ``total = add(total, axes, z)`` on chunks of points that hold ``cost`` entries each."""
    return _in_chunks(lambda *args: (add(*args), None), axes, cost, total, z)[0]


def at_points(f: Callable[..., Array], axes: Sequence[Axis], cost: float) -> Array:
    """Computes ``f(axes)``, ``(b, n, c)``, on chunks of points that hold ``cost`` entries each."""
    return _in_chunks(lambda _, part: (None, f(part)), axes, cost, None)[1]


def outer(a: Array, b: Array) -> Array:
    """Multiplies ``(..., i)`` and ``(..., j)`` to ``(..., i * j)``."""
    return ops.flatten(a[..., :, None] * b[..., None, :], -2)
