"""The geometry of convolutions: which cells are computed, and what lies beyond them."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple


class Box(NamedTuple):
    """The cells from ``start`` up to ``stop`` along each axis."""

    start: tuple[int, ...]
    stop: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int]) -> "Box":
        """Makes the box of an array."""
        return cls((0,) * len(shape), tuple(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis."""
        return tuple(b - a for a, b in zip(*self, strict=True))

    def grow(self, by: int | Sequence[int]) -> "Box":
        """Adds cells on both sides of each axis."""
        widths = (by,) * len(self.start) if isinstance(by, int) else by
        return Box(
            tuple(a - w for a, w in zip(self.start, widths, strict=True)),
            tuple(b + w for b, w in zip(self.stop, widths, strict=True)),
        )

    def slackened(self, stride: int) -> "Box":
        """Adds the cells that make up for moving the box down by less than a stride."""
        return Box(self.start, tuple(b + stride - 1 for b in self.stop))

    def holds(self, other: "Box") -> bool:
        """Tells whether another box lies within this one."""
        return self.union(other) == self

    def union(self, other: "Box") -> "Box":
        """Returns the smallest box around two."""
        return Box(tuple(map(min, self.start, other.start)), tuple(map(max, self.stop, other.stop)))

    def clamp(self, outer: "Box", least: int = 1) -> "Box":
        """Returns the part in ``outer``, or else its nearest ``least`` cells."""
        ends = [
            (min(max(a, low), high - least), max(min(b, high), low + least))
            for a, b, low, high in zip(*self, *outer, strict=True)
        ]
        return Box(*zip(*ends, strict=True))


class Stencil(NamedTuple):
    """Says that output cell ``j`` reads the input cells ``i + first`` to ``i + last``,
    where ``i = (j * down + shift) // up``."""

    first: int
    last: int
    down: int = 1
    up: int = 1
    shift: int = 0

    def reads(self, box: Box) -> Box:
        """Returns the input cells that a box of outputs depends on."""

        def centre(j: int) -> int:
            return (j * self.down + self.shift) // self.up

        return Box(
            tuple(centre(j) + self.first for j in box.start),
            tuple(centre(j - 1) + self.last + 1 for j in box.stop),
        )

    def touches(self, box: Box) -> Box:
        """Returns the output cells that depend on a box of inputs."""

        def first_with_centre(i: int) -> int:
            return -((self.shift - i * self.up) // self.down)

        return Box(
            tuple(first_with_centre(i - self.last) for i in box.start),
            tuple(first_with_centre(i - self.first) for i in box.stop),
        )


class Window(NamedTuple):
    """A box of cells, and how the values in it continue outside.

    On an infinite lattice, the input of a network is constant far from the data. So is
    each layer on the way down, while a layer that upsamples makes a pattern that repeats.
    A window that ends in one period of that pattern therefore stands for the whole
    lattice, however small it is.

    Attributes:
        box: The cells.
        period: If given, this many outermost cells repeat for ever, on every side.
        domain: If given, all beyond this box is zero. With neither, it is unknown.
    """

    box: Box
    period: int | None = None
    domain: Box | None = None


@functools.lru_cache(maxsize=4096)
def reads(stencils: tuple[Stencil, ...], box: Box) -> Box:
    """Returns the input cells that a box depends on, through a sequence of layers."""
    for stencil in reversed(stencils):
        box = stencil.reads(box)
    return box


def touches(stencils: tuple[Stencil, ...], box: Box) -> Box:
    """Returns the output cells that depend on a box, through a sequence of layers."""
    for stencil in stencils:
        box = stencil.touches(box)
    return box


def covering(*paths: tuple[Stencil, ...]) -> tuple[Stencil, ...]:
    """Returns stencils that read all that any of several paths, of one resolution, reads."""
    phases = math.prod(s.up for path in paths for s in path)
    cells = [Box((j,), (j + 1,)) for j in range(phases)]
    widest = max(paths, key=lambda path: sum(reads(path, cell).shape[0] for cell in cells))
    pairs = [(reads(widest, cell), reads(path, cell)) for cell in cells for path in paths]
    first = min(other.start[0] - own.start[0] for own, other in pairs)
    last = max(other.stop[0] - own.stop[0] for own, other in pairs)
    return (Stencil(first, last), *widest) if first or last else widest


@functools.lru_cache(maxsize=256)
def total_stride(stencils: tuple[Stencil, ...]) -> int:
    """Returns the least shift of the input under which every layer keeps its phase."""
    spacings = itertools.accumulate((Fraction(s.down, s.up) for s in stencils), operator.mul)
    return math.lcm(*(spacing.numerator for spacing in spacings))


def coarsest(stencils: tuple[Stencil, ...]) -> int | None:
    """Returns the total stride of layers, or ``None`` if they end at another resolution."""
    kept = math.prod(s.down for s in stencils) == math.prod(s.up for s in stencils)
    return total_stride(stencils) if kept else None


@functools.lru_cache(maxsize=4096)
def plan(stencils: tuple[Stencil, ...], window: Window, wanted: Box | None) -> Window:
    """Returns the cells that a sequence of layers has to compute.

    Args:
        stencils: The layers.
        window: The window of their input.
        wanted: The output cells that will be read. ``None`` stands for all.
    """
    if domain := window.domain:
        for s in stencils if coarsest(stencils) is None else ():
            domain = Box.of([-(-n * s.up // s.down) for n in domain.stop])
        return Window(wanted.clamp(domain) if wanted else domain, domain=domain)
    if period := window.period:
        varying = window.box.grow(-period)
        for s in stencils:
            varying = s.touches(varying)
            period = math.lcm(period, s.down) // s.down * s.up
        box = varying.union(Box(varying.start, varying.start)).grow(period)
        return Window(wanted.clamp(box, period) if wanted else box, period)
    if wanted is None:  # All the cells that do not depend on the unknown ones outside.
        wanted = window.box
        for s in stencils:
            wanted = Box(*s.touches(Box(wanted.stop, wanted.start))[::-1])
        if min(wanted.shape) < 1:
            raise ValueError(
                f"A network needs more than the {window.box.shape} cells that are known of its "
                "input. Give the Discretisation a larger margin."
            )
    return Window(wanted)
