r"""Monotone rational-quadratic splines (Durkan et al., 2019, Neural Spline Flows).

A spline maps ``[-REACH, REACH]`` onto itself, and is the identity beyond. In a bin of width
:math:`w` and height :math:`h = s w`, with the slopes :math:`d_0` and :math:`d_1` at its ends, the
fraction :math:`t` of the width maps to the fraction

.. math:: \frac{s t^2 + d_0 t (1 - t)}{s + (d_0 + d_1 - 2 s) t (1 - t)}

of the height. Its parameters are the logarithms of the ``bins`` relative widths, of as many
heights, and of the ``bins - 1`` inner slopes. Zeros give the identity.
"""

import functools
from typing import NamedTuple

import lab as B
import numpy as np

from .. import ops
from ..ops import Array

REACH = 5.0
LIMIT = 4.0
"""The bound on a logarithm. It keeps the narrowest bin far wider than rounding errors."""


class _Bin(NamedTuple):
    """The bin of each value: its lower corner and its size in the unit square, and two slopes."""

    x: Array
    y: Array
    width: Array
    height: Array
    d0: Array
    d1: Array


@functools.cache
def _to_knots(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the affine map from sizes and slopes to the knots' places, heights and slopes."""
    matrix, offset = np.zeros((3 * bins - 1, 3, bins + 1)), np.zeros((3, bins + 1))
    matrix[:bins, 0] = matrix[bins : 2 * bins, 1] = np.triu(np.ones((bins, bins + 1)), 1)
    matrix[2 * bins :, 2, 1:-1] = np.eye(bins - 1)
    offset[2, [0, -1]] = 1
    return matrix.reshape(len(matrix), -1), offset.ravel()


def _find_bin(parameters: Array, u: Array, axis: int) -> _Bin:
    """Looks up values in the unit interval, among the places (``axis`` 0) or the heights (1)."""
    bins = (parameters.shape[-1] + 1) // 3
    matrix, offset = (ops.match(u, array) for array in _to_knots(bins))
    logs = ops.flatten(parameters, 0, -1)
    sizes = B.exp(logs / (1 + B.abs(logs) * (1 / LIMIT)))
    knots = ops.matmul(sizes, matrix) + offset[None]
    knots = ops.reshape(knots, (*parameters.shape[:-1], 3, bins + 1))
    knots = ops.broadcast_to(knots, (*u.shape, 3, bins + 1))

    edges = ops.stop_gradient(knots)[..., axis, :]
    passed = edges[..., 1:-1] <= ops.stop_gradient(u)[..., None] * edges[..., -1:]
    first = B.sum(ops.cast(passed, "int32"), axis=-1)
    # The last knot holds the totals, by which only these few need be divided.
    found = ops.take_along(knots, B.stack(first, first + 1, 0 * first + bins, axis=-1))
    x0, x1, wide, y0, y1, high, d0, d1, _ = ops.unstack(ops.flatten(found, -2), -1)
    return _Bin(x0 / wide, y0 / high, (x1 - x0) / wide, (y1 - y0) / high, d0, d1)


def _to_unit(x: Array) -> Array:
    return ops.clip(x * (0.5 / REACH) + 0.5, 0, 1)


def forward(parameters: Array, x: Array) -> tuple[Array, Array]:
    """Maps values ``(...)`` by splines ``(..., 3 bins - 1)``. Also returns the slopes there."""
    u = _to_unit(x)
    own = _find_bin(parameters, u, 0)
    s, t = own.height / own.width, (u - own.x) / own.width
    rest = 1 - t
    low, high = s * t + own.d0 * rest, own.d1 * t + s * rest
    below = t * low
    total = below + rest * high
    ratio = s / total
    y = x + (2 * REACH) * (own.y + own.height * below / total - u)
    return y, ratio * ratio * (t * high + rest * low)


def inverse(parameters: Array, y: Array) -> Array:
    """Undoes :func:`forward`, by the root of a quadratic."""
    v = _to_unit(y)
    own = _find_bin(parameters, v, 1)
    s, part = own.height / own.width, ops.clip((v - own.y) / own.height, 0, 1)
    rest, twice = 1 - part, 2 * s
    p = own.d0 * rest - own.d1 * part
    root = B.sqrt(p * p + twice * twice * part * rest) + B.abs(p)
    # Of the two forms of the root, each cancels where the other does not.
    t = B.where(p > 0, twice * part, root) / (root + twice * B.where(p > 0, part, rest))
    return y + (2 * REACH) * (own.x + own.width * t - v)
