"""Distributions of inputs, counts and hyperparameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..inputs import arguments
from ..ops import Array


class Sampler(ABC):
    """A distribution of a number, or of a point."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        """Draws an array ``(*shape,)`` of numbers, or ``(*shape, dim)`` of points."""


class UniformContinuous(Sampler):
    """The uniform distribution on an interval ``(lower, upper)``, or on a box.

    Args:
        bounds: The two ends, or a pair of them for each coordinate.
    """

    def __init__(self, *bounds: Any, lower: Any = None, upper: Any = None) -> None:
        bounds += tuple(end for end in (lower, upper) if end is not None)
        try:
            box = np.atleast_2d(np.array(bounds, float))
        except (TypeError, ValueError):
            box = np.empty(0)
        if box.shape[1:] != (2,) or not np.isfinite(box).all() or (np.diff(box) < 0).any():
            raise ValueError(
                "The bounds must be finite, with lower <= upper: either (lower, upper), or one "
                f"such pair for each coordinate. They are {bounds!r}."
            )
        self.lowers, self.uppers = box.T

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        points = rng.uniform(self.lowers, self.uppers, (*shape, len(self.lowers)))
        return points[..., 0] if len(self.lowers) == 1 else points

    def __repr__(self) -> str:
        pairs = tuple(zip(self.lowers.tolist(), self.uppers.tolist(), strict=True))
        return f"UniformContinuous{pairs[0] if len(pairs) == 1 else pairs}"


@dataclass(frozen=True)
class UniformDiscrete(Sampler):
    """The uniform distribution on the counts from ``lower`` to ``upper``, both included."""

    lower: int
    upper: int

    def __post_init__(self) -> None:
        arguments.count("upper", self.upper, arguments.count("lower", self.lower, 0))

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        return rng.integers(self.lower, self.upper, shape, endpoint=True)


class TruncatedGeometric(Sampler):
    """Counts from ``lower`` to ``upper``, both included, whose probabilities fall geometrically.

    Args:
        factor: How many times likelier ``lower`` is than ``factor_at``.
        factor_at: By default ``upper``.
    """

    def __init__(self, lower: int, upper: int, factor: float, factor_at: int | None = None) -> None:
        self.lower = arguments.count("lower", lower, 0)
        self.upper = arguments.count("upper", upper, lower)
        at = upper if factor_at is None else arguments.count("factor_at", factor_at, lower + 1)
        rate = np.log(arguments.positive("factor", factor)) / max(at - lower, 1)
        logs = -rate * np.arange(upper - lower + 1)
        weights = np.exp(logs - logs.max())
        self.probabilities = weights / weights.sum()

    def sample(self, rng: np.random.Generator, *shape: int) -> Array:
        return self.lower + rng.choice(len(self.probabilities), shape, p=self.probabilities)


def counts(name: str, value: Any) -> Sampler:
    """Reads a whole number, an inclusive range ``(lower, upper)``, or a sampler of counts."""
    if isinstance(value, Sampler) and not isinstance(value, UniformContinuous):
        return value
    lower, upper = arguments.each(name, value, lambda n, v: arguments.count(n, v, 0), 2, "ends")
    return UniformDiscrete(lower, arguments.count(f"The upper end of {name}", upper, lower))


def reals(name: str, value: Any) -> Sampler:
    """Reads a number, a range ``(lower, upper)``, a range for each coordinate, or a sampler."""
    if isinstance(value, Sampler):
        return value
    try:
        return UniformContinuous(*(value if arguments.is_sequence(value) else (value, value)))
    except ValueError:
        raise ValueError(
            f"{name} must be a finite number, a range (lower, upper) or a Sampler, not {value!r}."
        ) from None


def is_count(value: Any) -> bool:
    """Tells whether an argument is made of whole numbers."""
    if isinstance(value, Sampler):
        return np.asarray(value.sample(np.random.default_rng(0))).dtype.kind in "iu"
    return all(
        isinstance(v, Integral) for v in (value if arguments.is_sequence(value) else [value])
    )


def points(sampler: Sampler, rng: np.random.Generator, batch_size: int, n: int) -> Array:
    """Draws inputs ``(b, dim_x, n)``."""
    x = sampler.sample(rng, batch_size, n)
    return x[:, None, :] if x.ndim == 2 else np.ascontiguousarray(x.swapaxes(1, 2))
