"""Encodings that are functions on a lattice."""

import functools
import math
from dataclasses import replace
from typing import Any

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.aggregate import end_to_end
from ..inputs.call import current_call
from ..inputs.extent import alike, all_known, hull
from ..inputs.layout import is_grid
from ..inputs.masked import Masked
from ..module import Module, as_module, code, walk
from ..networks.field import GridModule
from ..ops import Array
from .density import DivideByDensity
from .discretisation import HEADROOM, Discretisation
from .lattice import NEEDS_TARGETS, TOLERANCE, Context, Lattice, check_resolution
from .rules import STRUCTURAL, cells_read, leaves
from .setconv import SetConv

CUT_OFF = 1e-5
"""The weight at which a set convolution is cut off, over the ``epsilon`` of a division."""


class FunctionalCoder(Module):
    """Runs a coder with a grid in place of the targets, so that it encodes a function.

    Args:
        disc: Chooses the grid, around the context and the targets.
        coder: Brings the context to the grid, usually with a :class:`SetConv`.
        around: ``"all"``, or ``"targets"`` for a fine grid under a far wider context. Nothing
            is then known beyond the margin, which must hold all that later coders read.
        target: In place of ``around``, a function of ``xc, xt`` that returns both, or ``xt``.

    References:
        Gordon et al. (2020), Convolutional Conditional Neural Processes.
    """

    _shown = ("disc", "coder")

    def __init__(
        self, disc: Discretisation, coder: Any, around: Any = "all", target: Any = None
    ) -> None:
        super().__init__()
        if callable(choose := target or around):
            chosen = choose("xc", "xt")
            names = {chosen} if isinstance(chosen, str) else set(chosen)
            around = "all" if "xc" in names else "targets"
            if names - {"xc"} != {"xt"}:
                raise ValueError("target must return (xc, xt) or (xt,), as it gets them.")
        self.target = None  # So a saved model has only `around`, which says the same.
        if not isinstance(disc, Discretisation):
            raise TypeError(f"disc must be a Discretisation, not {disc!r}.")
        self.disc = disc
        self.coder = as_module(coder)
        self.around = arguments.choice("around", around, ("all", "targets"))

    def lattice(
        self, xz: Any, z: Any, x: Any, headroom: float | None = None
    ) -> tuple[Lattice, Any]:
        """Chooses the grid for a context and targets, and checks that they fit it.

        Args:
            xz: Inputs of the context.
            z: Values of the context.
            x: Targets.
            headroom: Make the grid for reuse in compiled functions, with room for length
                scales of up to this many times their initial values.

        Returns:
            The grid, and ``z``. In a compiled function, using this ``z`` runs the checks.
        """
        call = current_call()
        modules = walk(self.coder, skip=GridModule)
        set_convs = [m for m in modules if isinstance(m, SetConv)]
        epsilons = [m.epsilon for m in modules if isinstance(m, DivideByDensity)]
        tolerance = min(TOLERANCE, CUT_OFF * min(epsilons, default=math.inf))
        reach = SetConv.reach(tolerance)

        sets = leaves(xz, z)
        covered = sets if self.around == "all" else []
        contexts = [call.extent(*pair) for pair in covered if pair[0] is not None]
        extents = [*contexts, call.extent(x)]
        first = sets[0][1].y if isinstance(sets[0][1], Masked) else sets[0][1]
        zero = checked = ops.full(first, (), 0)
        extent = hull(extents)
        density = self.disc.density(extent.lower.shape[-1])
        for own in [extent] if len({e.dtype for e in extents}) == 1 else extents:
            checked = check_resolution(checked, own, density)
        if call.grid is not None:
            lattice = self.disc.reuse(call.grid, extent, zero)
        else:
            room = headroom or call.headroom or HEADROOM
            scales = [s.largest_scale(room, traced=bool(headroom)) for s in set_convs]
            radius = max(scales, default=0) * reach
            lattice = self.disc.cover(extent, radius, zero, call, bool(headroom))
            lattice = replace(lattice, headroom=room)

        if lattice.window.domain:
            checked = lattice.guard(checked, extent, 0.0, lattice.window.box)
        elif contexts and set_convs:
            scales = [s.current_scale() for s in set_convs]
            if call.grid is not None or not all_known(*scales, extent.lower):
                radius = reach * functools.reduce(B.maximum, alike(scales))
                checked = lattice.guard(checked, hull(contexts), radius, lattice.window.box)
        lattice = replace(lattice, tolerance=tolerance)
        if self.around == "targets":
            lattice = lattice.with_window(lattice.window._replace(period=None))
        elif set_convs and call.lattices is None and not headroom:
            lattice = replace(lattice, context=_context(sets, set_convs, lattice))
        if checked is not zero:
            z = _depend_on(z, checked)
        return lattice, z


def _context(sets: list[Any], set_convs: list[SetConv], lattice: Lattice) -> Context | None:
    """Tells where the encoding of scattered sets varies, with that of earlier points."""
    scattered = not any(xc is None or is_grid(xc) for xc, _ in sets)
    inputs = current_call().total(tuple(xc for xc, _ in sets) if scattered else None, _append)
    if not inputs:
        return None
    scale = max(s.largest_scale(lattice.headroom) for s in set_convs)
    fits = tuple(s.fits(lattice.headroom) for s in set_convs)
    return Context(inputs, fits, scale * SetConv.reach(lattice.tolerance))


def _append(old: tuple[Array, ...] | None, new: tuple[Array, ...] | None) -> Any:
    if not (old and new):
        return None
    batch = ops.broadcast_shapes(*(ops.shape(x)[:-2] for x in (*old, *new)))
    return (end_to_end(alike([*old, *new]), batch),)


def _depend_on(z: Any, zero: Array) -> Any:
    if isinstance(z, list):
        return [_depend_on(item, zero) for item in z]
    return Masked(z.y + zero, z.mask) if isinstance(z, Masked) else z + zero


@code.dispatch(precedence=STRUCTURAL)
def _code_functional(coder: FunctionalCoder, xz: Any, z: Any, x: Any) -> Any:
    if x is None:
        raise ValueError(NEEDS_TARGETS)
    call = current_call()
    lattices = {} if call.lattices is None else call.lattices
    if id(coder) not in lattices:
        lattices[id(coder)], z = coder.lattice(xz, z, x)
    lattice = lattices[id(coder)]
    # What does not repeat, such as a latent variable, must be made wherever it will be read.
    lattice = replace(lattice, wanted=cells_read(call.decoder, lattice, x, None))
    return coder.coder.code(xz, z, lattice)
