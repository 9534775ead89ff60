"""Moments and samples of a prediction."""

from typing import Any

from ..inputs import arguments
from ..inputs.task import split_state, with_state
from ..ops import Array
from .loglik import check_prediction


def predict(
    *args: Any,
    num_samples: int = 50,
    batch_size: int = 16,
    dtype_lik: Any = None,
    aux_t: Array = None,
    span: Any = None,
    bounds: Any = None,
    grid: Any = None,
    **unknown: Any,
) -> Any:
    """Computes the mean, the variance and joint samples at the targets.

    Call it as ``predict(model, xc, yc, xt)`` or ``predict(model, contexts, xt)``. A random
    state may come first, and then the new state is returned first.

    Args:
        args: The model and the data, as for :meth:`Model.forward`.
        num_samples: Number of samples.
        batch_size: Number of samples of a latent variable that are decoded at a time.
        dtype_lik: Passed to the model, as are ``aux_t``, ``span``, ``bounds`` and ``grid``.

    Returns:
        The mean and the variance, ``(*b, c, *n)``, then samples without noise and samples
        with noise, ``(num_samples, *b, c, *n)``.
    """
    arguments.reject_keywords(predict, unknown)
    shape = (arguments.count("num_samples", num_samples, 0),)
    arguments.count("batch_size", batch_size)
    state, (model, *data) = split_state(args)
    prediction = check_prediction(
        model(*data, dtype_lik=dtype_lik, aux_t=aux_t, span=span, bounds=bounds, grid=grid)
    )
    state, noiseless = prediction.noiseless.draw(state, shape)
    state, noisy = prediction.draw(state, shape)
    return with_state(state, prediction.mean, prediction.var, noiseless, noisy)
