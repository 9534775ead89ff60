"""The numbers of coordinates and channels that a builder is given."""

from typing import Any

from ..inputs import arguments
from ..inputs.task import Dims


def read_dims(
    dim_x: Any, dim_y: Any, dim_yc: Any, dim_yt: Any, dim_aux_t: Any = None
) -> tuple[Dims, tuple[int, ...], int]:
    """Checks the sizes. Returns them, and apart the channels of contexts and targets."""
    dim_y = arguments.count("dim_y", dim_y)
    yc = arguments.each("dim_yc", dim_y if dim_yc is None else dim_yc, arguments.count)
    yt = arguments.count("dim_yt", dim_y if dim_yt is None else dim_yt)
    aux_t = arguments.count("dim_aux_t", dim_aux_t or 0, 0)
    return Dims(arguments.count("dim_x", dim_x), yc, yt, aux_t), yc, yt
