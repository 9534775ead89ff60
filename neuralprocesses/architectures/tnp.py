"""The transformer neural process."""

from collections.abc import Sequence
from typing import Any

from ..coders.chain import Chain
from ..coders.transformer import Transformer
from ..model import Model
from .dims import read_dims
from .heads import build_likelihood, build_transform, final_mlp


def construct_tnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_yc: int | Sequence[int] | None = None,
    dim_yt: int | None = None,
    dim_aux_t: int | None = None,
    width: int = 64,
    num_layers: int = 6,
    num_heads: int = 4,
    equivariant: bool = False,
    num_latents: int | None = None,
    likelihood: str = "het",
    num_basis_functions: int = 64,
    transform: Any = None,
    dtype: Any = None,
) -> Model:
    """Builds a transformer neural process. By default it is TNP-D.

    Args:
        dim_x: Number of coordinates, any.
        dim_y: Number of channels of the values.
        dim_yc: Number of channels of the context, or of each of several context sets.
        dim_yt: Number of channels that are predicted.
        dim_aux_t: Number of channels of ``aux_t``, the auxiliary values at the targets.
        width: Number of channels of a token.
        num_layers: Number of layers.
        num_heads: Number of heads.
        equivariant: See only differences of inputs, so that shifting them all changes nothing.
        num_latents: Pass the context through this many tokens, at a cost linear in its size.
        likelihood: Any of those of :func:`construct_gnp`.
        num_basis_functions: Rank of the covariance of ``"lowrank"``.
        transform: As for :func:`construct_gnp`.
        dtype: Type of the parameters.

    References:
        Nguyen and Grover (2022), Transformer Neural Processes. See also :class:`Transformer`.
    """
    dims, dim_yc, _ = read_dims(dim_x, dim_y, dim_yc, dim_yt, dim_aux_t)
    head = build_likelihood(likelihood, num_basis_functions, dims.yt, dtype)
    sizes = width, num_layers, num_heads
    encoder = Transformer(dim_x, dim_yc, *sizes, equivariant, num_latents, dtype=dtype)
    mlp = final_mlp(width, [2 * width], head, dims, dtype=dtype)
    return Model(encoder, Chain(mlp, head, *build_transform(transform, head)), dims)
