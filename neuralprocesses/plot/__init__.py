"""Plots of models of any backend, on matplotlib.

Each function draws on ``ax``, or else on a new figure, and returns the figure.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "neuralprocesses.plot needs matplotlib, which comes with the `plot` extra: "
        "pip install matplotlib."
    ) from error

from .animation import gif
from .channels import encoding
from .curves import prediction
from .diagnostics import calibration, learning_curve
from .fields import field, image
from .posteriors import corner
from .ranking import percentiles

__all__ = [
    "calibration",
    "corner",
    "encoding",
    "field",
    "gif",
    "image",
    "learning_curve",
    "percentiles",
    "prediction",
]
