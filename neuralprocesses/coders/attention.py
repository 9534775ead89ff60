"""Attention over a context set, as in the attentive neural process."""

import functools
from typing import Any

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.call import current_call
from ..inputs.layout import point_shape
from ..inputs.masked import Masked
from ..module import Module, code
from ..networks.attention import LayerNorm, Memory, attend, check_heads
from ..networks.linear import MLP, Linear
from ..ops import Array
from .chunks import over_points
from .points import at_targets, join_points, target_points


def as_tokens(z: Array, batch: tuple[int, ...]) -> Array:
    """Turns ``(*b, c, n)`` into ``(b, n, c)``, with one batch axis."""
    return ops.transpose(ops.flatten(ops.broadcast_to(z, (*batch, *z.shape[-2:])), 0, -2))


def from_tokens(tokens: Array, batch: tuple[int, ...]) -> Array:
    """Undoes :func:`as_tokens`."""
    return ops.transpose(ops.reshape(tokens, (*batch, *tokens.shape[1:])))


class Attention(Module):
    """Encodes each target by attending to the context points with similar inputs.

    The result is ``(*b, dim_embedding, *n)`` at the targets. Masked points are left out.

    Args:
        dim_x: Number of coordinates.
        dim_y: Number of channels of the context.
        dim_embedding: Number of channels of the result.
        num_heads: Number of heads.
        num_enc_layers: Number of hidden layers of the MLPs that embed inputs and points.
        nonlinearity: The name of an :class:`Activation`, a function or a layer.
        dtype: Type of the parameters.

    References:
        Kim et al. (2019), Attentive Neural Processes.
    """

    _shown = ("dim_x", "dim_y", "dim_embedding", "num_heads")

    def __init__(
        self,
        dim_x: int,
        dim_y: int,
        dim_embedding: int,
        num_heads: int,
        num_enc_layers: int,
        nonlinearity: Any = "ReLU",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_heads = check_heads("dim_embedding", dim_embedding, num_heads)
        self.dim_x, self.dim_y = arguments.count("dim_x", dim_x), arguments.count("dim_y", dim_y)
        self.dim_embedding = width = dim_embedding
        layers = [width] * arguments.count("num_enc_layers", num_enc_layers, 0)
        style = {"nonlinearity": nonlinearity, "dtype": dtype, "gain": 1.0}
        self.encoder_x = MLP(dim_x, width, layers, **style)
        self.encoder_xy = MLP(dim_x + dim_y, width, layers, **style)
        self.mix, self.skip = Linear(width, width, dtype), Linear(width, width, dtype)
        self.mlp = MLP(width, width, (width,), **style)
        self.norms = LayerNorm(width, dtype), LayerNorm(width, dtype)

    def remember(self, points: Array, mask: Array) -> Masked:
        """Computes keys and then values for points ``(*b, dim_x + dim_y, n)``."""
        keys, values = self.encoder_x(points[..., : self.dim_x, :]), self.encoder_xy(points)
        return Masked(ops.transpose(B.concat(*map(ops.transpose, (keys, values)), axis=-1)), mask)

    def summarise(self, remembered: Masked, x: Array) -> Array:
        """Attends from ``x``, ``(*b, dim_x, m)``, to the result of :meth:`remember`."""
        batch = ops.broadcast_shapes(ops.shape(remembered.y)[:-2], ops.shape(x)[:-2])
        queries, both = (as_tokens(z, batch) for z in (self.encoder_x(x), remembered.y))
        mask = None if remembered.mask is None else as_tokens(remembered.mask, batch)[..., 0]
        memory = Memory.of(both, self.num_heads, mask)
        z = self.mix(attend(queries, memory), True) + self.skip(queries, True)
        z = self.norms[0](z)
        return from_tokens(self.norms[1](z + self.mlp(z, True)), batch)


@code.dispatch
def _code_attention(coder: Attention, xz: Any, z: Any, x: Any) -> Any:
    points, mask = join_points(xz, z)
    queries = ops.match(points, target_points(xz, z, x)[0])
    remembered = current_call().append(coder.remember(points, mask))
    return at_targets(x, over_points(functools.partial(coder.summarise, remembered), queries))


class SelfAttention(Attention):
    """Encodes each context point by attending to all of them. It stays at its inputs.

    It takes the arguments of :class:`Attention`.
    """


@code.dispatch
def _code_self_attention(coder: SelfAttention, xz: Any, z: Any, x: Any) -> Any:
    points, mask = join_points(xz, z)
    z = coder.summarise(coder.remember(points, mask), points[..., : coder.dim_x, :])
    z = z if mask is None else Masked(z, mask)
    return xz, ops.map_arrays(lambda a: ops.reshape(a, (*a.shape[:-1], *point_shape(xz))), z)
