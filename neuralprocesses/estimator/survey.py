"""Finds which columns are coordinates, and on what scale the values vary along them.

All of it rests on one measurement: how well the nearest rows of its group predict a row.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..ops import Array

QUERIES, MOST_ROWS = 1500, 30_000
MOST_COLUMNS = 6
"""With more columns than this, only dates are tried as the sole coordinate."""


class Sample(NamedTuple):
    """Some rows: their columns ``(n, d)``, standardised values ``(n, c)`` and groups."""

    x: Array
    y: Array
    group: Array

    def take(self, index: Array) -> "Sample":
        return Sample(self.x[index], self.y[index], self.group[index])

    def on(self, columns: Sequence[int], units: Array | float = 1.0) -> "Sample":
        """Keeps some columns, and measures them in given units."""
        return self._replace(x=self.x[:, list(columns)] / units)

    def distinct(self) -> "Sample":
        """Keeps one row for each place in each group."""
        keys = np.column_stack([self.group, self.x])
        return self.take(np.unique(keys, axis=0, return_index=True)[1])

    def part(self) -> "Sample":
        """Bounds the work for a large table. It keeps the density, which thinning would not."""
        if len(self.x) <= MOST_ROWS:
            return self
        sizes = np.bincount(self.group)
        if sizes.max() <= MOST_ROWS / 2:
            every = math.ceil(len(self.x) / MOST_ROWS)
            return self.take((self.group - sizes.argmax()) % every == 0)
        own = self.take(self.group == sizes.argmax())
        distance = abs((own.x - np.median(own.x, axis=0)) / spread(own.x)).max(axis=1)
        return own.take(np.sort(np.argsort(distance, kind="stable")[:MOST_ROWS]))

    def neighbours(self, count: int) -> tuple[Array, Array]:
        """Returns some rows, and their nearest others in their groups, or -1 for lack of any."""
        apart = 2 * np.linalg.norm(np.ptp(self.x, axis=0)) + 1
        points = np.column_stack([self.x, self.group * apart])
        asked = np.random.default_rng(0).permutation(len(points))[:QUERIES]
        tree = KDTree(points, balanced_tree=False)
        found = tree.query(points[asked], count + 1, distance_upper_bound=0.9 * apart)[1]
        return asked, np.where((found == asked[:, None]) | (found == len(points)), -1, found)

    def radii(self, count: int) -> Array:
        """Returns how far some rows have to reach for a number of neighbours, if they have any."""
        asked, found = self.neighbours(count)
        distances = np.linalg.norm(self.x[found] - self.x[asked, None], axis=-1) * (found >= 0)
        return distances.max(axis=1)[distances.any(axis=1)]

    def error(self, count: int = 4) -> float:
        """Returns the mean squared error of the mean of a number of neighbours."""
        asked, found = self.neighbours(count)
        values = np.ma.masked_invalid(np.pad(self.y, [(0, 1), (0, 0)], constant_values=np.nan))
        return float(np.ma.filled(np.ma.mean((values[asked] - values[found].mean(axis=1)) ** 2), 1))


def varies(x: Array) -> Array:
    """Tells which columns vary by more than rounding."""
    return np.ptp(x, axis=0) > 1e-14 * abs(x).max(axis=0)


def spread(x: Array) -> Array:
    return np.where(varies(x), x.std(axis=0), 1)


def choose_coordinates(sample: Sample, dates: Sequence[int]) -> list[int]:
    """Picks the one or two columns that place a row, or else all that vary.

    A few columns will do if they tell the rows apart, and all together predict little better.
    """
    columns = np.flatnonzero(varies(sample.x)).tolist()
    sample = sample._replace(x=sample.x / spread(sample.x)).part()
    few = [[i] for i in dates if i in columns]
    if len(columns) <= MOST_COLUMNS:
        few = [list(own) for size in (1, 2) for own in itertools.combinations(columns, size)]
    places = len(sample.on(columns).distinct().x)
    errors = {tuple(columns): sample.on(columns).error() * (1.3 if len(columns) > 2 else 0.95)}
    for own in few:
        if own != columns and len(sample.on(own).distinct().x) >= 0.95 * places:
            # Between near equals, dates and the leading columns are the likelier coordinates.
            likely = own == columns[: len(own)] or set(own) <= set(dates)
            errors[tuple(own)] = sample.on(own).error() * (1 if likely else 1.2)
    best = list(min(errors, key=errors.__getitem__))
    if len(best) == 2 < len(columns) <= MOST_COLUMNS:
        # Stations over time pass for a plane, since any one coordinate tells them apart.
        pair, every = (sample.on(own, _balanced(sample.on(own))).error() for own in (best, columns))
        return best if pair < 1.3 * every else columns
    return best


def choose_cell(sample: Sample) -> Array:
    """Returns the finest detail along each coordinate that the data can show."""
    whole, sample = sample, sample.part()
    axes = range(sample.x.shape[1])
    units = _grid_steps(sample.x)
    units = _balanced(sample) if units is None else units
    sample = sample.on(axes, units).distinct()
    nearest, finest = sample.radii(1), sample.error(1)
    if len(nearest) == 0:  # No group has two places.
        return np.maximum(np.ptp(whole.x, axis=0), units) / 16
    # Rows may come in pairs or in bursts, and a window has to reach beyond those.
    cell = max(
        np.quantile(nearest, 0.75), np.median(sample.radii(32)) / (32 if len(axes) == 1 else 10)
    )
    extent = (np.ptp(whole.x, axis=0) / units).max()

    # Where rows that are further apart differ no more, the finest detail is only noise.
    rng = np.random.default_rng(0)
    for _ in range(4 // len(axes) ** 2):
        sample = sample.take(rng.random(len(sample.x)) < 0.5 ** len(axes))
        if len(sample.x) < 500 or sample.error(1) > 1.15 * finest + 1e-4:
            break
        cell *= 2
    return units * cell / 2 ** max(math.ceil(math.log2(16 * cell / extent)), 0)


def _grid_steps(x: Array) -> Array | None:
    """Returns the step along each axis, if the rows fill a fair part of a grid."""
    ticks = [np.unique(axis) for axis in x.T]
    full = math.prod(map(len, ticks)) <= 4 * len(np.unique(x, axis=0))
    if not full or min(map(len, ticks)) < 2:
        return None
    return np.array([np.quantile(np.diff(axis), 0.75, method="lower") for axis in ticks])


def _balanced(sample: Sample) -> Array:
    """Finds units in which the values change about as fast along each axis."""
    axes, units = range(sample.x.shape[1]), spread(sample.x)
    best = sample.on(axes, units).error()
    for axis, factor in itertools.product(axes[:12], (1 / 4, 4)):
        trial = units.copy()
        for _ in range(4):
            trial[axis] *= factor
            error = sample.on(axes, trial).error()
            if error < 0.9 * best:
                units, best = trial.copy(), error
            elif error > 1.02 * best:
                break
    return units
