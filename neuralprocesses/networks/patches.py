"""Small boxes of cells around scattered points, which a network can take as a batch."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import lab as B
import numpy as np

from .. import ops
from ..ops import STATIC, Array
from .window import Box, Window


@dataclass(frozen=True, eq=False)
class Patches(ops.Structure):
    """One box of cells, moved to each of several places in each task.

    Attributes:
        anchors: The cells ``(b, n, dim)`` from which the box counts.
        box: The box.
    """

    anchors: Array
    box: Box = field(metadata=STATIC)

    def aligned(self, stride: int) -> "Patches":
        """Covers the same cells from multiples of a stride, so that all have the same phase."""
        if stride == 1:
            return self
        return Patches(self.anchors // stride * stride, self.box.slackened(stride))

    def coarser(self, stride: int, box: Box) -> "Patches":
        """Returns a box at the same places, where cells are ``stride`` times as large."""
        return Patches(self.anchors if stride == 1 else self.anchors // stride, box)

    def rows(self, window: Window) -> Array:
        """Lists the cells of all patches as rows of a table of the window's cells, task by task."""
        anchors = self.anchors
        index = ops.match(anchors, np.arange(anchors.shape[0])[:, None, None])
        for axis, (a, b, start, stop) in enumerate(zip(*self.box, *window.box, strict=True)):
            cells = anchors[..., axis : axis + 1] + ops.match(anchors, np.arange(a, b) - start)
            cells = fold(cells, stop - start, window.period)
            index = ops.flatten(index[..., None] * (stop - start) + cells[..., None, :], -2)
        return ops.flatten(index, 0)

    def select(self, table: Array, rows: Array) -> Array:
        """Makes a batch ``(b * n, *size, c)`` of the given rows of a table."""
        count = math.prod(self.anchors.shape[:2])
        return ops.reshape(ops.take(table, rows, 0), (count, *self.box.shape, table.shape[-1]))


def fold(i: Array, n: int, period: int | None) -> Array:
    """Maps any cells to those of a window of ``n`` that have the same values."""
    if period and period > 1:
        i = B.where(i < 0, i % period, B.where(i < n, i, n - period + (i - n) % period))
    # A window is shorter than its period only where nothing beyond it will be read.
    return ops.clip(i, 0, n - 1)


class Split(NamedTuple):
    """Which layers of a network work on patches.

    Attributes:
        first: So many at the start work around the context.
        last: So many at the end work around the targets, or with ``None`` all of them.
    """

    first: int
    last: int | None


@dataclass(frozen=True, eq=False)
class Near(ops.Structure):
    """Asks a network for its output near the targets only.

    Attributes:
        layers: How to compute it.
        batch: The batch shape of the tasks.
        targets: The cells that will be read. They are aligned to the layers that work on them.
        sources: If ``layers.first``, the cells outside which each task's input is constant.
    """

    layers: Split = field(metadata=STATIC)
    batch: tuple[int, ...] = field(metadata=STATIC)
    targets: Patches
    sources: Patches | None
