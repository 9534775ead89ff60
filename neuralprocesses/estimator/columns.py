"""From the columns of users' tables to numbers."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from ..ops import Array

NUMBER, DURATION, DATE, ZONED = "numbers", "durations", "dates", "dates with a time zone"
_TIMES = DURATION, DATE, ZONED
_SECOND = pd.Timedelta(1, "s")


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """Makes a data frame of ``X`` or ``y``. Its columns are named only if the user named them."""
    if isinstance(data, pd.Series | pd.Index):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame):
        missing = np.ma.getmaskarray(data) if np.ma.is_masked(data) else None
        array = data if scipy.sparse.issparse(data) else np.asarray(data)
        if array.ndim == 1 and (what == "y" or _classify(pd.Series(array))[0] in _TIMES):
            array = array[:, None]
        data = pd.DataFrame(check_array(array, dtype=None, ensure_all_finite=False))
        data = data if missing is None else data.mask(missing.reshape(data.shape))
    positions = list(range(data.shape[1]))
    data = data[positions] if set(data) == set(positions) else data.rename(columns=str)
    if isinstance(data.columns, pd.MultiIndex):
        data = data.set_axis([" ".join(own) for own in data], axis=1)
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
    others = {type(value) for value in column.dropna()} if column.dtype.kind == "O" else ()
    if any(issubclass(kind, str | bytes) for kind in others):
        return "text", column
    if odd := [kind.__name__ for kind in others if not hasattr(kind, "__float__")]:
        return f"objects of type {odd[0]}", column
    return "complex numbers" if found == "complex" else NUMBER, column


def _seconds(column: pd.Series, origin: str | None) -> pd.Series:
    if origin is None:
        return column / _SECOND
    start, whole = pd.Timestamp(origin), column.dt.floor("s")
    # In nanoseconds, a difference overflows after 292 years.
    return (whole.dt.as_unit("s") - start.as_unit("s")) / _SECOND + (column - whole) / _SECOND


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
            if kind not in ((NUMBER,) if what == "y" else (NUMBER, *_TIMES)):
                cure = "Convert it with pandas.to_numeric"
                if what == "X":
                    cure += " or to_datetime, pass it as groups, or encode it"
                example = next(iter(raw.dropna()), None)
                message = f"Column {name!r} of {what} holds {kind}, such as {example!r}. {cure}."
                if kind.startswith("objects"):
                    raise TypeError(f"{message} An argument must be no string, but a number.")
                raise ValueError(message)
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
                column = _seconds(column, self.origins[i])
            columns.append(column.to_numpy(float, na_value=np.nan))
        values = np.stack(columns).T  # NumPy is slow along short rows, so columns stay whole.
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
        if self.kinds[column] == NUMBER:
            return rounded
        # pandas 2 turns a float into nanoseconds, which overflow after 292 years.
        return pd.Timedelta(np.timedelta64(int(rounded), "s") if rounded > 1e9 else 1e9 * rounded)


def read_groups(groups: Any, rows: int) -> tuple[Array, list[str]]:
    """Numbers the groups in the order of their labels, a missing one -1, and lists these as text.

    Equal labels get equal text, whatever their type: 1 and 1.0, or one instant in two time zones.
    """
    if np.ndim(groups) == 0:
        groups = [groups] * rows
    if np.shape(groups) != (rows,):
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but X has {rows} rows. Give one label for each, "
            "such as X.groupby(columns).ngroup()."
        )
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    kind, labels = _classify(pd.Series(labels))
    if kind in (DATE, ZONED):
        return codes, [label.isoformat() for label in labels]
    return codes, list(map(_as_text, labels.to_numpy()))


def _as_text(label: Any) -> str:
    whole = isinstance(label, Real | np.bool_) and float(label).is_integer()
    return str(int(label) if whole else label)


def in_utc(values: Any) -> Array:
    """Makes NumPy's dates of any others along one axis, and leaves the rest as it is."""
    kind, column = _classify(pd.Series(values))
    return column.dt.tz_convert(None).to_numpy() if kind in (DATE, ZONED) else np.asarray(values)
