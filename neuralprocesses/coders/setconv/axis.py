"""Points set against one axis of a grid. The Gaussian kernel is a product of these."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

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
        # however it is computed. The limit keeps `exp` off its slow path.
        exponent = distance * distance * self.sharpness
        kernel = B.exp(ops.clip(exponent, math.log(self.tolerance) - 1, None))
        return ops.activate(kernel - self.tolerance, "relu")

    def weights(self) -> Array:
        """Computes the weights ``(b, n, size)`` between all points and all nodes."""
        points = self.points[:, :, None]
        if self.nodes is not None:
            return self.kernel(ops.match(self.sharpness, points - self.nodes[:, None]))
        whole = ops.match(self.sharpness, points - ops.arange(points, self.size))
        return self.kernel(whole + self.fraction[:, :, None])

    def select(self, chunk: slice) -> "Axis":
        """Keeps some of the points."""
        fraction = None if self.fraction is None else self.fraction[:, chunk]
        return replace(self, points=self.points[:, chunk], fraction=fraction)


def reach(tolerance: float) -> float:
    """Returns the distance at which the kernel ends, in length scales."""
    return math.sqrt(-2 * math.log(tolerance))


def chunks(
    axes: Sequence[Axis], cost: float, values: Array = None
) -> Iterator[tuple[Sequence[Axis], Array]]:
    """Splits the points, with their values ``(b, n, c)``, given the entries for each."""
    batch, n = axes[0].points.shape
    step = max(int(BUDGET / max(batch * cost, 1)), 16)
    if n <= step:
        yield axes, values
        return
    for start in range(0, n, step):
        chunk = slice(start, start + step)
        yield [a.select(chunk) for a in axes], None if values is None else values[:, chunk]


def outer(a: Array, b: Array) -> Array:
    """Multiplies ``(..., i)`` and ``(..., j)`` to ``(..., i * j)``."""
    return ops.flatten(a[..., :, None] * b[..., None, :], -2)
