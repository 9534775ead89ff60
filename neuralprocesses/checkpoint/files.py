"""Saving and loading: one safetensors file, the same on every backend."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from .. import geometry, ops
from ..coders.discretisation import Discretisation
from ..module import Module, unwrap, walk
from ..parameters import named_parameters, set_parameters
from .architecture import arguments_of, describe, difference, rebuild

FORMAT = 1
KEY = "neuralprocesses"
EXTRA = "training/"
"""The start of the names of arrays that are not the model's."""


class Contents(NamedTuple):
    """What a file holds: a header, the model's arrays, and those of an unfinished training."""

    header: dict[str, Any]
    weights: dict[str, np.ndarray]
    extra: dict[str, np.ndarray]


def snapshot(model: Module) -> dict[str, np.ndarray]:
    """Copies the parameters to NumPy, and any other state of foreign layers."""
    return {name: ops.to_numpy(a) for name, a in named_parameters(model, buffers=True).items()}


def write(
    path: str | os.PathLike[str],
    model: Module,
    weights: Mapping[str, np.ndarray],
    extra: Mapping[str, np.ndarray] | None = None,
    **entries: Any,
) -> None:
    """Writes a file, so that at any moment the path holds all of it, or what it held before.

    ``extra`` are arrays that are not the model's, and ``entries`` go in the header.
    """
    dtype = next(map(ops.dtype_of, named_parameters(model).values()), "float32")
    header = {
        "format": FORMAT,
        "architecture": describe(model),
        "dtype": dtype,
        "training": None,
        **entries,
    }
    arrays = {**weights, **{EXTRA + name: array for name, array in (extra or {}).items()}}
    data = safetensors.numpy.save(arrays, {KEY: json.dumps(header)})
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Contents:
    """Reads a file, and checks its format."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[KEY])
            version = int(header["format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is no safetensors file: {error}") from None
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} was not written by neuralprocesses' save.") from None
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, but this version of neuralprocesses reads formats up "
            f"to {FORMAT}. Upgrade it."
        )
    extra = {name.removeprefix(EXTRA): a for name, a in arrays.items() if name.startswith(EXTRA)}
    return Contents(header, {n: a for n, a in arrays.items() if not n.startswith(EXTRA)}, extra)


def check_architecture(path: Any, contents: Contents, model: Module, cure: str = "") -> None:
    """Refuses a file that was saved from another kind of model."""
    if found := difference(contents.header.get("architecture"), describe(model)):
        raise ValueError(f"{path} holds another architecture: {found}.{cure}")


def save(model: Module, path: str | os.PathLike[str]) -> None:
    """Saves a model's weights and architecture in one safetensors file, for any backend.

    The file is replaced at once, so a crash leaves the earlier one whole.
    """
    model = unwrap(model)
    write(path, model, snapshot(model))


def load(path: str | os.PathLike[str], model: Module | None = None) -> Any:
    """Loads a model that was saved on any backend. No code from the file runs.

    Args:
        path: A file from :func:`save`, or a checkpoint of :func:`fit`.
        model: A model to load the weights into, in place. It is needed only for one that has
            functions, a framework's own layers or your own coders in it.

    Raises:
        ValueError: If the file is damaged, is of a newer format, or holds another architecture.
    """
    if model is None:
        raise TypeError("Use the load of neuralprocesses.torch, .tensorflow or .jax.")
    contents = read(path)
    with _following_boundary(unwrap(model), contents):
        check_architecture(path, contents, unwrap(model))
        _fill(path, unwrap(model), contents)
    return model


@contextlib.contextmanager
def _following_boundary(model: Module, contents: Contents) -> Iterator[None]:
    """Gives a grid whose boundary was left open that of the file, unless loading fails."""
    grids = [module for module in walk(model) if isinstance(module, Discretisation)]
    saved = arguments_of("Discretisation", contents.header.get("architecture"))
    if len(grids) != 1 or len(saved) != 1:
        yield
        return
    (grid,), (settings,) = grids, saved
    before = {name: getattr(grid, name) for name in grid._left_open}
    geometry.apply(grid, {name: settings.get(name) for name in before})
    try:
        yield
    except BaseException:
        geometry.apply(grid, before)
        raise


def _fill(path: Any, model: Module, contents: Contents) -> None:
    try:
        set_parameters(model, contents.weights)
    except ValueError as error:
        raise ValueError(f"{path} does not fit the model: {error}") from None


def native_load[M: Module](backend: type[M]) -> Callable[..., M]:
    """Makes the :func:`load` that builds a backend's ``Model``."""

    @functools.wraps(load)
    def load_native(path: str | os.PathLike[str], model: Module | None = None) -> Any:
        if model is not None:
            return load(path, model)
        contents = read(path)
        try:
            blueprint = rebuild(contents.header["architecture"], contents.header["dtype"])
            shapes = {name: p.shape for name, p in named_parameters(blueprint).items()}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"The model in {path} cannot be built: {error}.") from None
        if shapes != {name: array.shape for name, array in contents.weights.items()}:
            raise ValueError(f"The weights in {path} do not fit the architecture in it.")
        model = backend._adopt(blueprint)  # type: ignore[attr-defined]
        _fill(path, model, contents)
        return model

    return load_native
