"""Sinusoidal features of coordinates."""

import math

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..ops import Array
from .linear import PointModule


class Sinusoids(PointModule):
    r"""Appends :math:`\sin(2 \pi k x / p)`, and then the cosines, for :math:`k = 1, \dots, K`.

    An MLP is slow to learn detail from bare coordinates, and far quicker from these. It maps
    ``(*b, c, n)`` to ``(*b, c + added, n)``. The given channels are multiplied by :math:`\sqrt K`,
    so that each weighs as much as all the waves of a coordinate, which would else drown it.

    Args:
        dim_x: The number of leading channels that are coordinates.
        num_frequencies: :math:`K`, for each coordinate.
        period: :math:`p`. About twice the width of the inputs suits.

    Attributes:
        added: The number of new channels.

    References:
        Tancik et al. (2020), Fourier Features Let Networks Learn High Frequency Functions in Low
        Dimensional Domains.
    """

    _shown = ("dim_x", "num_frequencies", "period")

    def __init__(self, dim_x: int = 1, num_frequencies: int = 16, period: float = 4.0) -> None:
        super().__init__()
        self.dim_x = arguments.count("dim_x", dim_x)
        self.num_frequencies = arguments.count("num_frequencies", num_frequencies, 0)
        self.period = arguments.positive("period", period)
        self.added = 2 * self.dim_x * self.num_frequencies

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("period",)

    def forward(self, z: Array) -> Array:
        if len(z.shape) < 2 or z.shape[-2] < self.dim_x:
            raise ValueError(
                f"{self!r} got an array of shape {ops.shape(z)}. "
                "Arrays are (batch, channels, points)."
            )
        rates = 2 * math.pi / self.period * np.arange(1, self.num_frequencies + 1)
        rates = ops.match(z, rates.reshape(*[1] * (len(z.shape) - 2), -1, 1))
        angles = [rates * z[..., i : i + 1, :] for i in range(self.dim_x)]
        given = z * math.sqrt(self.num_frequencies or 1)
        return ops.concat([given, *map(B.sin, angles), *map(B.cos, angles)], axis=-2)
