"""From windows of rows to a batch, each task around its own level and on its own scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .. import ops
from ..ops import Array
from .scaling import Rows

BLUR = 0.25
PRIOR_POINTS = 4
"""The number of values that the usual scale counts for, beside those of a task."""


class Task(NamedTuple):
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
    """

    between: Array
    within: Array
    real: bool
    radius: float | None

    @classmethod
    def fit(cls, windows: Sequence[Array], real: bool, radius: float | None) -> Self:
        """Measures the values ``(n, c)`` of some windows."""
        values = [np.ma.masked_invalid(window) for window in windows]
        means = np.ma.stack([window.mean(axis=0) for window in values])
        deviations = np.ma.concatenate([w - mean for w, mean in zip(values, means, strict=True)])
        between, within = _second_moment(means), _second_moment(deviations)
        # There are few independent means, so their correlations lean on those within windows.
        sizes = np.sqrt(np.diag(between) / np.diag(within))
        return cls((between + sizes * within * sizes[:, None]) / 2, within, real, radius)

    @property
    def hints(self) -> int:
        """The number of channels that ``aux_t`` has after the features."""
        outputs = len(self.within)
        return 1 + outputs * (3 if self.real and outputs > 1 else 1)

    def __call__(self, tasks: Sequence[Task], rng: np.random.Generator | None = None) -> Packed:
        """Joins tasks. ``rng`` blurs the hints of level and scale, which could identify a task."""
        origins = [_origin(task) for task in tasks]
        xc, known, yc = _stack([task.context for task in tasks], origins)
        if np.isnan(yc).all():  # The model would warn of an inverted mask.
            xc, known, yc = xc[..., :0], known[..., :0], yc[..., :0]
        xt, features, yt = _stack([task.targets for task in tasks], origins)
        level, scale, size = self._frame(yc)
        yc = (yc - level) / scale if self.real else np.log1p(yc)
        frame = np.concatenate([size, level], axis=1)
        frame = np.clip(frame + (rng.normal(0, BLUR, frame.shape) if rng else 0), -3, 3)
        hints = [frame.repeat(yt.shape[2], axis=2)]
        if self.real and len(self.within) > 1:
            beside = _stack([_beside(task) for task in tasks], origins)[2]
            guess, explained = self._guess(beside - level)
            level, hints = level + guess, [*hints, np.clip(guess / scale, -4, 4), explained]

        sets = np.split(yc, yc.shape[1], axis=1)
        if self.radius:
            xc, xt = (
                np.concatenate([np.clip(x / self.radius, -4, 4), own], axis=1)
                for x, own in ((xc, known), (xt, features))
            )
        elif known.shape[1]:
            sets.append(np.where(np.isnan(yc).all(axis=1, keepdims=True), np.nan, known))
        aux_t = np.concatenate([features, *hints], axis=1)
        arrays = [(xc, y) for y in sets], xt, (yt - level) / scale, aux_t
        arrays = ops.map_arrays(lambda array: array.astype("float32"), arrays)
        batch = dict(zip(("contexts", "xt", "yt", "aux_t"), arrays, strict=True))
        return Packed(batch, level, scale)

    def _guess(self, deviations: Array) -> tuple[Array, Array]:
        """Regresses each output on those others that are not NaN, in ``(b, c, n)``.

        Also returns the share of its variance that they explain. A network comes close to this
        by itself, but not for values that are larger than any in training.
        """
        deviations = deviations.swapaxes(1, 2)
        seen = ~np.isnan(deviations.reshape(-1, len(self.within)))
        packed = np.packbits(seen, axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        seen, eye = seen[first], np.eye(len(self.within))
        both = seen[:, :, None] & seen[:, None]
        precision = both * np.linalg.inv(np.where(both, self.within, eye))
        pivots = np.where(seen, np.diagonal(precision, axis1=1, axis2=2), 1)[..., None]
        weights = np.where(seen[..., None], eye - precision / pivots, self.within @ precision)
        explained = np.sum(weights * self.within, axis=2) / np.diag(self.within)
        pattern = pattern.reshape(deviations.shape[:2])
        guess = np.einsum("bnij,bnj->bin", weights[pattern], np.nan_to_num(deviations))
        return guess, explained[pattern].swapaxes(1, 2)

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
        np.full((len(sets), part.shape[1], size), fill)
        for part, fill in zip(sets[0], (0.0, 0.0, np.nan), strict=True)
    ]
    for i, (rows, origin) in enumerate(zip(sets, origins, strict=True)):
        for array, part in zip(arrays, (rows.place - origin, *rows[1:]), strict=True):
            array[i, :, : len(part)] = part.T
    return arrays


def _origin(task: Task) -> Array:
    return np.rint(task.context.place.mean(axis=0)) if len(task.context.place) else task.centre


def _beside(task: Task) -> Rows:
    """Gives the targets the mean values of the context at their very places."""
    context, targets = task.context, task.targets
    places = np.ascontiguousarray(np.concatenate([context.place, targets.place]))
    site = np.unique(places.view(f"V{places[0].nbytes}").ravel(), return_inverse=True)[1]
    seen, (own, wanted) = ~np.isnan(context.values), np.split(site, [len(context.place)])
    sums, counts = np.zeros((2, len(places), seen.shape[1]))
    np.add.at(sums, own, np.nan_to_num(context.values))
    np.add.at(counts, own, seen)
    return targets._replace(values=sums[wanted] / np.where(counts[wanted], counts[wanted], np.nan))
