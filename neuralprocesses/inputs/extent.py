"""Where the points of each task lie."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from .layout import Inputs, axes_of, point_rank


class Extent(NamedTuple):
    """The smallest box around the observed points of each task.

    Attributes:
        lower: ``(*b, dim_x)``, in NumPy if known. Infinite for a task with no points.
        upper: Likewise.
        dtype: The type of the inputs, which bounds how well points can be told apart.
    """

    lower: Array
    upper: Array
    dtype: str

    def with_values(self, lower: np.ndarray | None, upper: np.ndarray | None) -> "Extent":
        """Swaps the arrays for their fetched values, if these are known."""
        if lower is None or upper is None:
            return self
        return Extent(lower.astype(float), upper.astype(float), self.dtype)


def observed_points(x: Inputs, observed: Array) -> list[Array]:
    """Reduces a mask ``(*b, c, *n)`` to ``(*b, 1, n)``, for each axis of a grid."""
    rank = point_rank(x)
    if observed.shape[-1 - rank] > 1:
        observed = B.any(observed, axis=-1 - rank, squeeze=False)
    masks = []
    for keep in range(rank):
        mask = ops.move_axis(observed, keep - rank, -rank)
        masks.append(B.any(ops.flatten(mask, 1 - rank), axis=-1) if rank > 1 else mask)
    return masks


def measure(x: Inputs, masks: Sequence[Array] | None = None) -> Extent:
    """Finds the extent of inputs, given the result of :func:`observed_points`."""
    lowers, uppers = [], []
    axes = axes_of(x)
    for i, axis in enumerate(axes):
        view = ops.peek(axis) if masks is None else None
        low = high = ops.stop_gradient(axis) if view is None else view
        if axis.shape[-1] == 0:
            low = ops.full(axis, (*axis.shape[:-1], 1), math.inf)
            high = -low
        elif masks is not None:
            low, high = B.where(masks[i], low, math.inf), B.where(masks[i], high, -math.inf)
        lowers.append(B.min(low, axis=-1))
        uppers.append(B.max(high, axis=-1))
    dtypes = sorted(map(ops.dtype_of, axes))
    lower, upper = (ops.concat(alike(ends), axis=-1) for ends in (lowers, uppers))
    return Extent(lower, upper, dtypes[0])


def all_known(*arrays: Array) -> bool:
    """Tells whether arrays that are fetched when possible all have been."""
    return all(isinstance(array, np.ndarray) for array in arrays)


def alike(arrays: Sequence[Array]) -> list[Array]:
    """Gives arrays one framework, and the widest of their types that it can hold."""
    like = next((a for a in arrays if not isinstance(a, np.ndarray)), None)
    if like is None:
        return list(arrays)  # NumPy promotes by itself.
    dtype = min(max(map(ops.dtype_of, arrays)), ops.widest_float(like))
    return [ops.convert(like, array, dtype) for array in arrays]


def hull(extents: Sequence[Extent]) -> Extent:
    """Joins the extents of several sets of the same tasks."""
    ends = alike([end for extent in extents for end in extent[:2]])
    lower, upper = ends[:2]
    for low, high in zip(ends[2::2], ends[3::2], strict=True):
        lower, upper = B.minimum(lower, low), B.maximum(upper, high)
    return Extent(lower, upper, min(extent.dtype for extent in extents))
