"""The U-Net."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import lab as B

from ..inputs import arguments
from .activation import as_activation
from .blocks import Conv, check_dim, readout_gain
from .convolution import Convolution
from .field import Field, GridModule, run, stencils_of
from .window import Window, reads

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
        down, up = list(self.before_turn_layers), list(self.after_turn_layers)
        activations = (list(self.activations) * len(down))[: len(down)]
        # Working back from the output gives the cells that each layer has to supply.
        boxes = [window.box]
        for layer in (*up, *down[:0:-1]):
            boxes.append(reads(layer.stencils, boxes[-1]))

        skips = []
        for layer, activation in zip(down, activations, strict=True):
            box = boxes.pop()
            field = run(activation, layer(field, box), box)
            skips.append(field)
        skips.pop()
        for layer, activation in zip(up[::-1], activations[::-1], strict=True):
            box = boxes.pop()
            field = run(activation, layer(field, box), box)
            if skips:
                field = _join(skips.pop(), field, Window(box))
        return self.final_linear(field, window.box).crop(window)


def _join(skip: Field, field: Field, window: Window) -> Field:
    if domain := skip.window.domain:
        window = Window(window.box.clamp(domain), domain=domain)
    return Field(B.concat(skip.take(window.box), field.take(window.box), axis=-1), window)


def _check_kernels(name: str, kernels: Any) -> int | tuple[int, ...]:
    if arguments.is_sequence(kernels):
        return arguments.each(name, kernels, arguments.odd)
    return arguments.odd(name, kernels)


def _growth(kernels: int | tuple[int, ...]) -> int:
    return kernels - 1 if isinstance(kernels, int) else sum(kernels) - len(kernels)
