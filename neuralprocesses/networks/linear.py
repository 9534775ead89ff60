"""Layers that map the channels of each point."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..inputs import arguments
from ..module import Module, Parameter
from ..ops import Array
from .activation import Activation, as_activation

RELU_GAIN = math.sqrt(2)
"""The gain that keeps the size of a signal through a ReLU (He et al., 2015)."""
OUTPUT_GAIN = 0.3
"""The gain of a network's last layer: an untrained model predicts close to its prior."""


def initial_weights(
    shape: tuple[int, ...], width: int, fan_in: float, gain: float, dtype: Any
) -> tuple[Parameter, Parameter]:
    """Declares a weight that multiplies variances by ``gain ** 2``, and ``width`` biases."""
    weight = Parameter(shape, gain * math.sqrt(3 / fan_in), dtype=dtype)
    return weight, Parameter((width,), min(gain, 1) / math.sqrt(fan_in), dtype=dtype)


class PointModule(Module):
    """A pointwise layer that is called on ``(*b, c, n)``. Grids are flattened for it."""

    pointwise = True


def _with_channels_last(z: Any, width: int) -> Any:
    """Checks the channels of an array ``(*b, c, n)`` or of a list of parts, and moves them."""
    shapes = [ops.shape(part) for part in (z if isinstance(z, list) else [z])]
    if min(map(len, shapes)) < 2 or sum(shape[-2] for shape in shapes) != width:
        raise ValueError(
            f"A linear layer takes {width} channels, but got an array of shape "
            f"{' and '.join(map(str, shapes))}. Arrays are (batch, channels, points)."
        )
    return ops.map_arrays(ops.transpose, z)


class Linear(PointModule):
    """An affine map of the channels, from ``(*b, in, n)`` to ``(*b, out, n)``.

    It also takes a list of parts that broadcast, in place of their concatenation.

    Args:
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        dtype: Type of the parameters.
        gain: Initial size of the outputs, relative to that of the inputs.
    """

    def __init__(
        self, in_channels: int, out_channels: int, dtype: Any = None, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.in_channels = arguments.count("in_channels", in_channels)
        self.out_channels = arguments.count("out_channels", out_channels)
        self.weight: Array
        self.bias: Array
        self.weight, self.bias = initial_weights(
            (self.out_channels, self.in_channels), self.out_channels, in_channels, gain, dtype
        )

    def forward(self, z: Any, channels_last: bool = False) -> Array:
        if not channels_last:
            return ops.transpose(self.forward(_with_channels_last(z, self.in_channels), True))
        if not isinstance(z, list):
            return ops.mixed(ops.linear, z, self.weight, self.bias)
        stops = itertools.accumulate(part.shape[-1] for part in z)
        terms = [
            ops.mixed(
                ops.linear, part, self.weight[:, stop - part.shape[-1] : stop], self.bias / len(z)
            )
            for part, stop in zip(z, stops, strict=True)
        ]
        return functools.reduce(operator.add, terms)


class MLP(PointModule):
    """A multi-layer perceptron on the channels, from ``(*b, in, n)`` to ``(*b, out, n)``.

    Args:
        in_dim: Number of input channels.
        out_dim: Number of output channels.
        layers: Width of each hidden layer.
        num_layers: Number of hidden layers, in place of ``layers``.
        width: Width of all hidden layers, with ``num_layers``.
        nonlinearity: The name of an :class:`Activation`, a function or a layer.
        dtype: Type of the parameters.
        gain: Initial size of the outputs, relative to that of the inputs.
    """

    _shown = ("in_dim", "out_dim", "widths")

    def __init__(
        self,
        in_dim: int,
        out_dim: int,
        layers: Sequence[int] | None = None,
        num_layers: int | None = None,
        width: int | None = None,
        nonlinearity: Any = "ReLU",
        dtype: Any = None,
        gain: float = OUTPUT_GAIN,
    ) -> None:
        super().__init__()
        if (layers is None) == (num_layers is None and width is None):
            raise ValueError("An MLP takes either layers, or num_layers and width.")
        if layers is None:
            depth = arguments.count("num_layers", num_layers, 0)
            layers = [arguments.count("width", width)] * depth
        self.in_dim = arguments.count("in_dim", in_dim)
        self.out_dim = arguments.count("out_dim", out_dim)
        self.widths = tuple(arguments.count("layers", n) for n in layers)
        sizes = (self.in_dim, *self.widths)
        self.layers = (
            *(Linear(m, n, dtype, RELU_GAIN) for m, n in itertools.pairwise(sizes)),
            Linear(sizes[-1], out_dim, dtype, gain),
        )
        self.nonlinearity = as_activation(nonlinearity)

    def forward(self, z: Any, channels_last: bool = False) -> Array:
        if channels_last != isinstance(self.nonlinearity, Activation):
            # Our own activations take any layout. Others get the one that users know.
            z = ops.transpose(z) if channels_last else _with_channels_last(z, self.in_dim)
            return ops.transpose(self.forward(z, not channels_last))
        *hidden, last = self.layers
        for layer in hidden:
            z = self.nonlinearity(layer(z, channels_last))
        return last(z, channels_last)
