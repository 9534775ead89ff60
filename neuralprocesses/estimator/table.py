"""Observations, as read from a user's ``X``, ``y`` and ``groups``."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..ops import Array
from .columns import Columns, as_frame, read_groups


class Table(NamedTuple):
    """Rows in the user's units.

    Attributes:
        x: The columns of ``X``, ``(n, d)``.
        y: Values ``(n, c)``, NaN where missing.
        group: Each row's place in ``labels``.
        labels: The labels of the groups, or ``None`` for a single record.
    """

    x: Array
    y: Array
    group: Array
    labels: list[str] | None

    def observed(self) -> "Table":
        """Keeps the rows with a value, in an order that does not depend on theirs."""
        kept = np.flatnonzero(~np.isnan(self.y).all(axis=1))
        kept = kept[np.lexsort((*self.y[kept].T, *self.x[kept].T[::-1], self.group[kept]))]
        return Table(self.x[kept], self.y[kept], self.group[kept], self.labels)


@dataclass(frozen=True)
class Schema:
    """The form that the data had in training.

    Attributes:
        group_name: The name of the groups. A further column of ``X`` of that name holds them.
    """

    x: Columns
    y: Columns
    group_name: str | None

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any) -> Self:
        """Notes the form of the training data."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        frame, values = as_frame(X, "X"), as_frame(y, "y")
        name = groups if isinstance(groups, str) else getattr(groups, "name", None)
        if isinstance(groups, str):
            if groups not in frame:
                raise ValueError(f"groups is {groups!r}, but X has the columns {list(frame)}.")
            frame = as_frame(frame.drop(columns=groups), "X")
        name = name if isinstance(name, str) else None
        return cls(Columns.of(frame, "X"), Columns.of(values, "y"), name)

    def read(self, X: Any, y: Any, groups: Any) -> Table:
        """Reads rows. Without ``y``, they are targets, and all must have their inputs."""
        frame, name = as_frame(X, "X"), self.group_name
        if isinstance(groups, str) and groups in frame:
            name, groups = groups, None
        if name in frame and name not in self.x.names:
            groups = frame[name] if groups is None else groups
            frame = frame.drop(columns=name)
        x = self.x.read(frame)
        values = np.empty((len(x), 0)) if y is None else self.y.read(as_frame(y, "y"))
        if len(values) != len(x):
            raise ValueError(f"X has {len(x)} rows, but y has {len(values)}.")
        if isinstance(y, pd.Series | pd.DataFrame) and _is_shuffled(y.index, frame.index):
            raise ValueError(
                "X and y have the same index, but in different orders. Use y.loc[X.index], or "
                "y.to_numpy() to pair them by position."
            )
        needed = True if y is None else ~np.isnan(values).all(axis=1, keepdims=True)
        self.x.forbid(np.isnan(x) & needed, "missing (NaN)", "Drop those rows, or fill them in.")
        if groups is None:
            return Table(x, values, np.zeros(len(x), int), None)
        return Table(x, values, *read_groups(groups, len(x)))


def _is_shuffled(one: pd.Index, other: pd.Index) -> bool:
    """Tells whether two indices have the same labels in different orders.

    A plain range is no evidence: it is what a table made from an array gets.
    """
    labelled = not any(isinstance(index, pd.RangeIndex) for index in (one, other))
    return labelled and not one.equals(other) and one.is_unique and bool(one.isin(other).all())
