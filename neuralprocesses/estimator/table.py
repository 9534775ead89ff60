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

    def take(self, index: Array) -> "Table":
        return Table(self.x[index], self.y[index], self.group[index], self.labels)

    def observed(self) -> "Table":
        """Keeps the rows with a value, in an order that does not depend on theirs."""
        kept = self.take(~np.isnan(self.y).all(axis=1))
        return kept.take(np.lexsort((*kept.y.T, *kept.x.T[::-1], kept.group)))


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
        if isinstance(groups, str) and groups not in frame:
            raise ValueError(f"groups is {groups!r}, but X has the columns {list(frame)}.")
        name = name if isinstance(name, str) else None
        if name in frame and (isinstance(groups, str) or np.array_equal(frame[name], groups)):
            frame = as_frame(frame.drop(columns=name), "X")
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
        _check_order(X, y=y, groups=groups)
        needed: Array = ~np.isnan(values).all(axis=1) | (y is None)
        cure = "Drop those rows, or fill them in."
        self.x.forbid(np.isnan(x) & needed[:, None], "missing (NaN)", cure)
        if groups is None:
            return Table(x, values, np.zeros(len(x), int), None)
        group, labels = read_groups(groups, len(x))
        if missing := np.sum(needed & (group < 0)):
            raise ValueError(f"groups is missing in {missing} rows. Each needs a label.")
        return Table(x, values, group, labels)


def _check_order(X: Any, **others: Any) -> None:
    """Refuses pandas objects whose rows are the same by label, but not by position."""
    for name, other in others.items():
        if all(isinstance(own, pd.Series | pd.DataFrame) for own in (X, other)):
            index = other.index
            if not index.equals(X.index) and index.is_unique and index.isin(X.index).all():
                raise ValueError(
                    f"X and {name} have the same index, but in different orders. Use "
                    f"{name}.loc[X.index], or {name}.to_numpy() to pair them by position."
                )
