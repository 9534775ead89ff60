"""The two layouts of inputs: scattered points, and grids.

Scattered inputs are an array ``(*b, dim_x, n)``. A grid is a sequence of ``dim_x`` axes,
each ``(*b, 1, n_i)``. A global encoding has the inputs ``None`` and a single point.
"""

from typing import Any

from .. import ops
from ..ops import Array

Inputs = Any
"""Scattered points, a grid, or ``None``."""


def is_grid(x: Inputs) -> bool:
    """Tells whether inputs are a sequence of axes."""
    return x is not None and not hasattr(x, "shape")


def axes_of(x: Inputs) -> list[Array]:
    """Lists the axes of a grid, or the one array of scattered points."""
    return list(x) if is_grid(x) else [x]


def point_rank(x: Inputs) -> int:
    """Counts the trailing axes over which an encoding at ``x`` has its points."""
    return len(x) if is_grid(x) else 1


def channel_axis(x: Inputs) -> int:
    """Returns the axis on which an encoding at ``x`` has its channels."""
    return -1 - point_rank(x)


def channels(x: Inputs, z: Array, start: int | None, stop: int | None) -> Array:
    """Slices the channels of an encoding at ``x``."""
    return z[(..., slice(start, stop), *[slice(None)] * point_rank(x))]


def point_shape(x: Inputs) -> tuple[int, ...]:
    """Returns the number of points, for each axis of a grid."""
    return tuple(axis.shape[-1] for axis in x) if is_grid(x) else (x.shape[-1],)


def coordinates(x: Inputs) -> list[Array]:
    """Returns an array ``(*b, n)`` for each coordinate or axis."""
    if is_grid(x):
        return [axis[..., 0, :] for axis in x]
    return [x[..., i, :] for i in range(x.shape[-2])]


def as_points(x: Inputs) -> Array:
    """Lists the points of a grid as scattered inputs, in row-major order."""
    if not is_grid(x):
        return x
    axes = list(x)
    sizes = point_shape(axes)
    batch = ops.broadcast_shapes(*(ops.shape(axis)[:-2] for axis in axes))
    mesh = []
    for i, axis in enumerate(axes):
        lone = [n if j == i else 1 for j, n in enumerate(sizes)]
        axis = ops.reshape(axis, (*axis.shape[:-1], *lone))
        mesh.append(ops.flatten(ops.broadcast_to(axis, (*batch, 1, *sizes)), -len(sizes)))
    return ops.concat(mesh, axis=-2)
