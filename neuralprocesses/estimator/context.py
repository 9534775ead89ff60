"""The observations that predictions are made from."""

import functools

import numpy as np

from ..inputs import arguments
from ..ops import Array
from .scaling import Rows, Scaling
from .table import Table
from .windows import Group, split_groups


class Context:
    """Finds the observations for targets. A group is converted when it is first wanted."""

    def __init__(self, table: Table, scaling: Scaling) -> None:
        self.table, self.scaling = table, scaling
        self.groups: dict[int, Group] = {}

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {label: i for i, label in enumerate(self.table.labels or ())}

    def targets(self, table: Table) -> tuple[list[Group], Rows, Array, Array]:
        """Returns the groups that rows belong to, the rows, the group of each, and their trend."""
        rows, trend = self.scaling(table)
        numbers = self._find(table.labels)
        if new := [number for number in numbers if number not in self.groups]:
            self._convert(new)
        return [self.groups[number] for number in numbers], rows, table.group, trend

    def _find(self, labels: list[str] | None) -> list[int]:
        known = self.table.labels
        if labels is None and known is not None and len(known) > 1:
            raise ValueError(
                f"The observations are of {len(known)} groups. Say which to predict with groups=, "
                "or give the observations of a new one to condition."
            )
        if labels is not None and known is None and len(labels) > 1:
            raise ValueError(
                f"groups has {len(labels)} labels, but the observations came without groups. "
                "Give groups to fit or to condition too."
            )
        if labels is None or known is None:
            return [0]
        if unknown := [label for label in labels if label not in self._numbers]:
            arguments.warn(
                f"{len(unknown)} groups, such as {unknown[0]!r}, have no observations, so they get "
                "the prediction for any group. Give their observations to condition."
            )
        return [self._numbers.get(label, -1) for label in labels]

    def _convert(self, numbers: list[int]) -> None:
        starts, stops = (
            np.searchsorted(self.table.group, numbers, side) for side in ("left", "right")
        )
        index = np.concatenate(list(map(np.arange, starts, stops)))
        rows = self.scaling(self.table.take(index))[0]
        groups = split_groups(rows, np.arange(len(numbers)).repeat(stops - starts), len(numbers))
        self.groups.update(zip(numbers, groups, strict=True))
