"""Static sizes for a step that is compiled."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..coders.discretisation import HEADROOM, Discretisation
from ..coders.setconv import SetConv
from ..inputs.batch import Batch
from ..inputs.extent import Extent
from ..inputs.padding import pad_batches
from ..model import Model


def make_static(model: Model, batches: Sequence[Batch]) -> tuple[list[Batch], dict[str, Any]]:
    """Pads batches to one shape. Also returns the options that give them a static grid."""
    padded, extents = pad_batches(model.dims, batches)
    return padded, _grid_options(model, extents)


def _grid_options(model: Model, extents: list[Extent]) -> dict[str, Any]:
    coders = model.coders()
    grids = [coder for coder in coders if isinstance(coder, Discretisation)]
    if any(grid.boundary == "box" for grid in grids):
        if not all(grid.bounds for grid in grids):
            raise ValueError(
                "To compile its step, fit needs bounds for a model with boundary='box'."
            )
        return {}
    if not grids:
        return {}
    dim = extents[0].lower.shape[-1]
    widths = np.concatenate([(e.upper - e.lower).reshape(-1, dim) for e in extents])
    widths = np.where(np.isfinite(widths), widths, 0).max(axis=0, initial=0)
    cell = 1 / max(np.max(grid.points_per_unit) for grid in grids)
    spans = [cell * 2 ** (math.ceil(3 * math.log2(max(width / cell, 16))) / 3) for width in widths]
    growth = max(
        (c.largest_scale(1) / c.scale for c in coders if isinstance(c, SetConv)), default=1
    )
    return {
        "span": float(spans[0]) if dim == 1 else tuple(map(float, spans)),
        "headroom": HEADROOM
        * 1.5 ** max(math.floor(math.log(1.01 * growth / HEADROOM, 1.5)) + 1, 0),
    }


def stack(batches: Sequence[Batch]) -> Batch:
    """Joins static batches on a new first axis."""
    parts = [ops.map_arrays(lambda array: array[None], tuple(batch)) for batch in batches]
    try:
        return Batch(*ops.join_arrays(parts))
    except ValueError:
        raise ValueError(
            "On several devices, all batches need the same number of tasks. Drop the last one."
        ) from None
