"""Samples of several parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..inputs.columns import on_host
from . import canvas


def corner(
    samples: Any,
    truth: Any = None,
    *,
    labels: Sequence[str] | None = None,
    bounds: Any = None,
    **options: Any,
) -> Figure:
    """Draws the marginal of each parameter and of each pair, with the package ``corner``.

    The contours hold 68.3%, 95.5% and 99.7% of the samples.

    Args:
        samples: ``(samples, dim_theta)``, for one observation.
        truth: The true parameters, to mark.
        labels: Plain text for each parameter.
        bounds: The range ``(lower, upper)`` to show of each, with ``None`` for that of the samples.
        options: For ``corner.corner``.
    """
    try:
        import corner as package
    except ImportError as error:
        raise ImportError("This plot needs the package corner: pip install corner.") from error
    samples = on_host(samples, "samples")
    if samples.ndim != 2 or len(samples) <= samples.shape[1]:
        raise ValueError(
            f"samples has shape {samples.shape}, but must be (samples, parameters), for one "
            "observation."
        )
    dim = samples.shape[1]
    truth = None if truth is None else on_host(truth, "truth").ravel()
    for name, given in (("truth", truth), ("labels", labels), ("bounds", bounds)):
        if given is not None and len(given) != dim:
            raise ValueError(f"{name} has {len(given)} entries, but there are {dim} parameters.")
    shown = samples if truth is None else np.vstack([samples, truth])
    ranges = np.array(np.nan if bounds is None else bounds, float)
    ranges = np.where(np.isnan(ranges), np.column_stack([shown.min(0), shown.max(0)]), ranges)
    style = {
        "bins": 48,
        "smooth": 0.8,
        "levels": (0.683, 0.955, 0.997),
        "color": canvas.MODEL,
        "truth_color": canvas.TRUTH,
        "plot_datapoints": False,
        "fill_contours": True,
        "label_kwargs": canvas.PLAIN,
    }
    return package.corner(samples, truths=truth, labels=labels, range=ranges, **style | options)
