"""Simulated pairs that are kept, in memory or in an HDF5 file."""

import copy
import json
import math
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..distributions.frame import read_bounds
from ..inputs import arguments
from ..inputs.columns import on_host
from ..inputs.pairs import check_pairs, pad_and_join
from .minibatches import Shuffled

FORMAT = 1
CHUNK = 2**13
"""The bytes in a chunk of a file. Small ones keep shuffled reading quick."""
SCANNED = 2**22
"""The number of values that are searched for failures at a time."""


class Pairs(Shuffled):
    """Observations and their parameters, in shuffled batches with the keys ``x`` and ``theta``.

    Args:
        x: Observations ``(pairs, *shape)``. An h5py dataset is read a batch at a time. One with NaN
            or an infinite value has failed, and is left out.
        theta: Parameters ``(pairs, dim_theta)``.
        bounds: Those of the prior, as for :func:`construct_npe`.
        batch_size: The most pairs in a batch.
        seed: Determines the order.
        dtype: The type of a batch. By default the arrays keep their precision.
        padded: NaN is no failure, but pads sets ``(pairs, channels, n)``.

    Attributes:
        failures: The number of simulations that failed, and so are not among these.
    """

    def __init__(
        self,
        x: Any,
        theta: Any,
        bounds: Any = None,
        batch_size: int = 256,
        seed: int = 0,
        dtype: Any = None,
        padded: bool = False,
    ) -> None:
        self.x: Any = x if hasattr(x, "chunks") else on_host(x, "x")
        self.theta = on_host(theta, "theta")
        check_pairs(self.x, self.theta)
        if not np.isfinite(self.theta).all():
            raise ValueError("theta holds NaN or an infinite value.")
        self._rows = np.arange(len(self.theta)) if padded else _finite_rows(self.x)
        self.failures, self._dtype = len(self.theta) - len(self._rows), dtype
        cure = " If NaN pads sets, give padded=True." * (len(self.x.shape) == 3)
        if not self._rows.size:
            raise ValueError(f"Every observation in x holds NaN or an infinite value.{cure}")
        if self.failures:
            report(self.failures, len(self.theta), f"left out.{cure}")
        super().__init__(len(self._rows), batch_size, seed, dtype)
        self.bounds = read_bounds(bounds, self.theta.shape[1])

    @classmethod
    def open(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Opens a file with the datasets ``x`` and ``theta``. ``options`` are the constructor's."""
        file = _h5py().File(os.path.abspath(path), "r")
        if not {"x", "theta"} <= file.keys():
            raise ValueError(f"{path} needs the datasets x and theta, but has {list(file)}.")
        if file.attrs.get("format", FORMAT) > FORMAT:
            raise ValueError(f"{path} is from a later version of neuralprocesses. Upgrade it.")
        bounds = json.loads(file.attrs.get("bounds", "null"))
        options = {"bounds": bounds, "padded": "failures" in file.attrs} | options
        pairs = cls(file["x"], file["theta"][:], **options)
        pairs.failures += int(file.attrs.get("failures", 0))
        return pairs

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))  # It shares the open file.
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Pickles a dataset as its place, so that workers can open the file for themselves."""
        if not hasattr(self.x, "file"):
            return vars(self)
        return vars(self) | {"x": (self.x.file.filename, self.x.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["x"], tuple):
            path, name = state["x"]
            self.x = _h5py().File(path, "r")[name]

    def split(self, fraction: float = 0.1) -> tuple[Self, Self]:
        """Returns the pairs without a random fraction of them, and that fraction."""
        count = round(arguments.positive("fraction", fraction) * self.size)
        if not 0 < count < self.size:
            raise ValueError(
                f"A fraction of {fraction} of {self.size} pairs leaves one side empty."
            )
        order, parts = self.stream(2).permutation(self._rows), (copy.copy(self), copy.copy(self))
        for part, rows in zip(parts, (order[count:], order[:count]), strict=True):
            Shuffled.__init__(part, len(rows), self.batch_size, self.seed, self._dtype)
            part._rows = np.sort(rows)
        return parts

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        rows = self._rows[self.members(index)]
        # h5py reads single rows several times as fast as a list of them.
        x = self.x[rows] if isinstance(self.x, np.ndarray) else [self.x[i] for i in rows.tolist()]
        dtype = None if self._dtype is None else self.dtype
        return {"x": np.asarray(x, dtype), "theta": np.asarray(self.theta[rows], dtype)}


def _finite_rows(x: Any) -> np.ndarray:
    step = max(SCANNED // max(math.prod(x.shape[1:]), 1), 1)
    parts = (np.isfinite(x[start : start + step]) for start in range(0, len(x), step))
    return np.flatnonzero(np.concatenate([p.reshape(len(p), -1).all(axis=1) for p in parts]))


def report(failures: int, attempts: int, fate: str) -> None:
    """Warns of failed simulations."""
    arguments.warn(
        f"{failures:,} of {attempts:,} simulations gave NaN or an infinite value, and were {fate}"
    )


def write(path: Any, batches: Iterable[tuple[Any, Any, int]], bounds: Any) -> None:
    """Writes a new file from ``x``, ``theta`` and a number of failures, a batch at a time."""
    with _h5py().File(path, "x") as file:
        file.attrs.update(format=FORMAT, bounds=json.dumps(bounds), failures=0)
        try:
            for x, theta, failures in batches:
                for name, values in (("x", x), ("theta", theta)):
                    _append(file, name, values)
                file.attrs["failures"] += failures
                file.flush()
        except BaseException:
            if not len(file):  # It would only be in the way of another try.
                file.close()
                os.remove(path)
            raise


def _append(file: Any, name: str, values: np.ndarray) -> None:
    shape = values.shape[1:]
    if name not in file:
        sizes = [max(n, 1) for n in shape]
        chunks = max(CHUNK // (values.itemsize * int(np.prod(sizes))), 1), *sizes
        largest = (None, shape[0], None) if len(shape) == 2 else (None, *shape)  # It may be a set.
        file.create_dataset(
            name, (0, *shape), values.dtype, maxshape=largest, chunks=chunks, fillvalue=np.nan
        )
    data, start = file[name], len(file[name])
    data.resize((start + len(values), *pad_and_join([data[:0], values[:0]]).shape[1:]))
    data[start:, ..., : shape[-1]] = values


def _h5py() -> Any:
    try:
        import h5py
    except ImportError as error:
        raise ImportError("Files of pairs need h5py: pip install h5py.") from error
    return h5py
