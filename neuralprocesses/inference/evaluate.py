"""How well a model predicts a set of tasks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from .. import ops
from ..distributions.latent import draw_each, latents
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.batch import read_batch
from ..inputs.conversion import as_array
from ..inputs.padding import pad_batches
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State, to_numpy
from .batches import each_batch, read_for, seeded
from .common import decode, decode_samples, log_mean_exp, per_target, scorer
from .metrics import Evaluation, gaussian_crps, mean_and_error, sample_crps, sample_pit

_TRUTHS = {"gap": "pred_logpdf", "gap_diag": "pred_logpdf_diag"}


def evaluate(
    model: Model,
    tasks: Any,
    *,
    num_batches: int | None = None,
    num_samples: int = 128,
    batch_size: int = 16,
    seed: int = 0,
) -> Evaluation:
    """Scores a model: log-likelihood, RMSE, CRPS, coverage, and the gap to the true process.

    Masked and NaN targets are left out, and so is a task that has no others. The gaps are
    given if every batch holds the true log-densities, ``pred_logpdf`` and ``pred_logpdf_diag``.

    Args:
        model: The model.
        tasks: A generator of ours, of which the first ``tasks.num_batches`` batches are
            used; a finite iterable of batches; or one batch.
        num_batches: Use the first so many batches. An endless iterable needs it.
        num_samples: Number of samples of a latent variable, and of any prediction that is
            not Gaussian for its CRPS and coverage.
        batch_size: Number of samples of a latent variable that are decoded at a time.
        seed: Fixes all samples. The global random state is left alone.
    """
    sizes = (
        arguments.count("num_samples", num_samples, 2),
        arguments.count("batch_size", batch_size),
    )
    like, state = seeded(model, seed)
    rng, parts = np.random.default_rng(seed), []
    for given in each_batch(tasks, num_batches):
        batch = read_batch(given)
        if batch.yt is None:
            raise TypeError("yt must be an array of real numbers, but is None.")
        if ops.shape_compiler(like):
            (batch,), _ = pad_batches(model.dims, [model.arrange(batch)])
        with ops.no_graph(like):
            task = read_for(model, batch)
            state, part = _measure(state, rng, model, task, *sizes)
        for name, key in _TRUTHS.items():
            if isinstance(given, Mapping) and given.get(key) is not None:
                truth = _read_truth(given[key], key, task)
                part[name] = truth * part["weight"] - part["score"]
        parts.append(part)
    return _summarise(parts)


def _measure(
    state: State, rng: np.random.Generator, model: Model, task: Task, count: int, chunk: int
) -> tuple[State, dict[str, np.ndarray]]:
    """Scores one batch. The results have an entry for each task, or ``pit`` for each value."""
    y = to_numpy(task.yt.y)
    seen = np.ones(y.shape, bool) if task.yt.mask is None else to_numpy(task.yt.mask).astype(bool)
    score, (xz, z) = scorer(task), model.encode(task)

    def observed(values: Array) -> np.ndarray:
        return to_numpy(values)[..., seen]

    y, sd, samples = y[seen], None, []
    if latents(z):
        state, draws = draw_each(state, latents(z), (count,))
        totals, mean = [], np.zeros(y.shape)
        for prediction in decode_samples(model, task, xz, z, draws, chunk):
            totals.append(score(prediction))
            mean += observed(prediction.mean).sum(axis=0, dtype=float) / count
            state, sample = prediction.draw(state, ())
            samples.append(observed(sample))
        total = log_mean_exp(ops.concat(totals, axis=0))
    else:
        prediction = decode(model, task, xz, z)
        total, mean = score(prediction), observed(prediction.mean).astype(float)
        if isinstance(prediction, MultiOutputNormal):
            sd = np.sqrt(observed(prediction.var).astype(float))
        else:
            state, sample = prediction.draw(state, (count,))
            samples.append(observed(sample))

    if sd is None:
        joined = np.concatenate(samples)
        crps, pit = sample_crps(y, joined), sample_pit(y, joined, rng)
    else:
        crps, pit = gaussian_crps(y, mean, sd), special.ndtr((y - mean) / sd)

    size = math.prod(task.batch)
    owner = np.nonzero(seen.reshape(size, seen.size // max(size, 1)))[0]
    counts = np.bincount(owner, minlength=size)
    weight = to_numpy(per_target(ops.full(total, task.batch, 1), model, task)).astype(float)
    weight = np.where(counts > 0, weight.reshape(size), np.nan)
    return state, {
        "weight": weight,
        "score": to_numpy(total).reshape(size) * weight,
        "square": np.bincount(owner, (y - mean) ** 2, size) / np.maximum(counts, 1),
        "crps": np.bincount(owner, crps, size) / np.maximum(counts, 1),
        "pit": pit,
    }


def _read_truth(values: Any, name: str, task: Task) -> np.ndarray:
    values = to_numpy(as_array(task.like, values, name))
    if values.shape != task.batch:
        raise ValueError(
            f"{name} has shape {values.shape}, but the batch shape is {task.batch}. It holds the "
            "true log-density of each task, summed over its targets."
        )
    return values.reshape(-1)


def _summarise(parts: list[dict[str, np.ndarray]]) -> Evaluation:
    if not parts:
        raise ValueError("tasks yielded no batch. If it is an iterator, it may be used up.")
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in shared}
    # By the weight, not the score: a model that predicts NaN must not have it dropped.
    kept = ~np.isnan(columns["weight"])
    if not kept.any():
        raise ValueError("yt has no observed value in any task, so there is nothing to score.")
    gaps: dict[str, float] = {}
    for name in _TRUTHS.keys() & columns.keys():
        gaps[name], gaps[f"{name}_se"] = mean_and_error(columns[name][kept])
    return Evaluation(
        *mean_and_error(columns["score"][kept]),
        rmse=math.sqrt(columns["square"][kept].mean()),
        crps=float(columns["crps"][kept].mean()),
        scores=columns["score"],
        pit=columns["pit"],
        **gaps,
    )
