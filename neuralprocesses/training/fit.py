"""Training in one call."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import lab as B

from .. import ops
from ..architectures.deep_gp import DeepGP
from ..coders.likelihoods import Likelihood
from ..data.minibatches import Minibatches
from ..inference.elbo import elbo
from ..inference.loglik import loglik
from ..inputs import arguments
from ..inputs.batch import Batch
from ..model import Model
from ..module import unwrap, walk
from .loop import Fit, Loop, Plan
from .progress import Progress, check_writable, read_checkpoint
from .sources import preview, stream, validation_batches
from .static import common_sizes
from .stepper import OPTIMISERS, Settings

OBJECTIVES = {"loglik": loglik, "elbo": elbo}


def fit[M: Model](
    model: M,
    tasks: Any,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    valid: Any = None,
    valid_every: int | None = None,
    patience: int | None = None,
    objective: str | Callable[..., Any] | None = None,
    optimiser: Any = None,
    rate: float | None = None,
    warmup: float = 0.05,
    clip: float | None = 30.0,
    precision: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 60.0,
    callbacks: Sequence[Callable[[Fit[M]], Any]] = (),
    progress: bool = True,
    seed: int | None = None,
    devices: Any = None,
) -> Fit[M]:
    """Trains a model, for some steps or some time. Use the ``model`` of the result.

    The learning rate rises and then falls to zero over the whole run. A step whose loss or
    gradient is not finite is skipped. Ctrl-C ends the run and keeps the work.

    Args:
        model: The model.
        tasks: A generator from ``data``, or any iterable of batches, which is gone through
            again and again. A batch is ``(xc, yc, xt, yt)``, ``(contexts, xt, yt)``, or a dict
            with those keys and perhaps ``aux_t``.
        steps: The number of steps.
        seconds: The time to train for, compilation and validation included. With ``steps`` too,
            whichever ends first.
        valid: Tasks for validation, finitely many. The weights that do best on them are kept.
        valid_every: Steps between validations. By default there are 20 in the run.
        patience: Stop after this many validations without improvement.
        objective: ``"loglik"``, ``"elbo"``, or a function that is called as they are. By default
            ``"elbo"`` with a latent variable or for a deep GP, and otherwise ``"loglik"``.
        optimiser: ``"soap"``, ``"adam"``, ``"sgd"``, or the framework's own, whose rate is then
            the peak: a ``torch.optim`` or Keras optimiser, or an optax transformation. By default
            ``"soap"``, or ``"adam"`` for a deep GP.
        rate: The peak learning rate. By default 3e-3, or 3e-2 for a deep GP.
        warmup: The fraction of the run over which the rate rises.
        clip: The largest norm of the gradient. One that most steps reach takes the weight off rare,
            hard batches, and leaves the model overconfident on those.
        precision: ``"bfloat16"`` for the wide layers. The parameters keep their type.
        checkpoint: A file to resume from if it exists, and to keep up to date.
        checkpoint_every: Seconds between checkpoints.
        callbacks: Each gets the :class:`Fit` so far after every row of its history, and can
            return ``True`` to stop.
        progress: Show a progress bar.
        seed: Decides which tasks a generator gives, and all random numbers in the steps. By
            default it is drawn from the framework's global seed.
        devices: On JAX, several devices to train on. Each takes its own batch in each step. For
            torch use ``torchrun``, and for TensorFlow build the model under a ``tf.distribute``
            strategy.

    Raises:
        FloatingPointError: After ten steps in a row that are not finite.
    """
    inner = unwrap(model)
    if not isinstance(inner, Model):
        raise TypeError(f"fit takes a Model, not a {type(inner).__name__}.")
    if (
        isinstance(inner, DeepGP)
        and isinstance(tasks, Minibatches)
        and len(tasks) != inner.num_data
    ):
        raise ValueError(
            f"tasks has {len(tasks)} points, but the model weighs its prior for {inner.num_data}. "
            "Build it from the training data, or set model.num_data."
        )
    if steps is None and seconds is None:
        raise ValueError("Say how long to train: give steps, seconds or both.")
    if valid is None and (patience, valid_every) != (None, None):
        raise ValueError("patience and valid_every need valid, the tasks to validate on.")
    if not arguments.positive("warmup", warmup, or_zero=True) < 1:
        raise ValueError(f"warmup must be a fraction of the run, below 1, not {warmup}.")
    optimiser = inner._optimiser[0] if optimiser is None else optimiser
    if isinstance(optimiser, str):
        arguments.choice("optimiser", optimiser, OPTIMISERS)
    if precision is not None:
        arguments.choice("precision", precision, ("bfloat16",))

    def limit(name: str, value: Any, check: Callable[[str, Any], float]) -> float:
        return math.inf if value is None else check(name, value)

    loss = functools.partial(_loss, _read_objective(objective, inner), precision)
    settings = Settings(
        loss,
        optimiser,
        arguments.positive("rate", inner._optimiser[1] if rate is None else rate),
        limit("clip", clip, arguments.positive),
        devices,
    )
    plan = Plan(
        steps=limit("steps", steps, arguments.count),
        seconds=limit("seconds", seconds, arguments.positive),
        warmup=warmup,
        valid=[] if valid is None else validation_batches(valid),
        valid_every=None if valid_every is None else arguments.count("valid_every", valid_every),
        patience=limit("patience", patience, arguments.count),
        callbacks=callbacks,
        checkpoint=checkpoint,
        checkpoint_every=arguments.positive("checkpoint_every", checkpoint_every, or_zero=True),
        progress=progress,
        explain=lambda model, batch: loss(None, model, batch, {}),
    )
    if checkpoint is not None:
        check_writable(checkpoint)
    seed = _draw_seed(inner) if seed is None else arguments.count("seed", seed, 0)
    with inner._stepper()(model, settings) as stepper:
        if stepper.compiled:
            stepper.sizes = common_sizes(inner, preview(tasks))
            stepper.valid_sizes = common_sizes(inner, plan.valid)
        state, best = Progress(int(stepper.agree(seed)[0])), None
        if checkpoint is not None and os.path.exists(checkpoint):
            state, best = read_checkpoint(checkpoint, stepper)
        return Loop(stepper, plan, state, best).run(stream(tasks, stepper, state.seed, state.step))


def _read_objective(objective: Any, model: Model) -> Callable[..., Any]:
    if callable(objective):
        return objective
    if objective is None:
        latent = any(isinstance(m, Likelihood) for m in walk(model.encoder))
        return elbo if latent or isinstance(model, DeepGP) else loglik
    return OBJECTIVES[arguments.choice("objective", objective, OBJECTIVES)]


def _loss(
    objective: Any, precision: str | None, state: Any, model: Any, batch: Batch, options: Any
) -> Any:
    options = options if batch.aux_t is None else {"aux_t": batch.aux_t, **options}
    with ops.precision(precision):
        if state is None:
            return -B.mean(objective(model, *batch[:3], normalise=True, **options))
        return -B.mean(objective(state, model, *batch[:3], normalise=True, **options)[1])


def _draw_seed(model: Model) -> int:
    draws = ops.to_numpy(ops.randn(model._default_array(), None, (31,))[1])
    return sum(1 << i for i, draw in enumerate(draws) if draw > 0)
