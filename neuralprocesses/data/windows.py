"""Tasks from windows of one long record."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..inputs import arguments
from ..inputs.layout import axes_of, is_grid
from ..ops import Array
from .records import Records, numbers, read_records
from .splits import Split
from .splitting import SplitTasks


class WindowTasks(SplitTasks):
    """Makes tasks of windows at uniform places in one series, or of patches of one field.

    Other arguments are those of :class:`SplitTasks`.

    Args:
        x: Points ``(n,)`` or ``(dim_x, n)`` in the record's order, or a grid: a tuple of axes.
            ``None`` gives the spacing at which a window's longest side spans 2 units.
        y: Values ``(n,)`` or ``(c, *n)``, NaN or masked where missing.
        size: The number of consecutive points in a window, for all axes of ``y`` or for each.
        aux_t: Auxiliary values, laid out as ``y``, which a batch holds at its targets.
        relative: Whether to move the least input of each window to zero. That keeps a
            lattice small, and large inputs such as timestamps precise.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        size: Any,
        context: Split | None = None,
        *,
        aux_t: Any = None,
        relative: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(context, **kwargs)
        y = np.atleast_2d(numbers("y", y))[None]
        aux = None if aux_t is None else np.atleast_2d(numbers("aux_t", aux_t))[None]
        self.size = arguments.each("size", size, arguments.count, y.ndim - 2, "axes of y")
        if any(m > n for m, n in zip(self.size, y.shape[2:], strict=True)):
            raise ValueError(
                f"size is {self.size}, but y has only {y.shape[2:]} points. "
                "A record is (channels, *points)."
            )
        if x is None:
            x = tuple(np.arange(n) * 2 / max(max(self.size) - 1, 1) for n in y.shape[2:])
            x = x if len(x) > 1 else x[0]
        self.record, self.relative = read_records(x, y, aux), relative

    def select(self, rng: np.random.Generator, index: int) -> Records:
        x, y, aux = self.record
        room = np.subtract(y.shape[2:], self.size)
        starts = rng.integers(room, size=(self.batch_size, len(room)), endpoint=True).T
        inputs = [
            _windows(axis, [start], (size,))
            for axis, start, size in zip(axes_of(x), starts, self.size, strict=True)
        ]
        if self.relative:
            inputs = [axis - np.fmin.reduce(axis, axis=-1, keepdims=True) for axis in inputs]
        return Records(
            tuple(inputs) if is_grid(x) else inputs[0],
            _windows(y, starts, self.size),
            None if aux is None else _windows(aux, starts, self.size),
        )


def _windows(record: Array, starts: Any, size: tuple[int, ...]) -> Array:
    """Cuts ``(b, c, *size)`` from ``(1, c, *n)``, given ``b`` starts for each axis."""
    views = sliding_window_view(record[0], size, axis=tuple(range(1, 1 + len(size))))
    return np.moveaxis(views, 0, len(size))[tuple(starts)]
