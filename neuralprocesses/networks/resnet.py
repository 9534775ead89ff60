"""A residual network that sums up a series, an image or a volume."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..inputs import arguments
from ..module import Module
from ..ops import Array
from .activation import Activation
from .blocks import ResidualBlock, Stack, check_dim
from .convolution import Convolution
from .linear import OUTPUT_GAIN, RELU_GAIN, Linear

CELLS = 16
"""The resolution is halved until no more cells than this are left."""


class ResNet(Module):
    """Maps ``(*b, *shape)`` to ``(*b, out, 1)``, through levels that each halve the resolution.

    Args:
        shape: The shape ``(channels, *n)`` of one input, with 1 to 3 axes in ``n``.
        out_channels: Number of outputs.
        channels: Number of channels at each level. The last serves for any further ones.
        blocks: Number of residual blocks at each level.
        dtype: Type of the parameters.

    References:
        He et al. (2016), Identity Mappings in Deep Residual Networks.
    """

    _shown = ("shape", "out_channels", "channels", "blocks")

    def __init__(
        self,
        shape: Sequence[int],
        out_channels: int,
        channels: Sequence[int] = (16, 32),
        blocks: int = 1,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.shape = arguments.each("shape", shape, arguments.count)
        self.out_channels = arguments.count("out_channels", out_channels)
        self.channels = arguments.each("channels", channels, arguments.count)
        self.blocks = arguments.count("blocks", blocks, 0)
        (width, *sizes), dim = self.shape, check_dim(len(self.shape) - 1)
        convolution = functools.partial(Convolution, dim, kernel=3, dtype=dtype)

        def block(width: int) -> Module:
            first, second = (convolution(width, width, gain=g) for g in (RELU_GAIN, OUTPUT_GAIN))
            branch = Stack(dim, [Activation(), first, Activation(), second])
            return ResidualBlock(Stack(dim, []), branch, Stack(dim, []))

        levels: list[Module] = []
        while not levels or math.prod(sizes) > CELLS:
            before, width = width, self.channels[min(len(levels), len(self.channels) - 1)]
            halve = convolution(before, width, stride=2)
            levels.append(Stack(dim, [halve, *(block(width) for _ in range(self.blocks))]))
            sizes = [-(-n // 2) for n in sizes]
        self.levels = Stack(dim, [*levels, Activation()])
        self.summary = Linear(width * math.prod(sizes), out_channels, dtype)

    def forward(self, z: Array) -> Array:
        if ops.shape(z)[-len(self.shape) :] != self.shape:
            raise ValueError(f"This ResNet takes arrays that end in {self.shape}, not {z.shape}.")
        return self.summary(ops.flatten(self.levels(z), -len(self.shape))[..., None])
