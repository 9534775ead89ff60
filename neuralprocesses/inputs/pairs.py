"""Observations with the parameters that they were simulated from."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def check_pairs(x: Any, theta: Any) -> None:
    """Checks the shapes of observations and their parameters."""
    if len(theta.shape) != 2 or len(x.shape) < 2 or not 0 < len(x) == len(theta):
        raise ValueError(
            f"x has shape {x.shape} and theta {theta.shape}, but they must be (pairs, *shape) and "
            "(pairs, parameters), with at least one pair."
        )


def pad_and_join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Joins batches of observations. Sets ``(b, channels, n)`` are padded with NaN."""
    shapes = {part.shape[1:] for part in parts}
    if len(shapes) == 1:
        return np.concatenate(parts)
    if len({shape[:-1] for shape in shapes}) > 1 or parts[0].ndim != 3:
        raise ValueError(
            f"Observations have the shapes {min(shapes)} and {max(shapes)}. Only those of a set "
            "may differ, in the n of (channels, n)."
        )
    size = max(shapes)[-1]
    widths = ([(0, 0), (0, 0), (0, size - part.shape[-1])] for part in parts)
    pairs = zip(parts, widths, strict=True)
    return np.concatenate([np.pad(*pair, constant_values=np.nan) for pair in pairs])
