"""Attention. Tokens are ``(b, n, width)``, with one batch axis and channels last."""

import math
from typing import Any, NamedTuple

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.extent import alike
from ..module import Module, Parameter
from ..ops import Array
from .linear import MLP, Linear

PAIRS = 2**20
"""The number of pairs of a query and a key, above which queries go in chunks."""


class Memory(NamedTuple):
    """What can be attended to.

    A key and a value of zero come last. So an empty or fully masked set gives zero, and a query
    can tell few matches from many.

    Attributes:
        keys: ``(b, n + 1, heads, width / heads)``.
        values: Likewise.
        bias: ``(b, 1, 1, n + 1)``, minus infinity where masked, or ``None`` if none is.
        x: Their inputs ``(b, n, dim_x)``, if positions are relative.
    """

    keys: Array
    values: Array
    bias: Array
    x: Array

    @classmethod
    def of(cls, both: Array, heads: int, mask: Array, x: Array = None) -> "Memory":
        """Takes keys and then values ``(b, n, 2 * width)``, and a mask ``(b, n)`` or ``None``."""
        batch, n, width = ops.shape(both)
        both = ops.pad(both, [(0, 1), (0, 0)])
        keys, values = ops.unstack(
            ops.reshape(both, (batch, n + 1, 2, heads, width // 2 // heads)), 2
        )
        if mask is None:
            return cls(keys, values, None, x)
        bias = ops.pad(B.where(mask, ops.full(both, (batch, n), 0), -math.inf), [(0, 1)])
        return cls(keys, values, bias[:, None, None], x)


def check_heads(width_name: str, width: Any, heads: Any) -> int:
    """Checks that a width can be split over a number of heads, and returns that number."""
    if arguments.count(width_name, width) % arguments.count("num_heads", heads):
        raise ValueError(f"{width_name} is {width}, which {heads} heads cannot share equally.")
    return int(heads)


def attend(queries: Array, memory: Memory, x: Array = None, relate: Any = None) -> Array:
    """Lets each query average the values, with weights from its match with their keys.

    Args:
        queries: ``(b, m, width)``.
        memory: The keys and values.
        x: The inputs of the queries, ``(b, m, dim_x)``, for ``relate``.
        relate: Maps differences of inputs ``(..., dim_x)`` to terms ``(..., heads)`` of the logits.
    """
    batch, n, *heads = ops.shape(memory.keys)
    if 0 in ops.shape(queries):
        return queries

    def chunk(_: None, queries: Array, x: Array = None) -> tuple[None, Array]:
        bias = memory.bias
        if relate is not None:
            own, other = alike([x, memory.x])
            terms = relate(ops.match(queries, own[:, :, None] - other[:, None]))
            terms = ops.pad(ops.move_axis(terms, -1, 1), [(0, 1)])
            bias = terms if bias is None else terms + bias
        queries = ops.reshape(queries, (*queries.shape[:2], *heads))
        return None, ops.flatten(ops.attention(queries, memory.keys, memory.values, bias), 2)

    size = max(PAIRS // (batch * n), 64)
    return ops.scan_chunks(queries, [] if x is None else [x], size, chunk, None)[1]


class LayerNorm(Module):
    """Standardises the last axis, and then scales and shifts it."""

    def __init__(self, width: int, dtype: Any = None) -> None:
        super().__init__()
        self.weight: Array = Parameter((width,), centre=1.0, dtype=dtype)
        self.bias: Array = Parameter((width,), dtype=dtype)

    def forward(self, z: Array) -> Array:
        return ops.layer_norm(z, self.weight, self.bias)


class RelativePosition(Module):
    """Maps a difference of inputs to a term of each head's logit.

    Each head decays with distance at its own rate. An MLP adds any other shape, such as a
    preference for one direction.
    """

    def __init__(self, dim_x: int, heads: int, dtype: Any = None) -> None:
        super().__init__()
        self.log_rate: Array = Parameter((heads,), 2.0, 1.0, dtype)
        self.shape_of = MLP(dim_x, heads, (16,), dtype=dtype, gain=1.0)

    def forward(self, difference: Array) -> Array:
        squared = B.sum(difference * difference, axis=-1, squeeze=False)
        flat = self.shape_of(ops.flatten(difference, 1, 3), True)
        terms = ops.reshape(flat, (*difference.shape[:3], flat.shape[-1]))
        return terms - squared * B.exp(self.log_rate)


class TransformerLayer(Module):
    """Attention and then an MLP, each added to the tokens after normalising its input.

    Args:
        width: Number of channels of the tokens.
        heads: Number of heads.
        hidden: Width of the MLP.
        relative_dim: If given, attention also sees differences of inputs of this dimension.
        dtype: Type of the parameters.
    """

    def __init__(
        self, width: int, heads: int, hidden: int, relative_dim: int | None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.heads = heads
        self.norms = LayerNorm(width, dtype), LayerNorm(width, dtype)
        self.query, self.key_value = Linear(width, width, dtype), Linear(width, 2 * width, dtype)
        self.mix = Linear(width, width, dtype, gain=0.5)
        self.mlp = MLP(width, width, (hidden,), dtype=dtype)
        self.relate = relative_dim and RelativePosition(relative_dim, heads, dtype)

    def remember(self, tokens: Array, mask: Array, x: Array) -> Memory:
        """Computes the keys and values of tokens."""
        return Memory.of(self.key_value(self.norms[0](tokens), True), self.heads, mask, x)

    def forward(self, tokens: Array, x: Array, memory: Memory) -> Array:
        queries = self.query(self.norms[0](tokens), True)
        tokens = tokens + self.mix(attend(queries, memory, x, self.relate), True)
        return tokens + self.mlp(self.norms[1](tokens), True)
