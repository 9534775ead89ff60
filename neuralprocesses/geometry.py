"""Records of the settings that give weights their meaning, such as a grid's resolution.

They travel with the weights in a ``state_dict``, as JSON in a floating array of fixed size. That
survives what is done to weights: a change of type, a running average, a filter by shape, and
``weights_only=True``.
"""

import json
from typing import Any

import numpy as np

from . import ops
from .ops import Array

KEY = "geometry"
SIZE = 512


def record(module: Any) -> np.ndarray | None:
    """Writes down the geometry of one module, if it has any."""
    settings = {name: getattr(module, name) for name in module._geometry}
    return (
        np.array(list(json.dumps(settings).encode().ljust(SIZE)), "float32") if settings else None
    )


def read(array: Array, name: str) -> dict[str, Any]:
    """Undoes :func:`record`."""
    try:
        return dict(json.loads(np.rint(ops.to_numpy(array)).astype("uint8").tobytes()))
    except (TypeError, ValueError):
        raise ValueError(f"{name} is damaged. It must be as state_dict() gave it.") from None


def changes(module: Any, saved: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that a module must take over for weights with a given geometry.

    Raises:
        ValueError: If the two differ in a setting that the module was not left free to take.
    """
    free = module._left_open
    for name, value in saved.items():
        if name not in free and not _same(value, own := getattr(module, name, None)):
            raise ValueError(
                f"The weights are for a {type(module).__name__} with {name}={value!r}, but the "
                f"model's has {name}={own!r}. Build the model as it was built for training."
            )
    return {name: value for name, value in saved.items() if name in free}


def apply(module: Any, settings: dict[str, Any]) -> None:
    """Makes the :func:`changes`."""
    for name, value in settings.items():
        setattr(module, name, value)


def _same(a: Any, b: Any) -> bool:
    if a is None or b is None or isinstance(a, str):
        return bool(a == b)
    a, b = np.atleast_1d(a, b)  # One number may stand for all axes.
    return (len(a) == len(b) or 1 in (len(a), len(b))) and np.allclose(a, b, rtol=1e-12, atol=0)
