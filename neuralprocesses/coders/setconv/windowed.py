"""Set convolutions on a lattice, which touch only the cells near each point.

The grid is a table with a row for each cell, and each point has a short list of rows
and weights. Moving few channels at a time is slow, so where it pays the last axis is
unfolded: a row then holds a whole run of neighbouring cells.

Values at points are ``(b, n, c)``, and values on a grid ``(b, *size, c)``.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import lab as B
import numpy as np

from ... import ops
from ...ops import Array
from .axis import Axis, accumulate, at_points, outer

NARROW = 8
"""The most channels for which the last axis is unfolded."""
SCATTER = 3
"""How many times longer it takes to add to rows than to read them."""


def _widths(axes: Sequence[Axis]) -> list[int]:
    return [min(axis.width or axis.size, axis.size) for axis in axes]


def cost(axes: Sequence[Axis], width: int, onto: bool) -> float:
    """Estimates the time for each point, in elementwise operations."""
    widths, each = _widths(axes), SCATTER if onto else 1
    overhead = 100_000 / max(math.prod(axes[0].points.shape), 1)
    return 8 * sum(widths) + each * math.prod(widths) * (2 + width) + overhead


def _window(axis: Axis, width: int, block: Array) -> tuple[Array, Array]:
    """Returns the first node ``(b, n)`` of each point's window, and the weights in it."""
    first = axis.points + ops.cast(B.floor(axis.fraction + (1 - axis.radius)), "int32")
    if block is not None:
        first = first + block * width
    start = ops.clip(first, 0, axis.size - width)
    steps = ops.arange(axis.fraction, width)
    distance = ops.match(steps, axis.points - start) + axis.fraction
    weights = axis.kernel(ops.reshape(distance, (math.prod(start.shape), 1)) - steps)
    if block is not None:  # At the border, a block is pushed onto its neighbours.
        offsets = ops.match(steps, ops.flatten(start - first, 0))[:, None] + steps
        weights = B.where((offsets >= 0) & (offsets < width), weights, 0)
    return start, weights


def _rows(axes: Sequence[Axis], unfolded: bool, block: Array) -> tuple[Array, Array, Array]:
    """Lists each point's rows and their weights, and the weights within an unfolded row."""
    batch, n = axes[0].points.shape
    corner, offsets, factors = None, np.arange(batch)[:, None], []
    for i, (axis, width) in enumerate(zip(axes, _widths(axes), strict=True)):
        digit = None
        if block is not None:
            digit, block = block % axis.blocks, block // axis.blocks
        start, weights = _window(axis, width, digit)
        size, step = axis.size, width
        if unfolded and i == len(axes) - 1:
            size, step = size - width + 1, 1
        corner = start if corner is None else corner * size + start
        offsets = ops.flatten(offsets[..., None] * size + np.arange(step), 1)
        factors.append(weights)
    within = factors.pop() if unfolded else None
    index = ops.reshape(corner, (batch, n, 1)) + ops.match(corner, offsets[:, None])
    return ops.flatten(index, 0, 2), functools.reduce(outer, factors), within


def _unfolds(axes: Sequence[Axis], width: int) -> bool:
    """Tells whether unfolding saves more than the larger table costs."""
    work = axes[0].points.shape[1] * math.prod(_widths(axes)[:-1])
    return len(axes) > 1 and width <= NARROW and work > math.prod(a.size for a in axes)


def _over_blocks(f: Callable[..., Array]) -> Callable[[Sequence[Axis], Array], Array]:
    """Sums ``f`` over as many windows as a traced length scale turns out to need."""

    @functools.wraps(f)
    def summed(axes: Sequence[Axis], z: Array) -> Array:
        if axes[0].blocks is None:
            return f(None, axes, z)
        return ops.sum_over(axes[0].blocks ** len(axes), f, tuple(axes), z)

    return summed


@_over_blocks
def to_grid(block: Any, axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of points at each node of a grid."""
    batch, _, width = z.shape
    unfolded, widths = _unfolds(axes, width), _widths(axes)
    run = widths[-1] if unfolded else 1
    sizes = [*(axis.size for axis in axes[:-1]), axes[-1].size - run + 1]

    def add(table: Array, axes: Sequence[Axis], values: Array) -> Array:
        index, weights, within = _rows(axes, unfolded, block)
        values = ops.flatten(values, 0, 2)
        return ops.scatter_sum(table, index, weights, outer(within, values) if unfolded else values)

    table = ops.full(z, (batch * math.prod(sizes), run * width), 0)
    table = accumulate(add, axes, math.prod(widths) * width, table, z)
    if unfolded:
        table = _fold(ops.reshape(table, (batch * math.prod(sizes[:-1]), sizes[-1], run, width)))
    return ops.reshape(table, (batch, *(axis.size for axis in axes), width))


def _fold(runs: Array) -> Array:
    """Adds overlapping runs ``(m, size - run + 1, run, c)`` up to ``(m, size, c)``."""
    lines, starts, run, width = runs.shape
    size = starts + run - 1
    # Read back with rows one shorter, row `k` has moved `k` cells to the right.
    padded = ops.pad(ops.move_axis(runs, 2, 1), [(0, run), (0, 0)])
    skewed = ops.flatten(padded, 1, 3)[:, : run * size]
    return B.sum(ops.reshape(skewed, (lines, run, size, width)), axis=1)


@_over_blocks
def from_grid(block: Any, axes: Sequence[Axis], z: Array) -> Array:
    """Sums the weighted values of a grid at each point."""
    batch, width = z.shape[0], z.shape[-1]
    unfolded, widths = _unfolds(axes, width), _widths(axes)
    if unfolded:
        starts = axes[-1].size - widths[-1] + 1
        z = B.concat(*(z[..., k : k + starts, :] for k in range(widths[-1])), axis=-1)
    table = ops.flatten(z, 0, -1)

    def read(axes: Sequence[Axis]) -> Array:
        index, weights, within = _rows(axes, unfolded, block)
        values = ops.gather_sum(table, index, weights)
        if unfolded:
            values = ops.matmul(within[:, None], ops.reshape(values, (*within.shape, width)))
        return ops.reshape(values, (batch, axes[0].points.shape[1], width))

    return at_points(read, axes, math.prod(widths) * max(width / 32, 1))
