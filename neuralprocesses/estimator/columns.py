"""From the columns of users' tables to numbers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from ..ops import Array

NUMBER, DURATION, DATE, ZONED = "numbers", "durations", "dates", "dates with a time zone"
_SECOND = pd.Timedelta(1, "s")


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """Makes a data frame of ``X`` or ``y``. Its columns are named only if the user named them."""
    if isinstance(data, pd.Series | pd.Index):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame):
        missing = np.ma.getmaskarray(data) if np.ma.is_masked(data) else None
        array = data if scipy.sparse.issparse(data) else np.asarray(data)
        if array.ndim == 1 and (what == "y" or array.dtype.kind in "mM"):
            array = array[:, None]
        data = pd.DataFrame(check_array(array, dtype=None, ensure_all_finite=False))
        data = data if missing is None else data.mask(missing.reshape(data.shape))
    if len(twice := data.columns[data.columns.duplicated()]):
        raise ValueError(f"{what} has several columns called {twice[0]!r}.")
    if 0 in data.shape:
        raise ValueError(f"{what} is empty: it has shape {data.shape}.")
    return data


def _is_named(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def _classify(column: pd.Series) -> tuple[str, pd.Series]:
    """Tells what a column holds, and gives it the type for that."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    found = pd.api.types.infer_dtype(column)
    if found in ("date", "datetime", "datetime64"):
        zoned = getattr(next(iter(column.dropna()), None), "tzinfo", None) is not None
        return ZONED if zoned else DATE, pd.to_datetime(column, utc=True, cache=False)
    if found in ("timedelta", "timedelta64"):
        return DURATION, pd.to_timedelta(column)
    if column.dtype.kind == "O" and any(isinstance(value, str | bytes) for value in column):
        return "text", column
    return "complex numbers" if found == "complex" else NUMBER, column


@dataclass(frozen=True)
class Columns:
    """The columns of ``X`` or of ``y``, as they were in training.

    Attributes:
        what: ``"X"`` or ``"y"``.
        names: Their names, which are ``x0``, ``x1`` and so on unless ``named``.
        kinds: What each holds. Dates and durations are read as seconds.
        origins: For each column of dates, the instant that is read as zero.
    """

    what: str
    names: list[str]
    named: bool
    kinds: list[str]
    origins: list[str | None]

    @classmethod
    def of(cls, frame: pd.DataFrame, what: str) -> Self:
        """Notes the columns of a table, and refuses those that cannot be used."""
        named = _is_named(frame)
        names = list(frame) if named else [f"{what.lower()}{i}" for i in range(frame.shape[1])]
        kinds, origins = [], []
        for name, (_, raw) in zip(names, frame.items(), strict=True):
            kind, column = _classify(raw)
            if kind not in ((NUMBER,) if what == "y" else (NUMBER, DURATION, DATE, ZONED)):
                cure = "Convert it with pandas.to_numeric"
                if what == "X":
                    cure += " or to_datetime, pass it as groups, or encode it"
                example = next(iter(raw.dropna()), None)
                raise ValueError(
                    f"Column {name!r} of {what} holds {kind}, such as {example!r}. {cure}."
                )
            kinds.append(kind)
            origins.append(column.min().isoformat() if kind in (DATE, ZONED) else None)
        return cls(what, names, named, kinds, origins)

    def read(self, frame: pd.DataFrame) -> Array:
        """Returns float64 ``(rows, columns)``, with NaN for all that is missing."""
        columns = []
        for i, (_, raw) in enumerate(self._in_order(frame).items()):
            kind, column = _classify(raw)
            if column.isna().all():
                column = pd.Series(np.nan, column.index)
            elif kind != self.kinds[i]:
                raise ValueError(
                    f"Column {self.names[i]!r} of {self.what} holds {kind}, but in training it "
                    f"held {self.kinds[i]}."
                )
            elif kind != NUMBER:
                origin = self.origins[i]
                column = (column - pd.Timestamp(origin) if origin else column) / _SECOND
            columns.append(column.to_numpy(float, na_value=np.nan))
        values = np.stack(columns, axis=1)
        self.forbid(np.isinf(values), "infinite", "Use NaN for a missing value.")
        return values

    def forbid(self, faults: Array, fault: str, cure: str) -> None:
        """Raises for the first value that is at fault."""
        if faults.any():
            row, column = np.argwhere(faults)[0]
            raise ValueError(
                f"Column {self.names[column]!r} of {self.what} is {fault} in "
                f"{faults[:, column].sum()} rows, first at position {row}. {cure}"
            )

    def _in_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not (self.named and _is_named(frame)):
            if frame.shape[1] != len(self.names):
                raise ValueError(
                    f"{self.what} has {frame.shape[1]} features, but NeuralProcessRegressor is "
                    f"expecting {len(self.names)} features as input: {self.names}."
                )
            return frame
        missing = [name for name in self.names if name not in frame]
        unknown = [name for name in frame if name not in self.names]
        if missing or unknown:
            faults = [f"lacks the columns {missing}"] * bool(missing)
            faults += [f"has the unknown columns {unknown}"] * bool(unknown)
            raise ValueError(f"{self.what} {' and '.join(faults)}. Training had {self.names}.")
        return frame[self.names]

    def length(self, column: int, value: float) -> Any:
        """Expresses a distance along a column in the column's own terms."""
        rounded = float(f"{value:.6g}")
        return rounded if self.kinds[column] == NUMBER else pd.Timedelta(rounded, "s")


def read_groups(groups: Any, rows: int) -> tuple[Array, list[str]]:
    """Numbers the groups in the order of their labels, and lists these as text.

    Equal labels get equal text, whatever their type: 1 and 1.0, or one instant in two time zones.
    """
    if np.ndim(groups) == 0:
        groups = [groups] * rows
    if np.shape(groups) != (rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {rows} rows.")
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    if (codes < 0).any():
        raise ValueError(f"groups is missing in {(codes < 0).sum()} rows. Each needs a label.")
    kind, labels = _classify(pd.Series(labels))
    texts = [label.isoformat() if kind in (DATE, ZONED) else str(label) for label in labels]
    return codes, [text.removesuffix(".0") if kind == NUMBER else text for text in texts]
