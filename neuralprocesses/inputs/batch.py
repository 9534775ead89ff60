"""A batch of tasks, as an iterable of them yields it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .aggregate import Aggregate
from .masked import Masked
from .task import split_data


class Batch(NamedTuple):
    """The arguments of an objective: ``objective(model, contexts, xt, yt, aux_t=aux_t)``."""

    contexts: list[Any]
    xt: Any
    yt: Any
    aux_t: Any = None


def read_batch(batch: Any) -> Batch:
    """Reads ``(xc, yc, xt, yt)``, ``(contexts, xt, yt)``, or a dict with those or ``aux_t`` too.

    For a model without a context, it is ``(xt, yt)`` or ``(x, theta)``.
    """
    if isinstance(batch, Batch):
        return batch
    if isinstance(batch, tuple | list):
        return Batch(*split_data(tuple(batch), "xt", "yt"))
    if isinstance(batch, Mapping):
        for keys in (
            ("contexts", "xt", "yt"),
            ("xc", "yc", "xt", "yt"),
            ("xt", "yt"),
            ("x", "theta"),
        ):
            if all(key in batch for key in keys):
                return read_batch([batch[key] for key in keys])._replace(aux_t=batch.get("aux_t"))
    found = f"has the keys {list(batch)}" if isinstance(batch, Mapping) else f"is a {type(batch)}"
    raise TypeError(
        "A batch is (xc, yc, xt, yt), or a dict with contexts, xt and yt, but this one " + found
    )


def is_batch(value: Any) -> bool:
    """Tells one batch from a sequence of them."""
    if isinstance(value, Mapping | Batch):
        return True
    if not (isinstance(value, tuple | list) and value):
        return False
    return (
        value[-1] is None
        or isinstance(value[-1], Masked | Aggregate)
        or hasattr(value[-1], "shape")
    )


def is_generator(tasks: Any) -> bool:
    """Tells whether batches can be asked for by their index."""
    return hasattr(tasks, "batch") and hasattr(tasks, "num_batches")
