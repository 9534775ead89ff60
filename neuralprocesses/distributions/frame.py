"""A map from parameters in their own units and bounds to numbers of about unit size."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from .normal import LOG_2_PI

EDGE = 1e-8
"""The least distance from a bound, relative to the interval. A value on it counts as that far."""


def read_bounds(bounds: Any, dim: int) -> tuple[tuple[float | None, float | None], ...]:
    """Checks a pair ``(lower, upper)`` for each parameter. An open end becomes ``None``."""
    try:
        box = np.array([(None, None)] * dim if bounds is None else bounds, float)
        box = np.where(np.isnan(box), [-np.inf, np.inf], box)
    except (TypeError, ValueError):
        box = np.empty(0)
    if box.shape != (dim, 2) or not (box[:, 0] < box[:, 1]).all():
        raise ValueError(
            f"bounds must be a pair (lower, upper) with lower < upper for each of the {dim} "
            f"parameters, with None for an open end. They are {bounds!r}."
        )
    return tuple(
        (a if a > -math.inf else None, b if b < math.inf else None) for a, b in box.tolist()
    )


@dataclass(frozen=True)
class Frame:
    """Frees each parameter of its bounds, and then standardises it.

    Between two bounds it takes the normal quantile, which makes a uniform prior a standard normal.
    Beside one it takes the logarithm of the distance. Arrays have the parameters last.
    """

    bounds: tuple[tuple[float | None, float | None], ...]
    mean: tuple[float, ...]
    sd: tuple[float, ...]

    @classmethod
    def fit(cls, bounds: Sequence[Any], values: np.ndarray) -> Self:
        """Measures draws ``(n, dim)`` from the prior."""
        plain = cls(tuple(bounds), (0.0,) * len(bounds), (1.0,) * len(bounds))
        if (outside := ~plain.contains(values.astype(float))).any():
            i = outside.any(axis=0).argmax()
            value = values[outside[:, i], i][0]
            raise ValueError(
                f"Parameter {i} has the value {value}, outside the bounds {bounds[i]}."
            )
        if (constant := np.ptp(values, axis=0) == 0).any():
            raise ValueError(f"Parameter {constant.argmax()} is constant. Leave it out of theta.")
        for i, own in enumerate(values.T):
            if not (own % 1).any() and 2 * len(np.unique(own)) <= len(own):
                raise ValueError(
                    f"Parameter {i} is discrete, but a flow has a density. Add uniform noise "
                    "between -0.5 and 0.5 to it, and round it in the simulator and in samples."
                )
        free = plain.to_real(values.astype(float))[0]
        return replace(plain, mean=tuple(free.mean(0).tolist()), sd=tuple(free.std(0).tolist()))

    @functools.cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        lower, upper = np.array(self.bounds, float).T
        below, above = ~np.isnan(lower), ~np.isnan(upper)
        ends = np.where(below, lower, -np.inf), np.where(above, upper, np.inf)
        near = [end.astype("float32") for end in ends]  # Data may have been rounded so.
        inner = [
            np.where(sign * own < sign * end, np.nextafter(own, np.float32(sign * np.inf)), own)
            for end, own, sign in zip(ends, near, (1, -1), strict=True)
        ]
        return {
            "two": below & above,
            "one": below ^ above,
            "origin": np.where(below, lower, np.where(above, upper, 0)),
            "unit": np.where(below & above, upper - lower, np.where(above, -1, 1)),
            "top": np.where(below & above, upper, 0),
            "least": np.minimum(ends[0], near[0]),
            "most": np.maximum(ends[1], near[1]),
            "floor": inner[0],
            "ceiling": inner[1],
            "mean": np.array(self.mean),
            "sd": np.array(self.sd),
        }

    def _get(self, like: Array, *names: str) -> list[Array]:
        shape = (*[1] * (len(like.shape) - 1), -1)
        return [ops.match(like, self._tables[name].reshape(shape)) for name in names]

    def _where(self, kind: str, new: Array, old: Array) -> Array:
        return new if self._tables[kind].all() else B.where(self._get(old, kind)[0] > 0, new, old)

    def contains(self, y: Array) -> Array:
        """Tells which values lie within their bounds, or on them."""
        least, most = self._get(y, "least", "most")
        return (y >= least) & (y <= most)

    def to_real(self, y: Array) -> tuple[Array, Array]:
        """Maps values, and also returns the logarithm of the slope at each."""
        origin, unit, mean, sd = self._get(y, "origin", "unit", "mean", "sd")
        x = u = (y - origin) / unit
        log_slope = 0 * u
        if self._tables["two"].any():
            rest = (self._get(y, "top")[0] - y) / unit  # As `1 - u`, it would lose its digits.
            tail = ops.normal_quantile(ops.clip(B.where(u < rest, u, rest), EDGE, 0.5))
            x = self._where("two", B.where(u < rest, tail, -tail), x)
            log_slope = self._where("two", 0.5 * (tail * tail + LOG_2_PI), log_slope)
        if self._tables["one"].any():
            distance = B.log(ops.clip(u, 1e-37, None))
            x, log_slope = self._where("one", distance, x), self._where("one", -distance, log_slope)
        return (x - mean) / sd, log_slope - B.log(B.abs(unit) * sd)

    def from_real(self, x: Array) -> Array:
        """Undoes :meth:`to_real`. No rounding takes a result out of its bounds."""
        origin, unit, mean, sd = self._get(x, "origin", "unit", "mean", "sd")
        u = x = mean + sd * x
        if self._tables["two"].any():
            u = self._where("two", ops.normal_cdf(x), u)
        if self._tables["one"].any():
            u = self._where("one", B.exp(ops.clip(x, None, 80)), u)
        floor, ceiling = self._get(x, "floor", "ceiling")
        return B.minimum(B.maximum(origin + unit * u, floor), ceiling)
