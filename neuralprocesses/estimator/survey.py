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

    def neighbours(self, count: int) -> tuple[Array, float]:
        """Returns some rows' distances to the nearest other, and the error of a mean of ``count``."""
        apart = 2 * np.linalg.norm(np.ptp(self.x, axis=0)) + 1
        points = np.column_stack([self.x, self.group * apart])
        asked = np.random.default_rng(0).permutation(len(points))[:QUERIES]
        tree = KDTree(points, balanced_tree=False)
        distances, found = tree.query(points[asked], count + 1, distance_upper_bound=0.9 * apart)
        found = np.where(found == asked[:, None], len(points), found)  # That is no row.
        values = np.ma.masked_invalid(np.pad(self.y, [(0, 1), (0, 0)], constant_values=np.nan))
        error = np.ma.mean((values[asked] - values[found].mean(axis=1)) ** 2)
        return distances[:, 1][np.isfinite(distances[:, 1])], float(np.ma.filled(error, 1.0))

    def error(self) -> float:
        return self.neighbours(4)[1]


def spread(x: Array) -> Array:
    return np.where((sd := x.std(axis=0)) > 0, sd, 1)


def choose_coordinates(sample: Sample, dates: Sequence[int]) -> list[int]:
    """Picks the one or two columns that place a row, or else all that vary.

    A few columns will do if they tell the rows apart, and all together predict little better.
    """
    columns = [i for i in range(sample.x.shape[1]) if np.ptp(sample.x[:, i]) > 0]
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
    return list(min(errors, key=errors.__getitem__))


def choose_cell(sample: Sample) -> Array:
    """Returns the finest detail along each coordinate that the data can show."""
    whole, sample = sample, sample.part()
    axes = range(sample.x.shape[1])
    units = _grid_steps(sample.x)
    units = _balanced(sample) if units is None else units
    sample = sample.on(axes, units).distinct()
    distances, finest = sample.neighbours(1)
    if len(distances) == 0:  # No group has two places.
        return np.maximum(np.ptp(whole.x, axis=0), units) / 16
    cell, extent = np.quantile(distances, 0.75), (np.ptp(whole.x, axis=0) / units).max()

    # Where rows that are further apart differ no more, the finest detail is only noise.
    rng = np.random.default_rng(0)
    for _ in range(4 // len(axes) ** 2):
        sample = sample.take(rng.random(len(sample.x)) < 0.5 ** len(axes))
        if len(sample.x) < 500 or sample.neighbours(1)[1] > 1.15 * finest + 1e-4:
            break
        cell *= 2
    return units * cell / 2 ** max(math.ceil(math.log2(16 * cell / extent)), 0)


def _grid_steps(x: Array) -> Array | None:
    """Returns the step along each axis, if the rows fill a fair part of a grid."""
    ticks = [np.unique(axis) for axis in x.T]
    full = math.prod(map(len, ticks)) <= 4 * len(np.unique(x, axis=0))
    if not full or min(map(len, ticks)) < 2:
        return None
    return np.array([np.median(np.diff(axis)) for axis in ticks])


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
