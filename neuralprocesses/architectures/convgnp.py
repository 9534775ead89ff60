"""The convolutional Gaussian neural process."""

from collections.abc import Sequence
from typing import Any

from ..coders.chain import Chain
from ..coders.discretisation import Discretisation
from ..coders.functional import FunctionalCoder
from ..coders.setconv import SetConv
from ..inputs import arguments
from ..model import Model
from ..module import Module
from ..networks.linear import Linear
from .convolutional import Backbone, box_multiple, onto_lattice, read_scales
from .dims import read_dims
from .heads import build_likelihood, build_transform, final_mlp, latent_head


def construct_convgnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_yc: int | Sequence[int] | None = None,
    dim_yt: int | None = None,
    dim_aux_t: int | None = None,
    points_per_unit: float | Sequence[float] = 64,
    margin: float = 0.1,
    likelihood: str = "lowrank",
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
    num_basis_functions: int = 64,
    dim_lv: int = 0,
    lv_likelihood: str = "het",
    encoder_scales: float | Sequence[float] | None = None,
    encoder_scales_learnable: bool = True,
    decoder_scale: float | None = None,
    decoder_scale_learnable: bool = True,
    aux_t_mlp_layers: Sequence[int] | None = (128,) * 3,
    divide_by_density: bool = True,
    epsilon: float = 1e-4,
    transform: Any = None,
    dtype: Any = None,
    *,
    boundary: str | None = None,
    span: float | Sequence[float] | None = None,
    bounds: Any = None,
    max_cells: int = 2**25,
) -> Model:
    """Builds a convolutional Gaussian neural process, or with ``likelihood="het"`` a ConvCNP.

    Set convolutions bring the context sets to a lattice, a convolutional network works
    there, and another set convolution reads off the prediction at the targets.

    Args:
        dim_x: Number of coordinates, 1 to 3.
        dim_y: Number of channels of the values.
        dim_yc: Number of channels of the context, or of each of several context sets.
        dim_yt: Number of channels that are predicted.
        dim_aux_t: Number of channels of ``aux_t``, the auxiliary values at the targets.
        points_per_unit: Density of the lattice, for all axes or for each.
        margin: Least distance between the data and the edge of the grid.
        likelihood: Any of those of :func:`construct_gnp`.
        conv_arch: ``"unet"`` or ``"conv"``, with ``"-res"`` for residual blocks and
            ``"-sep"`` for separable convolutions.
        unet_channels: Number of channels of each level of the :class:`UNet`.
        unet_kernels: Its kernel sizes.
        unet_strides: Its strides.
        unet_activations: Its activations. ReLU by default.
        unet_resize_convs: Go up by resizing, not by transposed convolutions.
        unet_resize_conv_interp_method: ``"nearest"`` or ``"bilinear"``.
        conv_receptive_field: Receptive field of the :class:`ConvNet`, which needs it.
        conv_layers: Its number of layers.
        conv_channels: Its number of channels.
        num_basis_functions: Rank of the covariance of ``"lowrank"``.
        dim_lv: Number of channels of a latent function on the lattice, or 0 for none. With one,
            the model is a ConvNP, and has a second network after it.
        lv_likelihood: Its distribution: ``"het"`` or ``"lowrank"``.
        encoder_scales: Initial length scale, for all context sets or for each. By
            default the spacing of the lattice, on its coarsest axis.
        encoder_scales_learnable: Whether these are parameters.
        decoder_scale: Initial length scale of the decoder, with the same default.
        decoder_scale_learnable: Whether it is a parameter.
        aux_t_mlp_layers: Hidden layers of the MLP that takes in ``aux_t``.
        divide_by_density: Divide the data channels by the density channel.
        epsilon: Added to the density before that.
        transform: As for :func:`construct_gnp`.
        dtype: Type of the parameters.
        boundary: ``"lattice"`` or ``"box"``. By default the lattice, until weights that were
            trained in a box are loaded. See :class:`Discretisation` for these four.
        span: For compiled functions, the largest width of the inputs of one task.
        bounds: For compiled functions, ``(lower, upper)`` around all inputs.
        max_cells: Most grid cells that a call may use.

    References:
        Gordon et al. (2020), Convolutional Conditional Neural Processes. Markou et al.
        (2022), Practical Conditional Neural Processes via Tractable Dependent Predictions.
    """
    dims, dim_yc, dim_yt = read_dims(dim_x, dim_y, dim_yc, dim_yt, dim_aux_t)
    if dim_x > 3:
        raise ValueError(
            f"dim_x is {dim_x}, but a grid is only affordable in 1 to 3 dimensions. "
            "construct_gnp, construct_agnp and construct_tnp take any number."
        )
    head = build_likelihood(likelihood, num_basis_functions, dims.yt, dtype)
    dim_lv = arguments.count("dim_lv", dim_lv, 0)
    latent = latent_head(lv_likelihood, dim_lv or 1, num_basis_functions, dense=False)
    density = arguments.each("points_per_unit", points_per_unit, arguments.positive, dim_x, "axes")
    scales, scale = read_scales(encoder_scales, decoder_scale, 1 / min(density), len(dim_yc))
    backbone = Backbone(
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
        max(density),
        dtype,
    )

    # A wide head is cheaper after the set convolution, where there are fewer points.
    head_width, encoded = head.blocks * dim_yt, sum(dim_yc) + len(dim_yc)
    width = backbone.width if dims.aux_t else min(backbone.width, head_width)
    network = backbone.build(dim_x, dim_lv or encoded, width)

    multiple = box_multiple(network) if boundary == "box" else network.multiple
    grid = Discretisation(
        points_per_unit, multiple, margin, dim_x, boundary, span, bounds, max_cells
    )
    encoder = onto_lattice(scales, encoder_scales_learnable, divide_by_density, epsilon, dtype)
    if dim_lv:
        encoder += [backbone.build(dim_x, encoded, latent.blocks * dim_lv), latent]

    decoder: list[Module] = [network, SetConv(scale, dtype, decoder_scale_learnable)]
    if dims.aux_t:
        decoder.append(final_mlp(width, aux_t_mlp_layers or (), head, dims, dtype=dtype))
    elif width < head_width:
        decoder.append(Linear(width, head_width, dtype))
    decoder += [head, *build_transform(transform, head)]

    cells = 2 * network.receptive_field - 1 if dim_lv else network.receptive_field
    fields = tuple(cells / d for d in density)
    field = fields if arguments.is_sequence(points_per_unit) else fields[0]
    return Model(FunctionalCoder(grid, Chain(*encoder)), Chain(*decoder), dims, field)
