"""Stationary covariance functions, for arrays of any framework.

A kernel maps inputs ``(*b, dim_x, n)`` and ``(*b, dim_x, m)`` to ``(*b, n, m)``. A
hyperparameter is a positive number, an array ``(*b, 1, 1)``, or a range or sampler from
which a generator draws a value for each task. Below, :math:`d = x - x'`, :math:`\\ell` is
``length``, :math:`p` is ``period``, and every kernel is multiplied by ``scale ** 2``.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs import arguments
from ..ops import Array
from .samplers import Sampler, UniformContinuous, reals

NAMES = {"eq": None, "matern12": 0.5, "matern32": 1.5, "matern52": 2.5}
FEW = 3
"""Up to this many coordinates are subtracted one by one."""


@dataclass(frozen=True, kw_only=True)
class Kernel(ABC):
    """A covariance function whose fields are its hyperparameters.

    Args:
        scale: The standard deviation of the function.
    """

    scale: Any = 1.0

    def __post_init__(self) -> None:
        for name, value in self._fields().items():
            if isinstance(value, Sampler | tuple | list):
                object.__setattr__(self, name, sampler := reals(name, value))
                if isinstance(sampler, UniformContinuous):
                    arguments.positive(f"The lower end of {name}", sampler.lowers.squeeze())
            elif not hasattr(value, "shape") or isinstance(value, float):
                arguments.positive(name, value)

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def samplers(self) -> dict[str, Sampler]:
        """The hyperparameters that are sampled."""
        return {k: v for k, v in self._fields().items() if isinstance(v, Sampler)}

    def given(self, values: Array) -> Self:
        """Fixes the sampled hyperparameters at ``(*b, len(samplers))``, in their order."""
        return replace(self, **{k: values[..., i, None, None] for i, k in enumerate(self.samplers)})

    def __call__(self, x: Array, y: Array) -> Array:
        if sampled := list(self.samplers):
            raise ValueError(f"The kernel samples {sampled}: fix them with kernel.given(values).")
        correlation = self.correlation(x, y)
        unit = isinstance(self.scale, float) and self.scale == 1
        return correlation if unit else self.scale**2 * correlation

    @abstractmethod
    def correlation(self, x: Array, y: Array) -> Array:
        """Computes the kernel for a ``scale`` of 1."""


@dataclass(frozen=True)
class EQ(Kernel):
    r"""The exponentiated quadratic, or RBF, :math:`\exp(-|d|^2 / 2 \ell^2)`."""

    length: Any = 0.25

    def correlation(self, x: Array, y: Array) -> Array:
        return _decay(_squared_distances(x, y) * (-0.5 / self.length**2))


@dataclass(frozen=True)
class Matern(Kernel):
    r"""The Matern kernel :math:`q(r) e^{-r}`, with :math:`r = \sqrt{2 \nu} |d| / \ell`.

    Args:
        nu: 0.5, 1.5 or 2.5, for which :math:`q` is 1, :math:`1 + r` or :math:`1 + r + r^2 / 3`.
    """

    length: Any = 0.25
    nu: float = 2.5

    def __post_init__(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu!r}.")
        super().__post_init__()

    def correlation(self, x: Array, y: Array) -> Array:
        # The root has no derivative at zero.
        r = B.sqrt(_squared_distances(x, y) + 1e-36) * (math.sqrt(2 * self.nu) / self.length)
        if self.nu == 0.5:
            return _decay(-r)
        return _decay(-r) * (1 + r if self.nu == 1.5 else 1 + r * (1 + r / 3))


@dataclass(frozen=True)
class Periodic(Kernel):
    r"""The periodic kernel :math:`\exp(-2 \sum_i \sin^2(\pi d_i / p) / \ell^2)`."""

    length: Any = 1.0
    period: Any = 0.25

    def correlation(self, x: Array, y: Array) -> Array:
        return _decay(_squared_chords(x, y, self.period) * (-0.5 / self.length**2))


@dataclass(frozen=True)
class WeaklyPeriodic(Kernel):
    """The product of ``Periodic(length, period)`` and ``EQ(decay)``."""

    length: Any = 1.0
    period: Any = 0.25
    decay: Any = 0.5

    def correlation(self, x: Array, y: Array) -> Array:
        periodic = _squared_chords(x, y, self.period) * (-0.5 / self.length**2)
        return _decay(periodic + _squared_distances(x, y) * (-0.5 / self.decay**2))


def read_kernel(kernel: Any) -> Kernel:
    """Reads a kernel with fixed hyperparameters, or the name of one of unit length."""
    if not isinstance(kernel, Kernel):
        nu = NAMES[arguments.choice("kernel", kernel, NAMES)]
        return Matern(1.0, nu) if nu else EQ(1.0)
    if kernel.samplers:
        raise ValueError(f"kernel must have fixed hyperparameters, but samples {kernel.samplers}.")
    return kernel


def _decay(exponent: Array) -> Array:
    """Exponentiates, but stops short of subnormal numbers, which slow a factorisation down."""
    return B.exp(B.maximum(exponent, ops.full(exponent, (), -60)))


def _squared_distances(x: Array, y: Array) -> Array:
    if x.shape[-2] > FEW:
        # A product is far quicker, but it cancels, and least so around the points' own centre.
        centre = ops.stop_gradient(B.sum(y, axis=-1, squeeze=False)) / max(y.shape[-1], 1)
        x, y = ops.transpose(x - centre), y - centre
        lengths = B.sum(x * x, axis=-1, squeeze=False) + B.sum(y * y, axis=-2, squeeze=False)
        return ops.clip(lengths - 2 * ops.matmul(x, y), 0, None)
    squares = [(x[..., i, :, None] - y[..., i, None, :]) ** 2 for i in range(x.shape[-2])]
    return sum(squares[1:], squares[0])


def _squared_chords(x: Array, y: Array, period: Any) -> Array:
    """Wraps each coordinate round a circle, which takes ``n + m`` sines and not ``n m``."""
    angles = [z * (2 * math.pi / period) for z in (x, y)]
    u, v = (ops.concat([B.sin(a), B.cos(a)], axis=-2) for a in angles)
    return 2 * x.shape[-2] + ops.matmul(ops.move_axis(-2 * u, -2, -1), v)
