"""The evidence lower bound."""

from dataclasses import replace
from typing import Any

import lab as B

from .. import ops
from ..architectures.deep_gp import DeepGP
from ..distributions.latent import draw_each, latents
from ..inputs import arguments
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State
from .common import decode, decode_samples, per_target, run, scorer
from .observe import count_outputs, with_context_as_targets, with_targets_as_context


def elbo(
    *args: Any,
    num_samples: int = 1,
    normalise: bool = False,
    subsume_context: bool = False,
    fix_noise: float | None = None,
    dtype_lik: Any = None,
    **options: Any,
) -> Any:
    r"""Computes :math:`E_q \log p(y_t \mid z) - \mathrm{KL}(q \,\|\, p)` for each task.

    Here :math:`p` is the latent variable given the context, and :math:`q` given the context
    and the targets. Only :math:`q` sees the targets. It is a lower bound on the exact value of
    :func:`loglik`, is called like it, and equals it for a model with no latent variable.

    For a :class:`DeepGP`, call it as ``elbo(model, x, y)``. It is then the share of these points in
    the bound on the evidence of all the training data.

    Args:
        args: The model and the data. The outputs extend the first context sets, in order.
        num_samples: Number of samples for the expectation.
        normalise: Divide by the number of observed values that are scored.
        subsume_context: Score the context as well as the targets.
        fix_noise: Score only the mean, with independent noise of this variance around it.
        dtype_lik: Type to compute in. By default float64, where the device has it.
        options: ``aux_t`` and the static sizes, for the model.

    Returns:
        An array ``(*b,)``.

    References:
        Garnelo et al. (2018), Neural Processes.
    """
    shape = (arguments.count("num_samples", num_samples),)

    def method(state: State | None, model: Model, given: Task) -> tuple[Any, Array]:
        if isinstance(model, DeepGP):
            if subsume_context or (fix_noise, dtype_lik) != (None, None):
                raise ValueError("A DeepGP takes no subsume_context, fix_noise or dtype_lik.")
            state, total = model.evidence(state, given, *shape)
            return state, per_target(total, model, given) if normalise else total
        outputs = count_outputs(model, given)
        given.call.lattices = {}  # Both encodings must be on the same cells.
        task = with_context_as_targets(given, outputs) if subsume_context else given
        xz, z = model.encode(task)
        score = scorer(task, fix_noise, dtype_lik)
        if priors := latents(z):
            informed = with_targets_as_context(given, outputs)
            posteriors = latents(model.encode(replace(task, contexts=informed.contexts))[1])
            state, samples = draw_each(state, posteriors, shape)
            (prediction,) = decode_samples(model, task, xz, z, samples, *shape)
            total = B.mean(score(prediction), axis=0)
            for q, p in zip(posteriors, priors, strict=True):
                total = total - ops.match(total, q.kl(p))
        else:
            total = score(decode(model, task, xz, z))
        return state, per_target(total, model, task) if normalise else total

    return run(elbo, method, args, options, scored=True, extends=True)
