"""Neural processes that encode the context with deep sets or with attention."""

import functools
from collections.abc import Sequence
from typing import Any

from ..coders.attention import Attention
from ..coders.chain import Chain, Identity
from ..coders.deepset import DeepSet
from ..coders.likelihoods import HeterogeneousGaussianLikelihood
from ..coders.parallel import Concatenate, Copy, Parallel, Sum
from ..coders.points import InputsCoder
from ..inputs import arguments
from ..model import Model
from ..module import Module
from ..networks.linear import MLP
from ..networks.sinusoids import Sinusoids
from .dims import read_dims
from .heads import build_likelihood, build_transform, final_mlp, latent_head


def construct_gnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_yc: int | Sequence[int] | None = None,
    dim_yt: int | None = None,
    dim_embedding: int = 256,
    attention: bool = False,
    attention_num_heads: int = 8,
    num_enc_layers: int = 3,
    enc_same: bool = False,
    num_dec_layers: int = 6,
    width: int = 512,
    nonlinearity: Any = "ReLU",
    likelihood: str = "lowrank",
    num_basis_functions: int = 512,
    dim_lv: int = 0,
    lv_likelihood: str = "het",
    transform: Any = None,
    dtype: Any = None,
    *,
    dim_aux_t: int | None = None,
    agg: str = "sum",
) -> Model:
    """Builds a Gaussian neural process, or with ``likelihood="het"`` a conditional one.

    A deep set encodes each context set. An MLP maps the encodings and a target input to
    the prediction there. With ``dim_lv``, it is a neural process with a latent variable.

    Args:
        dim_x: Number of coordinates.
        dim_y: Number of channels of the values.
        dim_yc: Number of channels of the context, or of each of several context sets.
        dim_yt: Number of channels that are predicted.
        dim_embedding: Size of the encoding of a context set.
        attention: Encode the context for each target, as :func:`construct_agnp` does.
        attention_num_heads: Number of heads for that.
        num_enc_layers: Number of hidden layers of an encoder.
        enc_same: Share one encoder between the context sets.
        num_dec_layers: Number of hidden layers of the decoder.
        width: Width of the hidden layers. Those that join several context sets have twice this.
        nonlinearity: The name of an :class:`Activation`, a function or a layer.
        likelihood: ``"het"``, ``"lowrank"``, ``"mixture"``, ``"student-t"``, ``"poisson"``,
            ``"bernoulli"``, ``"categorical"``, ``"spikes-beta"``, ``"bernoulli-gamma"``
            or ``"flow"``.
        num_basis_functions: Rank of the covariance of ``"lowrank"``.
        dim_lv: Size of the latent variable, or 0 for none.
        lv_likelihood: Its distribution: ``"het"``, ``"lowrank"`` or ``"dense"``.
        transform: ``"positive"``, ``"softplus"``, ``"softplus_of_square"`` or ``(lower, upper)``.
        dtype: Type of the parameters.
        dim_aux_t: Number of channels of ``aux_t``, the auxiliary values at the targets.
        agg: How a deep set joins its points: ``"sum"``, ``"mean"`` or ``"max"``.

    References:
        Garnelo et al. (2018), Conditional Neural Processes. Markou et al. (2022),
        Practical Conditional Neural Processes via Tractable Dependent Predictions.
    """
    dims, dim_yc, _ = read_dims(dim_x, dim_y, dim_yc, dim_yt, dim_aux_t)
    head = build_likelihood(likelihood, num_basis_functions, dims.yt, dtype)
    dim_lv = arguments.count("dim_lv", dim_lv, 0)
    latent = latent_head(lv_likelihood, dim_lv or 1, num_basis_functions, dense=True)
    width = arguments.count("width", width)
    embedded = arguments.count("dim_embedding", dim_embedding) * len(dim_yc)
    encoder_layers = [width] * arguments.count("num_enc_layers", num_enc_layers, 0)
    joint_width = width * min(len(dim_yc), 2)
    decoder_layers = [joint_width] * arguments.count("num_dec_layers", num_dec_layers, 0)
    if enc_same and len(set(dim_yc)) > 1:
        raise ValueError(f"enc_same needs context sets of equal size, but dim_yc is {dim_yc}.")
    style: dict[str, Any] = {"nonlinearity": nonlinearity, "dtype": dtype}

    def deep_set(channels: int) -> Module:
        return DeepSet(MLP(dim_x + channels, dim_embedding, encoder_layers, **style), agg)

    def attend(channels: int) -> Module:
        return Attention(
            dim_x, channels, dim_embedding, attention_num_heads, num_enc_layers, **style
        )

    def for_each_set(coder: Any) -> Module:
        return coder(dim_yc[0]) if enc_same else Parallel(*map(coder, dim_yc))

    paths = [InputsCoder(), for_each_set(attend if attention else deep_set)]
    if dim_lv:
        layers = [joint_width] * len(encoder_layers)
        to_latent = MLP(embedded, latent.blocks * dim_lv, layers, **style)
        paths.append(Chain(for_each_set(deep_set), Concatenate(), to_latent, latent))
    encoder = Chain(Copy(len(paths)), Parallel(*paths))
    mlp = final_mlp(dim_x + embedded + dim_lv, decoder_layers, head, dims, **style)
    return Model(encoder, Chain(Concatenate(), mlp, head, *build_transform(transform, head)), dims)


def construct_agnp(*args: Any, num_heads: int = 8, **options: Any) -> Model:
    """Builds an attentive Gaussian neural process, or with ``dim_lv`` an attentive neural process.

    Args:
        args: As for :func:`construct_gnp`.
        num_heads: Number of heads.
        options: As for :func:`construct_gnp`.

    References:
        Kim et al. (2019), Attentive Neural Processes.
    """
    attentive = functools.partial(construct_gnp, attention=True, attention_num_heads=num_heads)
    return attentive(*args, **options)


def construct_cnp(
    dim_x: int = 1,
    dim_y: int = 1,
    dim_embedding: int = 128,
    encoder_layers: Sequence[int] = (128, 128),
    decoder_layers: Sequence[int] = (128,) * 5,
    agg: str = "mean",
    min_sd: float = 0.01,
    likelihood: str = "het",
    transform: Any = None,
    dtype: Any = None,
    *,
    global_layers: Sequence[int] = (256, 248),
    num_frequencies: int = 16,
    period: float = 4.0,
    nonlinearity: Any = "GELU",
) -> Model:
    """Builds the original conditional neural process, with a floor on its standard deviation.

    The defaults have the size of the one in Dubois et al. For several context sets, see
    :func:`construct_gnp`.

    Args:
        dim_x: Number of coordinates.
        dim_y: Number of channels of the values.
        dim_embedding: Size of the encoding of the context.
        encoder_layers: Widths of the hidden layers that embed a point.
        decoder_layers: Widths of the hidden layers of the decoder.
        agg: How the points are joined: ``"sum"``, ``"mean"`` or ``"max"``.
        min_sd: The standard deviation is ``min_sd + (1 - min_sd) * softplus(...)``.
        likelihood: Any of those of :func:`construct_gnp`. Only ``"het"`` has that floor.
        transform: As for :func:`construct_gnp`.
        dtype: Type of the parameters.
        global_layers: Widths of the hidden layers that add to the encoding, once for each task.
        num_frequencies: Of the :class:`Sinusoids` of each coordinate, or 0 for none.
        period: The longest of their periods.
        nonlinearity: As for :func:`construct_gnp`.

    References:
        Garnelo et al. (2018), Conditional Neural Processes. Dubois et al. (2020), The Neural
        Process Family.
    """
    dims = read_dims(dim_x, dim_y, None, None)[0]
    floored = HeterogeneousGaussianLikelihood(min_sd=min_sd)
    head = floored if likelihood == "het" else build_likelihood(likelihood, 64, dim_y, dtype)
    style: dict[str, Any] = {"nonlinearity": nonlinearity, "dtype": dtype}
    features = functools.partial(Sinusoids, dim_x, num_frequencies, period)
    width = dim_x + features().added
    phi = Chain(features(), MLP(width + dim_y, dim_embedding, encoder_layers, gain=1, **style))
    correction = MLP(dim_embedding, dim_embedding, global_layers, gain=0.1, **style)
    rho = Chain(Copy(2), Parallel(Identity(), correction), Sum())
    encoder = Parallel(Chain(InputsCoder(), features()), Chain(DeepSet(phi, agg), rho))
    mlp = final_mlp(width + dim_embedding, decoder_layers, head, dims, **style)
    return Model(encoder, Chain(Concatenate(), mlp, head, *build_transform(transform, head)), dims)
