"""The Gaussian neural process."""

from collections.abc import Sequence
from typing import Any

from ..coders.chain import Chain
from ..coders.deepset import DeepSet, InputsCoder
from ..coders.parallel import Concatenate, Copy, Parallel
from ..inputs import arguments
from ..model import Model
from ..networks.linear import MLP
from .common import build_likelihood, read_dims


def construct_gnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_yc: int | Sequence[int] | None = None,
    dim_yt: int | None = None,
    dim_embedding: int = 256,
    *,
    num_enc_layers: int = 3,
    enc_same: bool = False,
    num_dec_layers: int = 6,
    width: int = 512,
    nonlinearity: Any = "ReLU",
    likelihood: str = "lowrank",
    num_basis_functions: int = 512,
    dtype: Any = None,
) -> Model:
    """Builds a Gaussian neural process, or with ``likelihood="het"`` a conditional one.

    A deep set encodes each context set. An MLP maps the encodings and a target input to
    the prediction there.

    Args:
        dim_x: Number of coordinates.
        dim_y: Number of channels of the values.
        dim_yc: Number of channels of the context, or of each of several context sets.
        dim_yt: Number of channels that are predicted.
        dim_embedding: Size of the encoding of a context set.
        num_enc_layers: Number of hidden layers of an encoder.
        enc_same: Share one encoder between the context sets.
        num_dec_layers: Number of hidden layers of the decoder.
        width: Width of the hidden layers. The decoder has this for each context set.
        nonlinearity: The name of an :class:`Activation`, a function or a layer.
        likelihood: ``"het"`` or ``"lowrank"``.
        num_basis_functions: Rank of the covariance of ``"lowrank"``.
        dtype: Type of the parameters.

    References:
        Garnelo et al. (2018), Conditional Neural Processes. Markou et al. (2022),
        Practical Conditional Neural Processes via Tractable Dependent Predictions.
    """
    dims, dim_yc, dim_yt = read_dims(dim_x, dim_y, dim_yc, dim_yt)
    head = build_likelihood(likelihood, num_basis_functions)
    width = arguments.count("width", width)
    dim_embedding = arguments.count("dim_embedding", dim_embedding)
    encoder_layers = [width] * arguments.count("num_enc_layers", num_enc_layers, 0)
    decoder_layers = [width * len(dim_yc)] * arguments.count("num_dec_layers", num_dec_layers, 0)
    if enc_same and len(set(dim_yc)) > 1:
        raise ValueError(f"enc_same needs context sets of equal size, but dim_yc is {dim_yc}.")

    def mlp(in_dim: int, out_dim: int, layers: list[int]) -> MLP:
        return MLP(in_dim, out_dim, layers, nonlinearity=nonlinearity, dtype=dtype)

    def deep_set(channels: int) -> DeepSet:
        return DeepSet(mlp(dim_x + channels, dim_embedding, encoder_layers))

    sets = deep_set(dim_yc[0]) if enc_same else Parallel(*map(deep_set, dim_yc))
    encoder = Chain(Copy(2), Parallel(InputsCoder(), sets))
    decoder = Chain(
        Concatenate(),
        mlp(dim_x + dim_embedding * len(dim_yc), head.blocks * dim_yt, decoder_layers),
        head,
    )
    return Model(encoder, decoder, dims)
