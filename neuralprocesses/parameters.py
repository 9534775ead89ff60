"""The parameters of a module as one table: reading, counting and overwriting them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import geometry, ops
from .module import Module, iterate_parameters, named_modules, unwrap
from .ops import Array


def named_parameters(module: Module, buffers: bool = False) -> dict[str, Array]:
    """Returns the parameters by attribute path, each once.

    Names and layouts are those of torch's ``state_dict``, on every backend. ``buffers`` adds
    the state of foreign layers that is not trained, such as running statistics.
    """
    unique: dict[int, tuple[str, Array]] = {}
    for name, parameter in iterate_parameters(module, buffers):
        unique.setdefault(id(parameter), (name, parameter))
    return dict(unique.values())


def geometry_records(module: Module) -> dict[str, np.ndarray]:
    """Lists the entries that a ``state_dict`` has for the settings of the weights."""
    records = {at + geometry.KEY: geometry.record(m) for at, m in named_modules(module)}
    return {key: record for key, record in records.items() if record is not None}


def geometry_changes(
    module: Module, values: Mapping[str, Array], prefix: str = ""
) -> dict[str, tuple[Module, dict[str, Any]]]:
    """Checks the records among ``values``, and lists for each what its module must take over."""
    parts = {at + geometry.KEY: part for at, part in named_modules(module, prefix)}
    return {
        key: (part, geometry.changes(part, geometry.read(values[key], key)))
        for key, part in parts.items()
        if part._geometry and key in values
    }


def set_parameters(module: Module, values: Mapping[str, Array]) -> None:
    """Overwrites all parameters in place, or none if the values do not fit.

    Args:
        module: A module of any backend.
        values: NumPy or native arrays, named as by :func:`named_parameters`. Those of a
            ``state_dict`` also record their boundary and resolution, which are checked.
    """
    changes = geometry_changes(module, values)
    values = {name: value for name, value in values.items() if name not in changes}
    parameters = named_parameters(module, buffers=len(values) > len(named_parameters(module)))
    if parameters.keys() != values.keys():
        raise ValueError(
            "values are for another architecture. "
            f"Missing: {sorted(parameters.keys() - values.keys())}. "
            f"Unexpected: {sorted(values.keys() - parameters.keys())}."
        )
    for name, parameter in parameters.items():
        if ops.shape(parameter) != ops.shape(values[name]):
            raise ValueError(
                f"values[{name!r}] has shape {ops.shape(values[name])}, "
                f"but the parameter has shape {ops.shape(parameter)}."
            )
    for change in changes.values():
        geometry.apply(*change)
    for name, parameter in parameters.items():
        module._assign(name, ops.match(parameter, values[name]))


def num_params(module: Module) -> int:
    """Counts the numbers in the parameters of a module, also inside a wrapper like DDP."""
    parameters = named_parameters(unwrap(module)).values()
    return sum(math.prod(ops.shape(p)) for p in parameters)
