"""Targets sorted into tiles of a lattice, so that a large domain takes bounded memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..inputs.call import current_call
from ..inputs.extent import Extent
from ..inputs.layout import is_grid
from ..ops import Array
from .lattice import Lattice


def in_tiles(f: Callable[[Any], Array], xz: Lattice, x: Any, side: int) -> Array:
    """Computes ``f(x)``, values at the targets, for one tile with targets in it at a time.

    Args:
        f: Treats each target on its own.
        xz: The lattice.
        x: The targets, whose values are known.
        side: The most cells along the side of a tile.
    """
    call = current_call()
    extent = call.extent(x)
    box = xz.cells(extent)
    assert box is not None
    counts = np.ceil(np.array(box.shape) / side)
    width = np.array(box.shape) / counts / xz.density
    corner = (xz.origin + box.start) / xz.density

    def tiles(axes: slice, points: Array) -> Array:
        # Targets that are masked lie anywhere, and join the nearest tile.
        place = (ops.to_numpy(points) - corner[..., axes, None]) / width[axes, None]
        return np.clip(np.floor(place), 0, counts[axes, None] - 1).astype(int)

    def evaluate(part: Any, tile: Sequence[int]) -> Array:
        lower = np.maximum(corner + width * tile, extent.lower)
        upper = np.minimum(corner + width * tile + width, extent.upper)
        absent = np.where((lower > upper + 1e-6 * width).any(-1, keepdims=True), np.inf, 0)
        if absent.all():  # All its targets are masked, so any cell near the others will do.
            absent = np.where(np.isfinite(extent.lower), 0, np.inf)
            lower = upper = np.where(absent, 0, extent.lower)
        call.note_extent(part, None, Extent(lower + absent, upper - absent, extent.dtype))
        return f(part)

    def over_axes(axes: tuple[Array, ...], tile: tuple[int, ...]) -> Array:
        if (i := len(tile)) == len(x):
            return evaluate(axes, tile)
        return _by_tile(
            lambda part, own: over_axes((*axes, part), (*tile, *own)),
            x[i],
            tiles(slice(i, i + 1), x[i]),
            i - len(x),
            len(x),
        )

    if is_grid(x):
        return over_axes((), ())
    return _by_tile(evaluate, x, tiles(slice(None), x), -1, 1)


def _by_tile(f: Callable[..., Array], x: Array, tiles: np.ndarray, axis: int, rank: int) -> Array:
    """Runs ``f(points, tile)`` for each tile, and joins the results in the order of ``x``.

    The results have ``rank`` axes of points, and those of ``x`` on the given one.
    """
    *batch, dim, n = tiles.shape
    tiles = tiles.reshape(-1, dim, n)
    sizes = tiles.max(axis=(0, 2)) + 1
    labels = np.ravel_multi_index(tuple(tiles.swapaxes(0, 1)), sizes)
    labels = labels.astype(np.min_scalar_type(sizes.prod()))  # Short ones sort in linear time.
    order = np.argsort(labels, axis=-1, kind="stable")
    labels, tasks = np.take_along_axis(labels, order, -1), np.arange(len(labels))[:, None]

    results, places, done = [], np.empty((len(labels), n + 1), int), 0
    for label in np.unique(labels):
        start, stop = np.array([np.searchsorted(own, [label, int(label) + 1]) for own in labels]).T
        # Tasks with fewer points here are filled up with any others, whose results are dropped.
        steps = np.arange(_rounded_up(int((stop - start).max())))
        index = order[tasks, np.minimum(start[:, None] + steps, n - 1)]
        places[tasks, np.where(steps < (stop - start)[:, None], index, n)] = done + steps
        points = ops.take_along(x, ops.convert(x, index.reshape(*batch, -1), "int32"))
        results.append(ops.move_axis(f(points, np.unravel_index(label, sizes)), axis, -1 - rank))
        done += len(steps)

    # With the points before the channels, each is one row of a table.
    values, results = ops.concat(results, axis=-1 - rank), []
    lead, row = ops.shape(values)[: -1 - rank], ops.shape(values)[-rank:]
    index = np.broadcast_to(places[:, :n].reshape(*batch, n), (*lead, n))
    index = index + done * np.arange(math.prod(lead)).reshape(*lead, 1)
    values = ops.take(ops.flatten(values, 0, -rank), index.ravel(), 0)
    return ops.move_axis(ops.reshape(values, (*lead, n, *row)), -1 - rank, axis)


def _rounded_up(n: int) -> int:
    """Leaves few different sizes, as a framework may prepare its kernels for each."""
    step = 2 ** max(n.bit_length() - 4, 0)
    return math.ceil(n / step) * step
