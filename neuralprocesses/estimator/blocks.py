"""Applies a function to a grid, at once or as lazy Dask blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..ops import Array

OUTPUT = "output"
BOTH = np.dtype([("mean", float), ("sd", float)])


def apply(
    function: Callable[..., Array],
    shared: Any,
    variables: Sequence[xr.Variable],
    sizes: Mapping[Any, int],
    chunks: Mapping[Any, Any] | None,
    reach: Mapping[Any, int],
) -> dict[str, xr.Variable]:
    """Computes ``function(shared, *blocks)``, an array of :data:`BOTH` in the blocks' shape.

    Args:
        shared: What all blocks need. It is sent to each worker once.
        variables: They are broadcast to ``sizes``, and cut into blocks.
        chunks: The sizes of the blocks. Without any, the function runs at once.
        reach: How many steps a block must overlap its neighbours, along some dimensions.
    """
    variables = [variable.to_base_variable() for variable in variables]
    if not chunks:
        both = function(shared, *(variable.set_dims(sizes).values for variable in variables))
    else:
        import dask.array

        whole = [dim for dim in sizes if dim == OUTPUT or 2 * reach.get(dim, 0) >= sizes[dim]]
        cuts = {dim: -1 if dim in whole else chunks.get(dim, -1) for dim in sizes}
        arrays = [v.chunk().set_dims(sizes).chunk(cuts).data for v in variables]
        depth = tuple(0 if dim in whole else reach.get(dim, 0) for dim in sizes)
        both = dask.array.map_overlap(
            _call,
            *arrays,
            depth=depth,
            boundary="none",
            meta=np.empty((0,) * len(sizes), BOTH),
            function=function,
            shared=dask.delayed(shared, traverse=False),
        )
    return {name: xr.Variable(list(sizes), both[name]) for name in ("mean", "sd")}


def _call(*blocks: Array, function: Callable[..., Array], shared: Any) -> Array:
    return function(shared, *blocks)
