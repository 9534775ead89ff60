"""What the objectives and samplers share."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import lab as B

from .. import ops
from ..coders.likelihoods import Likelihood
from ..distributions.base import Distribution
from ..distributions.latent import substitute
from ..inputs import arguments
from ..inputs.masked import Checks, Masked
from ..inputs.task import Task, split_data, split_state, with_state
from ..model import Model
from ..ops import Array
from ..posterior import Posterior

MODEL_OPTIONS = ("aux_t", "span", "bounds", "grid", "headroom")


def run(
    entry: Callable[..., Any],
    method: Callable[..., tuple[Any, ...]],
    args: tuple[Any, ...],
    options: dict[str, Any],
    scored: bool,
    extends: bool = False,
) -> Any:
    """Reads the arguments of an entry point, and runs ``method(state, model, task)``.

    Args:
        entry: The function that the user called.
        method: Returns the new state, followed by the results.
        args: An optional state, the model and the data.
        options: The keywords that ``entry`` leaves to the model.
        scored: Whether the data ends with ``yt``.
        extends: Whether the method adds to the context, so that a posterior cannot serve it.
    """
    allowed = (*MODEL_OPTIONS, *["yt"] * (not scored))
    arguments.reject_keywords(entry, options.keys() - allowed, allowed)
    state, (model, *data) = split_state(args)
    posterior = model if isinstance(model, Posterior) else None
    if posterior:
        model, data = posterior.model, [posterior.contexts if extends else [], *data]
    contexts, xt, *yt = split_data(tuple(data), "xt", *["yt"] * scored)
    if scored and yt[0] is None:
        raise TypeError("yt must be an array of real numbers, but is None.")
    if not callable(model):
        raise TypeError(f"{entry.__name__} takes the model before the data, but got {type(model)}.")
    options |= {"yt": yt[0]} if scored else {}
    call = posterior if posterior and not extends else functools.partial(model, contexts)
    new, *results = call(xt, **options, method=lambda *both: method(state, *both))
    return with_state(None if state is None else new, *results)


def decode(model: Model, task: Task, xz: Any, z: Any) -> Any:
    """Runs the decoder, and checks that it made a distribution."""
    prediction = model.decode(task, xz, z)
    if not isinstance(prediction, Distribution):
        raise TypeError(
            f"The model returned a {type(prediction).__name__}, not a distribution. End its "
            "decoder with a likelihood, such as HeterogeneousGaussianLikelihood()."
        )
    return prediction


def decode_samples(
    model: Model, task: Task, xz: Any, z: Any, samples: list[Array], batch_size: int
) -> Iterator[Any]:
    """Decodes samples of the latent variables in ``z``, ``batch_size`` at a time."""
    for start in range(0, samples[0].shape[0], batch_size):
        chunk = (sample[start : start + batch_size] for sample in samples)
        yield decode(model, task, xz, substitute(z, chunk))


def scorer(task: Task, fix_noise: Any = None, dtype_lik: Any = None) -> Callable[[Any], Array]:
    """Returns a function that computes the log-density of the targets under a prediction."""
    dtype = arguments.floating("dtype_lik", dtype_lik or ops.widest_float(task.like))
    noise = None if fix_noise is None else arguments.positive("fix_noise", fix_noise)

    def score(prediction: Any) -> Array:
        if ops.shape(task.yt.y)[len(task.batch) :] != prediction.shape:
            raise ValueError(
                f"yt has shape {ops.shape(task.yt.y)}, but the prediction has shape "
                f"{(*task.batch, *prediction.shape)}.\nArrays are (batch, channels, points)."
            )
        prediction = prediction.astype(dtype)
        prediction = prediction if noise is None else prediction.with_noise(noise, alone=True)
        values = Masked(ops.cast(task.yt.y, dtype), task.yt.mask)
        check_support(prediction, task)
        return prediction.log_density(values)

    return score


def check_support(prediction: Any, task: Task) -> None:
    """Checks the target values, on the host if the call has brought them there."""
    values, checks = task.call.values.get(id(task.yt), (task.yt,))[0], Checks()
    wide = ops.cast(values.y, ops.widest_float(values.y))
    prediction.check_support(Masked(wide, values.mask), "yt", checks)
    checks.run(task.like)


def per_target(total: Array, model: Model, task: Task) -> Array:
    """Divides by the number of observed target values. A one-hot class counts as one."""
    mask, rank = task.yt.mask, len(task.batch)
    joint = any(isinstance(m, Likelihood) and m.one_hot for m in model.coders())
    if mask is None:
        return total / max(math.prod(task.yt.y.shape[rank + joint :]), 1)
    observed = ops.flatten(ops.match(total, B.any(mask, axis=rank) if joint else mask), rank)
    return total / ops.clip(B.sum(observed, axis=-1), 1, None)


def log_mean_exp(values: Array) -> Array:
    """Averages densities over the first axis, given and returned as logarithms."""
    largest = ops.stop_gradient(B.max(values, axis=0))
    largest = B.where(largest > -math.inf, largest, 0)
    return largest + B.log(B.mean(B.exp(values - largest), axis=0))


def mixture_moments(means: Array, variances: Array) -> tuple[Array, Array]:
    """Returns the mean and variance of an equal mixture, with components on the first axis."""
    mean = B.mean(means, axis=0)
    return mean, B.mean(variances + (means - mean) ** 2, axis=0)
