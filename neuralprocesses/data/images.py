"""Images, resized or moved about on a canvas."""

from typing import Any

import numpy as np

from ..inputs import arguments
from ..ops import Array
from .arrays import ArrayTasks
from .records import Records, read_records
from .splits import Split


class ShiftedImages(ArrayTasks):
    """Pastes images at uniform places on a black canvas. Where they overlap, the brighter shows.

    Other arguments are those of :class:`ArrayTasks`.

    Args:
        images: ``(N, c, height, width)``.
        canvas: The side of the canvas, in pixels.
        count: The number of images on a canvas.
        extent: The canvas spans ``[-extent, extent]``.
    """

    def __init__(
        self,
        images: Any,
        canvas: int,
        context: Split | None = None,
        *,
        count: int = 1,
        extent: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(None, images, context, **kwargs)
        if self.records.y.ndim != 4 or self.records.aux is not None:
            raise ValueError("images must be (N, channels, height, width), without aux_t.")
        side = arguments.count("canvas", canvas, max(self.records.y.shape[2:]))
        self.axis = np.linspace(-1, 1, side) * arguments.positive("extent", extent)
        self.count = arguments.count("count", count)

    def select(self, rng: np.random.Generator, index: int) -> Records:
        images, side = self.records.y, len(self.axis)
        channels, height, width = images.shape[1:]
        others = rng.integers(len(images), size=(self.count - 1, self.batch_size))
        canvases = np.zeros((self.batch_size, channels, side, side), self.dtype)
        for layer in (super().select(rng, index).y, *images[others]):
            corners = rng.integers(
                [side - height, side - width], size=(len(layer), 2), endpoint=True
            )
            for canvas, image, (i, j) in zip(canvases, layer, corners, strict=True):
                place = canvas[:, i : i + height, j : j + width]
                np.maximum(place, image, out=place)
        return read_records((self.axis, self.axis), canvases, None).take(np.arange(len(canvases)))


def resize(images: Array, side: int) -> Array:
    """Resizes ``(..., height, width)`` to a square: bilinearly, and smoothing when it shrinks."""
    if images.shape[-2:] == (side, side):
        return images
    rows, columns = (_weights(n, side).astype(images.dtype) for n in images.shape[-2:])
    return rows @ images @ columns.T


def _weights(old: int, new: int) -> Array:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    weights = np.maximum(1 - np.abs(centres - np.arange(old)) / max(old / new, 1), 0)
    return weights / weights.sum(-1, keepdims=True)
