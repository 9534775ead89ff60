"""A window on the regular grid on which a convolutional model works."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import lab as B
import numpy as np

from .. import ops
from ..inputs.extent import Extent, alike, all_known
from ..networks.field import Field
from ..networks.patches import Near
from ..networks.window import Box, Window
from ..ops import STATIC, Array

TOLERANCE = 1e-7
"""The weight below which a set convolution on a lattice is cut off, by default."""
NEEDS_TARGETS = (
    "A convolutional model predicts at inputs, but xt is None. For one output for a whole "
    "set, use construct_gnp, construct_agnp or construct_tnp."
)
OUTGROWN = (
    "The length scale of a SetConv has grown beyond what the static grid has room for. "
    "Give a larger headroom=, or a grid= for these weights."
)
STEPS = 8, 4, 2
"""The number of cells to which windows are rounded, in one, two and three dimensions."""


@dataclass(frozen=True, eq=False)
class Context(ops.Structure):
    """Scattered inputs, beyond a radius of which an encoding is constant.

    Attributes:
        scales_fit: For each length scale that is traced, whether the radius is enough for it.
    """

    inputs: tuple[Array, ...]
    scales_fit: tuple[Array, ...]
    radius: float = field(metadata=STATIC)


@dataclass(frozen=True, eq=False, repr=False)
class Lattice(ops.Structure):
    """The inputs of an encoding on a lattice. It reads like a tuple of axes.

    In task ``b``, cell ``i`` of an axis lies at ``(origin[b] + i) / density``. All tasks
    share one window of cells, and each has its own origin.

    Attributes:
        origin: Whole numbers ``(*b, dim_x)``, in NumPy if known.
        like: A scalar with the model's framework and device.
        density: Cells for each unit of the inputs, for each axis.
        multiple: A number that divides every origin, so that strides keep their phase.
        window: The cells that the encoding has, and how it continues beyond them.
        data: Cells that hold all points, also when the points are being traced.
        headroom: The factor by which a traced length scale may exceed its initial value.
        tolerance: The weight below which a set convolution onto the lattice is cut off.
        wanted: The cells that will be read of the next coder's output, if known.
        context: Where the encoding varies, if known.
        near: Going into a network, the patches to compute. Coming out, it says that the encoding
            has them on its last batch axis, with the window counted from each one's anchor.
    """

    origin: Array
    like: Array
    density: tuple[float, ...] = field(metadata=STATIC)
    multiple: int = field(metadata=STATIC)
    window: Window = field(metadata=STATIC)
    data: Box = field(metadata=STATIC)
    headroom: float = field(metadata=STATIC)
    tolerance: float = field(default=TOLERANCE, metadata=STATIC)
    wanted: Box | None = field(default=None, metadata=STATIC)
    context: Context | None = None
    near: Near | None = None

    def __len__(self) -> int:
        return len(self.density)

    def __getitem__(self, axis: int) -> Array:
        start, size = self.window.box.start[axis], self.window.box.shape[axis]
        origin = ops.convert(self.like, self.origin, ops.widest_float(self.like))
        cells = origin[..., axis, None, None] + (start + ops.arange(origin, size))
        return cells / self.density[axis]

    def __iter__(self) -> Iterator[Array]:
        return (self[axis] for axis in range(len(self)))

    def __repr__(self) -> str:
        return f"<Lattice: cells={self.window.box.shape}, points_per_unit={self.density}>"

    @property
    def extent(self) -> Extent | None:
        """The ends of the window in units of the inputs, unless the origin is being traced."""
        if not all_known(self.origin):
            return None
        start, stop = self.window.box
        return Extent(
            (self.origin + start) / self.density, (self.origin + stop - 1) / self.density, "float64"
        )

    def with_window(self, window: Window) -> "Lattice":
        """Returns another window on the same lattice."""
        return replace(self, window=window, wanted=None, context=None)

    def move(self, z: Array, window: Window) -> Array:
        """Brings an encoding on this lattice to another window."""
        if self.window.box == window.box:
            return z
        return Field.pack(z, self.window).crop(window).unpack(z.shape[: -1 - len(self)])

    def widened(self) -> "Lattice":
        """Adds the wanted cells, for an encoding of which nothing is known beyond its window."""
        box, domain = self.window.box, self.window.domain
        box = box if domain or self.wanted is None else box.union(self.wanted)
        return self.with_window(Window(box, domain=domain))

    def confine(self, z: Array) -> tuple["Lattice", Array]:
        """Keeps the wanted cells, for an encoding that is about to vary beyond its window."""
        box, domain = self.wanted or self.window.box, self.window.domain
        window = Window(box.clamp(domain) if domain else box, domain=domain)
        return self.with_window(window), self.move(z, window)

    def locate(self, x: Array, axis: int, box: Box) -> tuple[Array, Array]:
        """Splits coordinates ``(*b, n)`` into a cell of a box and a fraction of a cell.

        The origin comes off the whole part alone, and in the inputs' own precision. So
        the fraction is the same in every window, however far away its origin is.
        """
        x, origin = alike([x, self.origin[..., axis, None] + box.start[axis]])
        position = x * self.density[axis]
        whole = B.floor(position)
        cell = ops.clip(whole - origin, -(2.0**29), 2.0**29)  # Masked points lie anywhere.
        return ops.convert(self.like, cell, "int32"), position - whole

    def _ends(self, extent: Extent, radius: Array = 0.0) -> tuple[Array, Array]:
        """Returns the ends of an extent in cells, after widening it by a radius."""
        arrays = [extent.lower, extent.upper, self.origin, np.array(self.density)]
        lower, upper, origin, density, radius = alike([*arrays, _as_array(radius)])
        radius = radius * density
        return lower * density - origin - radius, upper * density - origin + radius

    def cells(self, extent: Extent) -> Box | None:
        """Returns the cells around an extent, or ``None`` if it is being traced."""
        if not all_known(extent.lower, self.origin):
            return None
        return cells_between(*self._ends(extent), self.data.start)

    def radius_in_cells(self, radius: float) -> list[int]:
        """Converts a distance to whole cells, for each axis."""
        return [math.ceil(radius * density) for density in self.density]

    def box_within(self, radius: float) -> Box:
        """Returns the cells within a distance of any point in cell 0."""
        cells = self.radius_in_cells(radius)
        return Box(tuple(1 - n for n in cells), tuple(1 + n for n in cells))

    def guard(self, z: Array, extent: Extent, radius: Array, box: Box) -> Array:
        """Returns ``z``, but fails unless all within a radius of an extent is in a box."""
        lower, upper = self._ends(extent, radius)
        inside = (lower >= ops.match(lower, box.start)) & (upper + 1 <= ops.match(upper, box.stop))
        return require(
            z,
            B.all(inside),
            "The inputs do not fit in the static grid, with the reach of the set "
            "convolutions around them. Give a larger span=, bounds= or headroom=, or a grid= for "
            "this data and these weights. Or an input is NaN where it is not masked.",
        )


def _as_array(value: Array) -> Array:
    return np.array(value) if isinstance(value, float) else value


def cells_between(lower: np.ndarray, upper: np.ndarray, empty: Sequence[int]) -> Box:
    """Returns the box around positions ``(*b, dim_x)``, or cell ``empty`` if none is finite."""
    low = lower.reshape(-1, len(empty)).min(axis=0, initial=np.inf).tolist()
    high = upper.reshape(-1, len(empty)).max(axis=0, initial=-np.inf).tolist()
    if math.inf in low:
        low = high = list(empty)
    # Each new shape makes a framework prepare or compile its kernels again.
    step = STEPS[min(len(empty), len(STEPS)) - 1]
    return Box(
        tuple(math.floor(end / step) * step for end in low),
        tuple(math.ceil(end / step) * step + 1 for end in high),
    )


def check_resolution(z: Array, extent: Extent, density: Sequence[float]) -> Array:
    """Returns ``z``, but refuses inputs so large that they are rounded by half a cell or more."""
    limit = ops.match(extent.lower, 1 / (2 * np.finfo(extent.dtype).eps * np.array(density)))
    return require(
        z,
        ~B.any((extent.lower < -limit) | (extent.upper > limit)),
        f"The inputs are so large that in {extent.dtype} neighbouring grid points cannot "
        "be told apart. Subtract an origin from them, or give them as float64. Without "
        "jax_enable_x64, jax.jit rounds its arguments to float32.",
    )


def require(z: Array, ok: Array, message: str) -> Array:
    """Returns ``z``, but fails unless ``ok``: at once, or when a compiled function runs."""
    value = ops.known(ok)
    if value is None:
        return ops.guard(z, ok, message)
    if not value:
        raise ValueError(message)
    return z
