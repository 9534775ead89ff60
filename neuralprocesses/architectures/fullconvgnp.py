"""The fully convolutional Gaussian neural process."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..coders.chain import Chain
from ..coders.diagonal import PROFILES, BandedFactor, MapDiagonal
from ..coders.discretisation import Discretisation
from ..coders.functional import FunctionalCoder
from ..coders.likelihoods import FactorGaussianLikelihood
from ..coders.parallel import Copy, Parallel
from ..coders.setconv import SetConv
from ..inputs import arguments
from ..model import Model
from .convolutional import Backbone, onto_lattice, read_scales
from .dims import read_dims
from .heads import build_transform


def construct_fullconvgnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_yc: int | Sequence[int] | None = None,
    dim_yt: int | None = None,
    points_per_unit: float = 64,
    margin: float = 0.1,
    conv_arch: str = "unet",
    unet_channels: Sequence[int] = (64,) * 6,
    unet_kernels: int | Sequence[int | Sequence[int]] = 5,
    unet_strides: int | Sequence[int] = 2,
    unet_activations: Any = None,
    unet_resize_convs: bool = False,
    unet_resize_conv_interp_method: str = "nearest",
    conv_receptive_field: float | None = None,
    conv_layers: int = 6,
    conv_channels: int = 64,
    kernel_factor: int = 2,
    dim_lv: int = 0,
    encoder_scales: float | Sequence[float] | None = None,
    decoder_scale: float | None = None,
    divide_by_density: bool = True,
    epsilon: float = 1e-4,
    transform: Any = None,
    dtype: Any = None,
    *,
    bandwidth: int = 32,
    span: float | None = None,
    bounds: Any = None,
    max_cells: int = 2**25,
) -> Model:
    """Builds a Gaussian neural process whose covariance is equivariant to translation too.

    A ConvCNP predicts the mean and the noise. A second network, on pairs of inputs, predicts a
    factor of the covariance. The paper tells that network where the diagonal is by an identity
    channel, which never ends on an infinite lattice; here a :class:`BandedFactor` does.

    Args:
        kernel_factor: Divides the density and the channels for the second network.
        dim_lv: Must be 0.
        bandwidth: Targets are independent beyond twice this many cells of the second lattice.

    The other arguments are those of :func:`construct_convgnp`, with ``dim_x=1``.

    References:
        Bruinsma et al. (2021), The Gaussian Neural Process.
    """
    dims, dim_yc, dim_yt = read_dims(dim_x, dim_y, dim_yc, dim_yt)
    if (dim_x, dim_lv) != (1, 0):
        raise ValueError(
            f"construct_fullconvgnp needs dim_x=1 and dim_lv=0, not {dim_x} and {dim_lv}. "
            "construct_convgnp takes more of either."
        )
    density = arguments.positive("points_per_unit", points_per_unit)
    factor = arguments.count("kernel_factor", kernel_factor)
    scales, scale = read_scales(encoder_scales, decoder_scale, 1 / density, len(dim_yc))
    fine = Backbone(
        conv_arch,
        unet_channels,
        unet_kernels,
        unet_strides,
        unet_activations,
        unet_resize_convs,
        unet_resize_conv_interp_method,
        conv_receptive_field,
        conv_layers,
        conv_channels,
        density,
        dtype,
    )
    coarse = replace(
        fine,
        unet_channels=[max(width // factor, 1) for width in fine.unet_channels],
        conv_channels=max(conv_channels // factor, 1),
        points_per_unit=density / factor,
    )
    encoded = sum(dim_yc) + len(dim_yc)
    mean, kernel = (
        fine.build(1, encoded, 2 * dim_yt),
        coarse.build(2, encoded, PROFILES * dim_yt**2),
    )

    def encode(dim: int, multiple: int, factor: int) -> FunctionalCoder:
        limits = span, bounds, max_cells
        grid = Discretisation(density / factor, multiple, margin, dim, "lattice", *limits)
        links = onto_lattice([factor * s for s in scales], True, divide_by_density, epsilon, dtype)
        return FunctionalCoder(grid, Chain(*links))

    paths = encode(1, mean.multiple, 1), MapDiagonal(encode(2, kernel.multiple, factor))
    head = FactorGaussianLikelihood()
    decoders = Parallel(
        Chain(mean, SetConv(scale, dtype)),
        BandedFactor(kernel, SetConv(factor * scale, dtype), bandwidth, dtype),
    )
    decoder = Chain(decoders, head, *build_transform(transform, head))
    return Model(Chain(Copy(2), Parallel(*paths)), decoder, dims, mean.receptive_field / density)
