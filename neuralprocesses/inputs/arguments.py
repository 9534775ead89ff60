"""Checks of the arguments that configure a model."""

import difflib
import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .. import ops


def count(name: str, value: Any, least: int = 1) -> int:
    """Checks that an argument is a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def odd(name: str, value: Any) -> int:
    """Checks that an argument is an odd kernel size."""
    if count(name, value) % 2 == 0:
        raise ValueError(f"{name} must be odd, so that it has a centre, not {value!r}.")
    return int(value)


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    """Checks that an argument is a finite, positive number."""
    number = value.item() if getattr(value, "shape", None) == () else value
    valid = isinstance(number, Real) and not isinstance(number, bool)
    if not (valid and math.isfinite(number) and (number > 0 or (or_zero and number == 0))):
        kind = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {kind}, not {value!r}.")
    return float(number)


def finite(name: str, value: Any) -> float:
    """Checks that an argument is a finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Checks that an argument is one of several names."""
    if not isinstance(value, str) or value not in options:
        close = difflib.get_close_matches(str(value), options, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.{hint}")
    return value


def floating(name: str, dtype: Any) -> str:
    """Checks that an argument is a floating type of any framework, and names it."""
    if "float" not in (found := ops.dtype_name(dtype)):
        raise ValueError(f"{name} must be a floating type, not {found}.")
    return found


def is_sequence(value: Any) -> bool:
    """Tells whether an argument gives several values."""
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def each[T](
    name: str,
    value: Any,
    check: Callable[[str, Any], T],
    length: int | None = None,
    of: str = "",
) -> tuple[T, ...]:
    """Checks an argument that is one value for all, or one for each ``of`` some things."""
    values: Sequence[Any] = value if is_sequence(value) else [value] * (length or 1)
    if length is not None and len(values) != length:
        raise ValueError(
            f"{name} has {len(values)} entries, but needs one, or one for each of the "
            f"{length} {of}."
        )
    if len(values) == 0:
        raise ValueError(f"{name} is empty.")
    return tuple(check(name, item) for item in values)


def reject_keywords(
    function: Callable[..., Any], unknown: Collection[str], more: Sequence[str] = ()
) -> None:
    """Raises for an unknown keyword, and suggests the one that may have been meant."""
    for keyword in unknown:
        options = [*(function.__kwdefaults__ or ()), *more]
        close = difflib.get_close_matches(keyword, options, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(options)}."
        raise TypeError(f"{function.__qualname__}() has no argument {keyword!r}. {hint}")


def warn(message: str) -> None:
    """Warns at the user's own line, past this package and torch's module calls."""
    frames = traceback.walk_stack(inspect.currentframe())
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    inside = itertools.takewhile({"neuralprocesses", "torch"}.__contains__, packages)
    warnings.warn(message, stacklevel=1 + len(list(inside)))
