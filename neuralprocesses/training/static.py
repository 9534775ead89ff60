"""Static sizes for a step that is compiled."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..coders.discretisation import HEADROOM, Discretisation
from ..coders.setconv import growth
from ..inputs.batch import Batch
from ..inputs.extent import Extent
from ..inputs.padding import pad_batches, set_sizes
from ..model import Model

FEW = 3
WASTE = 1.3, 4
"""The most by which one shape for all may multiply the points, in place of few and of many."""


class Sizes(NamedTuple):
    """The numbers of points of each set of a batch, and the span of its grid."""

    points: tuple[tuple[int, ...], ...] = ()
    span: Any = 0

    @property
    def total(self) -> int:
        return sum(map(math.prod, self.points))


def make_static(
    model: Model, batches: Sequence[Batch], least: Sizes | None = None, narrow: bool = False
) -> tuple[list[Batch], dict[str, Any]]:
    """Pads batches to one shape. Also returns the options that give them a static grid.

    ``narrow`` says that the step will round float64 to float32.
    """
    least = least or Sizes()
    padded, extents = pad_batches(model.dims, list(map(model.arrange, batches)), least.points)
    for batch, extent in zip(padded, extents, strict=True) if narrow else ():
        _check_rounding(batch, extent)
    return padded, _grid_options(model, extents, least.span)


def _check_rounding(batch: Batch, extent: Extent) -> None:
    """Refuses inputs, such as time stamps, that differ only in the digits that float32 drops."""
    ends = np.stack([extent.lower, extent.upper]).reshape(2, -1, extent.lower.shape[-1])
    ends = np.where(np.isfinite(ends), ends, 0)
    width, size = (ends[1] - ends[0]).max(axis=0), abs(ends).max(axis=(0, 1))
    far = (width > 0) & (size > 1e4 * np.maximum(width, 0.1))
    inputs = ops.list_arrays([batch.xt, *(x for x, _ in batch.contexts)])
    if far.any() and any((x.astype("float32") != x).any() for x in inputs):
        raise ValueError(
            f"The inputs lie near {size.max():.9g}, where float32 hardly tells them apart, and the "
            "compiled step has no float64. Subtract an origin, or turn on jax_enable_x64."
        )


def common_sizes(model: Model, batches: Iterable[Batch]) -> Sizes | None:
    """Finds sizes that hold all of some batches, if that is worth the compilations it saves."""
    found = []
    for batch in batches:
        (padded,), options = make_static(model, [batch])
        found.append(Sizes(set_sizes(padded), options.get("span", 0)))
        if found == found[:1] * 2 * FEW:  # Batches may be slow to make.
            break
    if len({tuple(map(len, own.points)) for own in found}) != 1:
        return None
    sets = zip(*(own.points for own in found), strict=True)
    common = Sizes(
        tuple(tuple(np.max(shapes, axis=0).tolist()) for shapes in sets),
        np.max([own.span for own in found], axis=0),
    )
    waste = WASTE[len(set(found)) > FEW]
    return common if common.total <= waste * np.mean([own.total for own in found]) else None


def _grid_options(model: Model, extents: list[Extent], least: Any) -> dict[str, Any]:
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
    spans = np.maximum(spans, least).tolist()
    return {
        "span": spans[0] if dim == 1 else tuple(spans),
        "headroom": HEADROOM
        * 1.5 ** max(math.floor(math.log(1.01 * growth(coders) / HEADROOM, 1.5)) + 1, 0),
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
