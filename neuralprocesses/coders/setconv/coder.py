"""The set convolution as a coder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import lab as B
import numpy as np

from ... import ops
from ...inputs import arguments
from ...inputs.call import current_call
from ...inputs.extent import alike, all_known
from ...inputs.layout import channel_axis, coordinates, is_grid
from ...inputs.masked import Masked
from ...module import Module, Parameter, code
from ...networks.field import Field
from ...networks.patches import Near
from ...networks.window import Box, Window
from ...ops import Array
from ..lattice import NEEDS_TARGETS, TOLERANCE, Lattice
from ..rules import cells_read
from . import dense, windowed
from .axis import Axis, reach

OFF_LATTICE_TOLERANCE = 1e-18
"""Off a lattice a cut-off saves no work, so it only has to keep `exp` fast."""
SLACK = 1.25
"""The growth of a traced length scale for which one window around a point will do."""


class SetConv(Module):
    r"""Moves an encoding to the target inputs with a Gaussian kernel.

    The output at :math:`x` is :math:`\sum_i z_i \exp(-|x - x_i|^2 / (2 s^2))`, over the
    points that are not masked. Either side may be scattered or a grid. Onto or from a
    lattice, the cost is linear in the number of points, at any scale :math:`s`.

    Args:
        scale: The initial length scale :math:`s`. The parameter is its logarithm.
        dtype: Type of the parameter.
        learnable: Whether the scale is a parameter.

    References:
        Gordon et al. (2020), Convolutional Conditional Neural Processes.
    """

    _shown = ("scale", "learnable")
    reach = staticmethod(reach)

    def __init__(self, scale: float, dtype: Any = None, learnable: bool = True) -> None:
        super().__init__()
        self.scale = arguments.positive("scale", scale)
        self.learnable = bool(learnable)
        if learnable:
            self.log_scale: Array = Parameter((), centre=math.log(self.scale), dtype=dtype)

    @property
    def _geometry(self) -> tuple[str, ...]:
        return () if self.learnable else ("scale",)

    def current_scale(self) -> Array:
        """Returns the length scale as a constant: in NumPy, unless it is being traced."""
        if not self.learnable:
            return np.array(self.scale)
        value = current_call().known(self.log_scale)
        if value is None:
            return B.exp(ops.stop_gradient(self.log_scale))
        if not math.isfinite(value):
            raise ValueError(
                f"The length scale of a SetConv is {np.exp(value)}: training has diverged."
            )
        return np.asarray(np.exp(value, dtype=float))

    def largest_scale(self, headroom: float, traced: bool = False) -> float:
        """Returns the length scale or, if it is or will be traced, a bound on it."""
        scale = self.current_scale()
        if not self.learnable or (isinstance(scale, np.ndarray) and not traced):
            return float(scale)
        return headroom * self.scale

    def radius(self, headroom: float) -> float:
        """Returns how far from a target a lattice is read, at the :meth:`largest_scale`."""
        return self.largest_scale(headroom) * reach(TOLERANCE)

    def fits(self, headroom: float) -> Array:
        """Tells whether :meth:`largest_scale` is a true bound, or ``None`` if that is certain."""
        scale = self.current_scale()
        return None if all_known(scale) else scale <= headroom * self.scale


def growth(coders: Sequence[Module]) -> float:
    """Finds the largest factor by which a length scale among some coders has grown."""
    return max((c.largest_scale(1) / c.scale for c in coders if isinstance(c, SetConv)), default=1)


class _Pairing:
    """Sets points against axes for one set convolution, with one flat batch axis."""

    def __init__(self, coder: SetConv, like: Array, batch: tuple[int, ...]) -> None:
        self.coder, self.batch = coder, batch
        if coder.learnable:
            self.precision = ops.match(like, B.exp(-2 * coder.log_scale))
        else:
            self.precision = ops.full(like, (), coder.scale**-2)

    def flat(self, x: Array) -> Array:
        return ops.flatten(ops.broadcast_to(x, (*self.batch, x.shape[-1])), 0, -1)

    def off_lattice(self, points: Array, nodes: Array) -> Axis:
        points, nodes = alike([self.flat(points), self.flat(nodes)])
        return Axis(points, nodes, -0.5 * self.precision, nodes.shape[-1], OFF_LATTICE_TOLERANCE)

    def on_lattice(self, x: Array, lattice: Lattice, i: int, box: Box, tolerance: float) -> Axis:
        cell, fraction = lattice.locate(x, i, box)
        scale, blocks = self.coder.current_scale(), None
        if all_known(scale):
            scale = largest = float(scale)
        else:
            scale, largest = ops.match(self.precision, scale), SLACK * self.coder.scale
            blocks = ops.cast(ops.clip(B.ceil(scale / largest), 1, None), "int32")
        density = lattice.density[i]
        return Axis(
            self.flat(cell),
            None,
            self.precision * (-0.5 / density**2),
            box.shape[i],
            tolerance,
            fraction=self.flat(ops.match(self.precision, fraction)),
            radius=scale * (reach(tolerance) * density),
            width=math.ceil(2 * largest * reach(tolerance) * density),
            blocks=blocks,
        )


@dataclass(frozen=True, eq=False)
class _Sum(ops.Structure):
    """The encoding of the context so far. More points may need a larger window."""

    z: Array
    window: Window = field(metadata=ops.STATIC)


@code.dispatch
def _code_set_conv(coder: SetConv, xz: Any, z: Any, x: Any) -> Any:
    if x is None:
        raise ValueError(NEEDS_TARGETS)
    if isinstance(xz, Lattice) and isinstance(x, Lattice):
        x = x.widened()
    if xz is None:
        raise ValueError("A SetConv needs an encoding at inputs, but got a global one.")
    if isinstance(xz, Lattice) and xz.near:
        return x, _from_patches(coder, xz, z, x, xz.near)
    if isinstance(z, Masked):
        z = B.where(ops.convert(z.y, z.mask, "bool"), z.y, 0)
    axis = channel_axis(xz)
    ends = [[e.origin] if isinstance(e, Lattice) else coordinates(e) for e in (xz, x)]
    batch = ops.broadcast_shapes(ops.shape(z)[:axis], *(ops.shape(a)[:-1] for e in ends for a in e))
    z = ops.broadcast_to(z, (*batch, *z.shape[axis:]))
    pairing = _Pairing(coder, z, batch)
    sources, targets = ends

    if isinstance(xz, Lattice):
        box = cells_read(coder, xz, x, None)
        if len(xz) > 1 and not is_grid(x) and xz.window.box.holds(box):
            box = xz.window.box  # A slice would have to be copied.
        values = _guard(Field.pack(z, xz.window).take(box), coder, xz, x)
        targets = coordinates(x) if isinstance(x, Lattice) else targets
        axes = [pairing.on_lattice(t, xz, i, box, TOLERANCE) for i, t in _each(targets, xz)]
    else:
        values = ops.flatten(ops.move_axis(z, axis, -1), 0, axis)
        if isinstance(x, Lattice):
            box = x.window.box
            axes = [pairing.on_lattice(s, x, i, box, x.tolerance) for i, s in _each(sources, x)]
        else:
            pairs = [(s, targets[i]) for i, s in _each(sources, targets)]
            axes = [pairing.off_lattice(*(p if is_grid(x) else p[::-1])) for p in pairs]

    onto = is_grid(x) and not isinstance(xz, Lattice)
    if is_grid(xz) and is_grid(x):
        values = _along_each_axis(axes, values, onto)
    elif is_grid(xz) or is_grid(x):
        values = _transfer(axes, values, onto)
    else:
        values = dense.between_points(axes, values)
    values = ops.reshape(values, (*batch, *values.shape[1:]))
    values = ops.move_axis(values, -1, len(batch))
    if not (onto and isinstance(x, Lattice)):
        return x, values

    def add(old: _Sum, new: _Sum) -> _Sum:
        return _Sum(x.with_window(old.window).move(old.z, new.window) + new.z, new.window)

    return x, current_call().total(_Sum(values, x.window), add).z


def _guard(z: Array, coder: SetConv, xz: Lattice, x: Any) -> Array:
    """Returns ``z``, but fails if traced targets need cells that were not computed."""
    scale, extent = coder.current_scale(), current_call().extent(x)
    if xz.window.domain or all_known(scale, extent.lower, xz.origin):
        return z
    return xz.guard(z, extent, scale * reach(TOLERANCE), cells_read(coder, xz, x, None))


def _from_patches(coder: SetConv, xz: Lattice, z: Array, x: Array, near: Near) -> Array:
    """Reads each target off its own patch."""
    batch, anchors = near.batch, near.targets.anchors
    pairing, box = _Pairing(coder, z, batch), xz.window.box
    axes = []
    for i, targets in enumerate(coordinates(x)):
        axis = pairing.on_lattice(targets, xz, i, box, TOLERANCE)
        lone = (ops.flatten(a, 0)[:, None] for a in (axis.points - anchors[..., i], axis.fraction))
        axes.append(replace(axis, points=next(lone), fraction=next(lone)))
    values = _guard(dense.from_grid(axes, Field.pack(z, xz.window).z), coder, xz, x)
    return ops.transpose(ops.reshape(values, (*batch, anchors.shape[1], values.shape[-1])))


def _each(coordinates: Sequence[Array], other: Any) -> Any:
    if len(coordinates) != len(other):
        raise ValueError(
            f"A SetConv got inputs with {len(coordinates)} and with {len(other)} coordinates."
        )
    return enumerate(coordinates)


def _transfer(axes: Sequence[Axis], values: Array, onto: bool) -> Array:
    """Moves values onto a grid or off it, in the way that costs least."""
    if axes[0].points.shape[1] == 0:
        # TensorFlow's graph optimiser crashes on some products of empty arrays.
        sizes = [axis.size for axis in axes] if onto else [0]
        nothing = B.sum(ops.flatten(values, 0)[:0]) * axes[0].sharpness  # It keeps the gradients.
        return ops.broadcast_to(nothing, (values.shape[0], *sizes, values.shape[-1]))
    width = values.shape[-1]
    near = axes[0].width is not None and windowed.cost(axes, width, onto) < dense.cost(axes, width)
    method: Any = windowed if near else dense
    return method.to_grid(axes, values) if onto else method.from_grid(axes, values)


def _along_each_axis(axes: Sequence[Axis], values: Array, onto: bool) -> Array:
    """Moves values from one grid to another, with the other axes as channels."""
    for i, axis in enumerate(axes, 1):
        lines = ops.move_axis(values, i, 1)
        moved = _transfer([axis], ops.flatten(lines, 2), onto)
        values = ops.move_axis(ops.reshape(moved, (*moved.shape[:2], *lines.shape[2:])), 1, i)
    return values


@cells_read.dispatch
def _cells_read_by_set_conv(coder: SetConv, xz: Any, x: Any, wanted: Any) -> Any:
    if isinstance(x, Lattice) and x.origin is xz.origin:
        cells = x.widened().window.box
    else:
        cells = xz.cells(current_call().extent(x)) or xz.data.grow(_overhang(x, xz))
    radius = coder.radius(xz.headroom)
    box = cells.grow(xz.radius_in_cells(radius))
    if isinstance(x, Lattice) and not xz.window.period and not all_known(xz.origin):
        return box.clamp(xz.window.box)  # The guard tells if that is too little.
    return box.clamp(xz.window.domain) if xz.window.domain else box


def _overhang(x: Any, lattice: Lattice) -> list[int]:
    """Bounds the number of cells by which another lattice's window extends beyond the data."""
    if not isinstance(x, Lattice):
        return [0] * len(lattice)
    sizes = zip(x.window.box.shape, x.data.shape, x.density, lattice.density, strict=True)
    return [math.ceil(((n - m) / 2 + x.multiple + 1) * own / other) for n, m, other, own in sizes]
