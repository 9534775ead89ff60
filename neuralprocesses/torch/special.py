"""The special functions and random numbers for PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import scipy.special
import torch
from torch import Tensor

from .. import ops
from .primitives import implements

implements(ops.expm1)(torch.expm1)
implements(ops.digamma)(torch.digamma)
implements(ops.gamma_cdf)(torch.special.gammainc)
implements(ops.gamma_survival)(torch.special.gammaincc)


@implements(ops.beta_cdf)
def _beta_cdf(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    # Torch has no incomplete beta function.
    return ops.match(x, scipy.special.betainc(*(t.cpu().double().numpy() for t in (a, b, x))))


@implements(ops.rand_uniform)
def _rand_uniform(like: Tensor, state: torch.Generator | None, shape: Sequence[int]) -> Any:
    device = like.device if state is None else state.device
    draws = torch.rand(tuple(shape), generator=state, dtype=like.dtype, device=device)
    return state, draws.to(like.device)


def _sampler(draw: Callable[..., Tensor]) -> Callable[..., Any]:
    def sample(parameter: Tensor, state: torch.Generator | None) -> Any:
        device = parameter.device if state is None else state.device
        return state, draw(parameter.to(device), generator=state).to(parameter.device)

    return sample


# `torch.distributions.Gamma` calls the same function, but takes no generator.
implements(ops.rand_gamma)(_sampler(torch._standard_gamma))
implements(ops.rand_poisson)(_sampler(torch.poisson))
