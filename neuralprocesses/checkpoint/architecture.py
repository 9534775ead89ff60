"""A model's architecture as JSON: the calls of constructors that make it."""

import dataclasses
import inspect
import json
from typing import Any

from ..distributions.kernels import EQ, Matern, Periodic, WeaklyPeriodic
from ..inputs.task import Dims
from ..module import NOT_PLAIN, Apply, Module, as_plain, parts_of

IDLE = ("span", "max_cells", "gain", "receptive_field", "dims")
"""Arguments that change no prediction of a trained model."""
KERNELS = {kind.__name__: kind for kind in (EQ, Matern, Periodic, WeaklyPeriodic)}


def _our_classes() -> dict[str, type[Module]]:
    """Lists the classes that a file may name. Nothing else is ever called for it."""
    classes = [Module]
    for kind in classes:
        classes += kind.__subclasses__()
    return {kind.__name__: kind for kind in classes if _is_ours(kind)}


def _is_ours(kind: type) -> bool:
    neutral = kind.__module__.startswith("neuralprocesses.") and not hasattr(kind, "_backend")
    return neutral and not issubclass(kind, Apply)


def describe(model: Module) -> dict[str, Any]:
    """Describes a model. What cannot be made again from JSON is marked as foreign."""
    seen: dict[int, int] = {}

    def module(value: Module) -> dict[str, Any]:
        if id(value) in seen:
            return {"same_as": seen[id(value)]}
        # A backend's twin stands for its blueprint, but a user's subclass does not.
        kind = type(value)
        if hasattr(kind, "_backend") and kind in kind._twins.values():  # type: ignore[attr-defined]
            kind = kind.__bases__[0]
        named = value.f if isinstance(value, Apply) else kind
        description: dict[str, Any] = {"foreign": getattr(named, "__name__", type(named).__name__)}
        if _is_ours(kind):
            given = json.loads(value._arguments)
            arguments = {name: argument(value, name, given[name]) for name in given}
            description = {"class": kind.__name__, "arguments": arguments}
        seen[id(value)] = len(seen)
        return description

    def argument(owner: Module, name: str, given: Any) -> Any:
        # An attribute of the same name is more recent than the argument.
        current = getattr(owner, name, given)
        if given == NOT_PLAIN and name in owner._parts:
            items = parts_of(current)
            return module(current) if items is None else list(map(module, items))
        if isinstance(current, Dims):
            return {"dims": as_plain(dataclasses.astuple(current))}
        if type(current) in KERNELS.values():
            fields = {key: as_plain(field) for key, field in vars(current).items()}
            return {"kernel": type(current).__name__, "fields": fields}
        value = (
            given if name in owner._parts or as_plain(current) == NOT_PLAIN else as_plain(current)
        )
        return {"foreign": name} if value == NOT_PLAIN else value

    return module(model)


def rebuild(description: Any, dtype: str) -> Module:
    """Undoes :func:`describe`, and returns a blueprint with parameters of a given type."""
    classes: dict[str, type[Module]] = _our_classes()
    made: list[Module] = []

    def value(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(value, item))
        if not isinstance(item, dict):
            return item
        if "foreign" in item:
            raise ValueError(
                f"it has a part that is not this package's own ({item['foreign']}). Build the "
                "model, and then call load(path, model)"
            )
        if "dims" in item:
            return Dims(*value(item["dims"]))
        if "kernel" in item:
            return KERNELS[item["kernel"]](**item["fields"])
        if "same_as" in item:
            return made[item["same_as"]]
        if item["class"] not in classes:
            raise ValueError(f"it names an unknown coder, {item['class']!r}")
        kind, arguments = (
            classes[item["class"]],
            {k: value(v) for k, v in item["arguments"].items()},
        )
        several: tuple[Any, ...] = ()
        for name, parameter in inspect.signature(kind.__init__).parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                several = arguments.pop(name, ())
            elif name == "dtype":
                arguments[name] = dtype
        made.append(kind(*several, **arguments))
        return made[-1]

    return value(description)


def arguments_of(kind: str, item: Any) -> list[dict[str, Any]]:
    """Lists the arguments of every coder of one class in a description."""
    if isinstance(item, dict) and item.get("class") == kind:
        return [item["arguments"]]
    inside = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    return [found for part in inside for found in arguments_of(kind, part)]


def difference(saved: Any, own: Any, path: str = "model") -> str | None:
    """Says where two descriptions first differ in something that matters, if they do."""
    if isinstance(saved, list) and isinstance(own, list) and len(saved) == len(own):
        pairs = {f"{path}[{i}]": pair for i, pair in enumerate(zip(saved, own, strict=True))}
    elif _summary(saved) != _summary(own):
        return f"{path} is {_summary(saved)} in the file, but {_summary(own)} in the model"
    elif isinstance(saved, dict) and "class" in saved:
        ours, theirs = own["arguments"], saved["arguments"]
        idle = (*IDLE, *["bounds"] * (ours.get("boundary") == "lattice"))
        pairs = {f"{path}.{k}": (theirs[k], ours.get(k)) for k in theirs if k not in idle}
    else:
        return None
    return next(filter(None, (difference(*pair, at) for at, pair in pairs.items())), None)


def _summary(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_summary, item))
    return item.get("class", item) if isinstance(item, dict) else item
