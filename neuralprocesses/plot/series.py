"""Series of predictions: over the size of the context, and over the test score."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure
from scipy import stats

from ..inference.batches import each_batch, read_for, seeded
from ..inference.evaluate import evaluate
from ..inputs import arguments
from ..inputs.batch import read_batch
from ..model import Model
from . import canvas, curves, fields
from .example import Example, observed, read_example

Draw = Callable[..., Figure]


def gif(
    model: Model,
    task: Any,
    path: str | os.PathLike[str],
    *,
    sizes: Sequence[int] | None = None,
    index: int = 0,
    fps: float = 1.5,
    seed: int = 0,
    draw: Draw | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """Writes a GIF of the prediction as the context grows. The figure shows the last frame.

    The task's context and targets are shuffled together, and each frame gives the model
    the first so many as its context. Sets that do not hold the outputs are kept whole.

    Args:
        model: The model.
        task: A batch, or a source of batches.
        path: The file to write.
        sizes: The number of context points in each frame. By default they double.
        index: The task of the batch.
        fps: Frames a second.
        seed: Fixes the order of the points, and the samples.
        draw: :func:`prediction`, :func:`image` or :func:`field`. By default, the first in
            one dimension, the second on a grid, and otherwise the third.
        ax: Axes for ``draw``. They are cleared for each frame.
        options: For ``draw``.
    """
    seeded(model, seed)
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"path must end in .gif, but is {os.fspath(path)!r}.")
    writer = PillowWriter(fps=arguments.positive("fps", fps))  # type: ignore[arg-type]
    example = read_example(model, task, index)
    pools = _pools(example, np.random.default_rng(seed))
    most = max(x.shape[1] for x, _ in pools)
    if sizes is None:
        sizes = [0, *(2**i for i in range(most.bit_length()))]
    sizes = arguments.each("sizes", sizes, lambda name, n: arguments.count(name, n, 0))
    if max(sizes) > most:
        raise ValueError(f"sizes goes up to {max(sizes)}, but the task has {most} points.")

    draw, title = draw or _choose(example), options.pop("title", None)
    flat = len(example.points) == 1
    count, size = (1, curves.SIZE) if flat else (fields.count_panels(example, ax), fields.SIZE)
    axes = canvas.open_axes(ax, count, size)

    def show(n: int) -> list[Any]:
        contexts = [(x[:, :n], y[:, :n]) for x, y in pools] + example.contexts[len(pools) :]
        caption = f"{n} context point{'s' * (n != 1)}"
        caption = caption if title is None else f"{title}: {caption}"
        for ax in axes:
            ax.clear()
        frame = replace(example, contexts=contexts)
        draw(model, frame, ax=axes, seed=seed, title=caption, **options)
        return [ax.get_ylim() if flat else ax.collections[0].get_clim() for ax in axes]

    # A first pass finds scales that hold every frame, so that only the prediction moves.
    scales = np.array([show(n) for n in sizes], float)
    scales = np.stack([scales[..., 0].min(axis=0), scales[..., 1].max(axis=0)], axis=1)
    figure = canvas.figure_of(axes[0])
    writer.setup(figure, Path(path), dpi=100)
    for n in sizes:
        show(n)
        for ax, scale in zip(axes, scales, strict=True):
            if np.isfinite(scale).all():  # A picture in colour has no scale.
                (ax.set_ylim if flat else ax.collections[0].set_clim)(*scale)
        writer.grab_frame()
    writer.finish()
    return figure


def _pools(example: Example, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Shuffles the distinct points of each output's context set, with its targets if known."""
    count, start, pools = example.count_output_sets(), 0, []
    for xc, yc in example.contexts[: count or 1]:
        sets = [observed(xc, yc)]
        if count:
            sets.append(observed(example.xt, example.yt[start : start + len(yc)]))
        x, y = (np.concatenate(arrays, axis=1) for arrays in zip(*sets, strict=True))
        order = rng.permutation(np.unique(x, axis=1, return_index=True)[1])
        pools.append((x[:, order], y[:, order]))
        start += len(yc)
    return pools


def _choose(example: Example) -> Draw:
    if len(example.points) == 1:
        return curves.prediction
    return fields.image if example.lattice() else fields.field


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
    draw = draw or _choose(examples[0])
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
