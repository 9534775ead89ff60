"""Deep sets."""

import math
import operator
from typing import Any

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.call import current_call
from ..module import Module, as_module, code
from ..networks.linear import PointModule
from ..ops import Array
from .chain import Chain
from .chunks import chunk_size
from .points import join_points
from .rules import with_one_batch_axis


class DeepSet(Module):
    r"""Encodes a set as the sum of its embedded points, :math:`\sum_i \phi(x_i, y_i)`.

    The result is global: ``(*b, width, 1)``, at the inputs ``None``. A point that is
    masked, or lacks a channel, is left out. An empty set encodes to zero.

    Args:
        phi: Maps ``(*b, dim_x + dim_y, n)`` to ``(*b, width, n)``.
        agg: ``"sum"``, ``"mean"`` or ``"max"``. Or a function from ``(*b, width, n)`` to
            ``(*b, width, 1)``, which cannot leave masked points out.

    References:
        Garnelo et al. (2018), Conditional Neural Processes.
    """

    def __init__(self, phi: Any, agg: Any = "sum") -> None:
        super().__init__()
        self.phi = as_module(phi)
        self.agg = agg if callable(agg) else arguments.choice("agg", agg, ("sum", "mean", "max"))


def _is_pointwise(phi: Module) -> bool:
    """Tells whether it is certain to map each point alone, which a user's function is not."""
    return all(map(_is_pointwise, phi)) if isinstance(phi, Chain) else isinstance(phi, PointModule)


@code.dispatch
def _code_deep_set(coder: DeepSet, xz: Any, z: Any, x: Any) -> Any:
    points, mask = join_points(xz, z)
    if callable(coder.agg):
        if mask is not None:
            raise ValueError(
                "A function as agg cannot leave out masked points, nor the later targets of an "
                "autoregression. Use 'sum', 'mean' or 'max'."
            )
        return None, coder.agg(with_one_batch_axis(coder.phi, None, points))
    call, largest = current_call(), coder.agg == "max"
    nothing, add = (-math.inf, B.maximum) if largest else (0, operator.add)

    def reduce(points: Array, mask: Array = None) -> Array:
        embedded = with_one_batch_axis(coder.phi, None, points)
        embedded = embedded if mask is None else B.where(mask, embedded, nothing)
        if embedded.shape[-1] == 0:
            return ops.full(embedded, (*embedded.shape[:-1], 1), nothing)
        return (B.max if largest else B.sum)(embedded, axis=-1, squeeze=False)

    if points.shape[-1] > chunk_size(points) and _is_pointwise(coder.phi):
        total, _ = ops.scan_points(
            points,
            [] if mask is None else [mask],
            chunk_size(points),
            lambda total, *chunk: (add(total, reduce(*chunk)), None),
            reduce(points[..., :0]),
        )
    else:
        total = reduce(points, mask)
    total = call.total(total, add)
    if largest:
        return None, B.where(total > nothing, total, 0)
    if coder.agg == "sum":
        return None, total
    counted = ops.full(points, points[..., :1, :].shape, 1) if mask is None else mask
    count = call.total(B.sum(ops.match(total, counted), axis=-1, squeeze=False))
    return None, total / ops.clip(count, 1, None)
