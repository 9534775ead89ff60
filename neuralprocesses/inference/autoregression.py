"""Autoregressive use of a model: each target joins the context of the next."""

from dataclasses import replace
from typing import Any

import lab as B

from .. import ops
from ..coders.transform import is_bounded
from ..distributions.latent import draw_latents, latents, substitute
from ..inputs import arguments
from ..inputs.layout import point_shape
from ..inputs.masked import Masked
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State
from .common import check_support, decode, mixture_moments, per_target, run, scorer
from .loglik import log_marginal
from .observe import all_outputs, count_outputs, output_slices, own_outputs
from .rollout import ORDERS, Block, Rollout


def ar_predict(
    *args: Any,
    num_samples: int = 50,
    order: str = "random",
    block_size: int = 1,
    gradients: bool = False,
    **options: Any,
) -> Any:
    """Samples the targets in turn, each given the context and the samples before it.

    That gives dependent, non-Gaussian samples also for a model that predicts each target on
    its own. It is called like :func:`predict`. The outputs extend the first context sets, in
    order, and further sets may follow.

    Args:
        args: The model and the data.
        num_samples: Number of samples.
        order: ``"random"``, anew for each sample and task, ``"given"``, or ``"left-to-right"``
            by the first coordinate.
        block_size: Number of targets that are sampled together in a step.
        gradients: Keep what is needed to differentiate the results, at a cost in memory.
        options: ``aux_t``, ``yt`` and the static sizes, for the model.

    Returns:
        The mean and the variance of the samples' distribution, samples without noise, and the
        samples. Those without noise are predictions given the context and a whole sample.

    References:
        Bruinsma et al. (2023), Autoregressive Conditional Neural Processes.
    """
    _check(order, block_size, num_samples)

    def step(state: Any, model: Model, block: Block, results: Any) -> Any:
        state, prediction = _draw_prediction(state, model, block.task, block.encoding)
        state, sample = prediction.draw(state, ())
        new = prediction.mean, prediction.var, sample
        return state, sample, tuple(map(block.put, results, new))

    def method(state: State | None, model: Model, task: Task) -> tuple[Any, ...]:
        outputs, layout = model.dims.yt, task.call.layout
        if outputs is None:
            plain = replace(task, call=replace(task.call, layout=None))
            state, prediction = _draw_prediction(state, model, plain, model.encode(plain))
            outputs = prediction.shape[0]
        output_slices(task, outputs)
        points = point_shape(task.xt)
        zero = ops.flatten(
            ops.full(task.like, (num_samples, *task.batch, outputs, *points), 0), -len(points)
        )
        wanted = (zero == 0) & own_outputs(task, outputs) if layout else zero == 0
        if task.yt:
            wanted = wanted & B.any(all_outputs(task, outputs).mask, axis=-2, squeeze=False)

        rollout = Rollout(model, task, wanted, block_size)
        state, (means, variances, noisy), encode_all = rollout.run(
            state, order, lambda state, *rest: step(state, model, *rest), (zero,) * 3
        )
        noiseless = noisy
        if rollout.steps:
            state, prediction = _draw_prediction(state, model, *encode_all())
            state, noiseless = prediction.noiseless.draw(state, ())

        def present(values: Array) -> Any:
            if layout:
                return layout.split(layout.select(ops.flatten(values, -2), outputs)[..., None, :])
            return ops.reshape(values, (*values.shape[:-1], *points))

        return state, *map(present, (*mixture_moments(means, variances), noiseless, noisy))

    return run(
        ar_predict, _with_gradients(method, gradients), args, options, scored=False, extends=True
    )


def ar_loglik(
    *args: Any,
    normalise: bool = False,
    order: str = "random",
    block_size: int = 1,
    num_samples: int = 1,
    gradients: bool = False,
    **options: Any,
) -> Any:
    """Computes the log-likelihood of the targets by the chain rule, for each task.

    It is the density of the samples of :func:`ar_predict` in the same order, and is called like
    :func:`loglik`. Missing targets are skipped.

    Args:
        args: The model and the data.
        normalise: Divide by the number of observed target values.
        order: ``"random"``, ``"given"``, or ``"left-to-right"`` by the first coordinate.
        block_size: Number of targets that are scored together in a step.
        num_samples: Number of samples of the latent variable in a step, if the model has one.
        gradients: Keep what is needed to differentiate the result, at a cost in memory.
        options: ``aux_t`` and the static sizes, for the model.

    Returns:
        An array ``(*b,)``.
    """
    _check(order, block_size, num_samples)

    def method(state: State | None, model: Model, task: Task) -> tuple[Any, Array]:
        outputs = count_outputs(model, task)
        output_slices(task, outputs)
        values = all_outputs(task, outputs)
        if is_bounded(model.coders()):
            _check_support(model, task)

        def step(state: Any, block: Block, total: Array) -> Any:
            own = replace(block.task, yt=Masked(block.take(values.y), block.wanted))
            state, score = log_marginal(
                state, model, own, block.encoding, scorer(own), num_samples, 16
            )
            return state, own.yt.y, total + score

        zero = ops.cast(ops.full(task.like, task.batch, 0), ops.widest_float(task.like))
        state, total, _ = Rollout(model, task, values.mask, block_size).run(
            state, order, step, zero
        )
        return state, per_target(total, model, task) if normalise else total

    return run(
        ar_loglik, _with_gradients(method, gradients), args, options, scored=True, extends=True
    )


def _check_support(model: Model, task: Task) -> None:
    """Checks the target values before the loop, which is compiled and cannot."""
    xz, z = model.encode(task)
    means = substitute(z, (latent.mean for latent in latents(z)))
    check_support(decode(model, task, xz, means), task)


def _check(order: str, block_size: int, num_samples: int) -> None:
    arguments.choice("order", order, ORDERS)
    arguments.count("block_size", block_size)
    arguments.count("num_samples", num_samples)


def _draw_prediction(state: Any, model: Model, task: Task, encoding: Any) -> tuple[Any, Any]:
    state, z = draw_latents(state, encoding[1], ())
    return state, decode(model, task, encoding[0], z)


def _with_gradients(method: Any, gradients: bool) -> Any:
    def without(state: Any, model: Model, task: Task) -> tuple[Any, ...]:
        with ops.no_graph(task.like):
            state, *results = method(state, model, task)
        return state, *ops.map_arrays(ops.stop_gradient, results)

    return method if gradients else without
