"""Predictions on labelled grids."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from ..ops import Array
from .blocks import BOTH, OUTPUT, apply
from .columns import ZONED, in_utc
from .regressor import NeuralProcessRegressor
from .windows import Tiles

MOST_OUTPUTS = 16
"""A dimension with more labels of text than this holds groups, and not outputs."""
MOST_VALUES = 2**21
"""The size of the part of a larger array that is trained on."""


def predict_grid(
    regressor: NeuralProcessRegressor,
    grid: Any,
    *,
    groups: str | None = None,
    chunks: Any = None,
) -> xr.Dataset:
    """Predicts at every point of a grid, from the regressor's observations.

    Args:
        regressor: It must have been fitted on a data frame.
        grid: A ``Dataset``, a ``DataArray`` or a dictionary of axes, with a coordinate or a
            variable for each column of ``X``. Where one is NaN, so is the result.
        groups: The coordinate that holds the groups. By default it has their name in ``fit``.
        chunks: As for xarray's ``chunk``. With it, or a grid of Dask arrays, the result is lazy.

    Returns:
        The variables ``mean`` and ``sd``. Several outputs lie along a dimension ``output``.
    """
    check_is_fitted(_checked(regressor))
    schema = regressor.schema_
    if isinstance(grid, xr.DataArray):
        name = "unnamed" if grid.name is None or grid.name in grid.coords else grid.name
        grid = grid.to_dataset(name=name, promote_attrs=True)
    grid = grid if isinstance(grid, xr.Dataset) else xr.Dataset(coords=grid)
    groups = groups or (schema.group_name if schema.group_name in grid.variables else None)
    columns = _find(grid, schema.x.names + [groups] * bool(groups))
    order = [dim for variable in (*grid.data_vars.values(), grid) for dim in variable.sizes]
    used = {dim for column in columns for dim in column.dims}
    sizes = {dim: grid.sizes[dim] for dim in order if dim in used}
    if chunks is not None:
        shape = xr.Variable(list(sizes), np.broadcast_to(0.0, list(sizes.values())))
        chunks = shape.chunk(chunks).chunksizes
    elif any(variable.chunks for variable in grid.variables.values()):
        chunks = grid.unify_chunks().chunksizes

    both = apply(_predict, regressor, columns, sizes | {OUTPUT: len(schema.y.names)}, chunks, {})
    coords = {name: own for name, own in grid.coords.items() if set(own.dims) <= used}
    result = xr.Dataset(both, coords | {OUTPUT: schema.y.names}, grid.attrs)
    return result.squeeze(OUTPUT, drop=True) if len(schema.y.names) == 1 else result


def fill_gaps(
    array: xr.DataArray,
    regressor: NeuralProcessRegressor | None = None,
    *,
    dims: str | Sequence[str] | None = None,
) -> xr.Dataset:
    """Predicts the NaN values of an array from the others. With Dask arrays, the result is lazy.

    Args:
        array: The values. Up to 16 labels of text along a dimension are predicted together.
        regressor: One that is not fitted yet is fitted to the array, in place. One that is fitted
            only reads it, and finds the columns of its ``X`` among the coordinates.
        dims: For fitting, the dimensions to interpolate along. Each step of the others is a group.
            By default all with numbers or dates, but of three or more, not those with dates.

    Returns:
        The variables ``mean`` and ``sd``. Where the array has a value, they are that and zero.
    """
    if not isinstance(array, xr.DataArray):
        raise TypeError(
            f"array must be a DataArray, not a {type(array).__name__}. Pick a variable."
        )
    regressor = NeuralProcessRegressor() if regressor is None else _checked(regressor)
    fitted = hasattr(regressor, "schema_")
    names = regressor.schema_.x.names if fitted else _choose_dims(array, dims)
    along = {dim for column in _find(array, names) for dim in column.dims}
    if dims is not None and along != set(_choose_dims(array, dims)):
        raise ValueError(f"dims is {dims!r}, but the regressor is already fitted along {along}.")
    others = sorted((dim for dim in array.dims if dim not in along), key=str)
    outputs = [dim for dim in others if _is_text(array[dim]) and array.sizes[dim] <= MOST_OUTPUTS]
    if fitted:
        wanted = regressor.schema_.y.names
        outputs = [dim for dim in others if set(map(str, array[dim].values)) == set(wanted)]
        if len(wanted) > 1 and not outputs:
            raise ValueError(f"No dimension of array has the regressor's outputs, {wanted}.")
    others = [dim for dim in others if dim not in outputs[:1]]

    # From here on, outputs are last and in the regressor's order, and groups are numbers.
    own = array.rename({outputs[0]: OUTPUT}) if outputs else array.expand_dims({OUTPUT: ["y"]})
    own = own.transpose(*others, *sorted(along, key=str), OUTPUT)
    labels = list(map(str, own[OUTPUT].values))
    order = [labels.index(name) for name in wanted] if fitted and outputs else slice(None)
    shape = [own.sizes[dim] for dim in others]
    own = own.isel({OUTPUT: order}).assign_coords(
        _group=(others, np.arange(math.prod(shape)).reshape(shape))
    )
    if not fitted:
        _fit(regressor, _part(own, others), names, others)

    columns = [own.variable, *_find(own, [*names, "_group"])]
    both = apply(
        _fill, regressor, columns, own.sizes, own.chunksizes, _reach(regressor, own, along)
    )
    result = {}
    for name, variable in both.items():
        variable = variable.isel({OUTPUT: np.argsort(order) if isinstance(order, list) else order})
        dimensions = [*variable.dims[:-1], *outputs[:1]]
        data = variable.data if outputs else variable.data[..., 0]
        result[name] = xr.Variable(dimensions, data, array.attrs).transpose(*array.dims)
    return xr.Dataset(result, array.coords, array.attrs)


def _checked(regressor: Any) -> NeuralProcessRegressor:
    if not isinstance(regressor, NeuralProcessRegressor):
        raise TypeError(f"regressor must be a NeuralProcessRegressor, not {regressor!r}.")
    return regressor


def _find(source: xr.Dataset | xr.DataArray, names: Sequence[Any]) -> list[xr.Variable]:
    known = [*getattr(source, "data_vars", ()), *source.coords, *source.dims]
    if missing := [name for name in names if name not in known]:
        raise ValueError(
            f"The grid has no coordinate or variable for {missing}. It has {sorted(set(known))}."
        )
    found = [source[name].variable for name in names]
    plain = [isinstance(v.dtype, np.dtype) and (v.dtype.kind != "O" or v.ndim != 1) for v in found]
    return [
        v if as_it_is else xr.Variable(v.dims, in_utc(v.to_index()))
        for v, as_it_is in zip(found, plain, strict=True)
    ]


def _fit(
    regressor: NeuralProcessRegressor, array: xr.DataArray, names: list[Any], others: list[Any]
) -> None:
    """Fits to an array with its outputs last. One dimension of groups lends them its labels."""
    group = others[0] if len(others) == 1 and array.get_index(others[0]).is_unique else "_group"
    *x, labels = (
        v.set_dims(array.sizes).values[..., 0].ravel() for v in _find(array, [*names, group])
    )
    y = pd.DataFrame(
        array.values.reshape(len(labels), -1), columns=list(map(str, array[OUTPUT].values))
    )
    regressor.fit(pd.DataFrame(dict(zip(names, x, strict=True))), y, pd.Series(labels, name=group))


def _is_text(axis: xr.DataArray) -> bool:
    return isinstance(axis.values[0], str | bytes)


def _choose_dims(array: xr.DataArray, dims: Any) -> list[Any]:
    if dims is not None:
        return sorted([dims] if isinstance(dims, str) else dims)
    found = [dim for dim, size in array.sizes.items() if size > 1 and not _is_text(array[dim])]
    if len(found) > 2:
        found = [dim for dim in found if array[dim].dtype.kind in "biuf"] or found
    if not found:
        raise ValueError(f"No dimension of {dict(array.sizes)} has several numbers or dates.")
    return sorted(found, key=str)


def _part(array: xr.DataArray, others: Sequence[Any]) -> xr.DataArray:
    """Halves an array until it is small enough: by dropping groups, and then its edges."""
    while array.size > MOST_VALUES:
        if array["_group"].size > 32:
            dim = max(others, key=array.sizes.__getitem__)
            array = array.isel({dim: slice(None, None, 2)})
        else:
            dim = max(array.dims[len(others) : -1], key=array.sizes.__getitem__)
            array = array.isel({dim: slice(array.sizes[dim] // 4, 3 * array.sizes[dim] // 4)})
    return array


def _reach(regressor: NeuralProcessRegressor, array: xr.DataArray, along: Any) -> dict[Any, int]:
    """Counts the steps beyond a block that its predictions depend on, along each dimension."""
    schema, predictor = regressor.schema_, regressor._state.predictor
    reach, windows = {dim: array.sizes[dim] for dim in along}, predictor.windows
    if isinstance(windows, Tiles) and not windows.whole:
        for column, cell in zip(predictor.scaling.coordinates, predictor.scaling.cell, strict=True):
            if (dim := schema.x.names[column]) in along:
                axis = _find(array, [dim])[0].values
                timed = axis.dtype.kind in "mM"
                steps = (
                    np.diff(axis) / np.timedelta64(1, "s") if timed else np.diff(axis.astype(float))
                )
                if len(steps) and ((steps > 0).all() or (steps < 0).all()):
                    reach[dim] = math.ceil((windows.core + windows.halo) * cell / min(abs(steps)))
    return reach


def _table(regressor: NeuralProcessRegressor, columns: Sequence[Array]) -> tuple[Any, Any]:
    """Makes ``X`` and the groups from blocks. Dates in xarray are in UTC."""
    x = regressor.schema_.x
    flat = [pd.Series(column[..., 0].ravel()) for column in columns]
    zoned = functools.partial(pd.to_datetime, utc=True)
    named = zip(x.names, x.kinds, flat, strict=False)
    frame = pd.DataFrame({name: zoned(own) if kind == ZONED else own for name, kind, own in named})
    return frame, flat[-1].to_numpy() if len(flat) > len(x.names) else None


def _predict(regressor: NeuralProcessRegressor, *columns: Array) -> Array:
    frame, groups = _table(regressor, columns)
    result = np.full((len(frame), columns[0].shape[-1]), np.nan, BOTH)
    known = frame.notna().all(axis=1).to_numpy() & (groups is None or pd.notna(groups))
    if known.any():
        found = regressor.predict(
            frame[known], True, groups=None if groups is None else groups[known]
        )
        for name, values in zip(("mean", "sd"), found, strict=True):
            result[name][known] = values.reshape(len(values), -1)
    return result.reshape(columns[0].shape)


def _fill(regressor: NeuralProcessRegressor, values: Array, *columns: Array) -> Array:
    frame, groups = _table(regressor, columns)
    result = np.zeros(values.shape, BOTH)
    result["mean"] = values
    if (wanted := np.isnan(values).any(axis=-1)).any():
        placed = frame.notna().all(axis=1).to_numpy()[:, None]
        usable = np.where(placed, values.reshape(len(frame), -1), np.nan)
        informed = regressor.condition(frame, usable, groups)
        found = _predict(informed, *(column[wanted] for column in columns))
        result[wanted] = np.where(np.isnan(values[wanted]), found, result[wanted])
    return result
