"""Which rows of a group make one task, so that a record of any size takes bounded memory.

The window of a target depends on its place and on the observations, never on other targets.
"""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from ..ops import Array
from .scaling import Rows

HALOS = {1: 64, 2: 12, 3: 4}
"""For each number of coordinates, the least number of cells that a target sees on each side."""
NEIGHBOURS = 128


class Group:
    """The rows of one group, sorted by their first coordinate."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows.take(np.argsort(rows.place[:, 0], kind="stable"))
        self.first = np.ascontiguousarray(self.rows.place[:, 0])

    def __len__(self) -> int:
        return len(self.first)

    @functools.cached_property
    def tree(self) -> KDTree:
        return KDTree(self.rows.place)


def split_groups(rows: Rows, group: Array, count: int) -> list[Group]:
    """Sorts rows into ``count`` groups, by their numbers."""
    return [Group(rows.take(index)) for index in members(group, count)]


def members(group: Array, count: int = 0) -> list[Array]:
    """Lists the indices of the rows that have each number, from 0 on."""
    ends = np.cumsum(np.bincount(group, minlength=count))
    return np.split(np.argsort(group, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class Tiles:
    """Boxes, for a convolutional model. All lengths are in cells.

    Attributes:
        core: The side of the box of targets.
        halo: How far the context reaches beyond it.
        span: The longest side that the rows of a window have in training.
        whole: Whether a group is one tile. Tiles then centre on it, and else lie on a lattice.
    """

    core: int
    halo: int
    span: int
    whole: bool

    @classmethod
    def fit(cls, groups: list[Group]) -> Self:
        """Chooses sizes that cover a small group whole, and span the usual gaps of a series."""
        places = [group.rows.place for group in groups if len(group)]
        halo = HALOS[places[0].shape[1]]
        extents = [np.ptp(place, axis=0).max() for place in places]
        extent = math.ceil(np.quantile(np.repeat(extents, list(map(len, places))), 0.9))
        if extent <= 6 * halo:
            return cls(2 * extent + 2, halo, max(extent, 1), True)
        if places[0].shape[1] == 1:
            series = [g.first[~np.isnan(y)] for g in groups for y in g.rows.values.T]
            gaps = np.concatenate([np.diff(own) for own in series])
            halo = int(np.clip(gaps[gaps <= 4 * halo].max(initial=0), halo, extent / 6))
        return cls(2 * halo, halo, 4 * halo, False)

    def centres(self, group: Group, targets: Array) -> Array:
        """Returns the centre of each target's window."""
        place = group.rows.place
        start = np.rint((place.min(0) + place.max(0)) / 2) if self.whole and len(group) else 0
        return start + self.core * np.rint((np.asfortranarray(targets) - start) / self.core)

    def around(self, group: Group, centre: Array) -> Array:
        """Returns the indices of the rows in a window."""
        radius = self.core / 2 + self.halo
        start, stop = np.searchsorted(group.first, [centre[0] - radius, centre[0] + radius])
        near = abs(group.rows.place[start:stop, 1:] - centre[1:]) <= radius
        return start + np.flatnonzero(near.all(axis=1))


@dataclass(frozen=True)
class Neighbours:
    """The nearest rows around one of them, for a transformer.

    Attributes:
        count: The number of rows in a window.
        span: The usual longest side of one, in cells.
    """

    count: int
    span: float

    @classmethod
    def fit(cls, groups: list[Group]) -> Self:
        """Measures the windows in the largest group."""
        group, windows = max(groups, key=len), cls(NEIGHBOURS, 1)
        place = group.rows.place
        centres = place[:: len(place) // 50 + 1]
        sides = [np.ptp(place[windows.around(group, centre)], axis=0).max() for centre in centres]
        return cls(NEIGHBOURS, max(float(np.median(sides)), 1.0))

    def centres(self, group: Group, targets: Array) -> Array:
        """Returns the centre of each target's window."""
        if not len(group):
            return self.span * np.rint(targets / self.span)
        every = len(group) if len(group) <= self.count else self.count // 16
        anchors = group.rows.place[group.tree.indices[::every]]  # A tree's order spreads them.
        return anchors[KDTree(anchors).query(targets)[1]]

    def around(self, group: Group, centre: Array) -> Array:
        """Returns the indices of the rows in a window."""
        if len(group) <= self.count:
            return np.arange(len(group))
        return np.sort(group.tree.query(centre, self.count)[1])


Windows = Tiles | Neighbours
