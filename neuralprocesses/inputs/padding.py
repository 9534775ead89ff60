"""Batches in few distinct shapes, for a framework that compiles anew for each."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from .aggregate import Aggregate, AggregateInput
from .batch import Batch
from .call import Call
from .conversion import as_array, read_inputs
from .extent import Extent, hull
from .layout import is_grid, point_shape
from .masked import Masked, with_nan
from .merge import mask_context
from .reading import read_task
from .task import Dims

HOST = np.zeros(())


def bucket(n: int) -> int:
    """Rounds a number of points up to 32, 64, 96, 128, 192, 256, and so on."""
    step = max(2 ** ((n - 1).bit_length() - 2), 32)
    return max(-(-n // step), 1) * step


def _sets(batch: Batch) -> list[list[Any]]:
    """Lists the inputs of each context set and each set of targets, with what lies at them."""
    sets = [[x, y] for x, y in batch.contexts]
    targets = [batch.yt] if batch.aux_t is None else [batch.yt, batch.aux_t]
    if isinstance(batch.xt, AggregateInput):
        return sets + [list(own) for own in zip(batch.xt.inputs, *targets, strict=True)]
    return [*sets, [batch.xt, *targets]]


def _from_sets(sets: list[list[Any]], like: Batch) -> Batch:
    contexts, targets = sets[: len(like.contexts)], sets[len(like.contexts) :]
    if not isinstance(like.xt, AggregateInput):
        return Batch(contexts, *targets[0])
    inputs, *values = zip(*targets, strict=True)
    xt = AggregateInput(*zip(inputs, like.xt.outputs, strict=True))
    return Batch(contexts, xt, *(Aggregate(*own) for own in values))


def _pad(x: Any, values: list[Any], sizes: Sequence[int]) -> list[Any]:
    """Pads a set in NumPy, with NaN for all that is missing."""
    result = []
    for y in values:
        y = Masked(*map(_on_host, (y.y, y.mask))) if isinstance(y, Masked) else _on_host(y)
        padded, y = mask_context(x, y, sizes)
        result.append(with_nan(y))
    if 0 in point_shape(x):  # Zero is a multiple of any size.
        widths = [(0, n - m) for n, m in zip(sizes, point_shape(padded), strict=True)]
        result = [
            np.pad(y, [(0, 0)] * (y.ndim - len(widths)) + widths, constant_values=np.nan)
            for y in result
        ]
        axes = zip(padded, widths, strict=True) if is_grid(padded) else [(padded, widths[0])]
        padded = tuple(ops.pad(axis, [width]) for axis, width in axes)
        padded = padded if is_grid(x) else padded[0]
    return [padded, *result]


def _on_host(array: Any) -> np.ndarray:
    return as_array(HOST, array, "A value in a batch")


def set_sizes(batch: Batch) -> tuple[tuple[int, ...], ...]:
    """Lists the numbers of points of each set of a padded batch."""
    return tuple(() if x is None else point_shape(x) for x, *_ in _sets(batch))


def pad_batches(
    dims: Dims, batches: Sequence[Batch], least: Sequence[tuple[int, ...]] = ()
) -> tuple[list[Batch], list[Extent]]:
    """Checks batches and pads them to one shape, in NumPy. Also returns their extents.

    ``least`` holds the smallest sizes to pad to, as :func:`set_sizes` lists them.
    """
    extents = [_check(dims, batch) for batch in batches]
    tables = [_sets(batch) for batch in batches]
    for i, same in enumerate(zip(*tables, strict=True)):
        if same[0][0] is None:
            for own in same:
                own[1:] = ops.map_arrays(_on_host, own[1:])
            continue
        inputs = [read_inputs(HOST, own[0], "An input in a batch") for own in same]
        shapes = [point_shape(x) for x in inputs]
        shapes += [shape for shape in least[i : i + 1] if len(shape) == len(shapes[0])]
        sizes = np.max(shapes, axis=0).tolist()
        sizes = [max(n, 1) if is_grid(inputs[0]) else bucket(n) for n in sizes]
        for own, x in zip(same, inputs, strict=True):
            own[:] = _pad(x, own[1:], sizes)
    padded = [_from_sets(*pair) for pair in zip(tables, batches, strict=True)]
    return padded, extents


def _check(dims: Dims, batch: Batch) -> Extent:
    """Checks the values, which a compiled step cannot, and returns their extent."""
    call = Call(batch.aux_t)
    with warnings.catch_warnings(action="ignore"):  # A batch may well have no context.
        read_task(HOST, dims, *batch[:3], call)
    return hull([extent for extent, _ in call.extents.values()])
