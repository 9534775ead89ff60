"""What the convolutional builders share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..coders.density import DivideByFirstChannel, PrependDensityChannel
from ..coders.parallel import Concatenate, Parallel
from ..coders.setconv import SetConv
from ..inputs import arguments
from ..module import Module
from ..networks.convnet import ConvNet
from ..networks.unet import UNet

CONV_ARCHS = tuple(
    kind + variant
    for kind in ("unet", "conv")
    for variant in ("", "-res", "-sep", "-res-sep", "-sep-res")
)


@dataclass
class Backbone:
    """The arguments of a builder that choose its convolutional networks."""

    conv_arch: str
    unet_channels: Sequence[int]
    unet_kernels: Any
    unet_strides: Any
    unet_activations: Any
    unet_resize_convs: bool
    unet_resize_conv_interp_method: str
    conv_receptive_field: float | None
    conv_layers: int
    conv_channels: int
    points_per_unit: float
    dtype: Any

    def __post_init__(self) -> None:
        arguments.choice("conv_arch", self.conv_arch, CONV_ARCHS)
        self.unet_channels = arguments.each("unet_channels", self.unet_channels, arguments.count)

    @property
    def width(self) -> int:
        """The number of channels before the last layer."""
        return self.unet_channels[0] if self.conv_arch.startswith("unet") else self.conv_channels

    def build(self, dim: int, in_channels: int, out_channels: int) -> UNet | ConvNet:
        """Makes a network."""
        kind, *variants = self.conv_arch.split("-")
        sizes = dim, in_channels, out_channels
        style = "sep" in variants, "res" in variants
        if kind == "unet":
            levels = self.unet_channels, self.unet_kernels, self.unet_strides, self.unet_activations
            resizing = self.unet_resize_convs, self.unet_resize_conv_interp_method
            return UNet(*sizes, *levels, *style, *resizing, self.dtype)
        field = arguments.positive("conv_receptive_field", self.conv_receptive_field)
        layers = self.conv_channels, self.conv_layers
        return ConvNet(*sizes, *layers, None, self.points_per_unit, field, *style, self.dtype)


def box_multiple(network: UNet | ConvNet) -> int:
    """Returns what the size of a box is a multiple of: as in 0.2.7, a 2 for every level."""
    halvings = 2**network.num_halving_layers
    return halvings if halvings % network.multiple == 0 else network.multiple


def read_scales(
    encoder_scales: Any, decoder_scale: Any, spacing: float, sets: int
) -> tuple[tuple[float, ...], float]:
    """Checks the initial length scales, which by default are the spacing of the lattice."""
    scales = spacing if encoder_scales is None else encoder_scales
    return (
        arguments.each("encoder_scales", scales, arguments.positive, sets, "sets"),
        arguments.positive("decoder_scale", spacing if decoder_scale is None else decoder_scale),
    )


def onto_lattice(
    scales: Sequence[float], learnable: bool, divide: bool, epsilon: float, dtype: Any
) -> list[Module]:
    """Makes the links that bring context sets to a lattice: each density, and then its data."""
    division = DivideByFirstChannel(epsilon)
    set_convs = Parallel(*(SetConv(scale, dtype, learnable) for scale in scales))
    return [PrependDensityChannel(), set_convs, *([division] if divide else []), Concatenate()]
