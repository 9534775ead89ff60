"""Tasks from a collection of series, sets of points or images."""

from typing import Any

import numpy as np

from ..inputs import arguments
from ..ops import Array
from .records import Records, numbers, read_records
from .splits import Split
from .splitting import SplitTasks


class ArrayTasks(SplitTasks):
    """Makes a task of each entry of ``y``, in a new order and with a new split on every pass.

    Other arguments are those of :class:`SplitTasks`.

    Args:
        x: Points ``(N, dim_x, n)``, points that all tasks share, ``(dim_x, n)`` or ``(n,)``,
            or a grid: a tuple of axes. ``None`` spaces the points evenly on [-1, 1].
        y: Values ``(N, c, *n)``, NaN or masked where missing. A plain array is not copied,
            so it may be memory-mapped.
        aux_t: Auxiliary values ``(N, dim_aux_t, *n)`` or ``(1, dim_aux_t, *n)``, which a
            batch holds at its targets.
        num_tasks: By default ``N``, rounded up to whole batches.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        context: Split | None = None,
        *,
        aux_t: Any = None,
        num_tasks: int | None = None,
        batch_size: int = 16,
        **kwargs: Any,
    ) -> None:
        aux = None if aux_t is None else numbers("aux_t", aux_t)
        self.records = read_records(x, numbers("y", y), aux)
        if num_tasks is None:
            size = len(self.records.y)
            num_tasks = size + -size % arguments.count("batch_size", batch_size)
        super().__init__(context, num_tasks=num_tasks, batch_size=batch_size, **kwargs)
        self._shuffled: tuple[Any, Array] = (None, None)

    def select(self, rng: np.random.Generator, index: int) -> Records:
        places = range(index * self.batch_size, (index + 1) * self.batch_size)
        pairs = (divmod(place, len(self.records.y)) for place in places)
        return self.records.take(np.array([self._order(lap)[i] for lap, i in pairs]))

    def _order(self, lap: int) -> Array:
        key, order = self._shuffled
        if key != (self.seed, lap):
            order = self.stream(1, lap).permutation(len(self.records.y))
            self._shuffled = (self.seed, lap), order
        return order
