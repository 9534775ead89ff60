"""The ends of encoders and decoders, which several builders share."""

from collections.abc import Sequence
from typing import Any

from ..coders.augment import Augment
from ..coders.likelihoods import Likelihood
from ..inputs import arguments
from ..inputs.task import Dims
from ..module import Module
from ..networks.linear import MLP
from .common import build_likelihood


def latent_head(name: str, dim_lv: int, rank: int, dense: bool) -> Likelihood:
    """Makes the distribution of a latent variable. A dense covariance is one of full rank."""
    name = arguments.choice("lv_likelihood", name, ("het", "lowrank", *["dense"] * dense))
    return build_likelihood(*(("lowrank", dim_lv) if name == "dense" else (name, rank)))


def final_mlp(
    width: int, layers: Sequence[int], head: Likelihood, dims: Dims, **style: Any
) -> Module:
    """Maps an encoding at the targets, and ``aux_t`` if there is one, to a head's channels."""
    mlp = MLP(width + (dims.aux_t or 0), head.blocks * (dims.yt or 1), layers, **style)
    return Augment(mlp) if dims.aux_t else mlp
