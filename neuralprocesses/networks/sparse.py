"""Fields that are constant away from a few patches, and layers applied to those alone."""

import math
from dataclasses import dataclass
from typing import Any

import lab as B

from .. import ops
from ..ops import Array
from .field import Field
from .patches import Patches
from .window import Stencil, Window, plan, reads, total_stride, touches

NOWHERE = -(2**28)
"""A cell that is far from all data."""


@dataclass(frozen=True)
class SparseField:
    """A field that holds only the values of some patches. It is read like a :class:`Field`.

    Attributes:
        table: The values of their cells, ``(rows, c)``.
        lookup: For each cell of the window, task by task, its row of the table.
        window: A window beyond which nothing varies.
        patches: The patches. The last of each task lies where the field is constant.
    """

    table: Array
    lookup: Array
    window: Window
    patches: Patches

    def gather(self, patches: Patches) -> Field:
        """Returns the values in other patches, as a batch."""
        rows = ops.take(self.lookup, patches.rows(self.window), 0)
        return Field(patches.select(self.table, rows), Window(patches.box))

    def crop(self, window: Window) -> Field:
        """Returns all values in a window."""
        origin = 0 * self.patches.anchors[:, :1]
        return Field(self.gather(Patches(origin, window.box)).z, window)


def with_background(sources: Patches) -> Patches:
    """Adds to each task a patch that holds the constant."""
    batch, _, dim = sources.anchors.shape
    nowhere = ops.full(sources.anchors, (batch, 1, dim), NOWHERE)
    return Patches(B.concat(sources.anchors, nowhere, axis=1), sources.box)


def spread(
    layer: Any,
    stencils: tuple[Stencil, ...],
    field: Field | SparseField,
    sources: Patches,
) -> SparseField:
    """Applies a layer that keeps or lowers the resolution, where its output is not constant.

    Each patch reads its neighbours' inputs too, so patches agree where they overlap.
    """
    stride = total_stride(stencils)
    sources = sources.aligned(stride)
    patches = sources.coarser(stride, box := touches(stencils, sources.box))
    values = layer(field.gather(Patches(sources.anchors, reads(stencils, box))), box).take(box)
    table, window = ops.flatten(values, 0, -1), plan(stencils, field.window, None)

    batch = patches.anchors.shape[0]
    rows = ops.arange(patches.anchors, table.shape[0])
    background = ops.reshape(rows, (batch, table.shape[0] // batch))[:, -1:]
    lookup = ops.flatten(ops.broadcast_to(background, (batch, math.prod(window.box.shape))), 0)
    return SparseField(table, ops.put(lookup, patches.rows(window), rows), window, patches)
