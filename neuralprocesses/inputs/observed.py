"""Context sets that grow."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import ops
from ..ops import Array
from .aggregate import end_to_end
from .call import Call
from .extent import Extent, alike, hull
from .layout import Inputs, as_points, channel_axis, is_grid, point_rank, point_shape
from .masked import Masked, values_of
from .sets import common_batch, dimension
from .task import Task

Pair = tuple[Inputs, Any]


@dataclass(frozen=True)
class Observed:
    """Checked context sets, in the parts in which they came.

    Attributes:
        parts: For each time, a pair ``(x, y)`` for each set.
        extents: The extent of each set, over all its parts.
        batch: The batch shape of all parts together.
    """

    parts: tuple[Sequence[Pair], ...]
    extents: Sequence[Extent]
    batch: tuple[int, ...]

    @classmethod
    def of(cls, task: Task) -> "Observed":
        """Copies the context of a task, as the caller may go on to reuse its arrays."""
        extents = [task.call.extent(*pair) for pair in task.contexts]
        return cls((ops.map_arrays(ops.copy, task.contexts),), extents, task.batch)

    def __add__(self, new: "Observed") -> "Observed":
        before, after = ([_sizes(*pair) for pair in o.parts[0]] for o in (self, new))
        if before != after:
            raise ValueError(
                f"The new sets have the coordinates and channels {after}, but the context has "
                f"{before}."
            )
        batch = common_batch({"the context": self.batch, "the new data": new.batch})
        extents = [hull(pair) for pair in zip(self.extents, new.extents, strict=True)]
        return Observed((*self.parts, *new.parts), extents, batch)

    @functools.cached_property
    def contexts(self) -> list[Pair]:
        """Each set in one piece. One that came in one part keeps its layout."""
        sets = []
        for column in zip(*self.parts, strict=True):
            parts = [part for part in column if 0 not in point_shape(part[0])] or [column[0]]
            sets.append(broadcast_set(parts[0] if len(parts) == 1 else join(parts), self.batch))
        return sets

    @functools.cached_property
    def nothing(self) -> list[Pair]:
        """For each set, one like it without points."""
        return [without_points(pair, self.batch) for pair in self.parts[0]]

    def task(self, task: Task, contexts: Sequence[Pair], **changes: Any) -> Task:
        """Gives a task other context sets, which stand for all that has been observed."""
        batch = ops.broadcast_shapes(self.batch, task.batch)
        call: Call = replace(task.call, extents=dict(task.call.extents), **changes)
        contexts = [broadcast_set(pair, batch) for pair in contexts]
        for pair, extent in zip(contexts, self.extents, strict=True):
            call.note_extent(*pair, extent)
        return replace(task, contexts=contexts, call=call, batch=batch)


def _sizes(x: Inputs, y: Any) -> tuple[int, int]:
    return dimension(x), values_of(y).shape[channel_axis(x)]


def without_points(pair: Pair, batch: tuple[int, ...]) -> Pair:
    """Makes an empty, scattered set with the coordinates and channels of another."""
    x, y = pair
    dim, width = _sizes(x, y)
    like = x[0] if is_grid(x) else x
    return ops.full(like, (*batch, dim, 0), 0), ops.full(values_of(y), (*batch, width, 0), 0)


def broadcast_set(pair: Pair, batch: tuple[int, ...]) -> Pair:
    """Gives a checked set a larger batch shape."""
    own = ops.shape(values_of(pair[1]))[: channel_axis(pair[0])]
    if own == batch:
        return pair
    return ops.map_arrays(lambda a: ops.broadcast_to(a, (*batch, *a.shape[len(own) :])), pair)


def masked(x: Inputs, y: Any) -> Masked:
    """Lists values at ``x`` as scattered, ``(*b, c, n)``, with a mask of that shape."""
    y, mask = (y.y, y.mask) if isinstance(y, Masked) else (y, None)
    mask = ops.cast(ops.full(y, y.shape, 1), "bool") if mask is None else mask
    return Masked(*(ops.flatten(array, -point_rank(x)) for array in (y, mask)))


def join(sets: Sequence[Pair]) -> tuple[Array, Masked]:
    """Lists the points of several sets as one scattered set."""
    values = [masked(*pair) for pair in sets]
    batch = ops.broadcast_shapes(*(ops.shape(z.y)[:-2] for z in values))
    points = end_to_end(alike([as_points(x) for x, _ in sets]), batch)
    ys, masks = [z.y for z in values], [z.mask for z in values]
    return points, Masked(end_to_end(ys, batch), end_to_end(masks, batch))
