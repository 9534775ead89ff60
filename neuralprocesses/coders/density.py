"""Density channels, which tell an observed zero from no observation."""

from typing import Any

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.layout import channel_axis, channels
from ..inputs.masked import Masked, complete_points
from ..module import Module, code


class PrependDensityChannel(Module):
    """Puts a channel of ones before the others. A :class:`SetConv` makes it a density.

    One density cannot tell which channel is missing, so a point that lacks any is left
    out. To use the rest of it, see :class:`PrependMultiDensityChannel`, or give each
    channel its own context set.

    Args:
        multi: Put one density before the data for each channel.
    """

    def __init__(self, multi: bool = False) -> None:
        super().__init__()
        self.multi = multi


class PrependMultiDensityChannel(PrependDensityChannel):
    """Puts a density for each channel before the data, for :class:`DivideByFirstHalf`."""

    _shown = ()

    def __init__(self) -> None:
        super().__init__(multi=True)


@code.dispatch
def _code_prepend(coder: PrependDensityChannel, xz: Any, z: Any, x: Any) -> Any:
    axis = channel_axis(xz)
    if not isinstance(z, Masked):
        shape = ops.shape(z if coder.multi else channels(xz, z, 0, 1))
        return xz, B.concat(ops.full(z, shape, 1), z, axis=axis)
    if coder.multi:
        mask = ops.broadcast_to(ops.convert(z.y, z.mask, "bool"), z.y.shape)
        z, kept = Masked(B.where(mask, z.y, 0), mask), B.any(mask, axis=axis, squeeze=False)
    else:
        z = complete_points(z, axis)
        mask, kept = ops.broadcast_to(z.mask, channels(xz, z.y, 0, 1).shape), z.mask
    return xz, Masked(B.concat(ops.match(z.y, mask), z.y, axis=axis), kept)


class DivideByDensity(Module):
    """Divides the data channels by the densities before them, which it keeps.

    Args:
        epsilon: Added to the densities. It sets how far a lone point's value spreads.
    """

    pointwise = True

    def __init__(self, epsilon: float = 1e-8) -> None:
        super().__init__()
        self.epsilon = arguments.positive("epsilon", epsilon)


class DivideByFirstChannel(DivideByDensity):
    """Divides the other channels by the first, which it keeps.

    Args:
        epsilon: Added to the first channel. It sets how far a lone point's value spreads.
    """


class DivideByFirstHalf(DivideByDensity):
    """Divides each channel in the second half by its own in the first, which it keeps.

    Args:
        epsilon: Added to the first half. It sets how far a lone point's value spreads.
    """


@code.dispatch
def _code_divide(coder: DivideByDensity, xz: Any, z: Any, x: Any) -> Any:
    axis, split = channel_axis(xz), 1
    if isinstance(z, Masked):
        return xz, Masked(code(coder, xz, z.y, x)[1], z.mask)
    if isinstance(coder, DivideByFirstHalf):
        split, odd = divmod(z.shape[axis], 2)
        if odd:
            raise ValueError(
                f"DivideByFirstHalf got {z.shape[axis]} channels, which is odd. It goes "
                "with PrependMultiDensityChannel."
            )
    density, data = channels(xz, z, 0, split), channels(xz, z, split, None)
    return xz, B.concat(density, data / (density + coder.epsilon), axis=axis)
