"""Deep sets, and the target inputs as an encoding."""

import math
from typing import Any

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.layout import as_points, point_rank, point_shape
from ..inputs.masked import Masked, complete_points
from ..module import Module, as_module, code
from ..ops import Array
from .rules import STRUCTURAL, leaves


class DeepSet(Module):
    r"""Encodes a set as the sum of its embedded points, :math:`\sum_i \phi(x_i, y_i)`.

    The result is global: ``(*b, width, 1)``, at the inputs ``None``. A point that is
    masked, or lacks a channel, is left out. An empty set encodes to zero.

    Args:
        phi: Maps ``(*b, dim_x + dim_y, n)`` to ``(*b, width, n)``.
        agg: ``"sum"``, ``"mean"`` or ``"max"``.

    References:
        Garnelo et al. (2018), Conditional Neural Processes.
    """

    def __init__(self, phi: Any, agg: str = "sum") -> None:
        super().__init__()
        self.phi = as_module(phi)
        self.agg = arguments.choice("agg", agg, ("sum", "mean", "max"))


def join_points(xz: Any, z: Any) -> tuple[Array, Array]:
    """Lists a set as ``(*b, dim_x + c, n)``, with a mask ``(*b, 1, n)`` or ``None``."""
    z = ops.map_arrays(lambda array: ops.flatten(array, -point_rank(xz)), z)
    z = complete_points(z, -2) if isinstance(z, Masked) else Masked(z, None)
    points = ops.match(z.y, as_points(xz))
    points = ops.broadcast_to(points, (*z.y.shape[:-2], *points.shape[-2:]))
    if z.mask is not None:
        points = B.where(z.mask, points, 0)
    return B.concat(points, z.y, axis=-2), z.mask


@code.dispatch
def _code_deep_set(coder: DeepSet, xz: Any, z: Any, x: Any) -> Any:
    points, mask = join_points(xz, z)
    embedded, n = coder.phi(points), points.shape[-1]
    largest = coder.agg == "max" and n > 0
    if mask is not None:
        embedded = B.where(mask, embedded, -math.inf if largest else 0)
    if largest:
        result = B.max(embedded, axis=-1, squeeze=False)
        return None, B.where(result == -math.inf, 0, result)
    total = B.sum(embedded, axis=-1, squeeze=False)
    if coder.agg != "mean":
        return None, total
    if mask is None:
        return None, total / max(n, 1)
    return None, total / ops.clip(B.sum(ops.match(total, mask), axis=-1, squeeze=False), 1, None)


class InputsCoder(Module):
    """Encodes the target inputs as themselves, ``(*b, dim_x, *n)``."""


@code.dispatch(precedence=STRUCTURAL)
def _code_inputs(coder: InputsCoder, xz: Any, z: Any, x: Any) -> Any:
    like = leaves(xz, z)[0][1]
    points = ops.match(like.y if isinstance(like, Masked) else like, as_points(x))
    return x, ops.reshape(points, (*points.shape[:-1], *point_shape(x)))
