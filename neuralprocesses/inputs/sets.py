"""A set of observations: inputs with their values."""

from typing import Any

from .. import ops
from .layout import Inputs, is_grid, point_shape


def check_points(x: Inputs, y: tuple[int, ...], x_name: str, y_name: str) -> None:
    """Checks that values of shape ``y`` have one entry for each point of ``x``."""
    points = point_shape(x)
    found = y[-len(points) :]
    if len(y) > len(points) and found == points:
        return
    if len(y) <= len(points) or (found == points[::-1] and len(points) == 1):
        cure = "add an axis for the channels"
    elif sorted(found) == sorted(points):
        cure = "put the axes of the grid in the order of the values"
    elif y[-len(points) - 1 : -1] == points:
        cure = "swap the last two axes" if len(points) == 1 else "move the channels forward"
    else:
        cure = "give one value for each point"
    size = " x ".join(map(str, points))
    where = f"is a grid of {size} points" if is_grid(x) else f"has shape {ops.shape(x)}"
    raise ValueError(
        f"{y_name} has shape {y}, but {x_name} {where}.\n"
        f"Arrays are (batch, channels, points): {cure}."
    )


def batch_shapes(x: Inputs, name: str) -> dict[str, tuple[int, ...]]:
    """Returns the batch shape of scattered inputs, or of each axis of a grid."""
    if is_grid(x):
        return {f"{name}[{i}]": ops.shape(axis)[:-2] for i, axis in enumerate(x)}
    return {name: ops.shape(x)[:-2]}


def common_batch(batches: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Broadcasts the batch shapes of several arguments."""
    try:
        return ops.broadcast_shapes(*set(batches.values()))
    except ValueError:
        found = ", ".join(f"{name} has {batch}" for name, batch in batches.items())
        raise ValueError(
            f"Batch sizes differ: {found}. They must be equal, or 1 to be shared."
        ) from None


def broadcast_inputs(x: Inputs, batch: tuple[int, ...]) -> Inputs:
    """Gives inputs the full batch shape."""
    if is_grid(x):
        return tuple(broadcast_inputs(axis, batch) for axis in x)
    return ops.broadcast_to(x, (*batch, *x.shape[-2:]))


def dimension(x: Inputs) -> int:
    """Counts the coordinates of inputs."""
    return len(x) if is_grid(x) else x.shape[-2]


def is_pair(value: Any) -> bool:
    """Tells whether a value looks like ``(x, y)``."""
    return isinstance(value, tuple | list) and len(value) == 2
