"""The general rules of ``code``: for lists of encodings, functions and networks."""

import functools
import inspect
import math
from typing import Any

from plum import Dispatcher

from .. import ops
from ..inputs.call import current_call
from ..inputs.layout import channel_axis, is_grid, point_rank
from ..inputs.masked import Masked, complete_points
from ..module import Apply, code
from ..networks.field import Field, GridModule
from ..networks.linear import PointModule
from ..networks.window import Window, coarsest, reads
from .chunks import over_points
from .lattice import Lattice

STRUCTURAL = 2
"""The precedence of a method of :func:`code` that wants a list of encodings whole."""


@code.dispatch
def _code_by_calling(coder: Any, xz: Any, z: Any, x: Any) -> Any:
    call = current_call()
    if isinstance(coder, Apply) and (call.encoding or call.sums):
        z = ops.map_arrays(ops.copy, z)  # It may write to what is kept for later.
    layer = isinstance(coder, Apply) and not inspect.isroutine(coder.f)
    result = _keep_mask(
        functools.partial(with_one_batch_axis, coder, xz) if layer else coder, xz, z
    )
    if isinstance(xz, Lattice) and hasattr(result, "shape") and hasattr(z, "shape"):
        before, after = (ops.shape(array)[-len(xz) :] for array in (z, result))
        if before != after:
            raise ValueError(
                f"On a lattice a link must keep the cells, but {coder!r} turned {before} into "
                f"{after}. To convolve, use Conv, ConvNet or UNet."
            )
    return xz, result


def with_one_batch_axis(layer: Any, xz: Any, z: Any) -> Any:
    """Applies a layer as a framework's own expect, also where samples add a batch axis."""
    axis = channel_axis(xz)
    if len(getattr(z, "shape", ())) + axis <= 1:
        return layer(z)
    result = layer(ops.flatten(z, 0, axis))
    return ops.reshape(result, (*z.shape[:axis], *result.shape[1:]))


def _keep_mask(f: Any, xz: Any, z: Any) -> Any:
    if not isinstance(z, Masked):
        return f(z)
    z = complete_points(z, channel_axis(xz))
    return Masked(f(z.y), z.mask)


@code.dispatch(precedence=1)
def _code_each(coder: Any, xz: list, z: list, x: Any) -> Any:  # type: ignore[type-arg]
    return unzip([code(coder, *encoding, x) for encoding in zip(xz, z, strict=True)])


def unzip(encodings: list[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    """Turns pairs ``(xz, z)`` into a list of inputs and a list of values."""
    return [xz for xz, _ in encodings], [z for _, z in encodings]


def leaves(xz: Any, z: Any) -> list[tuple[Any, Any]]:
    """Lists the pairs ``(xz, z)`` in an encoding, or in nested lists of them."""
    if not isinstance(z, list):
        return [(xz, z)]
    return [leaf for pair in zip(xz, z, strict=True) for leaf in leaves(*pair)]


@code.dispatch
def _code_points(coder: PointModule, xz: Any, z: Any, x: Any) -> Any:
    rank = point_rank(xz)

    def flattened(z: Any) -> Any:
        result = over_points(coder, ops.flatten(z, -rank))
        return ops.reshape(result, (*result.shape[:-1], *z.shape[-rank:]))

    return xz, _keep_mask(flattened, xz, z)


@code.dispatch
def _code_grid(coder: GridModule, xz: Any, z: Any, x: Any) -> Any:
    name, stride = type(coder).__name__, coarsest(coder.stencils)
    if not is_grid(xz) or len(xz) != coder.dim:
        raise ValueError(
            f"{name} needs an encoding on a {coder.dim}-D grid. Make one with "
            f"FunctionalCoder(Discretisation(..., dim={coder.dim}), ...)."
        )
    if stride is None:
        raise ValueError(f"As a coder, {name} must keep the resolution. Use a UNet.")
    if not isinstance(xz, Lattice):
        return xz, _keep_mask(coder, xz, z)
    if xz.multiple % stride and not xz.window.domain:
        raise ValueError(
            f"{name} has a total stride of {stride}, but the Discretisation "
            f"has multiple={xz.multiple}. Give it multiple={stride}."
        )
    coder.check_channels(ops.shape(z))
    batch = z.shape[: channel_axis(xz)]
    if xz.near:
        field = coder(Field.pack(z, xz.window), xz.wanted, xz.near)
        # A link that counts axes from the front still finds the channels.
        patches = math.prod(batch[-1:]) * xz.near.targets.anchors.shape[1]
        return xz.with_window(field.window), field.unpack((*batch[:-1], patches))
    field = coder(Field.pack(z, xz.window), xz.wanted)
    if xz.wanted is not None and not xz.window.domain:
        field = field.crop(Window(xz.wanted))  # Its edges no longer show what lies beyond.
    elif xz.window.domain:
        field = field.crop(xz.window._replace(box=field.window.box.clamp(xz.window.domain)))
    return xz.with_window(field.window), field.unpack(batch)


@Dispatcher()
def cells_read(coder: Any, xz: Any, x: Any, wanted: Any) -> Any:
    """Tells which cells of an encoding on a lattice a coder reads.

    It is only a hint, which lets the networks before the coder skip the other cells.

    Args:
        coder: The coder.
        xz: The lattice.
        x: Where the output is wanted.
        wanted: The cells that will be read of the coder's own output.

    Returns:
        A box of cells. Here and in ``wanted``, ``None`` stands for all.
    """
    return wanted if getattr(coder, "pointwise", False) else None


@cells_read.dispatch
def _cells_read_by_grid(coder: GridModule, xz: Any, x: Any, wanted: Any) -> Any:
    return wanted and reads(coder.stencils, wanted)
