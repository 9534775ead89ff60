"""What the encoder makes of a context."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import ops
from ..coders.rules import leaves
from ..distributions.base import Distribution
from ..inference.batches import read_for, seeded
from ..inputs import arguments
from ..inputs.batch import Batch
from ..inputs.layout import Inputs, as_points, is_grid
from ..inputs.masked import Masked
from ..model import Model
from ..ops import to_numpy
from . import canvas
from .example import observed, read_example
from .fields import paint


def encoding(
    model: Model,
    task: Any,
    *,
    index: int = 0,
    max_channels: int = 8,
    names: tuple[str, ...] = (),
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draws the channels of the encoder's result, each in a panel.

    A convolutional model has a density and then the data, for each context set. A vector
    for the whole task is one panel of bars, and a latent variable is shown by its mean.
    A task on a grid is turned as in :func:`image`, and any other as in :func:`field`.

    Args:
        model: The model.
        task: A batch, ``(xc, yc, xt)``, or a source of batches.
        index: The task of the batch.
        max_channels: Most panels to draw.
        names: Titles of the first panels, in plain text.
        title: Plain text, over the figure.
        ax: One axes for each panel.
    """
    like, _ = seeded(model, 0)
    example = read_example(model, task, index)
    dim_x = len(example.points)
    if dim_x > 2:
        raise ValueError(f"encoding draws one or two coordinates, but task has {dim_x}.")
    xt = example.view(300 if dim_x == 1 else 64)
    with ops.no_graph(like):
        encoded = model.encode(read_for(model, Batch(example.contexts, xt, None, example.aux_t)))
        panels = [panel for pair in leaves(*encoded) for panel in _panels(*pair)]
    panels = panels[: arguments.count("max_channels", max_channels)]

    tall = len(panels) <= 4
    layout = ((7, 1.7), 1) if dim_x == 1 and tall else ((3.3, 2.6 if dim_x > 1 else 2), 4)
    axes = canvas.open_axes(ax, len(panels), *layout)
    marks = np.concatenate([observed(*pair)[0][0] for pair in example.contexts])
    for i, (ax, (x, z)) in enumerate(zip(axes, panels, strict=True)):
        if x is None:
            ax.bar(np.arange(len(z)), z[:, 0], color=canvas.MODEL)
        elif len(as_points(x)) == 1:
            points, values = observed(x, z)
            order = np.argsort(points[0])
            ax.plot(points[0, order], values[0, order], color=canvas.MODEL, gid="channel")
            rug = {"transform": ax.get_xaxis_transform(), "color": canvas.CONTEXT}
            ax.plot(marks, np.full(len(marks), 0.03), "|", **rug)
            ax.margins(x=0, y=0.15)
        else:
            as_image = dim_x == 2 and example.lattice() is not None
            canvas.add_colourbar(ax, paint(ax, x, z, "viridis", rows_first=as_image))
            ax.yaxis.set_inverted(as_image)
        default = "Vector for the whole task" if x is None else f"Channel {i}"
        canvas.label(ax, names[i] if i < len(names) else default)
    if title is not None:
        axes[0].figure.suptitle(title, **canvas.PLAIN)
    return canvas.figure_of(axes[0])


def _panels(xz: Inputs, z: Any) -> list[tuple[Inputs, np.ndarray]]:
    """Splits an encoding into channels at their inputs. A global one stays whole."""
    if isinstance(z, Masked):
        z = np.where(to_numpy(z.mask), to_numpy(z.y), np.nan)
    z = to_numpy(z.mean if isinstance(z, Distribution) else z)
    if xz is None:
        return [(None, z)]
    x = tuple(map(to_numpy, xz)) if is_grid(xz) else to_numpy(xz)
    return [(x, channel[None]) for channel in z]
