"""From the user's units to the network's, by what holds for the whole training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import RidgeCV

from ..ops import Array
from . import warping
from .sites import Sites
from .survey import Sample, choose_cell, choose_coordinates, varies
from .table import Table

DAY = 86_400.0
CYCLES = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
REAL = ("het", "lowrank", "mixture", "student-t")
"""The likelihoods whose values can be shifted and scaled."""


class Rows(NamedTuple):
    """Rows in the network's units.

    Attributes:
        place: The coordinates, in cells, ``(n, k)``.
        features: All else that is known without the values, ``(n, f)``.
        values: What the trend leaves of the values, ``(n, c)``, NaN where missing.
    """

    place: Array
    features: Array
    values: Array

    def take(self, index: Array) -> "Rows":
        return Rows(*(part.take(index, axis=0) for part in self))


@dataclass(frozen=True)
class Scaling:
    """Turns the columns of ``X`` into places and features, and takes a linear trend off ``y``.

    The *terms* are the columns of ``X``, followed by a sine and a cosine for each cycle.

    Attributes:
        knee: For each output, the size beyond which it is taken on a logarithmic scale.
        cycles: A column of dates and the name of a period, for each cycle.
        mean: The mean of each term.
        sd: Its standard deviation.
        limits: Its least and its largest value, standardised.
        slopes: The trend's slope for each term and each output, on standardised terms.
        level: The trend's intercept for each output.
        unit: The size of what the trend leaves. It is zero for a constant output.
        coordinates: The columns that place a row.
        origin: Their values at place zero.
        cell: Their steps for one cell.
        shown: The terms that are features.
        sites: What is known of places that many groups share.
    """

    knee: Array
    cycles: list[tuple[int, str]]
    mean: Array
    sd: Array
    limits: Array
    slopes: Array
    level: Array
    unit: Array
    coordinates: list[int]
    origin: Array
    cell: Array
    shown: list[int]
    sites: Sites | None = None

    @classmethod
    def fit(
        cls, table: Table, dates: Sequence[int], likelihood: str, coordinates: list[int] | None
    ) -> Self:
        """Measures a table. Without ``coordinates``, it chooses those too."""
        cycles = [(i, name) for i in dates for name in _cycles_in(table.x[:, i])]
        terms = _terms(table.x, cycles)
        used = varies(terms)
        mean, sd = terms.mean(axis=0), np.where(used, terms.std(axis=0), np.inf)
        terms = (terms - mean) / sd
        knee = np.array([warping.choose(table, y, likelihood) for y in table.y.T])
        table = table._replace(y=warping.warp(table.y, knee))
        fits = [_trend(terms, y, likelihood) for y in table.y.T]
        slopes, level, unit = (np.array(part).T for part in zip(*fits, strict=True))

        left = (table.y - terms @ slopes - level) / np.where(unit > 0, unit, np.inf)
        sample = Sample(table.x, left, table.group)
        coordinates = choose_coordinates(sample, dates) if coordinates is None else coordinates
        cell, origin = choose_cell(sample.on(coordinates)), table.x[:, coordinates].min(axis=0)
        shown = [i for i in range(len(sd)) if used[i] and i not in coordinates]
        limits = np.array([terms.min(axis=0), terms.max(axis=0)])
        trend = cycles, mean, sd, limits, slopes, level, unit
        return cls(knee, *trend, coordinates, origin, cell, shown)

    def showing_coordinates(self) -> Self:
        """Lets the network see where a row is, and not only how far from the others."""
        return replace(self, shown=[*self.coordinates, *self.shown])

    def __call__(self, table: Table) -> tuple[Rows, Array]:
        """Converts rows, and also returns the trend at them."""
        terms = (_terms(table.x, self.cycles) - self.mean) / self.sd
        # After a matrix product, NumPy's threads would spin in the way of the framework's.
        trend = np.einsum("nd,dc->nc", terms, self.slopes) + self.level
        place = (table.x[:, self.coordinates] - self.origin) / self.cell
        # Beyond what it was trained on, a network can do anything. The trend goes on.
        features = np.clip(terms[:, self.shown], *self.limits[:, self.shown]).astype("float32")
        features = np.hstack([features, self.sites(place)]) if self.sites else features
        values = warping.warp(table.y, self.knee) if table.y.size else np.full_like(trend, np.nan)
        values = (values - trend) / np.where(self.unit > 0, self.unit, np.nan)
        return Rows(*map(np.ascontiguousarray, (place, features, values))), trend


def _cycles_in(seconds: Array) -> list[str]:
    """Lists the periods that dates resolve, and cover often enough to learn from."""
    steps = np.diff(np.unique(seconds))
    step, extent = (
        np.quantile(steps, 0.75, method="lower") if len(steps) else np.inf,
        np.ptp(seconds),
    )
    least = {"day": 4, "week": 8, "year": 2}
    return [name for name, size in CYCLES.items() if 4 * step <= size <= extent / least[name]]


def _terms(x: Array, cycles: list[tuple[int, str]]) -> Array:
    angles = [2 * np.pi * x[:, column] / CYCLES[name] for column, name in cycles]
    return np.column_stack([x, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))])


def _trend(terms: Array, y: Array, likelihood: str) -> tuple[Array, float, float]:
    """Returns the slopes, the intercept and the unit of one output."""
    terms, y, flat = terms[~np.isnan(y)], y[~np.isnan(y)], np.zeros(terms.shape[1])
    if np.ptp(y) == 0:
        return flat, y[0], 0.0
    if likelihood not in REAL:
        return flat, 0.0, y[y != 0].mean() if likelihood == "bernoulli-gamma" else 1.0
    every = len(y) // 100_000 + 1
    ridge = RidgeCV(np.logspace(-6, 4, 11)).fit(terms[::every], y[::every])
    return ridge.coef_, ridge.intercept_, max(np.std(y - ridge.predict(terms)), 1e-9 * y.std())
