"""Models that downscale a coarse climate field to stations.

Both take four context sets, with inputs in degrees: the stations' observations (1 channel), the
coarse field (25 channels), an elevation grid (1), and the stations' elevations (1).
"""

from typing import Any

from ..coders.chain import Chain, Identity
from ..coders.density import DivideByFirstChannel, PrependDensityChannel
from ..coders.discretisation import HEADROOM, Discretisation
from ..coders.functional import FunctionalCoder
from ..coders.fuse import Fuse
from ..coders.lattice import STEPS, TOLERANCE
from ..coders.parallel import Concatenate, Parallel, Select, Sum
from ..coders.setconv import SetConv
from ..inputs import arguments
from ..inputs.task import Dims
from ..model import Model
from ..networks.convnet import ConvNet
from ..networks.unet import UNet
from ..networks.window import Box, reads
from .convolutional import onto_lattice
from .heads import build_likelihood, final_mlp

STATIONS, FIELD, ELEVATION, STATION_ELEVATION = range(4)
CHANNELS = (1, 25, 1, 1)
EPSILON = 1e-4


def _coarse(spacing: float, width: int, out: int, dtype: Any) -> tuple[FunctionalCoder, ConvNet]:
    """Makes the encoder of the coarse field, and the network for it."""
    grid = Discretisation(1 / arguments.positive("lr_deg", spacing), margin=0, dim=2)
    encoder = FunctionalCoder(grid, Chain(*onto_lattice([spacing], True, True, EPSILON, dtype)))
    return encoder, ConvNet(2, 1 + CHANNELS[FIELD], out, width, 6, 3, residual=True, dtype=dtype)


def construct_climate_convgnp_mlp(
    width_lr: int = 128, lr_deg: float = 0.75, likelihood: str = "het", dtype: Any = None
) -> Model:
    """Builds a model that convolves the coarse field, and corrects it for a target's elevation.

    It uses only the second context set. ``aux_t`` is the elevation at the targets.

    Args:
        width_lr: Number of channels of the network.
        lr_deg: Spacing of the coarse field, in degrees.
        likelihood: Any of those of :func:`construct_gnp`.
        dtype: Type of the parameters.

    References:
        Vaughan et al. (2022), Convolutional Conditional Neural Processes for Local Climate
        Downscaling.
    """
    dims, head = Dims(2, CHANNELS, 1, 1), build_likelihood(likelihood, 64, 1, dtype)
    encoder, network = _coarse(lr_deg, width_lr, width_lr, dtype)
    mlp = final_mlp(width_lr, (128,) * 3, head, dims, dtype=dtype)
    decoder = Chain(network, SetConv(lr_deg, dtype), mlp, head)
    return Model(Chain(Select(FIELD), encoder), decoder, dims)


def construct_climate_convgnp_multires(
    width_lr: int = 128,
    width_mr: int = 64,
    width_hr: int = 64,
    width_bridge: int = 64,
    lr_deg: float = 0.75,
    mr_deg: float = 0.1,
    hr_deg: float = 0.01,
    mlp: bool = False,
    likelihood: str = "het",
    dtype: Any = None,
) -> Model:
    """Builds a model that refines the coarse field twice, with stations and elevation.

    The two finer lattices are computed only around the targets.

    Args:
        width_lr: Number of channels at the low resolution.
        width_mr: Number of channels at the medium resolution.
        width_hr: Number of channels at the high resolution.
        width_bridge: Number of channels that pass from one resolution to the next.
        lr_deg: Spacing of the low resolution, in degrees.
        mr_deg: Spacing of the medium resolution.
        hr_deg: Spacing of the high resolution.
        mlp: End with an MLP at the targets.
        likelihood: Any of those of :func:`construct_gnp`.
        dtype: Type of the parameters.

    References:
        Bruinsma et al. (2023), Autoregressive Conditional Neural Processes.
    """
    dims, head = Dims(2, CHANNELS, 1, 0), build_likelihood(likelihood, 64, 1, dtype)
    mr_deg, hr_deg = arguments.positive("mr_deg", mr_deg), arguments.positive("hr_deg", hr_deg)

    def unet(out: int, *channels: int) -> UNet:
        strides = (1, *[2] * (len(channels) - 1))
        return UNet(2, 4 + width_bridge, out, channels, 5, strides, resize_convs=True, dtype=dtype)

    def encode(spacing: float, network: UNet, beyond: float) -> FunctionalCoder:
        # The margin holds what the network and the set convolution after it will read.
        cells = reads(network.stencils, Box.of([network.multiple])).shape[0] / 2
        cells += HEADROOM * SetConv.reach(TOLERANCE) + STEPS[1]
        grid = Discretisation(1 / spacing, network.multiple, beyond + cells * spacing, 2)
        set_convs = Parallel(SetConv(spacing, dtype), Chain(SetConv(hr_deg, dtype), Sum()))
        links = PrependDensityChannel(), set_convs, DivideByFirstChannel(EPSILON), Concatenate()
        return FunctionalCoder(grid, Chain(*links), around="targets")

    coarse, low = _coarse(lr_deg, width_lr, width_bridge, dtype)
    medium = unet(width_bridge, *[width_mr] * 3, *[2 * width_mr] * 2)
    high = unet(width_hr if mlp else head.blocks, *[width_hr] * 3, 2 * width_hr)
    fine = encode(hr_deg, high, 0)
    middle = encode(mr_deg, medium, fine.disc.margin + (STEPS[1] + high.multiple) * hr_deg)

    local = STATIONS, (ELEVATION, STATION_ELEVATION)
    encoder = Chain(Select(((FIELD, local), local)), Parallel(Parallel(coarse, middle), fine))
    decoder = Chain(
        Parallel(
            Chain(Parallel(low, Identity()), Fuse(SetConv(lr_deg, dtype)), medium), Identity()
        ),
        Fuse(SetConv(mr_deg, dtype)),
        high,
        SetConv(hr_deg, dtype),
        *([final_mlp(width_hr, (128,) * 3, head, dims, dtype=dtype)] if mlp else []),
        head,
    )
    return Model(encoder, decoder, dims)
