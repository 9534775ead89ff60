"""Activation functions, by name."""

from typing import Any

from .. import ops
from ..inputs import arguments
from ..module import Module, as_module
from ..ops import Array

NAMES = ("relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid", "softplus")


class Activation(Module):
    """An activation function that is the same on every backend.

    Args:
        kind: ``"ReLU"``, ``"LeakyReLU"``, ``"ELU"``, ``"GELU"``, ``"SiLU"``, ``"tanh"``,
            ``"sigmoid"`` or ``"softplus"``, in any case.
    """

    pointwise = True

    def __init__(self, kind: str = "relu") -> None:
        super().__init__()
        name = str(kind).lower().replace("leakyrelu", "leaky_relu")
        self.kind = arguments.choice("The activation", name, NAMES)

    def forward(self, z: Array) -> Array:
        return ops.activate(z, self.kind)


def as_activation(activation: Any) -> Module:
    """Reads a name, a function or a layer. ``None`` stands for ReLU."""
    if activation is None or isinstance(activation, str):
        return Activation(activation or "relu")
    return as_module(activation)
