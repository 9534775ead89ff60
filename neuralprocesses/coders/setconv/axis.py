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
        fraction: On a lattice, the rest of the coordinates.
        nodes: Off a lattice, the coordinates ``(b, size)`` of the nodes.
        scale: The length scale, in the model's type.
        size: The number of nodes.
        tolerance: The weight at which the kernel is cut off.
        width: On a lattice, the number of nodes in the window around a point.
        blocks: If the scale is traced, how many such windows it takes side by side.
    """

    points: Array
    fraction: Array
    nodes: Array
    scale: Array
    size: int = field(metadata=STATIC)
    tolerance: float = field(metadata=STATIC)
    width: int | None = field(default=None, metadata=STATIC)
    blocks: Array = None

    def weights(self, nodes: Array = None) -> Array:
        """Computes the kernel between each point and some nodes ``(b, n, k)``, or all."""
        if nodes is None:
            regular = self.nodes is None
            nodes = ops.arange(self.points, self.size) if regular else self.nodes[:, None]
        distance = ops.match(self.scale, self.points[:, :, None] - nodes)
        if self.fraction is not None:
            distance = distance + self.fraction[:, :, None]
        # Lowering the kernel by the tolerance ends it continuously, and at the same place
        # however it is computed. The limit keeps `exp` off its slow path.
        exponent = distance * distance * (-0.5 / (self.scale * self.scale))
        kernel = B.exp(ops.clip(exponent, math.log(self.tolerance) - 1, None))
        return ops.activate(kernel - self.tolerance, "relu")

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
