"""Converts and checks the data of a call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from . import arguments
from .aggregate import AggregateInput, join_inputs
from .call import Call
from .conversion import as_array, is_native, read_inputs
from .extent import measure, observed_points
from .layout import axes_of, channel_axis, is_grid, point_rank, point_shape
from .masked import Checks, Masked, read_values, with_nan
from .sets import batch_shapes, broadcast_inputs, check_points, common_batch, dimension
from .task import Dims, Task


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
        return axes_of(self.x)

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

    def summarise(self, batch: tuple[int, ...], masked_extent: bool) -> list[Array]:
        """Returns the extent, and whether all and whether any values are observed."""
        self.x = broadcast_inputs(self.x, batch)
        flags = []
        if self.values and self.values.mask is not None:
            masks = observed_points(self.x, self.values.mask)
            pairs = [_side_by_side(*pair) for pair in zip(self.axes, masks, strict=True)]
            self.axes, self.masks = [x for x, _ in pairs], [mask for _, mask in pairs]
            flags = [B.all(self.values.mask), B.any(self.values.mask)]
        counted = self.masks
        if counted and masked_extent:
            counted = [m | (B.abs(x) < np.inf) for m, x in zip(counted, self.axes, strict=True)]
        self.extent = measure(self.x, counted)
        return [*self.extent[:2], *flags]

    def settle(self, lower: Any, upper: Any, complete: Any = True, seen: Any = None) -> None:
        """Takes in the fetched summary, and clears the inputs of missing points."""
        self.extent = self.extent.with_values(lower, upper)
        self.complete = bool(complete) or 0 in point_shape(self.x)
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
    bounded: bool = False,
) -> Task:
    """Converts and checks the data of a call, waiting for the device once.

    Args:
        like: An array with the model's framework, device and type.
        dims: The sizes that the model takes.
        contexts: Pairs ``(xc, yc)``.
        xt: Target inputs, an aggregate of them, or ``None`` for one output for each task.
        yt: Target values or ``None``.
        call: The call. Its ``aux_t`` is converted, and it learns the extents of the sets.
        prefetch: Small arrays whose values the coders will ask ``call`` for.
        bounded: Fetch ``yt`` too, as it will be checked against the support of the prediction.
    """
    if len(contexts) != (max(len(contexts), 1) if dims.yc is None else len(dims.yc)):
        cure = "Give a set without observations zero points."
        cure = cure if contexts else "The data is (xc, yc, xt, ...) or ([(xc, yc), ...], xt, ...)."
        raise ValueError(
            f"The model takes {'one or more' if dims.yc is None else len(dims.yc)} context sets, "
            f"but got {len(contexts)}. {'Give it xt alone.' if dims.yc == () else cure}"
        )
    checks = Checks()
    suffixes = [""] if len(contexts) == 1 else [f" of set {i}" for i in range(len(contexts))]
    sets = [
        _Set(like, x, y, (f"xc{suffix}", f"yc{suffix}"), checks)
        for (x, y), suffix in zip(contexts, suffixes, strict=True)
    ]
    dim_x, whole_set = dims.x or dimension(sets[0].x), xt is None
    if isinstance(xt, AggregateInput):
        xt, layout = join_inputs(like, xt)
        yt, call.aux_t = (
            None if values is None else layout.join(like, values, name, checks)
            for values, name in ((yt, "yt"), (call.aux_t, "aux_t"))
        )
        call.layout, dims = layout, replace(dims, yt=1)
    elif whole_set:  # It is checked like a single target.
        rank = len(common_batch({k: b for s in sets for k, b in s.batches.items()}))
        xt = np.zeros((dim_x, 1), "float32")
        yt, call.aux_t = (_with_one_point(like, a, rank) for a in (yt, call.aux_t))
    targets = _Set(like, xt, yt, ("xt", "yt"), checks)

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
        aux = _clear_aux(aux, targets, checks)
        call.aux_t = ops.broadcast_to(aux, (*batch, *aux.shape[channel_axis(targets.x) :]))

    summaries = [s.summarise(batch, call.masked_extent) for s in (*sets, targets)]
    remote = ops.list_arrays(targets.values) if bounded else []
    remote = remote if remote and ops.peek(remote[0]) is None else []
    values = iter(checks.run(like, *remote, *prefetch, *(a for s in summaries for a in s)))
    fetched = [next(values) for _ in remote]
    call.values.update({id(array): (next(values), array) for array in prefetch})
    for s, summary in zip((*sets, targets), summaries, strict=True):
        s.settle(*(next(values) for _ in summary))

    if all(s.unseen for s in sets) and not all(s.complete for s in sets):
        arguments.warn(
            "Every context point of this batch is masked or NaN. In a mask, 1 or True "
            "means observed: is it inverted?"
        )
    pairs = [(s.x, s.encoding(like, batch)) for s in sets]
    for s, (x, y) in zip((*sets, targets), (*pairs, (targets.x, None)), strict=True):
        call.note_extent(x, y, s.extent)
    if targets.values:
        yt = targets.encoding(like, batch)
        yt = yt if isinstance(yt, Masked) else Masked(yt, None)
        if fetched and all(array is not None for array in fetched):
            call.values[id(yt)] = Masked(*[*fetched, None][:2]), yt
    return Task(pairs, None if whole_set else targets.x, yt, call, like, batch)


def _with_one_point(like: Array, values: Any, batch_rank: int) -> Any:
    """Lets the values of whole sets be ``(*b, c)`` as well as ``(*b, c, 1)``."""
    if isinstance(values, Masked):
        return Masked(*(_with_one_point(like, a, batch_rank) for a in (values.y, values.mask)))
    values = None if values is None else as_array(like, values, "yt")
    return (
        values[..., None] if values is not None and len(values.shape) == batch_rank + 1 else values
    )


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
    return with_nan(values)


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
