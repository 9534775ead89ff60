"""The way of a field down and up the levels of a U-Net, on whole windows or on patches."""

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .. import ops
from .field import Field, run
from .patches import Near, Patches
from .sparse import spread, with_background
from .window import Box, Stencil, Window, plan, reads

Stencils = tuple[Stencil, ...]


class Step(NamedTuple):
    """A layer that changes the resolution, and its activation."""

    layer: Any
    activation: Any

    def __call__(self, field: Field, box: Box) -> Field:
        return run(self.activation, self.layer(field, box), box)


class Levels:
    """The steps of a U-Net, each listed from the finest level to the coarsest."""

    def __init__(self, down: Sequence[Step], up: Sequence[Step]) -> None:
        self.down, self.up = down, up
        self.backwards = tuple(step.layer.stencils for step in (*up, *down[:0:-1]))

    def on_window(self, field: Field, wanted: Box) -> Field:
        """Computes a box of the output."""
        skips = self._descend(field, wanted)
        return self._ascend(skips[-1], skips, range(len(skips)), wanted)

    def on_patches(self, field: Field, wanted: Box, near: Near, strides: Sequence[int]) -> Field:
        """Computes patches of the output within a box, from coarse levels that cover the box."""
        first, last, box = near.layers.first, len(strides), near.targets.box
        skips = self._descend(field, wanted, near.sources, first)
        field = self._ascend(skips[-1], skips, range(last, len(skips)), wanted)

        boxes = _boxes(self.backwards, box)
        patches = [
            near.targets.coarser(math.prod(strides[:i]), boxes[i]) for i in range(1, last + 1)
        ]
        skips = [skip.gather(own) for skip, own in zip(skips, patches, strict=False)]
        return self._ascend(field.gather(patches[-1]), skips, range(last), box)

    def _descend(
        self, field: Any, wanted: Box, sources: Patches | None = None, sparse: int = 0
    ) -> list[Any]:
        """Returns the output of each level. The first ``sparse`` work around the sources only."""
        boxes, skips = list(_boxes(self.backwards, wanted)), []
        sources = sources and with_background(sources)
        for i, step in enumerate(self.down):
            box, stencils = boxes.pop(), step.layer.stencils
            if sources and i < sparse:
                field = spread(step, stencils, field, sources)
                sources = field.patches
            elif i == sparse > 0:
                field = step(field.crop(_padded(field.window, stencils, box)), box)
            elif i == 0 and (wide := self._widened(field.window, box, boxes[-1])):
                window, boxes[-1] = wide
                inputs = field.crop(Window(reads(stencils, window.box)))
                field = Field(step(inputs, window.box).z, window)
            else:
                field = step(field, box)
            skips.append(field)
        return skips

    def _widened(self, window: Window, first: Box, second: Box) -> tuple[Window, Box] | None:
        """Plans to compute all that the second level reads of the first, if that is little more.

        The first has few input channels, so padding those costs less than padding its output.
        Returns the window of the first level, and the box of the second.
        """
        if len(self.down) == 1 or window.period != 1:
            return None
        own, stencils = plan(self.down[0].layer.stencils, window, first), self.backwards[-1]
        wide = _padded(own, stencils, second)
        little = math.prod(wide.box.shape) < 1.3 * math.prod(own.box.shape)
        return (wide, plan(stencils, own, second).box) if little else None

    def _ascend(self, field: Field, skips: list[Field], levels: range, wanted: Box) -> Field:
        """Goes up through some levels, from the deepest of them."""
        boxes = _boxes(self.backwards, wanted)
        for i in reversed(levels):
            if i < len(self.up) - 1:
                field = _join(skips[i], field, Window(boxes[i + 1]))
            field = self.up[i](field, boxes[i])
        return field


@functools.lru_cache(maxsize=1024)
def _boxes(backwards: tuple[Stencils, ...], box: Box) -> tuple[Box, ...]:
    """Works back from a box of the output to the cells that each step has to supply."""
    return tuple(accumulate(backwards, lambda box, stencils: reads(stencils, box), initial=box))


@functools.lru_cache(maxsize=1024)
def _padded(window: Window, stencils: Stencils, wanted: Box) -> Window:
    """Widens a window by all that a layer will read beyond it."""
    inputs = reads(stencils, plan(stencils, window, wanted).box)
    return window._replace(box=window.box.union(inputs))


def _join(skip: Field, field: Field, window: Window) -> Field:
    if domain := skip.window.domain:
        window = Window(window.box.clamp(domain), domain=domain)
    return Field(ops.concat([skip.take(window.box), field.take(window.box)], -1), window)
