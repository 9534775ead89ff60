"""One observation of a fixed shape, as a global encoding."""

import math
from typing import Any

import lab as B

from .. import ops
from ..inputs.layout import channel_axis
from ..inputs.masked import Checks, Masked
from ..module import Module, as_module, code
from ..networks.linear import PointModule


class Embed(Module):
    """Encodes all the values on a grid together. The result is global, ``(*b, width, 1)``.

    Args:
        network: An :class:`MLP`, which gets the values as the channels of one point. Or any other
            layer, from ``(b, c, *n)`` to ``(b, width)``. For one point, that gets ``(b, c)``.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = as_module(network)


@code.dispatch
def _code_embed(coder: Embed, xz: Any, z: Any, x: Any) -> Any:
    if isinstance(z, Masked):
        checks, missing = Checks(), ~ops.cast(z.mask, "bool")
        checks.forbid(missing, "An observation holds NaN, which only a set can leave out.")
        checks.run(z.y)
        z = B.where(~missing, z.y, math.nan)
    axis = channel_axis(xz)
    batch, shape = ops.shape(z)[:axis], ops.shape(z)[axis:]
    if isinstance(coder.network, PointModule):
        # As points of one task, the batch is a single matrix product.
        z = ops.transpose(ops.reshape(z, (math.prod(batch), math.prod(shape))))
        z = ops.transpose(coder.network(z))
    else:
        shape = shape[:1] if math.prod(shape[1:]) == 1 else shape
        z = ops.flatten(coder.network(ops.reshape(z, (math.prod(batch), *shape))), 1)
    return None, ops.reshape(z, (*batch, z.shape[-1], 1))
