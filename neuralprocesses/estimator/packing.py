"""From windows of rows to a batch, each task around its own level and on its own scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .. import ops
from ..ops import Array
from . import kriging, regression
from .scaling import Rows

BLUR = 0.25
PERIOD = 128
"""A multiple of the total stride of any of the networks."""
GUESSED = np.inf
"""The value of a target that is to be drawn around the guess along the line."""
PRIOR_POINTS = 4
"""The number of values that the usual scale counts for, beside those of a task."""


class RowTask(NamedTuple):
    """The rows of one window."""

    centre: Array
    context: Rows
    targets: Rows


class Packed(NamedTuple):
    """A batch for the model, whose values stand for ``level + scale * value``."""

    batch: dict[str, Any]
    level: Array
    scale: Array


@dataclass(frozen=True)
class Packing:
    """Makes batches. An output without a context takes its level from those that it goes with.

    Attributes:
        between: The covariance of the outputs' means over windows.
        within: Their covariance within a window.
        real: Whether values may be shifted and scaled.
        radius: For a transformer, the distance in cells that it sees as 1.
        coarseness: The relative variance below which a first guess is better than the network.
        kernels: On a line, each output's kernel for a first guess.
    """

    between: Array
    within: Array
    real: bool
    radius: float | None
    coarseness: float
    kernels: Array | None = None

    @classmethod
    def fit(
        cls,
        windows: Sequence[Rows],
        rows: int,
        real: bool,
        radius: float | None,
        rng: np.random.Generator,
    ) -> Self:
        """Measures some windows of a table that has a number of ``rows``."""
        values = [np.ma.masked_invalid(window.values) for window in windows]
        means = np.ma.stack([window.mean(axis=0) for window in values])
        deviations = np.ma.concatenate([w - mean for w, mean in zip(values, means, strict=True)])
        between, within = _second_moment(means), _second_moment(deviations)
        # There are few independent means, so their correlations lean on those within windows.
        sizes = np.sqrt(np.diag(between) / np.diag(within))
        between = (between + sizes * within * sizes[:, None]) / 2
        packing = cls(between, within, real, radius, 0.003 + (300 / rows) ** 3)
        if not real or windows[0].place.shape[1] > 1:
            return packing
        x, _, y = _stack(windows[:32], [0] * len(windows[:32]))
        level, scale, _ = packing._frame(y)
        outputs = ((y - level) / scale).swapaxes(0, 1)
        kernels = [kriging.fit(list(map(kriging.series, x[:, 0], y)), rng) for y in outputs]
        return replace(packing, kernels=np.array(kernels))

    @property
    def hints(self) -> int:
        """The number of channels that ``aux_t`` has after the features."""
        outputs = len(self.within)
        guesses = (self.real and outputs > 1) + (self.kernels is not None)
        return 1 + outputs * (1 + 2 * guesses)

    def __call__(
        self, tasks: Sequence[RowTask], rng: np.random.Generator | None = None, scored: bool = True
    ) -> Packed:
        """Joins tasks.

        Args:
            rng: For training. It blurs the hints of level and scale, which could identify a task,
                and draws the values that are :data:`GUESSED`.
            scored: Whether only those targets matter that have values.
        """
        phase = rng.integers(PERIOD, size=len(tasks[0].centre)) if rng else 0
        origins = [self._origin(task, phase) for task in tasks]
        xc, known, yc = _stack([task.context for task in tasks], origins)
        if np.isnan(yc).all():  # The model would warn of an inverted mask.
            xc, known, yc = xc[..., :0], known[..., :0], yc[..., :0]
        xt, features, yt = _stack([task.targets for task in tasks], origins)
        level, scale, size = self._frame(yc)
        yc, yt = (yc - level) / scale if self.real else np.log1p(yc), (yt - level) / scale
        frame = np.concatenate([size, level], axis=1)
        frame = np.clip(frame + (rng.normal(0, BLUR, frame.shape) if rng else 0), -3, 3)
        hints = [frame.repeat(yt.shape[2], axis=2)]

        shift, var, stretch, unseen = np.zeros_like(yt), 1.0, 1.0, np.True_
        if self.real and len(self.within) > 1:
            beside = _stack([regression.beside(*task[1:]) for task in tasks], origins)[2]
            shift, var = regression.guess(self.within, beside - level)
            shift, unseen = shift / scale, np.isnan(beside)
            hints += _as_hints(shift, var)
        if self.kernels is not None:
            sizes = np.array([len(task.targets.place) for task in tasks])[:, None, None]
            wanted = (unseen | ~np.isnan(yt) | (not scored)) & (np.arange(yt.shape[2]) < sizes)
            mean, doubt = kriging.guess_batch(self.kernels, xc, yc, xt, wanted)
            hints += [hint * unseen for hint in _as_hints(mean, doubt)]
            if rng:
                yt = np.where(yt == GUESSED, rng.normal(mean, np.sqrt(doubt)), yt)
            shift, stretch = self._combine(shift, var, mean, np.minimum(doubt, 1))

        sets = np.split(yc, yc.shape[1], axis=1)
        if self.radius:
            xc, xt = (
                np.concatenate([np.clip(x / self.radius, -4, 4), own], axis=1)
                for x, own in ((xc, known), (xt, features))
            )
        elif known.shape[1]:
            sets.append(np.where(np.isnan(yc).all(axis=1, keepdims=True), np.nan, known))
        aux_t = np.concatenate([features, *hints], axis=1, dtype="float32")
        arrays = [(xc, y) for y in sets], xt, (yt - shift) / stretch, aux_t
        arrays = ops.map_arrays(lambda array: array.astype("float32", copy=False), arrays)
        batch = dict(zip(("contexts", "xt", "yt", "aux_t"), arrays, strict=True))
        return Packed(batch, level + scale * shift, scale * stretch)

    def _origin(self, task: RowTask, phase: Array) -> Array:
        if not self.radius:  # Tasks at one phase of the strides fit in a smaller grid.
            return phase + PERIOD * np.rint(task.centre / PERIOD)
        return task.context.place.mean(axis=0) if len(task.context.place) else task.centre

    def _combine(self, shift: Array, var: Array, mean: Array, doubt: Array) -> tuple[Array, Array]:
        """Moves a guess towards that along the line, and shrinks the scale, where that is fine."""
        both = (mean / doubt + shift / var) / (1 / doubt + 1 / var - 1)  # As independent evidence.
        trust = self.coarseness / (self.coarseness + doubt)
        return shift + trust * (both - shift), np.sqrt((1 - trust) * (1 + self.coarseness))

    def _frame(self, values: Array) -> tuple[Array, Array, Array]:
        """Returns each output's level and scale, and the task's log-scale relative to the usual."""
        if not self.real:
            zeros = np.zeros((*values.shape[:2], 1))
            return zeros, zeros + 1, zeros[:, :1]
        seen, usual = ~np.isnan(values), np.diag(self.within)[:, None]
        count, values = seen.sum(axis=2, keepdims=True), np.where(seen, values, 0)
        # The Gaussian posterior of the means, under the prior `between`.
        gain = np.eye(len(usual)) + self.between * (count / usual).swapaxes(1, 2)
        doubt = np.linalg.solve(gain, np.broadcast_to(self.between, gain.shape))
        level = doubt @ (values.sum(axis=2, keepdims=True) / usual)
        squares = np.sum(seen * (values - level) ** 2 / usual, axis=(1, 2), keepdims=True)
        ratio = (squares + PRIOR_POINTS) / (count.sum(axis=1, keepdims=True) + PRIOR_POINTS)
        variance = usual * ratio + np.diagonal(doubt, axis1=1, axis2=2)[..., None]
        return level, np.sqrt(variance), np.log(ratio) / 2


def _second_moment(values: Array) -> Array:
    """Averages the products of masked columns, and makes the result positive definite."""
    seen, values = 1.0 * ~np.ma.getmaskarray(values), values.filled(0)
    sizes, axes = np.linalg.eigh(values.T @ values / np.maximum(seen.T @ seen, 1))
    moment = axes * np.maximum(sizes, 0) @ axes.T
    return moment + np.diag(np.diag(moment) / len(values) + 1e-10)


def _stack(sets: Sequence[Rows], origins: Sequence[Array]) -> list[Array]:
    """Returns places, features and values as ``(b, channels, n)``. Padding has NaN values."""
    size = max(len(rows.place) for rows in sets)
    arrays = [
        np.full((len(sets), part.shape[1], size), fill, part.dtype)
        for part, fill in zip(sets[0], (0.0, 0.0, np.nan), strict=True)
    ]
    for i, (rows, origin) in enumerate(zip(sets, origins, strict=True)):
        for array, part in zip(arrays, rows, strict=True):
            array[i, :, : len(part)] = part.T
        arrays[0][i, :, : len(rows.place)] -= np.reshape(origin, (-1, 1))
    return arrays


def _as_hints(mean: Array, var: Array) -> list[Array]:
    return [np.clip(mean, -4, 4), np.log(var) / 4]
