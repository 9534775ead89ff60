"""From what users pass to arrays of the model's framework."""

import functools
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from .layout import Inputs


def is_native(value: Any) -> bool:
    """Tells whether a value is an array of a framework, as opposed to NumPy or pandas."""
    return _framework(value) in ("torch", "tensorflow", "jax")


def _framework(value: Any) -> str:
    return _framework_of_type(value.__class__)


@functools.cache
def _framework_of_type(kind: type) -> str:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    names = {"torch": "torch", "tensorflow": "tensorflow", "jax": "jax", "jaxlib": "jax"}
    return next((names[p] for p in packages if p in names), "numpy")


def as_array(like: Array, value: Any, name: str) -> Array:
    """Leaves alone an array of the framework of ``like``, and makes NumPy of the rest."""
    if is_native(value) and _framework(value) == _framework(like):
        if "complex" in ops.dtype_of(value):
            raise TypeError(f"{name} must be an array of real numbers, but is complex.")
        return value
    try:
        array = np.asarray(_masks_as_nan(value))
    except ValueError as error:
        raise ValueError(
            f"{name} is not one array. To batch sets of different sizes, use merge_contexts."
        ) from error
    if array.dtype.kind not in "biuf":
        found = "None" if value is None else f"{type(value).__name__} of {array.dtype}"
        raise TypeError(f"{name} must be an array of real numbers, but is a {found}.")
    return array


def as_floating(array: Array) -> Array:
    """Converts integers to the widest floating type, and leaves other arrays alone."""
    return array if "float" in ops.dtype_of(array) else ops.cast(array, ops.widest_float(array))


def _masks_as_nan(value: Any) -> Any:
    if hasattr(value, "convert_dtypes") and value.to_numpy().dtype == object:  # From pandas.
        types = value.dtypes if value.ndim == 2 else [value.dtypes]
        numbers = all(dtype.kind in "biuf" for dtype in types)
        return value.astype(float) if numbers else value
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
    return list(map(_masks_as_nan, value)) if isinstance(value, list | tuple) else value


def check_static(array: Array, name: str) -> None:
    """Refuses a TensorFlow array with a size that is only known at run time."""
    if None in ops.shape(array):
        raise ValueError(
            f"{name} has shape {ops.shape(array)}, but all sizes must be known. Leave "
            "None out of input_signature, and pad with merge_contexts(multiple=) to "
            "keep the number of traces small."
        )


def read_inputs(like: Array, x: Any, name: str) -> Inputs:
    """Converts scattered or gridded inputs, without loss of precision.

    Inputs that the framework cannot hold, such as time stamps for JAX without float64,
    stay in NumPy until a coder has subtracted an origin.
    """
    if not (isinstance(x, tuple | list) and x and all(hasattr(a, "shape") for a in x)):
        x = _read_coordinates(like, x, name)
        if len(x.shape) < 2:
            raise ValueError(
                f"{name} has shape {ops.shape(x)}, but inputs are (*batch, dim_x, points). "
                f"For one series, pass {name}[None, None]."
            )
        return x
    axes = []
    for i, axis in enumerate(x):
        axis = _read_coordinates(like, axis, f"{name}[{i}]")
        axis = axis[None] if len(axis.shape) == 1 else axis
        if ops.shape(axis)[-2:-1] != (1,):
            raise ValueError(
                f"{name}[{i}] has shape {ops.shape(axis)}, but an axis of a grid is "
                "(*batch, 1, points) or (points,). A tuple or list of inputs is a grid."
            )
        axes.append(axis)
    return tuple(axes)


def _read_coordinates(like: Array, x: Any, name: str) -> Array:
    x = as_array(like, x, name)
    check_static(x, name)
    dtype = ops.dtype_of(x)
    dtype = "float32" if "float" in dtype and dtype != "float64" else "float64"
    if dtype == "float32" or ops.widest_float(like) == "float64":
        return ops.convert(like, x, dtype)
    value = ops.known(x) if is_native(x) else x
    if value is not None:
        return np.asarray(value, dtype)
    rounded = ops.convert(like, x, "float32")
    message = f"{name} holds integers that are too large for float32. Subtract an origin first."
    return ops.guard(rounded, B.all(ops.match(x, rounded) == x), message)
