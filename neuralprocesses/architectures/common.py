"""What the builders share."""

from typing import Any

from ..coders import heads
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


def read_dims(
    dim_x: Any, dim_y: Any, dim_yc: Any, dim_yt: Any, dim_aux_t: Any = None
) -> tuple[Dims, tuple[int, ...], int]:
    """Checks the sizes. Returns them, and apart the channels of contexts and targets."""
    dim_y = arguments.count("dim_y", dim_y)
    yc = arguments.each("dim_yc", dim_y if dim_yc is None else dim_yc, arguments.count)
    yt = arguments.count("dim_yt", dim_y if dim_yt is None else dim_yt)
    aux_t = arguments.count("dim_aux_t", dim_aux_t or 0, 0)
    return Dims(arguments.count("dim_x", dim_x), yc, yt, aux_t), yc, yt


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
