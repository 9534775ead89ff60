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
from .predictor import Predictor
from .running import extend, run
from .scaling import REAL, Rows, Scaling
from .sites import MEMORISED, Sites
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
    if learnable := scaling.unit.any():  # A constant output teaches nothing.
        table = table.take(~np.isnan(table.y[:, scaling.unit > 0]).all(axis=1))
    scaling = scaling if convolutional else scaling.showing_coordinates()
    rows = scaling(table)[0]
    windows = (Tiles if convolutional else Neighbours).fit(split_groups(rows, table.group, count))
    held = _hold_out(rows, table.group, windows, rng)
    sites = Sites.fit(rows.place[~held], rows.values[~held], table.group[~held])
    if sites:
        scaling = replace(scaling, sites=sites)
        rows = scaling(table)[0]

    groups = split_groups(rows.take(np.flatnonzero(~held)), table.group[~held], count)
    examples = [own for _, own in draw_windows(groups, windows, rng, 256)]
    for output in np.flatnonzero(scaling.unit).tolist():  # A rare one may be in none of those.
        if sum((~np.isnan(own.values[:, output])).any() for own in examples) < 16:
            examples = [own for _, own in draw_windows(groups, windows, rng, 8, output)] + examples
    radius = None if convolutional else windows.span / 4
    packing = Packing.fit(examples, len(held), plan.likelihood in REAL, radius, rng)
    model = realise(design(rows, packing.hints, windows, plan.likelihood), plan.backend, rng)
    predictor = Predictor(scaling, windows, packing, np.ones(len(scaling.unit)), model)
    if not learnable:
        return predictor, []

    seed = int(rng.integers(2**31))
    marked = rows._replace(features=np.column_stack([rows.features, held]))
    judged = [g for g in split_groups(marked, table.group, count) if g.rows.features[:, -1].any()]
    checks = Validation(judged, windows, packing, seed)
    valid = [checks.batch(i) for i in range(checks.num_batches)]
    tasks = Training(_variation(rows, scaling, packing), groups, windows, packing, seed)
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
        clip=1,  # A batch mixes hard and easy tasks, so this takes no weight off either.
    )
    predictor = replace(predictor, model=result.model)
    if packing.real:
        widening = _widening(result.model, valid, (~np.isnan(rows.values[held])).sum(axis=0))
        # What is learnt of few rows is partly their own, and validation has too few to show it.
        widening *= np.sqrt(1 + MEMORISED / (~np.isnan(rows.values)).sum(axis=0).clip(1))
        predictor = replace(predictor, widening=widening)
    return predictor, result.history


def _hold_out(rows: Rows, group: Array, windows: Windows, rng: np.random.Generator) -> Array:
    """Chooses rows for validation: runs of groups if there are many, and else blocks of rows.

    Neighbours are alike, so single groups or rows would flatter the model.
    """
    rank = np.unique(group, return_inverse=True)[1]
    count = int(rank.max()) + 1
    if count >= MANY_GROUPS:
        block = rank * min(count, 4 * HELD_OUT) // count
    elif isinstance(windows, Tiles):
        extent, dim = np.ptp(rows.place, axis=0).max(), rows.place.shape[1]
        side = min(windows.halo / 2, extent / (6 * HELD_OUT) ** (1 / dim))
        keys = np.column_stack([rank, rows.place // side])
        block = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    else:
        block = rng.permutation(len(rank))
    held = (block + rng.integers(HELD_OUT)) % min(HELD_OUT, int(block.max()) + 1) == 0
    for own in sorted(map(np.flatnonzero, ~np.isnan(rows.values.T)), key=len, reverse=True):
        if len(own) and not 0 < held[own].mean() < 0.5:  # Each output is needed on both sides.
            runs = min(len(own), 3 * HELD_OUT)
            held[own] = np.arange(len(own)) * runs // len(own) % HELD_OUT == HELD_OUT // 2
    return held


def _variation(rows: Rows, scaling: Scaling, packing: Packing) -> Variation:
    """Varies tasks the more, the less data there is."""
    places = len(np.unique(rows.place[:: len(rows.place) // 50_000 + 1], axis=0))
    scarcity = 300 / (300 + len(rows.place))
    return Variation(
        made_up=np.clip(scarcity, 0.06, 0.8) if packing.real and packing.kernels is None else 0,
        guessed=0 if packing.kernels is None else scarcity**3,
        distorted=(1 + scarcity) / 2,
        blur=3 / math.sqrt(places),
        site_features=scaling.sites.features.shape[1] if scaling.sites else 0,
    )


def _widening(model: Model, valid: list[dict[str, Any]], counts: Array) -> Array:
    """Finds for each output the factor on the spread that gives its intervals their level."""
    ratios: list[Array] = []
    weights: list[Array] = []
    for batch, prediction in zip(valid, run(model, valid), strict=True):
        mean = ops.to_numpy(prediction.mean)
        lower, upper = (ops.to_numpy(prediction.quantile(0.5 + s * LEVEL / 2)) for s in (-1, 1))
        error = extend(batch["yt"], prediction, constant_values=np.nan) - mean
        ratio = abs(error) / np.maximum(np.where(error > 0, upper - mean, mean - lower), 1e-12)
        seen = ~np.isnan(ratio)
        weight = seen / np.maximum(seen.sum(axis=(1, 2), keepdims=True), 1)
        for found, array in ((ratios, ratio), (weights, weight)):
            found.append(ops.flatten(array.swapaxes(0, 1), 1))
    factors = np.ones(len(counts))
    for i, (ratio, weight) in enumerate(zip(np.hstack(ratios), np.hstack(weights), strict=True)):
        if (seen := weight > 0).any():
            factor = np.quantile(ratio[seen], LEVEL, weights=weight[seen], method="inverted_cdf")
            # A few values say little about a tail, and a narrow interval does the more harm.
            factors[i] = factor ** (counts[i] / (counts[i] + (10 if factor > 1 else 100)))
    return factors
