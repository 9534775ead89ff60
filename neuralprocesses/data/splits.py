"""Rules that choose some of a task's points, such as its context."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..distributions import samplers
from ..inputs import arguments
from ..ops import Array


class Split(ABC):
    """Chooses among the available points, anew for each task.

    ``a & b`` applies ``b`` to what ``a`` chose, ``a | b`` joins their choices, and ``~a``
    chooses what ``a`` left. A size is a number, a range ``(lower, upper)`` or a sampler.

    Attributes:
        by_channel: Whether the rule needs a context set for each channel.
    """

    by_channel = False

    @abstractmethod
    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        """Returns a part of ``available``, in its shape.

        Args:
            x: Each coordinate of the points. They broadcast against ``available``.
            available: Booleans ``(b, s, *n)``, for ``s`` context sets.
        """

    def __and__(self, other: "Split") -> "Split":
        return _Then(self, other)

    def __or__(self, other: "Split") -> "Split":
        return _Union(self, other)

    def __invert__(self) -> "Split":
        return _Rest(self)


class Random(Split):
    """Chooses points uniformly, and at most all that there are.

    Args:
        size: A count if made of integers, as in ``(0, 50)``, or else a fraction of the
            available points, as in ``(0.0, 0.3)``.
    """

    def __init__(self, size: Any) -> None:
        self.counted = samplers.is_count(size)
        self.size = (samplers.counts if self.counted else _fractions)("size", size)

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        flat = available.reshape(*available.shape[:2], -1)
        size = self.size.sample(rng, *flat.shape[:2], 1)
        size = size if self.counted else np.rint(size * flat.sum(-1, keepdims=True))
        order = np.argsort(rng.random(flat.shape) + ~flat, axis=-1)
        chosen = np.empty_like(flat)
        np.put_along_axis(chosen, order, np.arange(flat.shape[-1]) < size, axis=-1)
        return available & chosen.reshape(available.shape)


class Gaps(Split):
    """Chooses all but some intervals, or boxes, which may overlap.

    Args:
        width: Each side of a gap, as a fraction of the task's extent.
        count: The number of gaps.
    """

    def __init__(self, width: Any = (0.1, 0.3), count: Any = 1) -> None:
        self.width, self.count = _fractions("width", width), samplers.counts("count", count)

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        shape, positions = _for_each_task(available), [_position(axis) for axis in x]
        count = self.count.sample(rng, *shape)
        for i in range(count.max()):
            inside = i < count
            for position in positions:
                width = self.width.sample(rng, *shape)
                start = rng.random(shape) * (1 - width)
                inside = inside & (start <= position) & (position < start + width)
            available = available & ~inside
        return available


class Forecast(Split):
    """Chooses the past.

    Args:
        horizon: The future, as a fraction of the task's extent.
        axis: The coordinate that is time.
    """

    def __init__(self, horizon: Any = (0.1, 0.5), axis: int = 0) -> None:
        self.horizon, self.axis = _fractions("horizon", horizon), arguments.count("axis", axis, 0)

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        horizon = self.horizon.sample(rng, *_for_each_task(available))
        return available & (_position(_coordinate(x, self.axis)) < 1 - horizon)


class Half(Split):
    """Chooses the lower or the upper half along a coordinate, by default along any."""

    def __init__(self, axis: int | None = None) -> None:
        self.axis = None if axis is None else arguments.count("axis", axis, 0)

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        shape = _for_each_task(available)
        axes = x if self.axis is None else [_coordinate(x, self.axis)]
        lower = np.choose(rng.integers(len(axes), size=shape), [_position(a) < 0.5 for a in axes])
        return available & (lower == (rng.random(shape) < 0.5))


class Subsample(Split):
    """Chooses every ``factor``-th point along each axis of the values, for super-resolution."""

    def __init__(self, factor: int) -> None:
        self.factor = arguments.count("factor", factor)

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        chosen = np.zeros(available.shape[2:], bool)
        chosen[(slice(None, None, self.factor),) * chosen.ndim] = True
        return available & chosen


class HideChannels(Split):
    """Chooses all but the channels with these indices, or by default all but a random one."""

    by_channel = True

    def __init__(self, *channels: int) -> None:
        self.channels = [arguments.count("channels", channel, 0) for channel in channels]

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        count, shape = available.shape[1], _for_each_task(available)
        if max(self.channels, default=0) >= count:
            raise ValueError(f"channels is {self.channels}, but y has {count} channels.")
        index = np.arange(count).reshape(count, *shape[2:])
        if self.channels:
            return available & ~np.isin(index, self.channels)
        return available & (index != rng.integers(count, size=shape))


class _Compound(Split):
    def __init__(self, *splits: Split) -> None:
        if not splits:
            raise TypeError("splits is empty.")
        self.splits = [checked("Each of splits", split) for split in splits]
        self.by_channel = any(split.by_channel for split in splits)


class OneOf(_Compound):
    """Applies one of several ``splits`` to each task, chosen uniformly."""

    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        which = rng.integers(len(self.splits), size=len(available))
        choices = np.stack([split(rng, x, available) for split in self.splits])
        return choices[which, np.arange(len(available))]


class _Then(_Compound):
    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        return self.splits[1](rng, x, self.splits[0](rng, x, available))


class _Union(_Compound):
    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        return self.splits[0](rng, x, available) | self.splits[1](rng, x, available)


class _Rest(_Compound):
    def __call__(self, rng: np.random.Generator, x: Sequence[Array], available: Array) -> Array:
        return available & ~self.splits[0](rng, x, available)


def checked(name: str, split: Any) -> Split:
    """Checks that an argument is a split."""
    if not isinstance(split, Split):
        raise TypeError(f"{name} must be a Split, such as Random((0, 50)), not {split!r}.")
    return split


def _fractions(name: str, value: Any) -> samplers.Sampler:
    sampler = samplers.reals(name, value)
    if isinstance(sampler, samplers.UniformContinuous) and not (
        len(sampler.lowers) == 1 and sampler.lowers[0] >= 0 and sampler.uppers[0] <= 1
    ):
        raise ValueError(f"{name} is a fraction, so it must lie in [0, 1], but is {value!r}.")
    return sampler


def _for_each_task(available: Array) -> tuple[int, ...]:
    return (len(available), *[1] * (available.ndim - 1))


def _coordinate(x: Sequence[Array], axis: int) -> Array:
    if axis >= len(x):
        raise ValueError(f"axis is {axis}, but x has {len(x)} coordinates.")
    return x[axis]


def _position(coordinate: Array) -> Array:
    """Maps each task's extent onto [0, 1), so that half-open intervals can hold every point."""
    axes = tuple(range(1, coordinate.ndim))
    offset = coordinate - coordinate.min(axes, keepdims=True)
    extent = offset.max(axes, keepdims=True)
    return np.minimum(offset / np.where(extent > 0, extent, 1), np.nextafter(1, 0))
