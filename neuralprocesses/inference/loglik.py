"""The log-likelihood of targets."""

from typing import Any

from .. import ops
from ..distributions.latent import draw_each, latents
from ..inputs import arguments
from ..inputs.masked import Masked
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State
from .common import decode, decode_samples, log_mean_exp, per_target, run, scorer
from .observe import count_outputs, with_targets_as_context


def loglik(
    *args: Any,
    num_samples: int = 1,
    batch_size: int = 16,
    normalise: bool = False,
    fix_noise: float | None = None,
    dtype_lik: Any = None,
    importance_weighted: bool = False,
    **options: Any,
) -> Any:
    r"""Computes the log-likelihood of the targets given the context, for each task.

    Call it as ``loglik(model, xc, yc, xt, yt)`` or ``loglik(model, contexts, xt, yt)``.
    A random state may come first, and then the new state is returned first. Targets that
    are masked or NaN are marginalised, and a task with none scores 0.

    With a latent variable, it is :math:`\log \frac1S \sum_s p(y_t \mid z_s)` for samples
    :math:`z_s` given the context. That is too low on average, less so with more samples.

    Args:
        args: The model and the data, as for :meth:`Model.forward`.
        num_samples: Number of samples of the latent variable, if the model has one.
        batch_size: Number of those that are decoded at a time. It changes no result.
        normalise: Divide by the number of observed target values.
        fix_noise: Score only the mean, with independent noise of this variance around it.
        dtype_lik: Type to compute in. By default float64, where the device has it.
        importance_weighted: Draw the latent variable given the targets too, and correct for
            that. It estimates the same number, better if the model was trained by :func:`elbo`.
        options: ``aux_t`` and the static sizes, for the model.

    Returns:
        An array ``(*b,)``.

    References:
        Foong et al. (2020), Meta-Learning Stationary Stochastic Process Prediction with
        Convolutional Neural Processes.
    """
    sizes = arguments.count("num_samples", num_samples), arguments.count("batch_size", batch_size)

    def method(state: State | None, model: Model, task: Task) -> tuple[Any, Array]:
        (xz, z), proposal = model.encode(task), None
        if importance_weighted and latents(z):
            proposal = model.encode(with_targets_as_context(task, count_outputs(model, task)))[1]
        score = scorer(task, fix_noise, dtype_lik)
        state, total = log_marginal(state, model, task, (xz, z), score, *sizes, proposal)
        return state, per_target(total, model, task) if normalise else total

    return run(loglik, method, args, options, scored=True, extends=importance_weighted)


def log_marginal(
    state: State | None,
    model: Model,
    task: Task,
    encoding: tuple[Any, Any],
    score: Any,
    num_samples: int,
    batch_size: int,
    proposal: Any = None,
) -> tuple[Any, Array]:
    """Scores an encoding, with its latent variables averaged out. Returns the state too."""
    priors = latents(encoding[1])
    if not priors:
        return state, score(decode(model, task, *encoding))
    sources = priors if proposal is None else latents(proposal)
    state, samples = draw_each(state, sources, (num_samples,))
    predictions = decode_samples(model, task, *encoding, samples, batch_size)
    scores = ops.concat([score(prediction) for prediction in predictions], axis=0)
    if proposal is not None:
        for prior, source, sample in zip(priors, sources, samples, strict=True):
            value = Masked(ops.match(scores, sample), None)
            above, below = (d.astype(scores.dtype).log_density(value) for d in (prior, source))
            scores = scores + (above - below)
    return state, log_mean_exp(scores)
