"""One task of a batch, in NumPy and in one form, ready to be drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..inference.batches import each_batch, read_for
from ..inputs import arguments
from ..inputs.aggregate import AggregateInput, join_inputs
from ..inputs.batch import is_generator, read_batch
from ..inputs.conversion import is_native, read_inputs
from ..inputs.layout import Inputs, as_points, channel_axis, is_grid, point_rank
from ..inputs.masked import read_values, with_nan
from ..model import Model
from ..ops import to_numpy

_LIKE = np.zeros(())
_FEW_POINTS, _TRIES = 4, 8


@dataclass(frozen=True)
class Example:
    """A task without batch axes. Values are NaN where they are missing.

    Attributes:
        contexts: Pairs of inputs and values.
        xt: Target inputs.
        yt: Target values, or ``None``.
        aux_t: Auxiliary values, or ``None``.
        points: All inputs ``(dim_x, n)`` of the task as it was given. They set the view.
        batch: The batch that it came from.
        batch_shape: The shape of that.
        index: Its place in the flattened batch.
        source: What the batch came from.
    """

    contexts: list[tuple[Inputs, np.ndarray]]
    xt: Inputs
    yt: Any
    aux_t: Any
    points: np.ndarray
    batch: Any
    batch_shape: tuple[int, ...]
    index: int
    source: Any

    def require(self, dim_x: int, name: str, other: str) -> None:
        """Refuses inputs with another number of coordinates."""
        if len(self.points) != dim_x:
            raise ValueError(
                f"{name} draws inputs with dim_x = {dim_x}, but task has {len(self.points)} "
                f"coordinates. {other}"
            )

    def context(self, channel: int) -> tuple[Inputs, np.ndarray]:
        """Returns a channel of the context sets, which are counted through in order."""
        found = [(x, y[i : i + 1]) for x, y in self.contexts for i in range(len(y))]
        return found[channel] if channel < len(found) else (self.points[:, :0], np.zeros((1, 0)))

    def count_output_sets(self) -> int:
        """Counts the first context sets that together hold the outputs. It may be none."""
        ends = np.cumsum([len(y) for _, y in self.contexts]).tolist()
        return ends.index(len(self.yt)) + 1 if self.yt is not None and len(self.yt) in ends else 0

    def lattice(self) -> tuple[np.ndarray, ...] | None:
        """Returns the sorted axes of the grid on which the task lies, if it has one."""
        axes = tuple(map(np.unique, self.xt if is_grid(self.xt) else self.points))
        cells = math.prod(map(len, axes))
        return axes if is_grid(self.xt) or cells <= 4 * self.points.shape[1] else None

    def view(self, resolution: int) -> Inputs:
        """Chooses where to predict. A model that needs ``aux_t`` is held to the targets."""
        resolution = arguments.count("resolution", resolution, 2)
        if self.aux_t is not None:
            return self.xt
        if len(self.points) > 1 and (axes := self.lattice()):
            return tuple(axis[None] for axis in axes)
        spans = tuple(np.linspace(x.min(), x.max(), resolution)[None] for x in self.points)
        return spans if len(spans) > 1 else spans[0]

    def posterior(self, truth: Any, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns the true mean and variance ``(c, n)``, given this example's context."""
        source = self.source if truth is None else truth
        gaussian = hasattr(source, "posterior") and getattr(source, "gaussian", True)
        if truth is False or (truth is None and not gaussian):
            return None
        if not hasattr(source, "posterior") or not isinstance(self.batch, Mapping):
            raise TypeError(
                "truth must be False or a generator with a posterior method, such as a "
                "GPGenerator, and task one of its batches."
            )

        def repeated(array: np.ndarray) -> np.ndarray:  # Each task may have its own kernel.
            return np.broadcast_to(array, (*self.batch_shape, *array.shape))

        contexts = ops.map_arrays(repeated, self.contexts)
        process = source.posterior({**self.batch, "contexts": contexts}, repeated(x))
        mean, var = (_pick(a, 2, self.batch_shape, self.index) for a in (process.mean, process.var))
        return mean, var


def read_example(model: Model, task: Any, index: int, source: Any = None) -> Example:
    """Takes one task from a batch, or from the first batch of a source of them.

    A generator's first batch may happen to have next to no context, which shows little. So
    a few more are tried.
    """
    if isinstance(task, Example):
        return task
    example = None
    for given in each_batch(task, min(task.num_batches, _TRIES) if is_generator(task) else 1):
        example = _read(model, given, index, task if source is None else source)
        if not example.contexts or observed(*example.contexts[0])[0].shape[1] >= _FEW_POINTS:
            break
    if example is None:
        raise ValueError("task yielded no batch. If it is an iterator, it may be used up.")
    return example


def _read(model: Model, given: Any, index: int, source: Any) -> Example:
    unscored = isinstance(given, tuple | list) and len(given) == 3 and hasattr(given[1], "shape")
    unscored = unscored and hasattr(given[0], "shape")
    batch = model.arrange(read_batch((*given, None) if unscored else given))
    if batch.xt is None:
        raise ValueError("xt is None, so the model predicts nothing at inputs that can be drawn.")
    shape = read_for(model, batch).batch
    if arguments.count("index", index, 0) >= math.prod(shape):
        raise ValueError(f"index is {index}, but the batch has {math.prod(shape)} tasks.")
    # Not the model's reading of the batch, which clears the inputs of missing points.
    contexts, xt, yt, aux_t = ops.map_arrays(
        lambda array: to_numpy(array) if is_native(array) else array, list(batch)
    )
    if isinstance(xt, AggregateInput):
        xt, layout = join_inputs(_LIKE, xt)
        yt, aux_t = (None if a is None else layout.join(_LIKE, a, "yt", None) for a in (yt, aux_t))
        count = model.dims.yt or max(layout.outputs) + 1
        own = layout.output_of_each_point(count) == np.arange(count)[:, None]
        yt = None if yt is None else np.where(own, yt, np.nan)

    def inputs(x: Any) -> Inputs:
        return ops.map_arrays(lambda a: _pick(a, 2, shape, index), read_inputs(_LIKE, x, "x"))

    def values(x: Inputs, y: Any) -> Any:
        if y is None:
            return None
        read = read_values(_LIKE, y, point_rank(x), "y", None)
        y = with_nan(read)
        return _pick(y, -channel_axis(x), shape, index)

    contexts = [(x := inputs(xc), values(x, yc)) for xc, yc in contexts]
    contexts = [pair if is_grid(pair[0]) else observed(*pair) for pair in contexts]
    xt = inputs(xt)
    yt, aux_t = values(xt, yt), values(xt, aux_t)
    if not is_grid(xt) and yt is not None and not np.isnan(yt).all():
        # A padded target may lie anywhere.
        kept = ~np.isnan(yt).all(axis=0)
        xt, yt, aux_t = (None if a is None else a[:, kept] for a in (xt, yt, aux_t))
    points = np.concatenate([as_points(xt), *(observed(*pair)[0] for pair in contexts)], axis=1)
    if not points.size:
        raise ValueError(f"Task {index} has neither context nor targets to draw.")
    return Example(contexts, xt, yt, aux_t, points, given, shape, index, source)


def observed(x: Inputs, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists the points of a set at which any channel is observed."""
    y = ops.flatten(y, 1)
    kept = ~np.isnan(y).all(axis=0)
    return as_points(x)[:, kept], y[:, kept]


def check_channel(channel: int, count: int) -> int:
    """Checks that a channel is one of a model's outputs."""
    if arguments.count("channel", channel, 0) >= count:
        raise ValueError(f"channel is {channel}, but the model has {count} outputs.")
    return channel


def _pick(array: np.ndarray, rank: int, batch: tuple[int, ...], index: int) -> np.ndarray:
    """Takes one task of an array that has ``rank`` axes after its batch axes."""
    whole = np.broadcast_to(array, (*batch, *array.shape[-rank:]))
    return whole[np.unravel_index(index, batch)]
