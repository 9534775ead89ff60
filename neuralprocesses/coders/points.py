"""Sets and targets as lists of points, and the target inputs as an encoding."""

from typing import Any

import lab as B

from .. import ops
from ..inputs.layout import as_points, channel_axis, point_rank, point_shape
from ..inputs.masked import Masked, complete_points, values_of
from ..inputs.sets import dimension
from ..module import Module, code
from ..ops import Array
from .lattice import Lattice
from .rules import STRUCTURAL, leaves


def list_points(xz: Any, z: Any) -> tuple[Array, Masked]:
    """Lists a set as scattered points. Its mask is ``(*b, 1, n)``, or ``None``."""
    if isinstance(xz, Lattice) and not xz.window.domain:
        raise ValueError(
            "An encoding on an infinite lattice is no finite set. Bring it to the targets with a "
            "SetConv, or use boundary='box' with bounds."
        )
    z = ops.map_arrays(lambda array: ops.flatten(array, -point_rank(xz)), z)
    z = complete_points(z, -2) if isinstance(z, Masked) else Masked(z, None)
    points = as_points(xz)
    return ops.broadcast_to(points, (*z.y.shape[:-2], *points.shape[-2:])), z


def join_points(xz: Any, z: Any) -> tuple[Array, Array]:
    """Lists a set as ``(*b, dim_x + c, n)``, with a mask ``(*b, 1, n)`` or ``None``."""
    points, z = list_points(xz, z)
    points = ops.match(z.y, points)
    return B.concat(points if z.mask is None else B.where(z.mask, points, 0), z.y, axis=-2), z.mask


class InputsCoder(Module):
    """Encodes the target inputs as themselves, ``(*b, dim_x, *n)``.

    For one output for a whole set, at ``xt=None``, they are zero.
    """


def target_points(xz: Any, z: Any, x: Any) -> tuple[Array, Array]:
    """Lists the targets as ``(*b, dim_x, n)``. Also returns the values of a context set."""
    xz, z = leaves(xz, z)[0]
    like = values_of(z)
    if x is None:
        return ops.full(like, (*like.shape[: channel_axis(xz)], dimension(xz), 1), 0), like
    return as_points(x), like


def at_targets(x: Any, z: Array) -> tuple[Any, Array]:
    """Makes an encoding of values ``(*b, c, n)`` at the result of :func:`target_points`."""
    return x, z if x is None else ops.reshape(z, (*z.shape[:-1], *point_shape(x)))


@code.dispatch(precedence=STRUCTURAL)
def _code_inputs(coder: InputsCoder, xz: Any, z: Any, x: Any) -> Any:
    x = x.widened() if isinstance(x, Lattice) else x
    points, like = target_points(xz, z, x)
    return at_targets(x, ops.match(like, points))
