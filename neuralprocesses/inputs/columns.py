"""One whole data set of points, as opposed to a batch of tasks."""

from typing import Any

import numpy as np

from .. import ops
from .conversion import as_array, is_native


def on_host(value: Any, name: str) -> np.ndarray:
    """Converts an array of any framework to floating-point NumPy."""
    array = ops.to_numpy(value) if is_native(value) else as_array(np.zeros(()), value, name)
    return array.astype(np.result_type(array, np.float32), copy=False)


def read_columns(**given: Any) -> list[np.ndarray]:
    """Checks inputs, and perhaps their values, and returns each as ``(channels, points)``.

    Each may also be ``(points,)`` or ``(1, channels, points)``. Only values may be NaN.
    """
    names, arrays = list(given), list[Any]()
    for name, value in given.items():
        array = np.atleast_2d(on_host(value, name))
        if array.shape[:-2] not in ((), (1,)) or not array.size:
            raise ValueError(f"{name} has shape {array.shape}, but must be (channels, points).")
        arrays.append(array.reshape(array.shape[-2:]))
    x, *values = arrays
    for name, y in zip(names[1:], values, strict=True):
        if y.shape[1] != x.shape[1] or (len(x) == len(y) and len(y) > x.shape[1]):
            cure = "transpose them" if len(x) in y.shape else "give one value for each point"
            raise ValueError(
                f"{names[0]} has shape {x.shape}, and {name} has shape {y.shape}. Arrays are "
                f"(channels, points): {cure}."
            )
        if np.isinf(y).any():
            raise ValueError(f"{name} holds an infinite value. Use NaN for a missing one.")
        x = x[:, ~np.isnan(y).all(axis=0)]
    if not np.isfinite(x).all():
        raise ValueError(f"{names[0]} holds NaN or an infinite value at a point that is needed.")
    return arrays


def observed_columns(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Reads inputs and values, and keeps the points that have any value."""
    x, y = read_columns(x=x, y=y)
    if not (known := ~np.isnan(y).all(axis=0)).any():
        raise ValueError("y has no values: all are missing.")
    return x[:, known], y[:, known]
