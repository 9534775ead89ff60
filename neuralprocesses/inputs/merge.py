"""Batching of sets that differ in size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array
from . import arguments
from .conversion import as_array, is_native, read_inputs
from .extent import alike
from .layout import Inputs, channel_axis, is_grid, point_shape
from .masked import Checks, Masked, read_values, values_of
from .sets import (
    batch_shapes,
    broadcast_inputs,
    check_points,
    common_batch,
    dimension,
    is_pair,
)


def merge_contexts(
    *contexts: tuple[Any, Any], multiple: int | Sequence[int] = 1
) -> tuple[Inputs, Masked]:
    """Joins sets along the first batch axis, and pads and masks the smaller ones.

    A model predicts the same for the result as for each set alone, at the same cost.
    Targets ``(xt, yt)`` can be merged likewise.

    Args:
        contexts: Pairs ``(x, y)``, all scattered or all gridded, in NumPy or in one
            framework. A set may be masked or empty.
        multiple: Pad to a multiple of this many points, for all axes or for each. Fewer
            distinct shapes mean fewer compilations.

    Returns:
        The inputs, and the values with a mask of one channel. The mask has a channel for
        each of the values' only if some mask that was given has.
    """
    if not contexts or not all(map(is_pair, contexts)):
        raise TypeError("merge_contexts takes one or more pairs: (xc, yc), (xc, yc), ...")
    like = next(filter(is_native, ops.list_arrays(contexts)), np.zeros(()))

    checks = Checks()
    sets = [_read(like, x, y, f" of set {i}", checks) for i, (x, y) in enumerate(contexts)]
    _check_alike(sets)
    checks.run(like)

    largest = np.max([point_shape(x) for x, _ in sets], axis=0)
    multiples = arguments.each("multiple", multiple, arguments.count, len(largest), "axes")
    sizes = [int(-(-n // m) * m) for n, m in zip(largest, multiples, strict=True)]

    first, axis = sets[0][0], channel_axis(sets[0][0])
    axes = zip(*(x if is_grid(x) else (x,) for x, _ in sets), strict=True)
    merged = [_pad_and_join(alike(xs), n) for xs, n in zip(axes, sizes, strict=True)]
    width = max(z.mask.shape[axis] for _, z in sets)
    ys, masks = [], []
    for x, z in sets:
        padding = [(0, n - m) for n, m in zip(sizes, point_shape(x), strict=True)]
        shape = (*z.y.shape[:axis], width, *point_shape(x))
        ys.append(ops.pad(z.y, padding))
        masks.append(ops.pad(ops.broadcast_to(ops.match(z.y, z.mask), shape), padding))
    y = ops.concat(alike(ys), axis=0)
    mask = ops.concat([ops.match(y, mask) for mask in masks], axis=0)
    return tuple(merged) if is_grid(first) else merged[0], Masked(y, mask)


def mask_context(xc: Any, yc: Any, multiple: int | Sequence[int] = 1) -> tuple[Inputs, Masked]:
    """Masks one set, and pads it to a multiple of a number of points.

    See :func:`merge_contexts`.
    """
    return merge_contexts((xc, yc), multiple=multiple)


def _read(like: Array, x: Any, y: Any, suffix: str, checks: Checks) -> tuple[Inputs, Masked]:
    """Converts a set, and gives all its arrays the same batch shape."""
    x_name, y_name = f"x{suffix}", f"y{suffix}"
    x = read_inputs(like, x, x_name)
    axis = channel_axis(x)
    values = as_array(like, values_of(y), y_name)
    dtype = ops.dtype_of(values)
    dtype = min(dtype if dtype.startswith("float") else "float32", ops.widest_float(like))
    values = ops.convert(like, values, dtype)
    check_points(x, ops.shape(values), x_name, y_name)
    if isinstance(y, Masked):
        read_values(like, y, -1 - axis, y_name, checks, dtype)  # Only to check the mask.
        mask = ops.match(values, as_array(like, y.mask, y_name))
    else:
        mask = ops.full(values, (1, *point_shape(x)), 1)
    batch = common_batch({**batch_shapes(x, x_name), y_name: ops.shape(values)[:axis]})
    batch = batch or (1,)
    values = ops.broadcast_to(values, (*batch, *values.shape[axis:]))
    return broadcast_inputs(x, batch), Masked(values, mask)


def _check_alike(sets: list[tuple[Inputs, Masked]]) -> None:
    def traits(x: Inputs, z: Masked) -> dict[str, Any]:
        return {
            "layout": "gridded" if is_grid(x) else "scattered",
            "number of coordinates": dimension(x),
            "number of channels": z.y.shape[channel_axis(x)],
            "batch axes after the first": ops.shape(z.y)[1 : channel_axis(x)],
        }

    first = traits(*sets[0])
    for i, other in enumerate(sets):
        for trait, value in traits(*other).items():
            if value != first[trait]:
                raise ValueError(
                    f"Sets 0 and {i} differ in their {trait}: {first[trait]} and {value}. "
                    "merge_contexts joins the same context set of different tasks."
                )


def _pad_and_join(inputs: list[Array], size: int) -> Array:
    """Pads with points that the sets have, which widen no grid even if they are not masked."""
    donors = [x[-1:, ..., -1:] for x in inputs if 0 not in ops.shape(x)]
    padded = []
    for x in inputs:
        if (n := x.shape[-1]) == 0:
            spare = donors[0] if donors else ops.full(x, (), 0)
            padded.append(ops.broadcast_to(spare, (*x.shape[:-1], size)))
        else:
            padded.append(x if n == size else ops.take(x, np.minimum(np.arange(size), n - 1), -1))
    return ops.concat(padded, axis=0)
