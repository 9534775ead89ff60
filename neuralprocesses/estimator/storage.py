"""An estimator in a model's file: plain data in the header, and arrays beside the weights."""

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np

from ..checkpoint import files
from ..model import Model
from ..module import NOT_PLAIN, as_plain
from .columns import Columns
from .packing import Packing
from .predictor import Predictor
from .scaling import Scaling
from .sites import Sites
from .table import Schema, Table
from .windows import Neighbours, Tiles

FORMAT = 1


class State(NamedTuple):
    """All that a fitted estimator knows."""

    schema: Schema
    likelihood: str
    predictor: Predictor
    table: Table
    history: list[dict[str, float]]


_RECORDS = Columns, Neighbours, Packing, Predictor, Scaling, Schema, Sites, State, Table, Tiles
_KINDS = {kind.__name__: kind for kind in _RECORDS}
"""The classes that a file may name. Nothing else is ever called for it."""


def write(path: str | os.PathLike[str], state: State, parameters: dict[str, Any]) -> None:
    """Writes a file that is also one of the model alone."""
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any, name: str) -> Any:
        if isinstance(value, Model):
            return {"model": True}
        if isinstance(value, np.ndarray):
            arrays[name] = np.ascontiguousarray(value)
            return {"array": name}
        if not isinstance(value, _RECORDS):
            return {"plain": value}
        keys = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]  # type: ignore[arg-type]
        fields = {key: encode(getattr(value, key), f"{name}.{key}") for key in keys}
        return {"record": type(value).__name__, "fields": fields}

    plain = {
        name: own for name, value in parameters.items() if (own := as_plain(value)) != NOT_PLAIN
    }
    header = {"format": FORMAT, "parameters": plain, "state": encode(state, "estimator")}
    model = state.predictor.model
    files.write(path, model, files.snapshot(model), arrays, estimator=header)


def read(path: str | os.PathLike[str], backend: Any) -> tuple[State, dict[str, Any]]:
    """Returns the state and the parameters of an estimator, with its model on a backend."""
    contents = files.read(path)
    if not (header := contents.header.get("estimator")):
        raise ValueError(f"{path} holds a model without an estimator. Open it with nps.load.")
    if header["format"] > FORMAT:
        raise ValueError(f"{path} holds an estimator of a newer format. Upgrade neuralprocesses.")
    model = backend.load(path)

    def decode(item: dict[str, Any]) -> Any:
        if "record" in item:
            return _KINDS[item["record"]](**{k: decode(v) for k, v in item["fields"].items()})
        if "array" in item:
            return contents.extra[item["array"]]
        return model if "model" in item else item["plain"]

    try:
        return decode(header["state"]), header["parameters"]
    except (KeyError, TypeError) as error:
        raise ValueError(f"The estimator in {path} is damaged: {error!r}.") from None
