"""Plots of results: calibration and the learning curve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..inference.coverage import Coverage
from ..inference.metrics import Evaluation
from ..inputs import arguments
from . import canvas

Result = Evaluation | Coverage


def calibration(
    results: Result | Mapping[str, Result], *, title: str | None = None, ax: Any = None
) -> Figure:
    """Draws the coverage of central intervals, or of credible regions, against their probability.

    Args:
        results: A result of :func:`evaluate` or :func:`expected_coverage`, or several by name.
        title: Plain text.
        ax: Axes to draw on.
    """
    named = results if isinstance(results, Mapping) else {"Model": results}
    if not named or not all(isinstance(result, Result) for result in named.values()):
        raise TypeError(
            "results must be a result of evaluate(model, tasks), or a dict of them by name, "
            f"but is a {type(results).__name__}."
        )
    (ax,) = canvas.open_axes(ax, 1, (4.2, 4))
    levels = np.linspace(0, 1, 101)
    ax.plot([0, 1], [0, 1], color=canvas.TARGETS, ls="--", lw=1)
    lines = {
        name: ax.plot(levels, result.coverage(levels), lw=2, gid="coverage")[0]
        for name, result in named.items()
    }
    regions = all(isinstance(result, Coverage) for result in named.values())
    sets, kind, values = (
        ("Regions", "credible region", "True parameters")
        if regions
        else ("Intervals", "central interval", "Targets")
    )
    ax.text(0.04, 0.96, f"{sets} too wide", color="0.4", fontsize="small", va="top")
    ax.text(0.96, 0.04, f"{sets} too narrow", color="0.4", fontsize="small", ha="right")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, title, f"Probability of the {kind}", f"{values} inside it")
    if named is results:
        canvas.add_legend(ax, lines, loc="upper left", bbox_to_anchor=(0, 0.92))
    return canvas.figure_of(ax)


def learning_curve(
    history: Any,
    *,
    x: str = "step",
    smooth: int | None = None,
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draws the training loss and the validation loss.

    Args:
        history: The result of :func:`fit`, or its ``history``.
        x: ``"step"`` or ``"seconds"``.
        smooth: Number of rows in the moving average of the training loss, which is drawn
            over the loss itself. By default a thirtieth of all.
        title: Plain text.
        ax: Axes to draw on.
    """
    rows, x = getattr(history, "history", history), arguments.choice("x", x, ("step", "seconds"))
    if not (isinstance(rows, Sequence) and all(isinstance(r, Mapping) and x in r for r in rows)):
        raise TypeError(f"history must be the result of fit, or a list of dicts with {x!r}.")
    (times, losses), valid = (_column(rows, x, key) for key in ("loss", "valid"))
    if not len(losses):
        raise ValueError("history has no row with a finite 'loss'.")
    width = arguments.count("smooth", max(len(losses) // 30, 1) if smooth is None else smooth)

    (ax,) = canvas.open_axes(ax, 1, (6, 3.4))
    # The window is centred, and shrinks at the ends, so that the average does not lag.
    middle, sums = np.arange(len(losses)), np.append(0, np.cumsum(losses))
    reach = np.minimum(np.minimum(middle, middle[::-1] + width // 2), width // 2)
    start, stop = middle - reach, np.minimum(middle + reach + 1, len(losses))
    average = (sums[stop] - sums[start]) / (stop - start)
    if width > 1:
        ax.plot(times, losses, color=canvas.MODEL, lw=0.6, alpha=0.25, gid="loss")
    marker = "o" if len(losses) == 1 else None
    lines = {"Training": ax.plot(times, average, color=canvas.MODEL, marker=marker, gid="mean")[0]}
    if valid.size:
        (lines["Validation"],) = ax.plot(*valid, "o-", color=canvas.TRUTH, ms=4, gid="valid")
    # A few early losses can be thousands of times the rest, and would flatten the curve.
    lowest, high = np.percentile(np.append(losses, valid[1]), [0, 90])
    if lowest < high and ax.get_ylim()[1] > (top := lowest + 4 * (high - lowest)):
        ax.set_ylim(lowest - 0.05 * (top - lowest), top)
    canvas.label(ax, title, x.capitalize(), "Loss")
    canvas.add_legend(ax, lines, loc="upper right")
    return canvas.figure_of(ax)


def _column(rows: Sequence[Mapping[str, Any]], x: str, key: str) -> np.ndarray:
    pairs = np.array([(row[x], row.get(key)) for row in rows], float).reshape(-1, 2)
    return pairs[np.isfinite(pairs[:, 1])].T
