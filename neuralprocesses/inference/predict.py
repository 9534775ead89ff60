"""Moments and samples of a prediction."""

import contextlib
import math
from typing import Any

from .. import ops
from ..distributions.latent import draw_each, latents
from ..inputs import arguments
from ..inputs.layout import point_shape
from ..inputs.task import Task
from ..model import Model
from ..ops import State
from .common import decode, decode_samples, mixture_moments, run

GRAPH_POINTS = 2**16
"""The most points for which a graph is kept by default."""


def predict(
    *args: Any,
    num_samples: int = 50,
    batch_size: int = 16,
    dtype_lik: Any = None,
    gradients: bool | None = None,
    **options: Any,
) -> Any:
    """Computes the mean, the variance and joint samples at the targets.

    Call it as ``predict(model, xc, yc, xt)`` or ``predict(model, contexts, xt)``, or as
    ``predict(posterior, xt)``. A random state may come first, and then the new state is returned
    first.

    Args:
        args: The model and the data, as for :meth:`Model.forward`.
        num_samples: Number of samples. With a latent variable, the moments come from as many.
        batch_size: Number of samples of a latent variable that are decoded at a time.
        dtype_lik: Type of the results. By default that of the parameters.
        gradients: On torch, whether to keep what is needed to differentiate the results. By
            default that is kept for up to 65,536 points, context and targets together.
        options: ``aux_t``, ``yt`` and the static sizes, for the model.

    Returns:
        The mean and the variance, ``(*b, c, *n)``, then samples without noise and samples
        with noise, ``(num_samples, *b, c, *n)``.
    """
    arguments.count("batch_size", batch_size)

    def method(state: State | None, model: Model, task: Task) -> tuple[Any, ...]:
        sets = [task.xt, *(xc for xc, _ in task.contexts)]
        points = math.prod(task.batch) * sum(
            math.prod(point_shape(x)) for x in sets if x is not None
        )
        wanted = points <= GRAPH_POINTS if gradients is None else gradients
        with contextlib.nullcontext() if wanted else ops.no_graph(task.like):
            return moments_and_samples(state, model, task)

    def moments_and_samples(state: State | None, model: Model, task: Task) -> tuple[Any, ...]:
        xz, z = model.encode(task)
        shape: tuple[int, ...] = (arguments.count("num_samples", num_samples, len(latents(z)[:1])),)
        if latents(z):
            state, samples = draw_each(state, latents(z), shape)
            chunks = list(decode_samples(model, task, xz, z, samples, batch_size))
            prediction, shape = ops.join_arrays(chunks), ()
        else:
            prediction = decode(model, task, xz, z)
        if dtype_lik is not None:
            prediction = prediction.astype(arguments.floating("dtype_lik", dtype_lik))
        moments = prediction.mean, prediction.var
        state, draws = draw_each(state, [prediction.noiseless, prediction], shape)
        return state, *map(
            task.present, (*(moments if shape else mixture_moments(*moments)), *draws)
        )

    return run(predict, method, args, options, scored=False)
