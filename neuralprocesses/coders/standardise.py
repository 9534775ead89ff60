"""Fixed shifts and scales."""

from typing import Any, Self

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.conversion import as_floating
from ..networks.linear import PointModule
from ..ops import Array

DECADES = 2
"""The span between the deciles of a channel's sizes beyond which it can be compressed."""


def mean_and_sd(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the deviation of each row, without NaN. A constant row's is 1."""
    rows = np.ma.masked_invalid(np.atleast_2d(values).astype(float))
    mean, sd = rows.mean(axis=1).filled(0), rows.std(axis=1).filled(0)
    return mean, np.where(sd > 1e-12 * np.abs(mean), sd, 1)


def check_precision(name: str, values: np.ndarray, dtype: Any, power: int = 1) -> None:
    """Refuses rows of values that a model of some type would round to a few levels, or lose.

    ``power`` is 2 if the model must hold their variances too.
    """
    if dtype is not None and arguments.floating("dtype", dtype) == "float64":
        return
    (mean, sd), largest = mean_and_sd(values), 10 ** (34 / power)
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    size = np.maximum(np.abs(mean), sd)
    if (lost := (size > largest) | varies & (sd < np.maximum(1e-5 * size, 1 / largest))).any():
        i = lost.argmax()
        raise ValueError(
            f"Channel {i} of {name} is about {mean[i]:.9g} ± {sd[i]:.3g}, which float32 cannot "
            "resolve. Subtract an origin, change the unit, or build the model with dtype='float64'."
        )


class Standardise(PointModule):
    """Computes ``(z - mean) / sd``, in the precision of ``z``. Nothing is learnt.

    Args:
        mean: One number, or one for each channel.
        sd: Likewise.
        knee: Likewise. Unless it is 0, ``asinh(z / knee)`` first takes the place of ``z``.
    """

    _shown = ()

    def __init__(self, mean: Any = 0.0, sd: Any = 1.0, knee: Any = 0.0) -> None:
        super().__init__()
        self.mean = arguments.each("mean", mean, arguments.finite)
        self.sd = arguments.each("sd", sd, arguments.positive)
        self.knee = arguments.each("knee", knee, arguments.finite)

    @classmethod
    def fit(cls, values: np.ndarray, compress: bool = False) -> Self:
        """Measures values ``(channels, n)``.

        With ``compress``, a channel whose sizes span decades gets a nearly logarithmic scale.
        """
        values = np.atleast_2d(values).astype(float)
        knees = list(map(_knee, values)) if compress else 0.0
        return cls(*mean_and_sd(Standardise(knee=knees).forward(values)), knees)

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("mean", "sd", "knee")

    def forward(self, z: Array) -> Array:
        z, shape = as_floating(z), (*[1] * (len(z.shape) - 2), -1, 1)
        mean, sd = (ops.match(z, np.reshape(values, shape)) for values in (self.mean, self.sd))
        if any(self.knee):
            knee = ops.match(z, np.reshape(self.knee, shape))
            z = B.where(knee != 0, _asinh(z / B.where(knee != 0, knee, 1)), z)
        return (z - mean) / sd


def _asinh(z: Array) -> Array:
    """lab has none. This form neither cancels nor overflows."""
    size = ops.clip(B.abs(z), None, 1e18)
    return B.sign(z) * B.log(size + B.sqrt(size * size + 1))


def _knee(values: np.ndarray) -> float:
    if not (sizes := np.abs(values[np.abs(values) > 0])).size:
        return 0.0
    least, low, high = np.quantile(sizes, [0.01, 0.1, 0.9])
    return max(least, 1e-12 * high) if high > 10**DECADES * low else 0.0
