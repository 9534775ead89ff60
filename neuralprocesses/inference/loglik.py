"""The log-likelihood of targets."""

import math
from typing import Any

import lab as B

from .. import ops
from ..distributions.base import Distribution
from ..inputs import arguments
from ..inputs.task import split_data, split_state, with_state
from ..ops import Array


def check_prediction(prediction: Any) -> Any:
    """Checks that a model made a distribution."""
    if not isinstance(prediction, Distribution):
        raise TypeError(
            f"The model returned a {type(prediction).__name__}, not a distribution. End its "
            "decoder with a likelihood, such as HeterogeneousGaussianLikelihood()."
        )
    return prediction


def loglik(
    *args: Any,
    num_samples: int = 1,
    batch_size: int = 16,
    normalise: bool = False,
    fix_noise: float | None = None,
    dtype_lik: Any = None,
    aux_t: Array = None,
    span: Any = None,
    bounds: Any = None,
    grid: Any = None,
    **unknown: Any,
) -> Any:
    """Computes the log-likelihood of the targets given the context, for each task.

    Call it as ``loglik(model, xc, yc, xt, yt)`` or ``loglik(model, contexts, xt, yt)``.
    A random state may come first, and then the new state is returned first. Targets that
    are masked or NaN are marginalised, and a task with none scores 0.

    Args:
        args: The model and the data, as for :meth:`Model.forward`.
        num_samples: Number of samples of the latent variable, if the model has one.
        batch_size: Number of those that are decoded at a time.
        normalise: Divide by the number of observed target values.
        fix_noise: Use this variance for the noise, in place of the predicted one.
        dtype_lik: Type to compute in. By default float64, where the device has it.
        aux_t: Passed to the model, as are ``span``, ``bounds`` and ``grid``.

    Returns:
        An array ``(*b,)``.
    """
    arguments.reject_keywords(loglik, unknown)
    arguments.count("num_samples", num_samples)
    arguments.count("batch_size", batch_size)
    state, (model, *data) = split_state(args)
    contexts, xt, yt = split_data(tuple(data), "xt", "yt")
    if yt is None:
        raise TypeError("yt must be an array of real numbers, but is None.")
    prediction = check_prediction(
        model(contexts, xt, aux_t=aux_t, span=span, bounds=bounds, grid=grid, yt=yt)
    )
    prediction = prediction.astype(dtype_lik or ops.widest_float(prediction.mean))
    if fix_noise is not None:
        prediction = prediction.with_noise(arguments.positive("fix_noise", fix_noise))
    values = prediction.read(yt, "yt", shared=True)
    result = prediction.log_density(values)
    if normalise and values.mask is None:
        result = result / max(math.prod(prediction.shape), 1)
    elif normalise:
        observed = ops.flatten(ops.match(result, values.mask), -len(prediction.shape))
        result = result / ops.clip(B.sum(observed, axis=-1), 1, None)
    return with_state(state, result)
