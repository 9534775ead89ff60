"""The user's own arrays: checked once, and then read a few tasks at a time."""

from typing import Any, NamedTuple

import numpy as np

from ..inputs.layout import Inputs, is_grid, point_shape
from ..inputs.masked import Checks, Masked, read_values, with_nan
from ..ops import Array


class Records(NamedTuple):
    """Whole tasks, before they are split.

    Attributes:
        x: Float64 points ``(b, dim_x, n)``, or a tuple of axes ``(b, 1, n_i)``.
        y: Values ``(b, c, *n)`` of any real type, NaN where missing.
        aux: Auxiliary values ``(b, dim_aux_t, *n)``, if any.

    ``x`` and ``aux`` may have one entry for all tasks.
    """

    x: Inputs
    y: Array
    aux: Array | None = None

    def take(self, indices: Array) -> "Records":
        """Picks some tasks."""

        def pick(array: Array) -> Array:
            return array[indices if len(array) > 1 else np.zeros_like(indices)]

        x = tuple(map(pick, self.x)) if is_grid(self.x) else pick(self.x)
        return Records(x, pick(self.y), None if self.aux is None else pick(self.aux))


def read_records(x: Any, y: Array, aux: Array | None) -> Records:
    """Checks that inputs fit values from :func:`numbers`. Without inputs, spans [-1, 1]."""
    if y.ndim < 3 or 0 in y.shape:
        raise ValueError(
            f"y has shape {y.shape}, but must be (tasks, channels, *points), not empty."
        )
    if x is None:
        x = tuple(np.linspace(-1, 1, n) for n in y.shape[2:])
        x = x if len(x) > 1 else x[0]
    grid = isinstance(x, tuple)
    arrays = [numbers("x", array).astype(float) for array in (x if grid else [x])]
    arrays = [array.reshape((1,) * (3 - array.ndim) + array.shape) for array in arrays]
    x = tuple(arrays) if grid else arrays[0]
    fits = all(
        a.ndim == 3 and len(a) in (1, len(y)) and (a.shape[1] == 1 or not grid) for a in arrays
    )
    if not fits or point_shape(x) != y.shape[2:]:
        raise ValueError(
            f"x has shape {', '.join(str(a.shape) for a in arrays)}, which does not fit y of shape "
            f"{y.shape}. Arrays are (tasks, channels, *points), and a grid is a tuple of axes."
        )
    if grid and not all(np.isfinite(axis).all() for axis in arrays):
        raise ValueError("x is a grid, so its axes must be finite.")
    if aux is not None and (aux.shape[2:] != y.shape[2:] or len(aux) not in (1, len(y))):
        raise ValueError(f"aux_t has shape {aux.shape}, which does not fit y of shape {y.shape}.")
    return Records(x, y, aux)


def numbers(name: str, values: Any) -> Array:
    """Reads an array, with NaN where it is masked. A plain array is not copied."""
    if isinstance(values, Masked):
        checks, like = Checks(), np.zeros(())
        read = read_values(like, values, 1, name, checks)
        checks.run(like)
        return with_nan(read)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(
            f"{name} is ragged. Pad it with NaN, or join tasks with collate. A grid is a tuple."
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array
