"""The choice of a window on the lattice."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.call import Call
from ..inputs.extent import Extent
from ..module import Apply, Module
from ..networks.window import Box, Window
from ..ops import Array
from .lattice import Lattice, cells_between

HEADROOM = 3.0
"""The growth of a length scale that ``span`` and ``bounds`` leave room for."""


class Discretisation(Module):
    """The regular grid of a :class:`FunctionalCoder`.

    By default it is an infinite lattice, the multiples of ``1 / points_per_unit``, of
    which each call computes a window. No prediction depends on the window.

    Args:
        points_per_unit: Density of the grid, for all axes or for each.
        multiple: A multiple of the total stride of the networks that follow.
        margin: Least distance between the data and the edge of the window.
        dim: Number of axes. By default, that of the inputs.
        boundary: ``"lattice"``, or ``"box"`` for a finite grid that is centred on all
            data in the call and padded with zeros. Its size is a multiple of ``multiple``.
            By default it is the lattice, until weights that were trained in a box are loaded.
        span: For compiled functions, the largest width of the inputs of one task, for
            all axes or for each. The window follows the data.
        bounds: For compiled functions, ``(lower, upper)`` around all inputs, for all
            axes or for each. For a box, they fix the border also without compilation.
        max_cells: Most cells that a call may use, over all its tasks.
    """

    _shown = ("points_per_unit", "multiple", "margin", "boundary", "span", "bounds")

    def __init__(
        self,
        points_per_unit: float | Sequence[float],
        multiple: int = 1,
        margin: float = 0.1,
        dim: int | None = None,
        boundary: str | None = None,
        span: float | Sequence[float] | None = None,
        bounds: Any = None,
        max_cells: int = 2**25,
    ) -> None:
        super().__init__()
        self.dim = None if dim is None else arguments.count("dim", dim)
        self.points_per_unit = self._lengths("points_per_unit", points_per_unit)
        self.multiple = arguments.count("multiple", multiple)
        self.margin = arguments.positive("margin", margin, or_zero=True)
        if boundary is None:
            boundary, self._left_open = "lattice", ("boundary", "multiple")
        self.boundary = arguments.choice("boundary", boundary, ("lattice", "box"))
        self.span = None if span is None else self._lengths("span", span)
        self.bounds = None if bounds is None else _read_bounds(bounds, self.dim)
        self.max_cells = arguments.count("max_cells", max_cells)
        if span is not None and bounds is not None:
            raise ValueError("Give span or bounds, not both.")

    @property
    def _geometry(self) -> tuple[str, ...]:
        border = ("multiple", "margin", "bounds") if self.boundary == "box" else ()
        return ("points_per_unit", "boundary", *border)

    @property
    def centred(self) -> bool:
        """Whether this is a box that follows all inputs of a call, also the masked ones."""
        return self.boundary == "box" and self.bounds is None

    def _lengths(self, name: str, value: Any) -> Any:
        if arguments.is_sequence(value):
            return arguments.each(name, value, arguments.positive, self.dim, "axes")
        return arguments.positive(name, value)

    def density(self, dim: int) -> tuple[float, ...]:
        """Returns the number of points for each unit, for each axis of the inputs."""
        if self.dim not in (None, dim):
            raise ValueError(f"The inputs have {dim} coordinates, but dim is {self.dim}.")
        return arguments.each(
            "points_per_unit", self.points_per_unit, arguments.positive, dim, "axes"
        )

    def cover(
        self, extent: Extent, radius: float, like: Array, call: Call, reusable: bool = False
    ) -> Lattice:
        """Chooses a window.

        Args:
            extent: Where the context and the targets lie.
            radius: How far the encoding of a point reaches.
            like: A scalar with the model's framework and device.
            call: The call, whose ``span`` or ``bounds`` take the place of our own.
            reusable: Round the window up, so that similar batches get the same size.
        """
        dim = extent.lower.shape[-1]
        density = np.array(self.density(dim))
        own = call.span is None and call.bounds is None
        span, bounds = (self.span, self.bounds) if own else (call.span, call.bounds)
        known = isinstance(extent.lower, np.ndarray)
        if bounds is not None and (self.boundary == "box" or not known):
            lower, upper, _ = extent_of(bounds, dim)
        elif known:
            lower, upper = extent.lower, extent.upper
        elif span is None or self.boundary == "box":
            raise ValueError(_NO_STATIC_SIZE[self.boundary])

        origin: Array
        if self.boundary == "box":
            dtype = extent.dtype if bounds is None else "float64"
            origin, data = self._centre_box(lower, upper, density, dtype)
            origin = call.origins.setdefault((*density.tolist(), *origin.tolist(), data), origin)
            window = Window(data, domain=data)
        else:
            # Like lattices of one call share an origin, so that their encodings can be joined.
            key = (*density.tolist(), self.multiple, known, span is None, bounds is None)
            if known or bounds is not None:
                lower, upper = lower * density, upper * density
                origin = call.origins.setdefault(key, self._stack(lower, upper))
                data = cells_between(lower - origin, upper - origin, [0] * dim)
            else:
                widths = arguments.each("span", span, arguments.positive, dim, "axes")
                origin, data = self._follow(extent, np.array(widths), density)
                origin = call.origins.setdefault((*key, widths), origin)
            data = _round_out(data) if reusable else data
            halo = np.ceil(max(self.margin, radius) * density).astype(int)
            box = data.grow(halo.tolist())
            if isinstance(call.decoder, Apply):  # A function may take it through strides by hand.
                box = _round_to(box, [self.multiple] * dim)
            window = Window(box, period=1)
        self._check_size(window.box, ops.shape(extent.lower)[:-1], density)
        spacing = tuple(density.tolist())
        return Lattice(origin, like, spacing, self.multiple, window, data, HEADROOM)

    def reuse(self, grid: Any, extent: Extent, like: Array) -> Lattice:
        """Checks that a precomputed grid is one of ours, for these tasks."""
        if not isinstance(grid, Lattice):
            raise TypeError(f"grid must come from model.grid(...), but is {grid!r}.")
        *batch, dim = ops.shape(extent.lower)
        boundary = "box" if grid.window.domain else "lattice"
        ours = (self.density(dim), self.multiple, self.boundary)
        if (grid.density, grid.multiple, boundary) != ours:
            raise ValueError(f"grid is {grid!r}, which is for another model than {self!r}.")
        if ops.shape(grid.origin)[:-1] not in ((), tuple(batch)):
            raise ValueError(
                f"grid is for a batch of shape {ops.shape(grid.origin)[:-1]}, but the "
                f"data has batch shape {tuple(batch)}."
            )
        return replace(grid, like=like)

    def _stack(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Finds origins that move the tasks on top of each other, as far as the strides allow."""
        occupied = lower <= upper
        middle = np.add(lower, upper, where=occupied, out=np.zeros(lower.shape))
        middle /= 2 * self.multiple
        middles = middle[occupied[..., 0]]
        shared = middles[0] if len(middles) else np.zeros(lower.shape[-1])
        return (np.rint(middle - shared) + np.rint(shared)) * self.multiple

    def _follow(self, extent: Extent, span: np.ndarray, density: np.ndarray) -> tuple[Array, Box]:
        """Centres a window of a static size on each task."""
        size = np.ceil(span * density) + self.multiple + 1
        occupied = extent.lower <= extent.upper
        middle = B.where(occupied, extent.lower / 2 + extent.upper / 2, 0)
        start = middle * ops.match(middle, density) - ops.match(middle, (size - 1) / 2)
        origin = B.round(start / self.multiple) * self.multiple
        return origin, Box.of([int(n) for n in size])

    def _centre_box(
        self, lower: np.ndarray, upper: np.ndarray, density: np.ndarray, dtype: str
    ) -> tuple[np.ndarray, Box]:
        lower = lower.reshape(-1, len(density)).min(axis=0, initial=np.inf)
        upper = upper.reshape(-1, len(density)).max(axis=0, initial=-np.inf)
        lower, upper = (np.where(lower <= upper, end, 0) for end in (lower, upper))
        # Data on round numbers often puts both roundings on a tie. With these steps, in this
        # type, the ties fall as in neuralprocesses 0.2.7, whose weights depend on them.
        lower, upper, cell = (a.astype(dtype) for a in (lower, upper, 1 / density))
        lower, upper = lower - self.margin - cell, upper + self.margin + cell
        needed = (upper - lower) / cell + 1
        size = np.ceil(needed / self.multiple) * self.multiple
        origin = np.round((lower - (size - needed) * cell / 2) / cell)
        return origin.astype(float), Box.of([int(n) for n in size])

    def _check_size(self, box: Box, batch: tuple[int, ...], density: np.ndarray) -> None:
        cells = math.prod(batch) * math.prod(box.shape)
        if cells > self.max_cells:
            shape = " x ".join(f"{n:,}" for n in box.shape)
            widths = " x ".join(f"{n / d:.4g}" for n, d in zip(box.shape, density, strict=True))
            raise ValueError(
                f"The grid would have {cells:,} cells ({shape} for each of "
                f"{math.prod(batch)} tasks), but max_cells is {self.max_cells:,}. It spans "
                f"{widths} units at points_per_unit={self.points_per_unit}. Rescale the "
                "inputs, lower points_per_unit, use fewer tasks, or raise max_cells."
            )


_NO_STATIC_SIZE = {
    "lattice": "In a compiled function the grid needs a static size. Pass span= (the "
    "largest width of a task's inputs), bounds=(lower, upper), or a precomputed "
    "grid=model.grid(xc, yc, xt).",
    "box": "In a compiled function the grid needs a static size. A box cannot follow "
    "the data with span=: pass bounds=(lower, upper), or grid=model.grid(xc, yc, xt).",
}


def extent_of(bounds: Any, dim: int) -> Extent:
    """Reads the argument ``bounds``."""
    ends = np.broadcast_to(_read_bounds(bounds, dim), (dim, 2))
    return Extent(ends[:, 0], ends[:, 1], "float64")


def _read_bounds(bounds: Any, dim: int | None) -> tuple[tuple[float, float], ...]:
    ends = np.atleast_2d(np.asarray(bounds, float))
    fits = ends.shape[1:] == (2,) and (dim is None or len(ends) in (1, dim))
    if not (fits and np.isfinite(ends).all() and (ends[:, 0] < ends[:, 1]).all()):
        raise ValueError(
            f"bounds must be (lower, upper), or such a pair for each axis, not {bounds!r}."
        )
    return tuple((lower, upper) for lower, upper in ends.tolist())


def _round_out(box: Box) -> Box:
    """Widens a box to one of few sizes, by at most a quarter unless it is small."""
    return _round_to(box, [max(16, 2 ** (n.bit_length() - 4)) for n in box.shape])


def _round_to(box: Box, steps: Sequence[int]) -> Box:
    return Box(
        tuple(a // step * step for a, step in zip(box.start, steps, strict=True)),
        tuple(-(-b // step) * step for b, step in zip(box.stop, steps, strict=True)),
    )
