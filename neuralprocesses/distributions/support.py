"""The values that a distribution can take."""

import math
from dataclasses import dataclass

import lab as B
import numpy as np

from .. import ops
from ..inputs.masked import Checks, Masked
from ..ops import Array


def limits(x: Array) -> tuple[float, float, float]:
    """Returns the spacing at 1, the least normal number and the largest, for an array's type."""
    if ops.dtype_of(x) == "bfloat16":  # NumPy does not know it.
        return 2.0**-7, 2.0**-126, 2.0**127
    info = np.finfo(ops.dtype_of(x))
    return float(info.eps), float(info.tiny), float(info.max)


@dataclass(frozen=True)
class Support:
    """An interval, or the whole numbers in it. By default, the real line.

    Args:
        lower: The lower end.
        upper: The upper end.
        closed: Whether the finite ends belong to it.
        whole: Whether only whole numbers do.
    """

    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False
    whole: bool = False

    @property
    def example(self) -> float:
        """A value in the support, which can stand in for one that is not."""
        ends = [end for end in (self.lower, self.upper) if math.isfinite(end)]
        if len(ends) == 2:
            return self.lower if self.closed else sum(ends) / 2
        if not ends:
            return 0.0
        return ends[0] + math.copysign(1 + abs(ends[0]), self.lower + self.upper)

    def contains(self, y: Array) -> Array:
        """Tells which values lie in the support."""
        if self.closed:
            inside = (y >= self.lower) & (y <= self.upper)
        else:
            inside = (y > self.lower) & (y < self.upper)
        return inside & (B.floor(y) == y) if self.whole else inside

    def faults(self, values: Masked) -> Array:
        """Tells which values are observed and lie outside the support."""
        outside = ~self.contains(values.y)
        return outside if values.mask is None else outside & values.mask

    def check(self, values: Masked, name: str, checks: Checks) -> None:
        """Notes that the observed values must lie in the support."""
        if self != Support():
            checks.forbid(
                self.faults(values),
                f"{name} holds a value outside the support of the likelihood: {self}. Use "
                "NaN or Masked for a missing value, or another likelihood or transform.",
            )

    def confine(self, y: Array) -> Array:
        """Moves inside the open interval those samples that were rounded to its ends."""
        eps, tiny, largest = limits(y)
        lower, upper = (
            end + sign * max(abs(end) * eps, tiny) if math.isfinite(end) else -sign * largest
            for end, sign in ((self.lower, 1), (self.upper, -1))
        )
        return ops.clip(y, lower, upper)

    def __str__(self) -> str:
        left = "[" if self.closed and math.isfinite(self.lower) else "("
        right = "]" if self.closed and math.isfinite(self.upper) else ")"
        kind = "whole numbers" if self.whole else "numbers"
        return f"{kind} in {left}{self.lower:g}, {self.upper:g}{right}"
