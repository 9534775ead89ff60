"""Convolutional blocks: plain, separable and residual."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

from ..inputs import arguments
from ..module import Module, as_module
from .activation import Activation, as_activation
from .convolution import DOWNSAMPLING, UPSAMPLING, Convolution, Resample
from .field import Field, GridModule, run, run_all, stencils_of
from .linear import OUTPUT_GAIN, RELU_GAIN
from .window import Window, covering, plan, reads


def check_dim(dim: Any) -> int:
    """Checks the number of spatial axes of a convolution."""
    if arguments.count("dim", dim) > 3:
        raise ValueError(f"dim is {dim}, but convolutions work in 1 to 3 dimensions.")
    return int(dim)


def readout_gain(dim: int) -> float:
    """Returns the gain of a network's last layer, so that an untrained model is near its prior.

    The set convolution after it adds up weights of about 2.5 along each axis.
    """
    return OUTPUT_GAIN / 2.5**dim


class Stack(GridModule):
    """Convolutions and pointwise layers in sequence."""

    _shown: ClassVar[tuple[str, ...]] = ("layers",)

    def __init__(self, dim: int, layers: Sequence[Module]) -> None:
        super().__init__()
        self.dim = dim
        self.stencils = stencils_of(*layers)
        self.layers = tuple(layers)

    def compute(self, field: Field, window: Window) -> Field:
        return run_all(list(self.layers), field, window.box).crop(window)


class ResidualBlock(GridModule):
    """Computes ``layer_post(layer1(z) + layer2(z))``.

    Each layer is a convolution, a network of them, or pointwise. At least one convolves.

    Args:
        layer1: The first branch.
        layer2: The second branch, which changes the resolution as the first does.
        layer_post: The layer after the sum.
    """

    _shown = ("layer1", "layer2", "layer_post")

    def __init__(self, layer1: Any, layer2: Any, layer_post: Any) -> None:
        super().__init__()
        layers = [as_module(layer) for layer in (layer1, layer2, layer_post)]
        dims = {layer.dim for layer in layers if isinstance(layer, GridModule)}
        if len(dims) != 1:
            raise ValueError(
                "A ResidualBlock needs convolutions, all of one dimension. For other "
                "layers, use Chain(Parallel(layer1, layer2), Sum(), layer_post)."
            )
        (self.dim,) = dims
        paths = [stencils_of(layer) for layer in layers[:2]]
        factors = {math.prod(s.up / s.down for s in path) for path in paths}
        if len(factors) > 1:
            raise ValueError("layer1 and layer2 must change the resolution equally.")
        self.stencils = covering(*paths) + stencils_of(layers[2])
        self.layer1, self.layer2, self.layer_post = layers

    def compute(self, field: Field, window: Window) -> Field:
        path = self.stencils[: len(self.stencils) - len(stencils_of(self.layer_post))]
        inner = plan(path, field.window, reads(stencils_of(self.layer_post), window.box))
        first, second = (
            run(layer, field, inner.box).take(inner.box) for layer in (self.layer1, self.layer2)
        )
        return run(self.layer_post, Field(first + second, inner), window.box).crop(window)


class Conv(Stack):
    """A convolutional block, from ``(*b, in, *n)`` to ``(*b, out, *m)``.

    Args:
        dim: Number of spatial axes, 1 to 3.
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        kernel: Odd size of the kernel, or several sizes for convolutions in sequence.
        stride: Factor by which the resolution changes.
        transposed: Raise the resolution, in place of lowering it.
        activation: Applied to the input: a name, a function or a layer.
        separable: Convolve each channel alone, and then mix the channels.
        residual: Add the input to a two-layer network of it, and then mix the channels.
        dtype: Type of the parameters.
        resample: In place of a stride, ``"pool"`` averages afterwards, and ``"nearest"``
            or ``"linear"`` resizes beforehand.
        gain: Initial size of the outputs, relative to that of the inputs.
    """

    _shown = ("dim", "in_channels", "out_channels", "kernel", "stride")

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        kernel: int | Sequence[int],
        stride: int = 1,
        transposed: bool = False,
        activation: Any = None,
        separable: bool = False,
        residual: bool = False,
        dtype: Any = None,
        resample: str | None = None,
        gain: float = 1.0,
    ) -> None:
        dim, stride = check_dim(dim), arguments.count("stride", stride)
        width_in = arguments.count("in_channels", in_channels)
        width_out = arguments.count("out_channels", out_channels)
        kernels = arguments.each("kernel", kernel, arguments.odd)
        options = UPSAMPLING if transposed else DOWNSAMPLING + UPSAMPLING
        how = arguments.choice("resample", resample or options[0], options)
        convolution = functools.partial(Convolution, dim, dtype=dtype)

        def path(width: int, stride: int, gain: float) -> list[Module]:
            layers: list[Module] = [] if activation is None else [as_activation(activation)]
            resamples = 0 if how in UPSAMPLING else len(kernels) - 1
            for i, k in enumerate(kernels):
                step = (k, stride if i == resamples else 1, how)
                if i == len(kernels) - 1 and not separable:
                    return [*layers, convolution(width_in, width, *step, gain=gain)]
                layers.append(convolution(width_in, width_in, *step, separable))
            return [*layers, convolution(width_in, width, gain=gain)]

        if residual:
            # The activation in the block keeps pooling and resizing out of its kernel.
            apart = stride > 1 and how not in ("strided", "transposed")
            step, width = 1 if apart else stride, min(width_in, width_out)
            shortcut: Module = Stack(dim, [])
            if step > 1 or width != width_in:
                shortcut = convolution(width_in, width, 1, step, how)
            branch = [*path(width, step, RELU_GAIN), Activation(), convolution(width, width)]
            post = convolution(width, width_out, gain=gain / math.sqrt(2))
            layers: list[Module] = [ResidualBlock(shortcut, Stack(dim, branch), post)]
            if apart:
                layers.insert(0 if how in UPSAMPLING else 1, Resample(dim, how, stride))
        else:
            layers = path(width_out, stride, gain)

        super().__init__(dim, layers)
        self.in_channels, self.out_channels = width_in, width_out
        self.kernel, self.stride = kernels[0] if len(kernels) == 1 else kernels, stride
