"""The transformer of a transformer neural process."""

import itertools
from collections.abc import Sequence
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.call import current_call
from ..inputs.conversion import is_native
from ..inputs.extent import alike, hull
from ..module import Module, Parameter, code
from ..networks.attention import LayerNorm, Memory, TransformerLayer, check_heads
from ..networks.linear import MLP
from ..ops import Array
from .attention import as_tokens, from_tokens
from .chunks import chunk_size
from .points import at_targets, list_points, target_points
from .rules import STRUCTURAL, leaves


class Transformer(Module):
    """Encodes each target by attending, in every layer, to the context as that layer sees it.

    Context points attend to each other. Targets attend only to the context, so that none
    depends on another. All context sets are attended to together. The result is
    ``(*b, width, *n)`` at the targets.

    Args:
        dim_x: Number of coordinates.
        dim_yc: Number of channels of the context, or of each of several context sets.
        width: Number of channels of a token.
        num_layers: Number of layers.
        num_heads: Number of heads.
        equivariant: See only differences of inputs, so that shifting them all changes nothing.
        num_latents: Summarise the context in this many tokens, and let the targets attend to
            those. The cost is then linear in the size of the context.
        num_embedding_layers: Number of hidden layers of the MLP that makes the tokens.
        dtype: Type of the parameters.

    References:
        Nguyen and Grover (2022), Transformer Neural Processes. Feng et al. (2023), Latent
        Bottlenecked Attentive Neural Processes. Ashman et al. (2024), Translation Equivariant
        Transformer Neural Processes.
    """

    _shown = ("dim_x", "dim_yc", "width", "num_layers", "num_heads", "equivariant", "num_latents")

    def __init__(
        self,
        dim_x: int,
        dim_yc: int | Sequence[int],
        width: int = 64,
        num_layers: int = 6,
        num_heads: int = 4,
        equivariant: bool = False,
        num_latents: int | None = None,
        num_embedding_layers: int = 3,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.dim_x = arguments.count("dim_x", dim_x)
        self.dim_yc = arguments.each("dim_yc", dim_yc, arguments.count)
        self.num_heads, self.width = check_heads("width", width, num_heads), width
        self.num_layers = arguments.count("num_layers", num_layers)
        self.equivariant = bool(equivariant)
        self.num_latents = (
            None if num_latents is None else arguments.count("num_latents", num_latents)
        )

        def stack() -> tuple[TransformerLayer, ...]:
            sizes = width, num_heads, 2 * width, dim_x if equivariant else None
            return tuple(TransformerLayer(*sizes, dtype) for _ in range(num_layers))

        # A point has its coordinates, and a flag and values for each set. A target has no flag.
        features = (0 if equivariant else dim_x) + len(self.dim_yc) + sum(self.dim_yc)
        depth = arguments.count("num_embedding_layers", num_embedding_layers, 0)
        self.embedding = MLP(features, width, [width] * depth, dtype=dtype, gain=1.0)
        self.layers = stack()
        self.norm = LayerNorm(width, dtype)
        if num_latents:
            self.summary_layers = stack()
            self.latents: Array = Parameter((num_latents, width), 1.0, dtype=dtype)
        if num_latents and equivariant:
            self.offsets: Array = Parameter((num_latents, dim_x), 2.0, dtype=dtype)

    def embed(self, x: Array, values: Array) -> tuple[Array, Array]:
        """Makes tokens. Also returns their inputs if attention needs them."""
        if self.equivariant:
            return self.embedding(values, True), x
        return self.embedding(B.concat(ops.match(values, x), values, axis=-1), True), None

    def remember(self, tokens: Array, mask: Array, x: Array) -> list[Memory]:
        """Computes what the targets attend to in each layer, from the tokens of the context."""
        memories = []
        if self.num_latents:
            context, (tokens, mask, x) = (tokens, mask, x), self._start_latents(tokens, mask, x)
        for i, layer in enumerate(self.layers):
            if self.num_latents:
                summary = self.summary_layers[i]
                tokens = summary(tokens, x, summary.remember(*context))
            memories.append(layer.remember(tokens, mask, x))
            if i < self.num_layers - 1:
                tokens = layer(tokens, x, memories[-1])
        return memories

    def attend(self, tokens: Array, x: Array, memories: list[Memory]) -> Array:
        """Takes the tokens of targets through the layers."""
        for layer, memory in zip(self.layers, memories, strict=True):
            tokens = layer(tokens, x, memory)
        return self.norm(tokens)

    def at_once(self, tokens: Array, mask: Array, x: Array, n: int) -> Array:
        """Does :meth:`remember` and :meth:`attend` in half the calls, for ``n`` context tokens
        that are followed by those of the targets. There must be no latents."""

        def part(start: int, stop: int) -> tuple[Array, Array]:
            return ops.map_arrays(lambda array: ops.crop(array, ((start, stop),)), (tokens, x))

        for i, layer in enumerate(self.layers, 1):
            context, xc = part(0, n)
            if i == self.num_layers:
                tokens, x = part(n, tokens.shape[1])
            tokens = layer(tokens, x, layer.remember(context, mask, xc))
        return self.norm(tokens)

    def _start_latents(self, tokens: Array, mask: Array, x: Array) -> tuple[Array, Array, Array]:
        batch, n, _ = ops.shape(tokens)
        latents = ops.broadcast_to(self.latents * 1, (batch, *self.latents.shape))
        if not self.equivariant:
            return latents, None, None
        # They lie around the context's centre. Without a context, they have no place.
        weights = ops.full(tokens, (batch, n), 1) if mask is None else ops.match(tokens, mask)
        count = B.sum(weights, axis=1, squeeze=False)
        x, shares, offsets = alike([x, weights, self.offsets])
        centre = B.sum(shares[..., None] * x, axis=1) / ops.match(x, ops.clip(count, 1, None))
        return latents, ops.broadcast_to(count > 0, latents.shape[:2]), centre[:, None] + offsets


@code.dispatch(precedence=STRUCTURAL)
def _code_transformer(coder: Transformer, xz: Any, z: Any, x: Any) -> Any:
    sets = [list_points(*pair) for pair in leaves(xz, z)]
    if (found := tuple(y.y.shape[-2] for _, y in sets)) != coder.dim_yc:
        raise ValueError(f"The Transformer has dim_yc={coder.dim_yc}, but the context has {found}.")
    if x is None and coder.equivariant:
        raise ValueError("An equivariant Transformer needs xt. Use equivariant=False for xt=None.")
    xt, like = target_points(xz, z, x)
    batch = ops.broadcast_shapes(ops.shape(xt)[:-2], *(ops.shape(y.y)[:-2] for _, y in sets))

    stops = list(itertools.accumulate(1 + width for width in found))
    values, masks = [], []
    for (_, y), stop in zip(sets, stops, strict=True):
        flag = ops.full(like, y.y[..., :1, :].shape, 1)
        own = B.concat(flag, y.y, axis=-2)
        values.append(
            as_tokens(ops.pad(own, [(stop - own.shape[-2], stops[-1] - stop), (0, 0)]), batch)
        )
        masks.append(as_tokens(flag > 0 if y.mask is None else y.mask, batch)[..., 0])
    xt, *xcs = (as_tokens(points, batch) for points in alike([xt, *(xc for xc, _ in sets)]))
    mask = None if all(y.mask is None for _, y in sets) else ops.concat(masks, axis=1)

    xc = ops.concat(xcs, axis=1)
    if shifted := coder.equivariant and not is_native(xc):  # Too precise for the framework.
        lower = hull([current_call().extent(*pair) for pair in leaves(xz, z)]).lower
        origin = as_tokens(np.where(np.isfinite(lower), lower, 0)[..., None], batch)
        xc, xt = (ops.match(like, points - origin) for points in (xc, xt))

    known, call = ops.concat(values, axis=1), current_call()

    def unknown(xt: Array) -> Array:
        return ops.full(like, (*xt.shape[:2], stops[-1]), 0)

    size = chunk_size(xt)
    if call.kept is None and not coder.num_latents and xt.shape[1] <= size:
        tokens, places = coder.embed(ops.concat([xc, xt], 1), ops.concat([known, unknown(xt)], 1))
        return at_targets(x, from_tokens(coder.at_once(tokens, mask, places, xc.shape[1]), batch))

    def remember() -> list[Memory]:
        tokens, places = coder.embed(xc, known)
        return coder.remember(tokens, mask, places)

    def attend(_: None, xt: Array) -> tuple[None, Array]:
        return None, coder.attend(*coder.embed(xt, unknown(xt)), memories)

    memories = call.keep(coder, [*ops.list_arrays((xz, z)), shifted], remember)
    return at_targets(x, from_tokens(ops.scan_chunks(xt, [], size, attend, None)[1], batch))
