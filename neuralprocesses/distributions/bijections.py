"""Increasing maps from the real line onto an interval."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import lab as B

from .. import ops
from ..ops import Array
from .quadrature import gaussian_expectations
from .support import Support, limits


def _log_sigmoid(x: Array) -> Array:
    return -ops.activate(-x, "softplus")


class Bijection(ABC):
    """An increasing map of each value. A subclass is a frozen dataclass with no arrays."""

    @property
    @abstractmethod
    def image(self) -> Support:
        """The open interval onto which the real line is mapped."""

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """Applies the map."""

    @abstractmethod
    def inverse(self, y: Array) -> Array:
        """Undoes the map, for values in the image."""

    @abstractmethod
    def log_slope(self, x: Array) -> Array:
        """Computes the logarithm of the derivative of the map."""

    def moments(self, mean: Array, var: Array) -> tuple[Array, Array]:
        """Computes the mean and the variance of the map of a Gaussian."""
        median = self.forward(mean)

        def powers(x: Array) -> tuple[Array, Array]:
            offset = self.forward(x) - median[..., None]  # Raw moments would cancel.
            return offset, offset * offset

        first, second = gaussian_expectations(powers, mean, var)
        return median + first, ops.clip(second - first * first, 0, None)


@dataclass(frozen=True)
class Exp(Bijection):
    """:math:`e^x`."""

    @property
    def image(self) -> Support:
        return Support(0, math.inf)

    def forward(self, x: Array) -> Array:
        return B.exp(x)

    def inverse(self, y: Array) -> Array:
        return B.log(y)

    def log_slope(self, x: Array) -> Array:
        return x

    def moments(self, mean: Array, var: Array) -> tuple[Array, Array]:
        return B.exp(mean + var / 2), B.exp(2 * (mean + var)) * -ops.expm1(-var)


@dataclass(frozen=True)
class Softplus(Bijection):
    r""":math:`\log(1 + e^x)`."""

    @property
    def image(self) -> Support:
        return Support(0, math.inf)

    def forward(self, x: Array) -> Array:
        return ops.activate(x, "softplus")

    def inverse(self, y: Array) -> Array:
        return y + B.log(-ops.expm1(-y))

    def log_slope(self, x: Array) -> Array:
        return _log_sigmoid(x)


@dataclass(frozen=True)
class SignedSquare(Bijection):
    """:math:`x |x|`."""

    @property
    def image(self) -> Support:
        return Support()

    def forward(self, x: Array) -> Array:
        return x * B.abs(x)

    def inverse(self, y: Array) -> Array:
        return B.sign(y) * B.sqrt(B.abs(y))

    def log_slope(self, x: Array) -> Array:
        # The density has a pole at zero. A value that was rounded to it is scored beside it.
        return B.log(2 * B.where(x != 0, B.abs(x), math.sqrt(limits(x)[0])))


@dataclass(frozen=True)
class Bounded(Bijection):
    """``lower + (upper - lower) * sigmoid(x)``."""

    lower: float
    upper: float

    @property
    def image(self) -> Support:
        return Support(self.lower, self.upper)

    def forward(self, x: Array) -> Array:
        return self.lower + (self.upper - self.lower) * ops.activate(x, "sigmoid")

    def inverse(self, y: Array) -> Array:
        return B.log(y - self.lower) - B.log(self.upper - y)

    def log_slope(self, x: Array) -> Array:
        return math.log(self.upper - self.lower) + _log_sigmoid(x) + _log_sigmoid(-x)


@dataclass(frozen=True)
class Composed(Bijection):
    """One map after another. The first must be onto the real line."""

    first: Bijection
    second: Bijection

    def __post_init__(self) -> None:
        if self.first.image != Support():
            raise ValueError(
                f"{self.first} cannot be followed by {self.second}: only the last transform "
                "may limit the range of the values."
            )

    @property
    def image(self) -> Support:
        return self.second.image

    def forward(self, x: Array) -> Array:
        return self.second.forward(self.first.forward(x))

    def inverse(self, y: Array) -> Array:
        return self.first.inverse(self.second.inverse(y))

    def log_slope(self, x: Array) -> Array:
        return self.first.log_slope(x) + self.second.log_slope(self.first.forward(x))
