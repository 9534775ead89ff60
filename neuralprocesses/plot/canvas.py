"""Axes, colours and text, the same for every plot."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

# These stay apart for readers with any common colour blindness.
MODEL, TRUTH, CONTEXT, TARGETS = "#0072b2", "#d55e00", "black", "0.5"
MISSING = "#c9dcee"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Properties of a text that keep dollar signs and backslashes as they are."""


def open_axes(ax: Any, count: int, size: tuple[float, float], columns: int = 4) -> list[Any]:
    """Checks that ``ax`` holds so many axes, or makes them, each of ``size`` inches."""
    if ax is None:
        columns = min(columns, count)
        rows = -(-count // columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    axes = list(np.ravel(ax))
    if not all(isinstance(item, Axes) for item in axes):
        raise TypeError(f"ax must be matplotlib's axes, but is a {type(ax).__name__}.")
    if len(axes) != count:
        raise ValueError(f"ax holds {len(axes)} axes, but this plot needs {count}.")
    return axes


def figure_of(ax: Any) -> Any:
    """Returns the whole figure, also for axes in a subfigure."""
    return ax.figure.figure


def label(
    ax: Any, title: str | None = None, xlabel: str | None = None, ylabel: str | None = None
) -> None:
    """Sets those labels that are given, as plain text, and opens the frame."""
    for write, text in ((ax.set_title, title), (ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel)):
        if text is not None:
            write(text, fontsize="medium", **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)


def add_legend(ax: Any, entries: Mapping[Any, Any], **options: Any) -> None:
    """Adds a legend of artists by their labels, as plain text."""
    # Matplotlib would drop a label that starts with an underscore.
    blanks = [" "] * len(entries)
    legend = ax.legend(list(entries.values()), blanks, frameon=False, fontsize="small", **options)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(name), **PLAIN)


def add_colourbar(ax: Any, artist: Any) -> None:
    """Adds a colour bar that is as tall as the axes, and goes when they are cleared."""
    bar = ax.figure.colorbar(artist, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
    bar.ax.tick_params(labelsize="small")
    bar.outline.set_visible(False)
