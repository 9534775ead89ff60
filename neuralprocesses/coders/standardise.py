"""Fixed shifts and scales."""

from typing import Any, Self

import numpy as np

from .. import ops
from ..inputs import arguments
from ..networks.linear import PointModule
from ..ops import Array


def spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the deviation of each row, without NaN. A constant row's is 1."""
    rows = np.ma.masked_invalid(np.asarray(values, float))
    mean, sd = rows.mean(axis=1).filled(0), rows.std(axis=1).filled(0)
    return mean, np.where(sd > 1e-12 * np.abs(mean), sd, 1)


class Standardise(PointModule):
    """Computes ``(z - mean) / sd``, in the precision of ``z``. Nothing is learnt.

    Args:
        mean: One number, or one for each channel.
        sd: Likewise.
    """

    _shown = ()

    def __init__(self, mean: Any = 0.0, sd: Any = 1.0) -> None:
        super().__init__()
        self.mean = arguments.each("mean", mean, arguments.finite)
        self.sd = arguments.each("sd", sd, arguments.positive)

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Measures values ``(channels, n)``."""
        return cls(*spread(values))

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("mean", "sd")

    def forward(self, z: Array) -> Array:
        shape = (*[1] * (len(z.shape) - 2), -1, 1)
        mean, sd = (ops.match(z, np.reshape(values, shape)) for values in (self.mean, self.sd))
        return (z - mean) / sd
