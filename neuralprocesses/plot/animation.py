"""An animation of the prediction as the context grows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from ..inference.batches import seeded
from ..inputs import arguments
from ..model import Model
from . import canvas, curves, fields
from .choice import Draw, default_draw
from .example import Example, observed, read_example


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

    draw, title = draw or default_draw(example), options.pop("title", None)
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
