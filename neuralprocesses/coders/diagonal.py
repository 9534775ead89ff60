"""Functions of pairs of inputs, from which a covariance is made."""

from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.call import current_call
from ..inputs.extent import Extent
from ..inputs.layout import as_points, point_rank
from ..module import Module, Parameter, as_module, code
from ..networks.window import Box, Window
from ..ops import Array
from .lattice import NEEDS_TARGETS, Lattice
from .rules import STRUCTURAL, cells_read, leaves, unzip

PROFILES = 3
"""The number of widths across the diagonal that a :class:`BandedFactor` mixes."""


class MapDiagonal(Module):
    """Runs a coder with every input ``x``, of the context and the targets, moved to ``(x, x)``.

    Args:
        coder: Usually a :class:`FunctionalCoder` in two dimensions.
    """

    def __init__(self, coder: Any) -> None:
        super().__init__()
        self.coder = as_module(coder)


@code.dispatch(precedence=STRUCTURAL)
def _code_map_diagonal(coder: MapDiagonal, xz: Any, z: Any, x: Any) -> Any:
    if x is None:
        raise ValueError(NEEDS_TARGETS)
    call = current_call()

    def doubled(x: Any, z: Any) -> tuple[Array, Any]:
        points = B.concat(*[as_points(x)] * 2, axis=-2)
        values = ops.map_arrays(lambda array: ops.flatten(array, -point_rank(x)), z)
        if (id(x), id(z)) in call.extents:
            lower, upper, dtype = call.extent(x, z)
            lower, upper = (B.concat(end, end, axis=-1) for end in (lower, upper))
            call.note_extent(points, values, Extent(lower, upper, dtype))
        return points, values

    sets = [doubled(*pair) for pair in leaves(xz, z)]
    xz, z = unzip(sets) if isinstance(z, list) else sets[0]
    return coder.coder.code(xz, z, doubled(x, None)[0])


class BandedFactor(Module):
    r"""Reads a function of pairs of 1-D inputs as the factor of a covariance at the targets.

    The network makes :math:`Z_k(i, j)` on the lattice of a :class:`MapDiagonal`. The factor is
    :math:`F(i, j) = \sum_k g_k(j - i) Z_k(i, j)`, with learnt profiles :math:`g_k` that are zero
    beyond a band. So :math:`F F^\top` is a finite sum on the infinite lattice, and stationary
    far from the context. The result has the channels ``(rank, dim_y)``, for a
    :class:`FactorGaussianLikelihood`.

    Args:
        network: A 2-D network with ``3 * dim_y ** 2`` output channels.
        set_conv: Brings the rows of the factor to the targets.
        bandwidth: The number of cells on each side of the diagonal. Targets that are over twice
            as far apart are independent.
        dtype: Type of the parameters.
    """

    def __init__(self, network: Any, set_conv: Any, bandwidth: int, dtype: Any = None) -> None:
        super().__init__()
        self.network, self.set_conv = as_module(network), as_module(set_conv)
        self.bandwidth = arguments.count("bandwidth", bandwidth)
        self.profiles: Array = Parameter((PROFILES, 2 * bandwidth + 1), centre=1.0, dtype=dtype)

    def band(self, rows: int) -> Array:
        """Lays the profiles out over some rows, and the columns that reach them."""
        offsets = np.arange(-self.bandwidth, self.bandwidth + 1)
        bells = np.exp(
            -0.5 * (offsets / self.bandwidth * 2.5 ** np.arange(1, 1 + PROFILES)[:, None]) ** 2
        )
        bells /= np.linalg.norm(bells, axis=1, keepdims=True)
        profiles = ops.pad(self.profiles * ops.match(self.profiles, bells), [(0, 1)])
        index = np.arange(rows + 2 * self.bandwidth) - np.arange(rows)[:, None]
        index = np.where((index >= 0) & (index < len(offsets)), index, len(offsets))
        return ops.reshape(ops.take(profiles, index.ravel(), 1), (PROFILES, *index.shape))


@code.dispatch
def _code_banded_factor(coder: BandedFactor, xz: Any, z: Any, x: Any) -> Any:
    if not (isinstance(xz, Lattice) and len(xz) == 2 and xz.window.period):
        raise ValueError("BandedFactor needs an encoding on a 2-D lattice, from a MapDiagonal.")
    data = Box(xz.data.start[:1], xz.data.stop[:1])
    line = replace(
        xz, origin=xz.origin[..., :1], density=xz.density[:1], data=data, window=Window(data)
    )
    rows = cells_read(coder.set_conv, line, x, None)
    columns = rows.grow(coder.bandwidth)
    wanted = Box(rows.start + columns.start, rows.stop + columns.stop)
    _, z = coder.network.code(replace(xz, wanted=wanted), z, x)

    *batch, width, height, length = ops.shape(z)
    z = ops.reshape(z, (*batch, width // PROFILES, PROFILES, height, length))
    factor = B.sum(z * coder.band(height), axis=-3)
    factor = ops.flatten(ops.move_axis(factor, -1, -3), -3, -1)
    return coder.set_conv.code(line.with_window(Window(rows)), factor, x)
