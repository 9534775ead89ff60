"""A convolutional network at one resolution."""

import itertools
import math
from typing import Any

from ..inputs import arguments
from .blocks import Conv, Stack, check_dim, readout_gain
from .linear import RELU_GAIN


class ConvNet(Stack):
    """Convolutional blocks with ReLUs between them, from ``(*b, in, *n)`` to ``(*b, out, *n)``.

    Args:
        dim: Number of spatial axes, 1 to 3.
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        channels: Number of channels between the blocks.
        num_layers: Number of blocks.
        kernel: Odd size of the kernels. By default it follows from the next two.
        points_per_unit: Density of the grid.
        receptive_field: Least width that an output sees, in units of the inputs.
        separable: Use separable convolutions.
        residual: Use residual blocks.
        dtype: Type of the parameters.

    Attributes:
        receptive_field: The width that an output sees, in cells.
        multiple: What the ``multiple`` of a :class:`Discretisation` must divide by.
    """

    _shown = ("dim", "in_channels", "out_channels", "channels", "num_layers", "kernel")
    multiple = 1
    num_halving_layers = 0

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        channels: int,
        num_layers: int,
        kernel: int | None = None,
        points_per_unit: float = 1,
        receptive_field: float | None = None,
        separable: bool = True,
        residual: bool = False,
        dtype: Any = None,
    ) -> None:
        depth = arguments.count("num_layers", num_layers)
        if kernel is None:
            cells = arguments.positive("receptive_field, without kernel,", receptive_field)
            cells *= arguments.positive("points_per_unit", points_per_unit)
            kernel = max(math.ceil(1 + (cells - 1) / depth), 1) | 1
        widths = (in_channels, *[arguments.count("channels", channels)] * (depth - 1))
        blocks = [
            Conv(
                dim,
                *pair,
                kernel,
                activation="relu" if i > 0 else None,
                separable=separable,
                residual=residual,
                dtype=dtype,
                gain=RELU_GAIN if i < depth - 1 else readout_gain(check_dim(dim)),
            )
            for i, pair in enumerate(itertools.pairwise((*widths, out_channels)))
        ]
        super().__init__(dim, blocks)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.channels, self.num_layers, self.kernel = channels, depth, kernel
        self.receptive_field = 1 + depth * (kernel - 1)
