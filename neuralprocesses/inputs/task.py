"""The ways to call a model, and the one checked form that they are brought to."""

from dataclasses import dataclass
from typing import Any

from .. import ops
from ..ops import Array, State
from .call import Call
from .layout import Inputs
from .sets import (
    is_pair,
)


@dataclass(frozen=True)
class Dims:
    """The sizes that a model is built for. Those left at ``None`` are not checked.

    Args:
        x: Number of coordinates.
        yc: Number of channels of each context set.
        yt: Number of channels that are predicted.
        aux_t: Number of channels of ``aux_t``.
    """

    x: int | None = None
    yc: tuple[int, ...] | None = None
    yt: int | None = None
    aux_t: int | None = None


@dataclass(frozen=True)
class Task:
    """A checked batch of tasks, with one batch shape and finite numbers throughout.

    Attributes:
        contexts: Pairs ``(xc, yc)``. Values are :class:`Masked` unless none is missing.
        xt: Target inputs. Those of an aggregate lie end to end, by ``call.layout``.
        yt: Target values, if given, as from :func:`read_values`.
        call: What the coders may know beside their arguments.
        like: An array with the model's framework, device and type.
        batch: The batch shape.
    """

    contexts: list[tuple[Inputs, Any]]
    xt: Inputs
    yt: Any
    call: Call
    like: Array
    batch: tuple[int, ...]

    @property
    def encoding(self) -> tuple[Any, Any]:
        """The ``xz, z`` for an encoder: one context set, or lists of several."""
        if len(self.contexts) == 1:
            return self.contexts[0]
        return [x for x, _ in self.contexts], [y for _, y in self.contexts]

    def present(self, values: Array) -> Any:
        """Gives values at the targets the form in which the targets came."""
        return self.call.layout.split(values) if self.call.layout else values


def split_state(args: tuple[Any, ...]) -> tuple[State | None, tuple[Any, ...]]:
    """Takes the optional random state off the front of the arguments."""
    if args and ops.is_random_state(args[0]):
        return args[0], args[1:]
    return None, args


def with_state(state: State | None, *results: Any) -> Any:
    """Puts the random state ahead of the results, if the caller gave one."""
    results = results if state is None else (state, *results)
    return results[0] if len(results) == 1 else results


def split_data(args: tuple[Any, ...], *names: str) -> tuple[Any, ...]:
    """Reads ``xc, yc, ...`` or ``contexts, ...`` as a list of pairs, and the rest.

    The rest may also come alone, for a model without a context.
    """
    if args and len(args) == len(names):
        axes = args[0] if isinstance(args[0], tuple) else [getattr(args[0], "y", args[0])]
        if all(hasattr(axis, "shape") for axis in axes):
            return [], *args
    if len(args) == len(names) + 2:
        return [args[:2]], *args[2:]
    first = args[0] if len(args) == len(names) + 1 else None
    if isinstance(first, tuple | list) and all(map(is_pair, first)):
        return list(first), *args[1:]
    rest = "".join(f", {name}" for name in names)
    found = ", ".join(type(arg).__name__ for arg in args)
    raise TypeError(
        f"Expected the data as (xc, yc{rest}) or ([(xc, yc), ...]{rest}), but got ({found})."
    )
