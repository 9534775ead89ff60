"""Tasks for training and validation, cut from the rows of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Forecast, Gaps, Half, Random, Sampler, Split, Tasks
from ..ops import Array
from .packing import GUESSED, Packing, RowTask
from .scaling import Rows
from .windows import Group, Windows

TARGETS = 512
"""The most targets of a task."""
BATCH, BATCH_ROWS = 8, 2**12
WAVES = 48


class _LogUniform(Sampler):
    """Fractions from 1% to all, so that sparse contexts are as common as dense ones."""

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        return 0.01 ** rng.random(shape)


def _splits(dim: int) -> dict[Split, float]:
    """Lists the ways in which values go missing, with their shares of the tasks."""
    gaps = (
        Gaps((0.02, 0.25), (1, 4))
        if dim == 1
        else Gaps((0.3 ** (2 / dim), 0.5 ** (1 / dim)), (1, 2))
    )
    return {
        gaps: 0.45 if dim == 1 else 0.15,
        Random((0.7, 0.95)): 0.2 if dim == 1 else 0.3,
        Random(_LogUniform()): 0.2 if dim == 1 else 0.45,
        Forecast((0.05, 0.5)): 0.06 if dim == 1 else 0.01,
        Half(): 0.07,
        Random(0): 0.02,
    }


def draw_windows(
    groups: list[Group],
    windows: Windows,
    rng: np.random.Generator,
    count: int,
    output: int | None = None,
) -> list[tuple[Array, Rows]]:
    """Draws windows around rows: any, or those that have a given output."""
    if output is None:
        candidates: list[Any] = [range(len(group)) for group in groups]
    else:
        candidates = [np.flatnonzero(~np.isnan(g.rows.values[:, output])) for g in groups]
    sizes, drawn = np.array(list(map(len, candidates))), []
    for i in rng.choice(len(groups), count, p=sizes / sizes.sum()):
        centre = groups[i].rows.place[candidates[i][rng.integers(sizes[i])]]
        drawn.append((np.rint(centre), groups[i].rows.take(windows.around(groups[i], centre))))
    return drawn


class WindowsOfRows(Tasks):
    """Hides some values of each window. A subclass implements :meth:`draw`."""

    def __init__(self, groups: list[Group], windows: Windows, packing: Packing, seed: int) -> None:
        self.groups, self.windows, self.packing = groups, windows, packing
        drawn = draw_windows(groups, windows, np.random.default_rng(seed), 16)
        rows = np.mean([len(rows.place) for _, rows in drawn])
        size = int(np.clip(BATCH_ROWS // (rows + 1), 2, BATCH))
        super().__init__(seed=seed, num_tasks=size * (128 // size), batch_size=size)
        self.splits = _splits(drawn[0][1].place.shape[1])

    def hide(self, rng: np.random.Generator, rows: Rows) -> Array:
        """Chooses values to hide: whole rows, or only those of some outputs."""
        outputs, seen = rows.values.shape[1], ~np.isnan(rows.values)
        splits, affected = list(self.splits), np.ones(outputs, bool)
        split = splits[rng.choice(len(splits), p=list(self.splits.values()))]
        if outputs > 1 and rng.random() < 0.75:
            affected = rng.permutation(outputs) < min(rng.geometric(0.7), outputs - 1)
            if rng.random() < 0.3:
                return seen & affected
        everywhere = np.ones((1, 1, len(seen)), bool)
        kept = split(rng, list(rows.place.T[:, None, None]), everywhere)[0, 0]
        return seen & affected & ~kept[:, None]

    @staticmethod
    def cut(
        rng: np.random.Generator,
        centre: Array,
        rows: Rows,
        context: Array,
        targets: Array,
        scored: Array = None,
    ) -> RowTask:
        """Makes a task of the values under two masks. ``scored`` replaces those of the targets."""

        def under(mask: Array, values: Array, most: int) -> Rows:
            index = np.flatnonzero(mask.any(axis=1))
            index = index if len(index) <= most else rng.choice(index, most, replace=False)
            return rows.take(index)._replace(values=np.where(mask[index], values[index], np.nan))

        scored = rows.values if scored is None else scored
        return RowTask(
            centre, under(context, rows.values, len(context)), under(targets, scored, TARGETS)
        )


@dataclass(frozen=True)
class Variation:
    """How tasks are varied, so that little data is not learnt by heart.

    Attributes:
        made_up: The share of tasks whose values are drawn from a Gaussian process.
        guessed: The share whose targets are drawn around the first guess, where there is one.
        distorted: The share that is mirrored, stretched and moved off the cells.
        blur: The noise on the features.
        site_features: The number of features, at the end, that only known places have.
    """

    made_up: float
    guessed: float
    distorted: float
    blur: float
    site_features: int


class Training(WindowsOfRows):
    """Endless varied tasks."""

    def __init__(self, variation: Variation, *args: Any) -> None:
        super().__init__(*args)
        self.variation = variation

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        drawn = draw_windows(self.groups, self.windows, rng, self.batch_size)
        tasks = [self._task(rng, *window) for window in drawn]
        return self.packing(tasks, rng).batch

    def _task(self, rng: np.random.Generator, centre: Array, rows: Rows) -> RowTask:
        variation, (place, features, values) = self.variation, rows
        hidden, seen = self.hide(rng, rows), ~np.isnan(values)
        # Predictions are also wanted at new places. Undistorted, a known one is recognised.
        unknown = rng.random() if variation.site_features else 1
        if unknown < 0.5 or rng.random() < variation.distorted:
            place = _distort(rng, place - centre) + centre
            if self.packing.real and not features.size:
                values = values * rng.choice([-1, 1])
        features = features + rng.normal(0, variation.blur, features.shape)
        rows, context = Rows(place, features, values), seen & ~hidden
        # Users also predict where they have observed. Only made-up values can teach that.
        again = context & (rng.random((len(seen), 1)) < 0.1 * hidden.mean())
        if rng.random() < variation.made_up:
            task = self._make_up(rng, self.cut(rng, centre, rows, context, hidden | again))
        elif self.packing.kernels is None:
            task = self.cut(rng, centre, rows, context, hidden)
        else:
            guessed = again | (rng.random() < variation.guessed)
            task = self.cut(
                rng, centre, rows, context, hidden | again, np.where(guessed, GUESSED, values)
            )
        for own, share in ((task.targets, 0.5), (task.context, 0.2)):
            if unknown < share:
                own.features[:, -variation.site_features :] = 0
        return task

    def _make_up(self, rng: np.random.Generator, task: RowTask) -> RowTask:
        """Replaces the values by a noisy draw from a Matern process, by random Fourier features."""
        dim, root = len(task.centre), np.linalg.cholesky(self.packing.within)
        length = np.exp(rng.uniform(0, np.log(max(self.windows.span / 3, 2))))
        freedom, noise = rng.choice([1, 3, 5, 100]), 0.02 ** rng.random()
        frequencies = rng.normal(size=(dim, WAVES)) / np.sqrt(
            rng.chisquare(freedom, WAVES) / freedom
        )
        known = task.targets.features.shape[1] - self.variation.site_features
        slopes = rng.normal(size=(known, WAVES)) * 0.7 * rng.random((known, 1)) / max(known, 1)
        phases = rng.uniform(0, 2 * np.pi, WAVES)
        weights = rng.normal(size=(WAVES, len(root))) * np.sqrt(2 / WAVES)
        level = np.linalg.cholesky(self.packing.between) @ rng.normal(size=len(root))

        def observe(rows: Rows, shift: Array | float) -> Rows:
            place = rows.place + shift
            angles = (place - task.centre) @ frequencies / length + phases
            angles += rows.features[:, :known] @ slopes
            draws = np.cos(angles.astype("float32")) @ weights + rng.normal(
                0, noise, rows.values.shape
            )
            values = np.where(np.isnan(rows.values), np.nan, level + draws @ root.T)
            return Rows(place, rows.features, values)

        shift = rng.uniform(-0.5, 0.5, task.targets.place.shape) * rng.integers(2)
        return RowTask(task.centre, observe(task.context, 0), observe(task.targets, shift))


def _distort(rng: np.random.Generator, place: Array) -> Array:
    dim = place.shape[1]
    factors = rng.choice([-1, 1], dim) * 1.4 ** rng.uniform(-1, 1, dim)
    if dim == 2:
        place = place @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    return place * factors + rng.random(dim)


class Validation(WindowsOfRows):
    """Plain tasks, whose targets are rows that training never sees.

    The last feature of the rows tells which those are.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.held = [(g, np.flatnonzero(g.rows.features[:, -1])) for g in self.groups]
        sizes = np.array([len(index) for _, index in self.held])
        self.shares = sizes / sizes.sum()

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        tasks: list[RowTask] = []
        while len(tasks) < self.batch_size:
            group, candidates = self.held[rng.choice(len(self.held), p=self.shares)]
            centre = group.rows.place[rng.choice(candidates)]
            rows = group.rows.take(self.windows.around(group, centre))
            hidden, seen = self.hide(rng, rows), ~np.isnan(rows.values)
            if (targets := hidden & (rows.features[:, -1:] > 0)).any():
                rows = rows._replace(features=rows.features[:, :-1])
                tasks.append(self.cut(rng, np.rint(centre), rows, seen & ~hidden, targets))
        return self.packing(tasks).batch
