"""The ends of encoders and decoders, which several builders share."""

from collections.abc import Sequence
from typing import Any

from ..coders import heads
from ..coders.augment import Augment
from ..coders.flow import FlowLikelihood
from ..coders.likelihoods import (
    GaussianLikelihood,
    HeterogeneousGaussianLikelihood,
    Likelihood,
    LowRankGaussianLikelihood,
)
from ..coders.transform import Transform
from ..inputs import arguments
from ..inputs.task import Dims
from ..module import Module
from ..networks.linear import MLP

_HEADS: dict[str, type[Likelihood]] = {
    "het": HeterogeneousGaussianLikelihood,
    "spikes-beta": heads.SpikesBetaLikelihood,
    "bernoulli-gamma": heads.BernoulliGammaLikelihood,
    "mixture": heads.MixtureLikelihood,
    "student-t": heads.StudentTLikelihood,
    "poisson": heads.PoissonLikelihood,
    "bernoulli": heads.BernoulliLikelihood,
    "categorical": heads.CategoricalLikelihood,
}


def build_likelihood(
    name: str, num_basis_functions: int, dim_y: int | None = 1, dtype: Any = None
) -> Likelihood:
    """Makes a likelihood from its name."""
    if arguments.choice("likelihood", name, ("lowrank", "flow", *_HEADS)) == "flow":
        return FlowLikelihood(dim_y or 1, dtype=dtype)
    if name == "lowrank":
        rank = arguments.count("num_basis_functions", num_basis_functions)
        return LowRankGaussianLikelihood(rank)
    return _HEADS[name]()


def build_transform(transform: Any, head: Likelihood) -> list[Module]:
    """Makes the coders that follow a head: none if there is no transform."""
    if transform is None:
        return []
    if not isinstance(head, GaussianLikelihood | heads.MixtureLikelihood):
        raise ValueError(
            f"transform={transform!r} cannot follow a {type(head).__name__}. Leave it out, "
            "or use the likelihood 'het', 'lowrank' or 'mixture'."
        )
    return [Transform(transform)]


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
