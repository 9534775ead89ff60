"""The plot of one prediction, for figures that hold several."""

from collections.abc import Callable

from matplotlib.figure import Figure

from . import curves, fields
from .example import Example

Draw = Callable[..., Figure]


def default_draw(example: Example) -> Draw:
    """Chooses the plot that suits a task."""
    if len(example.points) == 1:
        return curves.prediction
    return fields.image if example.lattice() else fields.field
