"""The U-Net."""

import functools
import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from ..inputs import arguments
from ..parameters import num_params
from .activation import as_activation
from .blocks import Conv, check_dim, readout_gain
from .convolution import Convolution
from .cost import MOVE, Stage
from .field import Field, GridModule, stencils_of
from .levels import Levels, Step
from .patches import Near
from .window import Box, Window

INTERPOLATIONS = ("nearest", "linear", "bilinear", "trilinear")


class UNet(GridModule):
    """A U-Net, from ``(*b, in, *n)`` to ``(*b, out, *n)``.

    Each level lowers the resolution on the way down. On the way up it raises it again,
    from its own output joined with that of the level below.

    Args:
        dim: Number of spatial axes, 1 to 3.
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        channels: Number of channels of each level.
        kernels: Odd size of the kernels, for all levels or for each. A level may have
            several, for convolutions in sequence.
        strides: Stride, for all levels or for each.
        activations: A name, a function or a layer, for all levels or for each. ReLU
            by default.
        separable: Use separable convolutions.
        residual: Use residual blocks.
        resize_convs: Go up by resizing and convolving, not by transposed convolutions.
        resize_conv_interp_method: ``"nearest"``, or ``"bilinear"`` in any dimension.
        dtype: Type of the parameters.

    Attributes:
        receptive_field: The nominal width that an output sees, in cells. Pooling and resizing
            reach a little further.
        multiple: The product of the strides, which the ``multiple`` of a
            :class:`Discretisation` must divide by.
        num_halving_layers: The number of levels.

    References:
        Ronneberger et al. (2015), U-Net: Convolutional Networks for Biomedical Image
        Segmentation.
    """

    _shown = ("dim", "in_channels", "out_channels", "channels", "kernels", "strides")
    _geometry = ("strides",)

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        channels: Sequence[int] = (8, 16, 16, 32, 32, 64),
        kernels: int | Sequence[int | Sequence[int]] = 5,
        strides: int | Sequence[int] = 2,
        activations: Any = None,
        separable: bool = False,
        residual: bool = False,
        resize_convs: bool = False,
        resize_conv_interp_method: str = "nearest",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.dim = check_dim(dim)
        self.in_channels = arguments.count("in_channels", in_channels)
        self.out_channels = arguments.count("out_channels", out_channels)
        self.channels = widths = arguments.each("channels", channels, arguments.count)
        depth = self.num_halving_layers = len(widths)
        per_level = functools.partial(arguments.each, length=depth, of="levels")
        self.kernels = per_level("kernels", kernels, _check_kernels)
        self.strides = per_level("strides", strides, arguments.count)
        self.multiple = math.prod(self.strides)
        method = arguments.choice(
            "resize_conv_interp_method", resize_conv_interp_method, INTERPOLATIONS
        )
        resize = "nearest" if method == "nearest" else "linear"
        upsample = resize if resize_convs else "transposed"

        def block(i: int, width_in: int, width_out: int, resample: str) -> Any:
            kernel, stride = self.kernels[i], self.strides[i]
            style = {"separable": separable, "residual": residual, "dtype": dtype}
            conv = Conv(dim, width_in, width_out, kernel, stride, resample=resample, **style)
            return conv.layers[0] if len(conv.layers) == 1 else conv

        down, up, seen = [], [], 1
        for i, width in enumerate(widths):
            # An odd receptive field has a centre cell, which a stride would skip over.
            resample = "pool" if seen % 2 == 1 else "strided"
            down.append(block(i, widths[i - 1] if i else in_channels, width, resample))
            joined = width if i == depth - 1 else 2 * width
            up.append(block(i, joined, widths[max(i - 1, 0)], upsample))
            seen = -(-(seen + _growth(self.kernels[i])) // self.strides[i])
        for i in reversed(range(depth)):
            seen = (seen - 1) * self.strides[i] + 1 + _growth(self.kernels[i])
        self.receptive_field = seen

        self.before_turn_layers, self.after_turn_layers = tuple(down), tuple(up)
        # One layer for all levels is held once, as its parameters would come apart in a pytree.
        if arguments.is_sequence(activations) and len(activations) == 1:
            (activations,) = activations
        self.activations = arguments.each(
            "activations",
            activations,
            lambda _, activation: as_activation(activation),
            None if callable(activations) else depth,
            "levels",
        )
        self.final_linear = Convolution(
            dim, widths[0], out_channels, gain=readout_gain(dim), dtype=dtype
        )
        self.stencils = stencils_of(*down, *reversed(up))

    def compute(self, field: Field, window: Window) -> Field:
        field = self._levels().on_window(field, window.box)
        return self.final_linear(field, window.box).crop(window)

    def compute_near(self, field: Field, wanted: Box, near: Near) -> Field:
        if near.layers.last is None:
            return super().compute_near(field, wanted, near)
        field = self._levels().on_patches(field, wanted, near, self.strides[: near.layers.last])
        return self.final_linear(field, near.targets.box)

    def _levels(self) -> Levels:
        paths = self.before_turn_layers, self.after_turn_layers
        return Levels(*(list(map(Step, layers, cycle(self.activations))) for layers in paths))

    def stages(self) -> tuple[Stage, ...]:
        levels = list(zip(self.channels, self.strides, strict=True))
        down = [
            Stage(layer.stencils, num_params(layer) + 3 * MOVE * width)
            for layer, (width, _) in zip(self.before_turn_layers, levels, strict=True)
        ]
        up = [
            Stage(layer.stencils, num_params(layer) / stride**self.dim + 3 * MOVE * width)
            for layer, (width, stride) in zip(self.after_turn_layers, levels, strict=True)
        ]
        return (*down, *reversed(up))

    def depth(self) -> int:
        return len(self.channels)


def _check_kernels(name: str, kernels: Any) -> int | tuple[int, ...]:
    if arguments.is_sequence(kernels):
        return arguments.each(name, kernels, arguments.odd)
    return arguments.odd(name, kernels)


def _growth(kernels: int | tuple[int, ...]) -> int:
    return kernels - 1 if isinstance(kernels, int) else sum(kernels) - len(kernels)
