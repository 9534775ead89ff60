"""Arrays that stand for a function on a whole grid, and the layers that map them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..module import Module
from ..ops import Array
from ..parameters import num_params
from .activation import Activation
from .cost import Stage
from .linear import PointModule
from .patches import Near, Patches, fold
from .window import Box, Stencil, Window, plan, reads


@dataclasses.dataclass(frozen=True, eq=False)
class Field(ops.Structure):
    """Values ``(b, *n, c)`` in a window, with one batch axis and channels last."""

    z: Array
    window: Window = dataclasses.field(metadata=ops.STATIC)

    @classmethod
    def pack(cls, z: Array, window: Window) -> "Field":
        """Makes a field of an encoding ``(*b, c, *n)``."""
        axis = -1 - len(window.box.start)
        return cls(ops.flatten(ops.move_axis(z, axis, -1), 0, axis), window)

    def unpack(self, batch: Sequence[int]) -> Array:
        """Undoes :meth:`pack`."""
        z = ops.reshape(self.z, (*batch, *self.z.shape[1:]))
        return ops.move_axis(z, -1, len(batch))

    def crop(self, window: Window) -> "Field":
        """Moves to another window."""
        return Field(self.take(window.box), window)

    def take(self, box: Box) -> Array:
        """Returns the values in any box, inside the window or not."""
        _, period, domain = self.window
        index, widths = _overlap(self.window, box)
        if widths and period and period > 1:
            return self._take_periodic(box, period)
        z = ops.crop(self.z, index) if index else self.z
        if not widths:
            return z
        return ops.pad(z, [*widths, (0, 0)]) if domain else ops.pad_edges(z, widths)

    def gather(self, patches: Patches) -> "Field":
        """Returns the values in patches on a lattice, as a batch."""
        values = patches.select(ops.flatten(self.z, 0, -1), patches.rows(self.window))
        return Field(values, Window(patches.box))

    def _take_periodic(self, box: Box, period: int) -> Array:
        z = self.z
        for axis, (a, b, start, stop) in enumerate(zip(*box, *self.window.box, strict=True), 1):
            z = ops.take(z, fold(np.arange(a - start, b - start), stop - start, period), axis)
        return z


@functools.lru_cache(maxsize=4096)
def _overlap(window: Window, box: Box) -> tuple[ops.Cells, ops.Cells]:
    """Returns how to slice a window and then pad it, to get a box. Either may be empty."""
    own, period, domain = window
    inner = box.clamp(own)
    if period is None and inner != (box.clamp(domain) if domain else box):
        raise ValueError(f"A coder needs the cells {box}, but has only {own}. Raise the margin.")
    index, widths = [], []
    for a, b, start, stop, first in zip(*inner, *box, own.start, strict=True):
        index.append((a - first, b - first))
        missing = (stop - start) - (b - a)
        before = min(max(a - start, 0), missing)
        widths.append((before, missing - before))
    return () if inner == own else tuple(index), () if inner == box else tuple(widths)


class GridModule(Module):
    """A layer or network that convolves.

    Called on an array ``(*b, c, *n)``, it pads with zeros. As a coder on a lattice it
    pads with nothing: it computes the part of an infinite output that will be read.

    Attributes:
        dim: Number of spatial axes.
        in_channels: Number of input channels, if known.
        stencils: The geometry of the longest path from input to output.
    """

    dim: int
    in_channels: int | None = None
    stencils: tuple[Stencil, ...]

    def forward(self, z: Any, wanted: Box | None = None, near: Near | None = None) -> Any:
        """Maps an array, or a :class:`Field` of which the cells ``wanted`` will be read.

        With ``near``, the result is a batch of the patches around the targets.
        """
        if near and wanted:
            return self.compute_near(z, wanted, near)
        if isinstance(z, Field):
            return self.compute(z, plan(self.stencils, z.window, wanted))
        shape = ops.shape(z)
        self.check_channels(shape)
        whole = Box.of(shape[-self.dim :])
        field = Field.pack(z, Window(whole, domain=whole))
        window = plan(self.stencils, field.window, None)
        return self.compute(field, window).unpack(shape[: -1 - self.dim])

    def compute(self, field: Field, window: Window) -> Field:
        """Computes the cells of a window."""
        raise NotImplementedError

    def compute_near(self, field: Field, wanted: Box, near: Near) -> Field:
        """Computes patches, all of which lie within the box ``wanted``."""
        box = near.targets.box
        inputs = field.gather(Patches(near.targets.anchors, reads(self.stencils, box)))
        return self.compute(inputs, Window(box))

    def stages(self) -> tuple[Stage, ...]:
        """Lists the layers on the longest path, for estimating costs."""
        work = num_params(self) / max(len(self.stencils), 1)
        return tuple(Stage((stencil,), work) for stencil in self.stencils)

    def depth(self) -> int:
        """Counts the levels at which :meth:`compute_near` can split the network."""
        return 0

    def check_channels(self, shape: tuple[int, ...]) -> None:
        """Checks that an encoding of this shape fits."""
        if len(shape) <= self.dim or self.in_channels not in (None, shape[-1 - self.dim]):
            raise ValueError(
                f"{type(self).__name__} takes {self.in_channels} channels on a "
                f"{self.dim}-D grid, but got an array of shape {shape}. A density channel "
                "counts too."
            )


def stencils_of(*layers: Module) -> tuple[Stencil, ...]:
    """Lists the stencils of layers in sequence. Pointwise layers have none."""
    return tuple(s for layer in layers for s in getattr(layer, "stencils", ()))


def run(layer: Module, field: Field, wanted: Box) -> Field:
    """Applies a convolution or a pointwise layer to a field."""
    if isinstance(layer, GridModule):
        return layer(field, wanted)
    if isinstance(layer, Activation):
        return Field(layer(field.z), field.window)
    z = ops.move_axis(field.z, -1, 1)
    if isinstance(layer, PointModule):
        z = layer(ops.flatten(z, 2))
        z = ops.reshape(z, (*z.shape[:2], *field.z.shape[1:-1]))
    else:
        z = layer(z)
    return Field(ops.move_axis(z, 1, -1), field.window)


def run_all(layers: Sequence[Module], field: Field, wanted: Box) -> Field:
    """Applies layers in turn, each only where those after it will read."""
    for i, layer in enumerate(layers):
        field = run(layer, field, reads(stencils_of(*layers[i + 1 :]), wanted))
    return field
