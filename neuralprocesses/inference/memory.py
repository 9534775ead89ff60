"""What an autoregressive loop carries of the targets that have had their turn."""

from typing import Any

import numpy as np

from .. import ops
from ..inputs.call import Sums
from ..inputs.masked import Masked
from ..inputs.observed import Pair, broadcast_set, join, without_points
from ..inputs.task import Task
from ..ops import Array


class Listed:
    """Gives the encoder the context and all targets at each step, masked until their turn.

    Args:
        task: The task.
        x: The inputs of the targets, ``(*s, *b, dim_x, n)``.
        wanted: The mask ``(*s, *b, outputs, n)`` of the values that will come.
        slices: The outputs that each of the first context sets observes.

    Attributes:
        start: The arrays to carry at first. They keep their shapes.
    """

    def __init__(self, task: Task, x: Array, wanted: Array, slices: list[slice]) -> None:
        self.task, self.x, self.wanted, self.slices = task, x, wanted, slices
        self.batch = ops.shape(wanted)[:-2]
        self.start: Any = ops.full(task.like, wanted.shape, 0)

    def recall(self, carried: Any, past: Array) -> tuple[list[Pair], Sums | None]:
        """Returns the context sets and the sums for the encoder, given a mask of past targets."""
        new = self._by_set(self.x, Masked(carried, self.wanted & past))
        joined = [join(both) for both in zip(self.task.contexts, new, strict=False)]
        return [
            *joined,
            *(broadcast_set(c, self.batch) for c in self.task.contexts[len(new) :]),
        ], None

    def add(self, carried: Any, sums: Sums | None, block: Any, values: Array) -> Any:
        """Returns what to carry once a block has got its values."""
        return block.put(carried, values)

    def _by_set(self, x: Array, y: Masked) -> list[Pair]:
        return [(x, Masked(y.y[..., own, :], y.mask[..., own, :])) for own in self.slices]


class Summed(Listed):
    """Gives an additive encoder the last block alone, and its sums over all before.

    Args:
        sums: Those over the context.
        size: The number of targets in a block.
    """

    def __init__(self, *args: Any, sums: Sums, size: int) -> None:
        super().__init__(*args)
        self.spare = sums.spare
        extra = self.batch[: len(self.batch) - len(self.task.batch)]
        totals = ops.map_arrays(lambda s: ops.broadcast_to(s, (*extra, *s.shape)), sums.updated)
        x = ops.take(self.x, np.zeros(size, int), -1) if self.x.shape[-1] else None
        nothing = ops.full(self.task.like, (*self.wanted.shape[:-1], size), 0)
        self.start = totals, x, Masked(nothing, nothing > 0)

    def recall(self, carried: Any, past: Array) -> tuple[list[Pair], Sums | None]:
        totals, x, y = carried
        others = self.task.contexts[len(self.slices) :]
        contexts = [*self._by_set(x, y), *(without_points(c, self.batch) for c in others)]
        return contexts, Sums(totals, self.spare)

    def add(self, carried: Any, sums: Any, block: Any, values: Array) -> Any:
        return sums.updated, block.x, Masked(values, block.wanted)
