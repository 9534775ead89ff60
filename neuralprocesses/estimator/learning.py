"""From a table to a trained and calibrated predictor."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..model import Model
from ..ops import Array
from ..training.fit import fit
from .networks import design, realise
from .packing import Packing
from .predictor import Predictor, run
from .scaling import REAL, Rows, Scaling
from .sites import Sites
from .table import Table
from .tasks import Training, Validation, Variation, draw_windows
from .windows import Neighbours, Tiles, Windows, split_groups

HELD_OUT = 7
"""One part in this many is for validation."""
MANY_GROUPS = 10
LEVEL = 0.95
"""The intervals that calibration makes exact."""


class Plan(NamedTuple):
    """The settings of a training run. ``deadline`` is a time of ``time.perf_counter``."""

    model: str
    likelihood: str
    backend: Any
    steps: int | None
    deadline: float | None
    progress: bool


def learn(
    table: Table, scaling: Scaling, plan: Plan, rng: np.random.Generator
) -> tuple[Predictor, list[dict[str, float]]]:
    """Trains on most of a table, and validates on the rest. Also returns the history."""
    count, convolutional = table.group.max() + 1, plan.model == "convgnp"
    scaling = scaling if convolutional else scaling.showing_coordinates()
    rows = scaling(table)[0]
    windows = (Tiles if convolutional else Neighbours).fit(split_groups(rows, table.group, count))
    held = _hold_out(rows, table.group, windows, rng)
    sites = Sites.fit(rows.place[~held], rows.values[~held], table.group[~held])
    if sites:
        scaling = replace(scaling, sites=sites)
        rows = scaling(table)[0]

    groups = split_groups(rows.take(~held), table.group[~held], count)
    values = [own.values for _, own in draw_windows(groups, windows, rng, 256)]
    radius = None if convolutional else windows.span / 4
    packing = Packing.fit(values, plan.likelihood in REAL, radius)
    model = realise(design(rows, packing.hints, windows, plan.likelihood), plan.backend, rng)
    predictor = Predictor(scaling, windows, packing, np.ones(len(scaling.unit)), model)
    if np.isnan(rows.values[held]).all():  # All outputs are constant.
        return predictor, []

    seed = int(rng.integers(2**31))
    marked = rows._replace(features=np.column_stack([rows.features, held]))
    judged = [g for g in split_groups(marked, table.group, count) if g.rows.features[:, -1].any()]
    checks = Validation(judged, windows, packing, seed)
    valid = [checks.batch(i) for i in range(checks.num_batches)]
    tasks = Training(_variation(rows, scaling), groups, windows, packing, seed)
    seconds = plan.deadline and max(0.97 * (plan.deadline - time.perf_counter()), 1e-3)
    result = fit(
        model,
        tasks,
        steps=plan.steps,
        seconds=seconds,
        valid=valid,
        valid_every=8 * len(valid),
        seed=seed,
        progress=plan.progress,
        rate=8e-3,
    )
    predictor = replace(predictor, model=result.model)
    if packing.real:
        widening = _widening(result.model, valid, (~np.isnan(rows.values[held])).sum(axis=0))
        predictor = replace(predictor, widening=widening)
    return predictor, result.history


def _hold_out(rows: Rows, group: Array, windows: Windows, rng: np.random.Generator) -> Array:
    """Chooses rows for validation: runs of groups if there are many, and else blocks of rows.

    Neighbours are alike, so single groups or rows would flatter the model.
    """
    rank = np.unique(group, return_inverse=True)[1]
    count = rank.max() + 1
    if count >= MANY_GROUPS:
        block = rank * min(count, 4 * HELD_OUT) // count
    elif isinstance(windows, Tiles):
        extent, dim = np.ptp(rows.place, axis=0).max(), rows.place.shape[1]
        side = min(windows.halo / 2, extent / (6 * HELD_OUT) ** (1 / dim))
        keys = np.column_stack([rank, rows.place // side])
        block = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    else:
        block = rng.permutation(len(rank))
    return (block + rng.integers(HELD_OUT)) % min(HELD_OUT, block.max() + 1) == 0


def _variation(rows: Rows, scaling: Scaling) -> Variation:
    """Varies tasks the more, the less data there is."""
    places = len(np.unique(rows.place[:: len(rows.place) // 50_000 + 1], axis=0))
    return Variation(
        made_up=float(np.clip(300 / (300 + len(rows.place)), 0.06, 0.8)),
        distorted=0.5,
        blur=3 / math.sqrt(places),
        site_features=scaling.sites.features.shape[1] if scaling.sites else 0,
    )


def _widening(model: Model, valid: list[dict[str, Any]], counts: Array) -> Array:
    """Finds for each output the factor on the spread that gives its intervals their level."""
    ratios, weights = [], []
    for batch in valid:
        prediction = run(model, batch)
        mean = ops.to_numpy(prediction.mean)
        lower, upper = (ops.to_numpy(prediction.quantile(0.5 + s * LEVEL / 2)) for s in (-1, 1))
        error = batch["yt"] - mean
        ratio = abs(error) / np.maximum(np.where(error > 0, upper - mean, mean - lower), 1e-12)
        seen = ~np.isnan(ratio)
        weight = seen / np.sqrt(np.maximum(seen.sum(axis=(1, 2), keepdims=True), 1))
        for found, array in ((ratios, ratio), (weights, weight)):
            found.append(ops.flatten(array.swapaxes(0, 1), 1))
    factors = np.ones(len(counts))
    for i, (ratio, weight) in enumerate(zip(np.hstack(ratios), np.hstack(weights), strict=True)):
        if (seen := weight > 0).any():
            factor = np.quantile(ratio[seen], LEVEL, weights=weight[seen], method="inverted_cdf")
            # A few values say little about a tail, and a narrow interval does the more harm.
            factors[i] = factor ** (counts[i] / (counts[i] + (10 if factor > 1 else 100)))
    return factors
