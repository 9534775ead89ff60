"""The choice between computing a network on a whole window, and on patches."""

import functools
import math
from typing import NamedTuple

from .patches import Split
from .window import Box, Stencil, Window, plan, reads, total_stride, touches

GATHER = 15e6
"""The fixed cost of collecting patches. All costs are in multiplications."""
MOVE = 100
"""The cost of writing one value and reading it again."""
SMALL = 1.25
"""How much more a cell costs in a patch than in a whole window."""


class Stage(NamedTuple):
    """A layer of a network, with the cost of one cell of its output."""

    stencils: tuple[Stencil, ...]
    work: float


class Points(NamedTuple):
    """The number of points of a task, and the box of cells around each."""

    size: int
    box: Box


def _cells(box: Box) -> int:
    return math.prod(box.shape)


def _joined(stages: tuple[Stage, ...]) -> tuple[Stencil, ...]:
    return tuple(stencil for stage in stages for stencil in stage.stencils)


def alignment(stages: tuple[Stage, ...], split: Split) -> int:
    """Returns the stride to which the patches around the targets must be aligned."""
    return total_stride(_joined(stages if split.last is None else stages[: split.last]))


def _in_patches(stages: tuple[Stage, ...], box: Box) -> float:
    boxes = (reads(_joined(stages[i + 1 :]), box) for i in range(len(stages)))
    return SMALL * sum(s.work * _cells(box) for s, box in zip(stages, boxes, strict=True))


@functools.lru_cache(maxsize=1024)
def choose(
    stages: tuple[Stage, ...],
    levels: int,
    window: Window,
    wanted: Box,
    tasks: int,
    targets: Points,
    sources: Points | None,
) -> Split | None:
    """Finds the cheapest split of a network, or ``None`` if no patches are cheapest.

    Args:
        stages: The layers.
        levels: The number of levels at which it can be split, as a U-Net can.
        window: The window of its input.
        wanted: A box around all output cells that will be read.
        tasks: The number of tasks.
        targets: The cells that will be read.
        sources: The cells outside which the input is constant, if they are known.
    """
    dense, sparse = [], []
    for i, stage in enumerate(stages):
        window = plan(stage.stencils, window, reads(_joined(stages[i + 1 :]), wanted))
        dense.append(tasks * _cells(window.box) * stage.work)
        if sources and i < levels:
            box = touches(stage.stencils, sources.box.slackened(total_stride(stage.stencils)))
            sources = Points(sources.size, box)
            work = tasks * (sources.size + 1) * _in_patches((stage,), box)
            sparse.append(work + MOVE / 10 * tasks * _cells(window.box) + 3 * GATHER)

    def cost(split: Split) -> float:
        first, last = split.first, split.last or len(stages)
        box = targets.box.slackened(alignment(stages, split))
        ends = sum(sparse[:first]) + tasks * targets.size * _in_patches(stages[-last:], box)
        return ends + sum(dense[first:-last]) + GATHER * (1 + (split.last or 0))

    splits = [Split(0, None)] + [
        Split(first, last)
        for last in range(1, levels)
        for first in range(min(last, len(sparse)) + 1)
    ]
    best = min(splits, key=cost)
    return best if cost(best) < sum(dense) else None
