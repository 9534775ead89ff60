"""A prediction along one input."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from .. import ops
from ..inference.batches import seeded
from ..inputs import arguments
from ..inputs.layout import as_points
from ..model import Model
from ..ops import to_numpy
from . import canvas
from .example import check_channel, observed, read_example

SIZE = (8.0, 3.4)
_BESIDE = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
_LATENT_SAMPLES = 64
_BISECTIONS = 16


def prediction(
    model: Model,
    task: Any,
    *,
    index: int = 0,
    channel: int = 0,
    level: float = 0.95,
    num_samples: int = 3,
    truth: Any = None,
    xlim: tuple[float, float] | None = None,
    resolution: int = 300,
    seed: int = 0,
    legend: bool = True,
    title: str | None = None,
    xlabel: str | None = "x",
    ylabel: str | None = "y",
    ax: Any = None,
) -> Figure:
    """Draws a prediction in one dimension, with its context and targets.

    Args:
        model: The model.
        task: A batch, ``(xc, yc, xt)``, or a source of batches.
        index: The task of the batch.
        channel: The output.
        level: The probability of the band, a central interval that includes the noise.
        num_samples: Number of samples without noise. Where those equal the mean, as for
            independent predictions, none is drawn.
        truth: The generator of the batch, whose ``posterior`` is drawn too. By default
            ``task``, if that has one. ``False`` leaves it out.
        xlim: Where to predict. By default, over the context and the targets.
        resolution: Number of inputs. A model that takes ``aux_t`` predicts at the targets.
        seed: Fixes the samples.
        legend: Whether to add a legend.
        title: Plain text.
        xlabel: Plain text.
        ylabel: Plain text.
        ax: Axes to draw on.
    """
    like, state = seeded(model, seed)
    if arguments.positive("level", level) >= 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}: for 95%, pass 0.95.")
    num_samples = arguments.count("num_samples", num_samples, 0)
    example = read_example(model, task, index)
    example.require(1, "prediction", "For two, use image or field.")
    xt = example.view(resolution)
    if xlim is not None and np.shape(xlim) != (2,):
        raise ValueError(f"xlim must be (lower, upper), not {xlim!r}.")
    if xlim is not None and example.aux_t is None:
        xt = np.linspace(xlim[0], xlim[1], resolution)[None]
    order = np.argsort(as_points(xt)[0])
    x = as_points(xt)[0, order]

    with ops.no_graph(like):
        count = max(_LATENT_SAMPLES, num_samples)
        state, result = model(state, example.contexts, xt, aux_t=example.aux_t, num_samples=count)
        channel = check_channel(channel, result.shape[0])
        means = to_numpy(result.mean)[:, channel, order]
        band = _interval(result, level)
        rounds = -(-max(num_samples, 1) // len(means))
        draws = to_numpy(result.noiseless.sample(state, rounds)[1])[..., channel, order]
    samples = draws.reshape(-1, len(x))
    samples = samples[: num_samples * bool(len(means) > 1 or _varies(result))]
    process = example.posterior(truth, x[None])

    (ax,) = canvas.open_axes(ax, 1, SIZE)
    entries = {}
    xc, yc = observed(*example.context(channel))
    entries["Context"] = ax.scatter(xc[0], yc[0], 22, canvas.CONTEXT, zorder=5, linewidths=0)
    if example.yt is not None:
        xs, ys = observed(example.xt, example.yt[channel : channel + 1])
        entries["Targets"] = ax.scatter(xs[0], ys[0], 12, canvas.TARGETS, zorder=2, linewidths=0)
    (entries["Mean"],) = ax.plot(x, means.mean(axis=0), color=canvas.MODEL, lw=2, gid="mean")
    if band is not None:
        lower, upper = (end[channel, order] for end in band)
        entries[f"{100 * level:g}% interval"] = ax.fill_between(
            x, lower, upper, color=canvas.MODEL, alpha=0.18, lw=0, gid="band"
        )
    for sample in samples:
        (entries["Samples"],) = ax.plot(
            x, sample, color=canvas.MODEL, lw=0.7, alpha=0.6, gid="sample"
        )
    if process is not None:
        mean, width = process[0][channel], special.ndtri((1 + level) / 2)
        width = width * np.sqrt(process[1][channel])
        style = {"color": canvas.TRUTH, "gid": "truth"}
        (entries["True process"],) = ax.plot(x, mean, ls="--", lw=1.4, **style)
        ax.plot(x, mean - width, x, mean + width, ls=":", lw=1.1, **style)
    ax.margins(x=0.01)
    if xlim is not None:
        ax.set_xlim(xlim)
    canvas.label(ax, title, xlabel, ylabel)
    if legend:
        canvas.add_legend(ax, entries, **_BESIDE)
    return canvas.figure_of(ax)


def _varies(result: Any) -> bool:
    """Tells whether the function is uncertain apart from the noise."""
    return bool(to_numpy(getattr(result, "base", result).noiseless.var).any())


def _interval(result: Any, level: float) -> list[np.ndarray] | None:
    """Finds the central interval of an equal mixture over the first axis, if it has quantiles."""
    ends = []
    for p in ((1 - level) / 2, (1 + level) / 2):
        try:
            quantiles = to_numpy(result.quantile(p))
        except NotImplementedError:
            return None
        # The quantile of a mixture lies between those of its components.
        lower, upper = quantiles.min(axis=0), quantiles.max(axis=0)
        for _ in range(_BISECTIONS if len(quantiles) > 1 else 0):
            middle = (lower + upper) / 2
            reached = to_numpy(result.cdf(middle)).mean(axis=0) >= p
            lower, upper = np.where(reached, lower, middle), np.where(reached, middle, upper)
        ends.append(upper)
    return ends
