"""Runs a trained model over the windows of any targets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import ops
from ..distributions.base import Distribution
from ..model import Model
from ..ops import Array
from . import warping
from .packing import Packing, RowTask
from .running import extend, run
from .scaling import Rows, Scaling
from .windows import Group, Windows, members

POINTS, TASKS = 2**17, 64
"""The most points, padding included, and the most tasks in one call of the model."""
GROWTH = 1.25
"""The factor by which the number of sampled targets grows in each round."""


class Marginals(NamedTuple):
    """The distributions of values whose warp is ``shift + scale * z``, each ``(b, c, n)``."""

    z: Distribution
    shift: Array
    scale: Array
    knee: Array

    def moments(self) -> tuple[Array, Array]:
        """Returns the mean and the standard deviation."""
        mean = self.shift + self.scale * ops.to_numpy(self.z.mean)
        return warping.moments(mean, self.scale * np.sqrt(ops.to_numpy(self.z.var)), self.knee)

    def quantile(self, p: Array | float) -> Array:
        z = np.where(self.scale == 0, 0, ops.to_numpy(self.z.quantile(p)))
        return warping.unwarp(self.shift + self.scale * z, self.knee)

    def exceedance(self, threshold: Array) -> Array:
        certain = self.scale == 0
        z = (warping.warp(threshold, self.knee) - self.shift) / np.where(certain, 1, self.scale)
        return np.where(certain, z < 0, 1 - ops.to_numpy(self.z.cdf(z)))


Statistic = Callable[[Marginals, Array], Sequence[Array]]
"""Maps marginals, and the index ``(b, n)`` of each target's row, to arrays ``(b, c, n)``."""


@dataclass(frozen=True)
class Predictor:
    """All that training has found.

    Attributes:
        widening: For each output, the factor on the spread that calibrates its intervals.
    """

    scaling: Scaling
    windows: Windows
    packing: Packing
    widening: Array
    model: Model

    def compute(
        self,
        groups: Sequence[Group],
        targets: Rows,
        group: Array,
        statistic: Statistic,
        trend: Array | None = None,
    ) -> Array:
        """Returns ``(n, c, statistics)``: with ``trend`` in the user's units, else the network's.

        Args:
            groups: The observations.
            targets: The rows to predict.
            group: The index in ``groups`` for each of them.
        """
        parts: list[Array] = []
        order: list[Array] = []
        sites = self.packing.real and self.scaling.sites
        novelty = sites.widening(targets.features) if sites else np.ones(len(group))
        for batch in _batches(self._tasks(groups, targets, group)):
            tasks, indices = zip(*batch, strict=True)
            sizes = np.array([len(index) for index in indices])
            real = np.arange(sizes.max()) < sizes[:, None]
            rows = np.zeros(real.shape, int)
            rows[real] = np.concatenate(indices)

            arrays, shift, scale = self.packing(tasks, scored=False)
            (z,) = run(self.model, [arrays])
            shift, scale, rows = (extend(a, z, mode="edge") for a in (shift, scale, rows))
            widening, real = self.widening[:, None] * novelty[rows][:, None], extend(real, z)
            shift, scale = shift + scale * (1 - widening) * ops.to_numpy(z.mean), scale * widening
            knee = np.inf
            if trend is not None:
                unit, knee = self.scaling.unit[:, None], self.scaling.knee[:, None]
                shift, scale = trend[rows].swapaxes(1, 2) + unit * shift, unit * scale
            found = np.stack(statistic(Marginals(z, shift, scale, knee), rows)).swapaxes(1, 2)
            parts.append(ops.flatten(found, 2).compress(real.ravel(), axis=2))
            order.extend(indices)
        places = np.empty(len(group), int)
        places[np.concatenate(order)] = np.arange(len(group))
        return np.concatenate(parts, axis=2).take(places, axis=2).T

    def _tasks(
        self, groups: Sequence[Group], targets: Rows, group: Array
    ) -> Iterator[tuple[RowTask, Array]]:
        for observed, index in zip(groups, members(group, len(groups)), strict=True):
            if not len(index):
                continue
            centres = self.windows.centres(observed, targets.place.take(index, axis=0))
            for own in _equal_rows(centres):
                centre = centres[own[0]]
                context = observed.rows.take(self.windows.around(observed, centre))
                for start in range(0, len(own), POINTS):
                    part = index[own[start : start + POINTS]]
                    yield RowTask(centre, context, targets.take(part)), part

    def sample(
        self,
        groups: Sequence[Group],
        targets: Rows,
        group: Array,
        count: int,
        rng: np.random.Generator,
    ) -> Array:
        """Draws joint samples ``(n, c, count)`` of values, in the network's units.

        Values are drawn in rounds, and each round is context for the next. The first rounds have
        one value of a group, and the later ones, when little is left in common, have many.
        """
        n, outputs = targets.values.shape
        # Each sample of each group is a group of its own.
        worlds = [own for _ in range(count) for own in groups]
        world = (group + len(groups) * np.arange(count)[:, None]).ravel()
        rows, rounds = targets.take(np.tile(np.arange(n), count)), np.empty((count * n, outputs))
        for index in members(world):
            turns = rng.permutation(len(index) * outputs).reshape(len(index), outputs)
            rounds[index] = np.floor(np.log(turns + 1) / np.log(GROWTH))
        chances: Array = rng.uniform(1e-6, 1 - 1e-6, rounds.shape)

        for now in (rounds == number for number in np.unique(rounds)):
            index = np.flatnonzero(now.any(axis=1))

            def draw(marginals: Marginals, own: Array, p: Array = chances[index]) -> list[Array]:
                return [marginals.quantile(p[own].swapaxes(1, 2))]

            draws = self.compute(worlds, rows.take(index), world[index], draw)[..., 0]
            rows.values[index] = np.where(now[index], draws, rows.values[index])
            for i, own in enumerate(members(world[index])):
                if len(own):
                    new = rows.take(index[own])
                    values = np.where(now[index[own]] & (self.scaling.unit > 0), new.values, np.nan)
                    parts = zip(worlds[i].rows, new._replace(values=values), strict=True)
                    worlds[i] = Group(Rows(*map(np.concatenate, parts)))
        return np.moveaxis(rows.values.reshape(count, n, outputs), 0, -1)


def _equal_rows(array: Array) -> list[Array]:
    """Lists the indices of each set of equal rows."""
    if (array[1:] == array[:-1]).all():
        return [np.arange(len(array))]
    order = np.lexsort(array.T)
    return np.split(order, 1 + np.flatnonzero(np.diff(array[order], axis=0).any(axis=1)))


def _batches(tasks: Iterator[tuple[RowTask, Array]]) -> Iterator[list[tuple[RowTask, Array]]]:
    batch: list[tuple[RowTask, Array]] = []
    largest = 0
    for task, index in tasks:
        size = len(task.context.place) + len(index)
        if batch and (len(batch) == TASKS or (len(batch) + 1) * max(largest, size) > POINTS):
            yield batch
            batch, largest = [], 0
        batch.append((task, index))
        largest = max(largest, size)
    yield batch
