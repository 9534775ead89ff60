"""Predictions over two inputs: images and fields."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import ops
from ..inference.batches import seeded
from ..inference.predict import predict
from ..inputs.layout import Inputs, as_points, is_grid
from ..model import Model
from ..ops import to_numpy
from . import canvas
from .example import Example, check_channel, observed, read_example

SIZE = (2.7, 2.6)
_LATENT_SAMPLES = 32


def image(
    model: Model,
    task: Any,
    *,
    index: int = 0,
    channel: int | None = None,
    limits: tuple[float, float] | None = None,
    cmap: Any = "gray",
    resolution: int = 64,
    seed: int = 0,
    colourbar: bool = True,
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draws the context, the mean and the standard deviation of an image.

    The first coordinate runs down, as the rows of an array do. Missing pixels are pale blue.

    Args:
        model: The model.
        task: A batch, ``(xc, yc, xt)``, or a source of batches.
        index: The task of the batch.
        channel: The output. By default three outputs are red, green and blue, with the root
            of their mean variance; of any other number, the first is drawn.
        limits: The values at the ends of the colour scale. By default those of the data.
        cmap: The colour map of a single channel.
        resolution: Number of pixels a side, if the task lies on no grid.
        seed: Fixes the samples of a latent variable.
        colourbar: Whether to add colour bars.
        title: Plain text, over the figure.
        ax: Three axes, or four to show the observed values too. A new figure has four if
            the task has ``yt``.
    """
    options = channel, limits, cmap, resolution, seed, colourbar, title
    example, axes = _draw(model, task, index, ax, True, *options)
    falling = [is_grid(example.xt) and example.xt[i][0, 0] > example.xt[i][0, -1] for i in (0, 1)]
    for ax in axes:
        ax.yaxis.set_inverted(not falling[0])
        ax.xaxis.set_inverted(falling[1])
        ax.set(xticks=[], yticks=[])
    return canvas.figure_of(axes[0])


def field(
    model: Model,
    task: Any,
    *,
    index: int = 0,
    channel: int = 0,
    limits: tuple[float, float] | None = None,
    cmap: Any = "viridis",
    resolution: int = 64,
    seed: int = 0,
    colourbar: bool = True,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draws the context, the mean and the standard deviation of one output, as maps.

    The first coordinate runs to the right, and the second up. The arguments are those of
    :func:`image`, with ``xlabel`` and ``ylabel`` in plain text.
    """
    options = channel, limits, cmap, resolution, seed, colourbar, title
    _, axes = _draw(model, task, index, ax, False, *options)
    for i, ax in enumerate(axes):
        canvas.label(ax, None, xlabel, None if i else ylabel)
        ax.tick_params(labelsize="small", labelleft=i == 0)
    return canvas.figure_of(axes[0])


def count_panels(example: Example, ax: Any) -> int:
    """Counts the panels: three, and one for the observed values if there are any and room."""
    return 3 if example.yt is None or (ax is not None and np.size(ax) == 3) else 4


def _draw(
    model: Model,
    task: Any,
    index: int,
    ax: Any,
    rows_first: bool,
    channel: int | None,
    limits: tuple[float, float] | None,
    cmap: Any,
    resolution: int,
    seed: int,
    colourbar: bool,
    title: str | None,
) -> tuple[Example, list[Any]]:
    like, state = seeded(model, seed)
    example = read_example(model, task, index)
    example.require(2, "image" if rows_first else "field", "For one, use prediction.")
    xt = example.view(resolution)
    with ops.no_graph(like):
        results = predict(
            state, model, example.contexts, xt, aux_t=example.aux_t, num_samples=_LATENT_SAMPLES
        )
    mean, var = map(to_numpy, results[1:3])
    colour = channel is None and len(mean) == 3
    first = check_channel(channel or 0, len(mean))
    shown = slice(first, first + (3 if colour else 1))

    xc, yc = example.contexts[0] if example.contexts else example.context(0)
    panels = {"Context": (xc, yc) if colour and len(yc) == 3 else example.context(first)}
    data = [panels["Context"][1]]
    if example.yt is not None:
        data.append(example.yt[shown])
        if count_panels(example, ax) == 4:
            panels = {"Observed": _all_observed(example, panels["Context"], shown), **panels}
    panels["Mean"] = xt, mean[shown]
    panels["Standard deviation"] = xt, np.sqrt(var[shown].mean(axis=0, keepdims=True))
    limits = _limits(limits, data, mean[shown])

    axes, lattice = canvas.open_axes(ax, len(panels), SIZE), example.lattice()
    box = [_ends(np.unique(x), is_grid(xt)) for x in as_points(xt)][:: -1 if rows_first else 1]
    for ax, (name, (x, y)) in zip(axes, panels.items(), strict=True):
        spread = ax is axes[-1]
        colours, ends = ("magma", (0.0, float(y.max()))) if spread else (cmap, limits)
        artist = paint(ax, x, y, colours, ends, lattice, rows_first)
        ax.set(xlim=box[0], ylim=box[1], facecolor=canvas.MISSING if rows_first else "0.93")
        ratio = np.ptp(box[0]) / np.ptp(box[1])
        ax.set_aspect("equal" if 1 / 5 < ratio < 5 else "auto")
        canvas.label(ax, name)
        ax.spines[:].set_visible(False)
        if colourbar and (spread or (name == "Mean" and not colour)):
            canvas.add_colourbar(ax, artist)
    if title is not None:
        axes[0].figure.suptitle(title, **canvas.PLAIN)
    return example, axes


def _all_observed(example: Example, context: Any, shown: slice) -> tuple[Inputs, np.ndarray]:
    """Joins the targets with the context, if that holds the same quantity."""
    targets = example.xt, example.yt[shown]
    if not example.count_output_sets() or len(context[1]) != len(targets[1]):
        return targets
    if is_grid(example.xt) and not np.isnan(targets[1]).any():
        return targets
    x, y = zip(observed(*context), observed(*targets), strict=True)
    return np.concatenate(x, axis=1), np.concatenate(y, axis=1)


def _limits(limits: Any, data: list[np.ndarray], mean: np.ndarray) -> tuple[float, float]:
    if limits is not None:
        if np.shape(limits) != (2,) or not limits[0] < limits[1]:
            raise ValueError(f"limits must be (lower, upper), in that order, not {limits!r}.")
        return limits
    values = np.concatenate([y[~np.isnan(y)] for y in data])
    if len(data) == 1 or not values.size:  # The context alone may span too little.
        values = np.append(values, mean)
    lower, upper = float(values.min()), float(values.max())
    return (lower, upper) if lower < upper else (lower - 0.5, upper + 0.5)


def _ends(axis: np.ndarray, cells: bool) -> tuple[float, float]:
    """Returns the outer edges of cells at sorted coordinates, or a margin around points."""
    if len(axis) == 1:
        return axis[0] - 0.5, axis[0] + 0.5
    before, after = np.diff(axis)[[0, -1]] / 2 if cells else [0.03 * np.ptp(axis)] * 2
    return axis[0] - before, axis[-1] + after


def paint(
    ax: Any,
    x: Inputs,
    y: np.ndarray,
    cmap: Any,
    limits: tuple[Any, Any] = (None, None),
    lattice: tuple[np.ndarray, ...] | None = None,
    rows_first: bool = False,
) -> Any:
    """Draws one channel or three: as cells if on a grid or on ``lattice``, else as dots."""
    lattice = tuple(map(np.unique, x)) if is_grid(x) else lattice
    points, values = observed(x, y)
    if len(y) == 3:
        scaled = np.clip((values.T - limits[0]) / (limits[1] - limits[0]), 0, 1)
        colours = np.column_stack([np.nan_to_num(scaled), np.ones(len(scaled))])
        blank: Any = np.zeros(4)
        style = {}
    else:
        colours, blank = values[0], np.array(np.nan)
        style = {"cmap": cmap, "vmin": limits[0], "vmax": limits[1]}
    step = -1 if rows_first else 1
    if lattice is None or not all(np.isin(*p).all() for p in zip(points, lattice, strict=True)):
        size = np.clip(4000 / max(len(colours), 1), 4, 30)
        return ax.scatter(*points[::step], s=size, c=colours, linewidths=0, **style)
    (across, up), (right, above) = lattice[::step], points[::step]
    cells = np.full((len(up), len(across), *blank.shape), blank)
    cells[np.searchsorted(up, above), np.searchsorted(across, right)] = colours
    edges = (np.insert(_ends(a, True), 1, (a[1:] + a[:-1]) / 2) for a in (across, up))
    return ax.pcolormesh(*edges, cells, rasterized=True, **style)
