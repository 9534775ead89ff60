"""Test tasks, from the worst score to the best."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..inference.batches import each_batch, read_for
from ..inference.evaluate import evaluate
from ..inputs import arguments
from ..inputs.batch import read_batch
from ..model import Model
from . import canvas, fields
from .choice import Draw, default_draw
from .example import Example, read_example


def percentiles(
    model: Model,
    tasks: Any,
    *,
    at: Sequence[float] = (5, 50, 95),
    num_batches: int | None = None,
    seed: int = 0,
    draw: Draw | None = None,
    title: str | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """Draws the density of the test score, and under it the tasks at some percentiles of it.

    Args:
        model: The model.
        tasks: As for :func:`evaluate`.
        at: Percentiles, from 0 for the worst task to 100 for the best.
        num_batches: As for :func:`evaluate`.
        seed: Fixes all samples.
        draw: As for :func:`gif`.
        title: Plain text.
        ax: Axes for the density, followed by those for each percentile: one in one
            dimension, and three in two.
        options: For ``draw``.
    """
    at = arguments.each("at", at, lambda name, p: arguments.positive(name, p, or_zero=True))
    if max(at) > 100:
        raise ValueError(f"at must hold percentiles from 0 to 100, not {max(at):g}.")
    batches = list(each_batch(tasks, num_batches))
    scores = evaluate(model, batches, seed=seed).scores
    ranked = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    if not np.isfinite(scores).any():
        raise ValueError("No task has a finite score under this model.")
    chosen = [int(ranked[round(p / 100 * (len(ranked) - 1))]) for p in at]
    examples = _find(model, batches, chosen, tasks)

    rows = 1 if len(examples[0].points) == 1 else 3
    axes = canvas.open_axes(_grid(rows, len(at)) if ax is None else ax, 1 + rows * len(at), (0, 0))
    _density(axes[0], scores, scores[chosen], at)
    canvas.label(axes[0], title, "Log-likelihood per target", "Density")
    draw = draw or default_draw(examples[0])
    columns = [axes[1 + i * rows :][:rows] for i in range(len(at))]
    for p, task, example, column in zip(at, chosen, examples, columns, strict=True):
        first, last = column is columns[0], column is columns[-1]
        style: dict[str, Any] = {"colourbar": last or draw is fields.field}
        if rows == 1:
            style = {"legend": False, "ylabel": "y" if first else None}
        draw(model, example, ax=column, seed=seed, **style | options)
        for panel in column if rows > 1 else ():
            canvas.label(panel, "", None, panel.get_title() if first else None)
        canvas.label(column[0], f"Percentile {p:g}: {scores[task]:.2f}")
    if rows > 1:
        spreads = [column[-1].collections[0] for column in columns]
        largest = max(spread.get_clim()[1] for spread in spreads)
        for spread in spreads:
            spread.set_clim(0, largest)
    return canvas.figure_of(axes[0])


def _find(model: Model, batches: list[Any], places: list[int], source: Any) -> list[Example]:
    """Finds tasks by their places among all tasks of some batches."""
    found, start = {}, 0
    for batch in batches:
        size = int(np.prod(read_for(model, read_batch(batch)).batch))
        for place in places:
            if start <= place < start + size:
                found[place] = read_example(model, batch, place - start, source)
        start += size
    return [found[place] for place in places]


def _grid(rows: int, columns: int) -> list[Any]:
    width, height = (3.6, 2.6) if rows == 1 else (2.3, 2.0)
    figure = plt.figure(figsize=(width * columns + 0.6, height * rows + 2), layout="constrained")
    grid = figure.add_gridspec(1 + rows, columns, height_ratios=[1.3, *[height] * rows])
    cells = [grid[0, :], *(grid[1 + i, j] for j in range(columns) for i in range(rows))]
    return [figure.add_subplot(cell) for cell in cells]


def _density(ax: Any, scores: np.ndarray, marks: np.ndarray, at: Sequence[float]) -> None:
    scores = scores[np.isfinite(scores)]
    if np.ptp(scores) > 0:
        density = stats.gaussian_kde(scores)
        reach = 2.5 * density.factor * scores.std()
        x = np.linspace(scores.min() - reach, scores.max() + reach, 400)
        ax.fill_between(x, density(x), color=canvas.MODEL, alpha=0.18, lw=0)
        ax.plot(x, density(x), color=canvas.MODEL, gid="density")
    ax.margins(x=0, y=0.25)
    ax.set_ylim(bottom=0)
    for mark, p in zip(marks, at, strict=True):
        if np.isfinite(mark):
            ax.axvline(mark, ymax=0.85, color=canvas.TRUTH, ls="--", lw=1, gid="mark")
            place = {"transform": ax.get_xaxis_transform(), "ha": "center"}
            ax.text(mark, 0.88, f"{p:g}", color=canvas.TRUTH, fontsize="small", **place)
