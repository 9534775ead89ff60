"""Stacked autoregressive splines, whose parameters come from masked networks.

The hidden units of a network are split into one group for each variable. A group sees the
features, the variables before its own, and the groups up to itself in the layer below (Germain
et al., 2015, MADE). So one pass gives every spline for a density. To invert, each variable
needs only its own groups computed, and the variables together cost less than one pass.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from . import spline

Layers = Sequence[tuple[Array, Array]]
"""Masked weights ``(transforms, out, in)`` with their biases ``(transforms, out)``.

The first layer takes the features, and then the variables.
"""


def _ends(width: int, dim: int) -> list[int]:
    """Splits the units of a layer evenly between the variables."""
    return [-(-width * i // dim) for i in range(dim + 1)]


@functools.cache
def masks(features: int, dim: int, widths: tuple[int, ...]) -> list[np.ndarray]:
    """Tells which weights exist, for layers with these numbers of outputs."""
    groups = [np.repeat(np.arange(dim), np.diff(_ends(width, dim))) for width in widths]
    inputs = np.concatenate([np.zeros(features), 1 + np.arange(dim)])
    pairs = itertools.pairwise([inputs, *groups])
    return [(above[:, None] >= below)[None].astype("float32") for below, above in pairs]


def _networks(layers: Layers) -> list[Any]:
    """Lists the layers of each transform."""
    each = (zip(ops.unstack(w, 0), ops.unstack(b, 0), strict=True) for w, b in layers)
    return list(zip(*each, strict=True))


def _beside(*parts: Array) -> Array:
    rows = ops.broadcast_shapes(*(ops.shape(part)[:-1] for part in parts))
    return ops.concat([ops.broadcast_to(part, (*rows, part.shape[-1])) for part in parts], -1)


def to_noise(layers: Layers, features: Array, x: Array) -> tuple[Array, Array]:
    """Maps variables ``(..., dim)`` to noise. Also returns the log-slope for each."""
    dim, total = x.shape[-1], 0
    for *hidden, last in _networks(layers):
        z = _beside(features, x)
        for layer in hidden:
            z = ops.activate(ops.mixed(ops.linear, z, *layer), "silu")
        z = ops.linear(z, *last)
        x, slopes = spline.forward(ops.reshape(z, (*z.shape[:-1], dim, z.shape[-1] // dim)), x)
        x, total = ops.flip(x, (-1,)), total + B.log(slopes)  # The next one has the other order.
    return x, total


def _product(weight: Array, z: Array) -> Array:
    """Maps the first axis of ``z``."""
    return ops.reshape(ops.matmul(weight, ops.flatten(z, 1)), (weight.shape[0], *z.shape[1:]))


def from_noise(layers: Layers, features: Array, noise: Array) -> Array:
    """Undoes :func:`to_noise`. What depends on the features alone is not repeated for samples."""
    dim, width, columns = noise.shape[-1], features.shape[-1], list(ops.unstack(noise, -1))
    spare = [1] * (len(noise.shape) - len(features.shape))
    features = ops.move_axis(ops.reshape(features, (*spare, *features.shape)), -1, 0)
    for network in reversed(_networks(layers)):
        columns.reverse()
        weights = [weight for weight, _ in network]
        ends = [_ends(weight.shape[0], dim) for weight in weights]
        # For each layer, what has reached the units that are not yet done. Units come first.
        sums = [ops.reshape(bias, (-1, *[1] * (len(noise.shape) - 1))) for _, bias in network]
        for i in range(dim):
            z, inputs = (
                (features, slice(width))
                if i == 0
                else (columns[i - 1][None], slice(width + i - 1, width + i))
            )
            for depth, (weight, own) in enumerate(zip(weights, ends, strict=True)):
                z = ops.activate(z, "silu") if depth else z
                total = sums[depth] + _product(weight[own[i] :, inputs], z)
                z, sums[depth] = total[: own[i + 1] - own[i]], total[own[i + 1] - own[i] :]
                inputs = slice(own[i], own[i + 1])
            columns[i] = spline.inverse(ops.move_axis(z, 0, -1), columns[i])
    return B.stack(*columns, axis=-1)
