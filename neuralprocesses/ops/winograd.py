"""Convolution with fewer multiplications, for large arrays with many channels.

Along the first axis, four outputs of a kernel of ``r`` taps take ``r + 3`` products in place of
``4 r``, after a change of basis (Winograd, 1980; Lavin and Gray, 2016). Each product is an
ordinary convolution along the other axes. Changing the basis along those too would cost more
in memory traffic than it saves.
"""

import functools
import math

import lab as B
import numpy as np

from .arrays import concat, flatten, match, move_axis, reshape, shape
from .primitives import Array, conv, full, matmul, take, unstack

OUTPUTS = 4
NODES = 0, 1, -1, 2, -2, 0.5, -0.5
"""The points at which polynomials are evaluated, with infinity. These round least."""
ENTRIES = 7_500_000
"""The size of an intermediate array above which the input is halved, to stay in the cache."""


@functools.cache
def _bases(taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the matrices for the input, the kernel and the output."""
    size = OUTPUTS + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(NODES[: size - 1], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(size)).T, evaluation(taps), evaluation(OUTPUTS).T


def _in_basis(matrix: np.ndarray, x: Array) -> Array:
    return reshape(matmul(match(x, matrix), flatten(x, 1)), (len(matrix), *x.shape[1:]))


def conv_by_winograd(x: Array, weight: Array, bias: Array) -> Array:
    """Carries out :func:`conv` in two or three dimensions, for up to five taps and no stride."""
    (batch, height, *rest), taps = shape(x), weight.shape[2]
    of_input, of_kernel, of_output = _bases(taps)
    size, outputs = len(of_input), height - taps + 1
    width = math.prod(rest[:-1]) * max(weight.shape[:2])
    if 2 * batch * height * width > ENTRIES and (batch > 1 or outputs > 4 * size):
        middle = batch // 2 or OUTPUTS * (outputs // (2 * OUTPUTS))
        halves = (
            (x[:middle], x[middle:]) if batch > 1 else (x[:, : middle + taps - 1], x[:, middle:])
        )
        return concat([conv_by_winograd(half, weight, bias) for half in halves], int(batch == 1))
    tiles, tasks = math.ceil(outputs / OUTPUTS), np.arange(batch)[:, None]

    rows = np.minimum(np.arange(size)[:, None, None] + OUTPUTS * np.arange(tiles), height - 1)
    x = take(flatten(x, 0, 2), (rows + height * tasks).ravel(), 0)
    inputs = unstack(_in_basis(of_input, reshape(x, (size, batch * tiles, *rest))), 0)
    kernels = unstack(_in_basis(of_kernel, move_axis(weight, 2, 0)), 0)
    # What is added at the node 1 reaches every output once.
    biases = [bias if i == NODES.index(1) else full(bias, bias.shape, 0) for i in range(size)]
    products = [conv(*own, 1, 1) for own in zip(inputs, kernels, biases, strict=True)]
    z = flatten(_in_basis(of_output, B.stack(*products, axis=0)), 0, 2)

    tile, place = np.divmod(np.arange(outputs), OUTPUTS)
    z = take(z, ((place * batch + tasks) * tiles + tile).ravel(), 0)
    return reshape(z, (batch, outputs, *z.shape[1:]))
