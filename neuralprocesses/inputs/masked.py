"""Values of which some are missing."""

import math
from dataclasses import dataclass
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from .conversion import as_array, check_static


@dataclass(eq=False)
class Masked(ops.Structure):
    """Values of which only some are observed.

    What lies under the mask never matters, be it NaN or infinite, and neither do the
    inputs there. A NaN in ``y`` is missing whatever the mask says.

    Args:
        y: Values ``(*b, c, *n)``.
        mask: 1 or ``True`` where observed, and 0 or ``False`` elsewhere. Its shape is
            ``(*b, 1, *n)``, or that of ``y`` to mask channels separately.
    """

    y: Array
    mask: Array


class Checks:
    """Checks on values, run together so that a device is waited for only once."""

    def __init__(self) -> None:
        self._faults: list[tuple[Array, str]] = []

    def forbid(self, fault: Array, message: str) -> None:
        """Notes that no entry of ``fault`` may be true."""
        self._faults.append((B.any(fault), message))

    def run(self, like: Array, *arrays: Array) -> list[Any]:
        """Runs the checks whose values are known, and fetches ``arrays`` on the way."""
        values = ops.fetch_all(like, [*arrays, *(fault for fault, _ in self._faults)])
        for found, (_, message) in zip(values[len(arrays) :], self._faults, strict=True):
            if found:
                raise ValueError(message)
        return values[: len(arrays)]


def read_values(
    like: Array, y: Any, rank: int, name: str, checks: Checks | None, dtype: str | None = None
) -> Masked:
    """Converts values, and finds out which are observed.

    Args:
        like: An array with the framework and device to convert to.
        y: An array or a :class:`Masked`.
        rank: The number of axes of points.
        name: The name of the argument, for errors.
        checks: Where to note the checks on values. ``None`` skips them.
        dtype: The type to convert to. By default that of ``like``.

    Returns:
        Values that are zero where missing, with a boolean mask of the same shape. The
        mask is ``None`` if it is plain, without waiting for a device, that none is missing.
    """
    mask = None
    if isinstance(y, Masked):
        y, mask = y.y, as_array(like, y.mask, f"The mask of {name}")
    y = ops.convert(like, as_array(like, y, name), dtype or ops.dtype_of(like))
    check_static(y, name)
    if mask is None and (view := ops.peek(y)) is not None and np.isfinite(view).all():
        return Masked(y, None)
    observed = ~B.isnan(y)
    if mask is not None:
        _check_mask_shape(ops.shape(y), ops.shape(mask), rank, name)
        if ops.dtype_of(mask) != "bool":
            mask = ops.convert(like, mask, "float32")
            if checks:
                checks.forbid(
                    (mask != 0) & (mask != 1),
                    f"The mask of {name} holds other values than 0 and 1. Give 1 or True "
                    "where a value is observed, as in `mask > 0`.",
                )
            mask = mask != 0
        observed = observed & ops.convert(like, mask, "bool")
    y = B.where(observed, y, 0)
    if checks:
        checks.forbid(
            B.abs(y) == math.inf,
            f"{name} holds a value that is infinite, or too large for {ops.dtype_of(y)}. "
            "Use NaN or Masked for a missing value.",
        )
    return Masked(y, observed)


def _check_mask_shape(y: tuple[int, ...], mask: tuple[int, ...], rank: int, name: str) -> None:
    fits = len(y) == len(mask) and all(m in (1, n) for n, m in zip(y, mask, strict=True))
    if not fits or mask[-rank:] != y[-rank:]:
        raise ValueError(
            f"The mask of {name} has shape {mask}, but the values have shape {y}. "
            "A mask is (*batch, 1, *points), or has the shape of the values."
        )


def complete_points(z: Masked, axis: int) -> Masked:
    """Masks each point that lacks any channel, for a coder that takes points whole."""
    mask = ops.convert(z.y, z.mask, "bool")
    if mask.shape[axis] > 1:
        mask = B.all(mask, axis=axis, squeeze=False)
    return Masked(B.where(mask, z.y, 0), mask)


def values_of(z: Any) -> Array:
    """Returns an array as it is, or the values of a :class:`Masked` one."""
    return z.y if isinstance(z, Masked) else z


def with_nan(values: Masked) -> Array:
    """Undoes :func:`read_values`: the result is NaN where a value is missing."""
    return values.y if values.mask is None else B.where(values.mask, values.y, math.nan)
