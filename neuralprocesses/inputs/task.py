"""Brings every way to call a model to one checked form."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import lab as B
import numpy as np

from .. import ops
from ..ops import Array, State
from .call import Call
from .conversion import is_native, read_inputs
from .extent import measure, observed_points
from .layout import Inputs, channel_axis, is_grid, point_rank, point_shape
from .masked import Checks, Masked, read_values
from .sets import (
    batch_shapes,
    broadcast_inputs,
    check_points,
    common_batch,
    dimension,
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


class Task(NamedTuple):
    """A checked batch of tasks, with one batch shape and finite numbers throughout.

    With several context sets, ``xc`` and ``yc`` are lists. Values are :class:`Masked`
    unless it is known that none is missing.
    """

    xc: Any
    yc: Any
    xt: Inputs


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
    """Reads ``xc, yc, ...`` or ``contexts, ...`` as a list of pairs, and the rest."""
    if len(args) == len(names) + 2:
        return [args[:2]], *args[2:]
    first = args[0] if len(args) == len(names) + 1 else None
    if isinstance(first, tuple | list) and all(map(is_pair, first)):
        return list(first), *args[1:]
    rest = ", ".join(names)
    found = ", ".join(type(arg).__name__ for arg in args)
    raise TypeError(
        f"Expected the data as (xc, yc, {rest}) or ([(xc, yc), ...], {rest}), but got ({found})."
    )


class _Set:
    """The inputs of a context set or of the targets, with their values if given."""

    def __init__(self, like: Array, x: Any, y: Any, names: tuple[str, str], checks: Checks):
        self.x_name, self.y_name = names
        self.x = read_inputs(like, x, self.x_name)
        self.batches = batch_shapes(self.x, self.x_name)
        self.values: Masked | None = None
        self.masks: list[Array] | None = None
        if y is None and self.y_name == "yt":
            return
        # Where the inputs had to stay in NumPy, that is the place for their mask too.
        home, parts = self.axes[0], (y.y, y.mask) if isinstance(y, Masked) else (y,)
        home = like if is_native(home) or any(map(is_native, parts)) else home
        self.values = read_values(
            home, y, point_rank(self.x), self.y_name, checks, ops.dtype_of(like)
        )
        shape = ops.shape(self.values.y)
        check_points(self.x, shape, *names)
        self.batches[self.y_name] = shape[: channel_axis(self.x)]

    @property
    def axes(self) -> list[Array]:
        return list(self.x) if is_grid(self.x) else [self.x]

    @axes.setter
    def axes(self, axes: list[Array]) -> None:
        self.x = tuple(axes) if is_grid(self.x) else axes[0]

    def check_sizes(self, dim_x: int, dim_y: int | None, hint: str = "") -> None:
        if dimension(self.x) != dim_x:
            found = "axes" if is_grid(self.x) else f"coordinates, in {ops.shape(self.x)}"
            raise ValueError(
                f"{self.x_name} has {dimension(self.x)} {found}, but dim_x is {dim_x}. "
                "Inputs are (batch, dim_x, points), or a tuple of dim_x axes."
            )
        if self.values and dim_y not in (None, self.values.y.shape[channel_axis(self.x)]):
            raise ValueError(
                f"{self.y_name} has shape {ops.shape(self.values.y)}, but the model takes "
                f"{dim_y} channels there. Arrays are (batch, channels, points).{hint}"
            )

    def summarise(self, batch: tuple[int, ...]) -> list[Array]:
        """Returns the extent, and whether all and whether any values are observed."""
        self.x = broadcast_inputs(self.x, batch)
        flags = []
        if self.values and self.values.mask is not None:
            masks = observed_points(self.x, self.values.mask)
            pairs = [_side_by_side(*pair) for pair in zip(self.axes, masks, strict=True)]
            self.axes, self.masks = [x for x, _ in pairs], [mask for _, mask in pairs]
            flags = [B.all(self.values.mask), B.any(self.values.mask)]
        self.extent = measure(self.x, self.masks)
        return [*self.extent[:2], *flags]

    def settle(self, lower: Any, upper: Any, complete: Any = True, seen: Any = None) -> None:
        """Takes in the fetched summary, and clears the inputs of missing points."""
        self.extent = self.extent.with_values(lower, upper)
        self.complete = bool(complete)
        self.unseen = 0 in point_shape(self.x) or (seen is not None and not seen)
        if lower is not None and not ((lower > -np.inf) & (upper < np.inf)).all():
            raise ValueError(
                f"{self.x_name} holds NaN or an infinite value at a point that is not "
                f"masked. To leave a point out, make {self.y_name} NaN there, or mask it."
            )
        if self.masks and not self.complete:
            pairs = zip(self.masks, self.axes, strict=True)
            self.axes = [B.where(mask, axis, 0) for mask, axis in pairs]

    def encoding(self, like: Array, batch: tuple[int, ...]) -> Any:
        assert self.values
        shape = (*batch, *self.values.y.shape[channel_axis(self.x) :])
        y = ops.broadcast_to(ops.match(like, self.values.y), shape)
        if self.complete:
            return y
        return Masked(y, ops.broadcast_to(ops.convert(like, self.values.mask, "bool"), shape))


def _side_by_side(x: Array, mask: Array) -> tuple[Array, Array]:
    """Brings inputs and their mask to one framework: NumPy, if the inputs are in it."""
    if is_native(x):
        return x, ops.convert(x, mask, "bool")
    if (value := ops.known(mask)) is not None:
        return x, value
    return ops.convert(mask, x, ops.widest_float(mask)), mask


def read_task(
    like: Array,
    dims: Dims,
    contexts: Sequence[Any],
    xt: Any,
    yt: Any,
    call: Call,
    prefetch: Sequence[Array] = (),
) -> Task:
    """Converts and checks the data of a call, waiting for the device once.

    Args:
        like: An array with the model's framework, device and type.
        dims: The sizes that the model takes.
        contexts: Pairs ``(xc, yc)``.
        xt: Target inputs.
        yt: Target values or ``None``. Only their shape and their gaps are used.
        call: The call. Its ``aux_t`` is converted, and it learns the extents of the sets.
        prefetch: Small arrays whose values the coders will ask ``call`` for.
    """
    if not contexts or (dims.yc is not None and len(contexts) != len(dims.yc)):
        raise ValueError(
            f"The model takes {len(dims.yc) if dims.yc else 'one or more'} context sets, "
            f"but got {len(contexts)}. Give a set without observations zero points."
        )
    checks = Checks()
    suffixes = [""] if len(contexts) == 1 else [f" of set {i}" for i in range(len(contexts))]
    sets = [
        _Set(like, x, y, (f"xc{suffix}", f"yc{suffix}"), checks)
        for (x, y), suffix in zip(contexts, suffixes, strict=True)
    ]
    targets = _Set(like, xt, yt, ("xt", "yt"), checks)

    dim_x = dims.x or dimension(targets.x)
    hint = f" Are the sets in the order of dim_yc={dims.yc}?" if len(sets) > 1 else ""
    for i, context in enumerate(sets):
        context.check_sizes(dim_x, dims.yc[i] if dims.yc else None, hint)
    targets.check_sizes(dim_x, dims.yt)

    batches = {name: b for s in (*sets, targets) for name, b in s.batches.items()}
    scored = batches.pop("yt", None)
    aux = _read_aux(like, call.aux_t, targets, dims.aux_t)
    if aux is not None:
        batches["aux_t"] = ops.shape(aux)[: channel_axis(targets.x)]
    batch = common_batch(batches)
    if scored not in (None, batch, common_batch(batch_shapes(targets.x, "xt"))):
        raise ValueError(
            f"yt has batch shape {scored}, but the prediction has batch shape {batch}. "
            "Give each task its own target values."
        )
    if aux is not None:
        call.aux_t = _clear_aux(aux, targets, checks)

    summaries = [s.summarise(batch) for s in (*sets, targets)]
    values = iter(checks.run(like, *prefetch, *(a for s in summaries for a in s)))
    call.values.update({id(array): (next(values), array) for array in prefetch})
    for s, summary in zip((*sets, targets), summaries, strict=True):
        s.settle(*(next(values) for _ in summary))

    if all(s.unseen for s in sets) and not all(s.complete for s in sets):
        warnings.warn(
            "Every context point of this batch is masked or NaN. In a mask, 1 or True "
            "means observed: is it inverted?",
            stacklevel=3,
        )
    xc, yc = [s.x for s in sets], [s.encoding(like, batch) for s in sets]
    for s, y in zip((*sets, targets), (*yc, None), strict=True):
        call.note_extent(s.x, y, s.extent)
    return Task(xc[0], yc[0], targets.x) if len(sets) == 1 else Task(xc, yc, targets.x)


def _read_aux(like: Array, aux: Any, targets: _Set, width: int | None) -> Array:
    if aux is None and width:
        raise ValueError(f"The model needs aux_t, with {width} channels at each target.")
    if aux is None:
        return None
    if width == 0:
        raise ValueError("The model takes no aux_t. Build it with dim_aux_t, or Augment.")
    values = read_values(like, aux, point_rank(targets.x), "aux_t", None)
    shape = ops.shape(values.y)
    check_points(targets.x, shape, "xt", "aux_t")
    if width not in (None, shape[channel_axis(targets.x)]):
        raise ValueError(f"aux_t has shape {shape}, but the model takes {width} channels.")
    return values.y if values.mask is None else B.where(values.mask, values.y, np.nan)


def _clear_aux(aux: Array, targets: _Set, checks: Checks) -> Array:
    if targets.values and targets.values.mask is not None:
        wanted = ops.convert(aux, targets.values.mask, "bool")
        wanted = B.any(wanted, axis=channel_axis(targets.x), squeeze=False)
        aux = B.where(wanted, aux, 0)
    checks.forbid(
        ~(B.abs(aux) < np.inf),
        "aux_t is missing or infinite at a target. Fill it in, or leave that target out.",
    )
    return aux
