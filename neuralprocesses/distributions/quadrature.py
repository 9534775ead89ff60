"""Expectations of functions of a Gaussian."""

import functools
import itertools
from collections.abc import Callable, Sequence

import lab as B
import numpy as np

from .. import ops
from ..ops import Array
from .support import limits

_REACH = 8.0  # In standard deviations.
_BENDS = (-12.0, 0.0, 12.0)

# Gauss-Legendre on [0, 1]. The nodes are drawn to the ends, where a logarithm may diverge.
_roots, _weights = np.polynomial.legendre.leggauss(48)
_NODES, _WEIGHTS = (2 + 3 * _roots - _roots**3) / 4, 3 * (1 - _roots**2) / 4 * _weights


def gaussian_expectations(
    f: Callable[[Array], Sequence[Array]], mean: Array, var: Array
) -> list[Array]:
    """Computes the expectation of each result of ``f``, for each mean and variance.

    ``f`` gets an array with one more axis, and must bend mostly near zero. The integral
    is split there: the nodes of Gauss-Hermite would straddle the bend of a wide Gaussian.
    """
    sd = B.sqrt(ops.clip(var, limits(var)[1], None))[..., None]
    mean, nodes, weights = mean[..., None], ops.match(mean, _NODES), ops.match(mean, _WEIGHTS)
    inner = [ops.stop_gradient(ops.clip((x - mean) / sd, -_REACH, _REACH)) for x in _BENDS]
    panels = []
    for start, stop in itertools.pairwise([-_REACH, *inner, _REACH]):
        z = start + (stop - start) * nodes
        weight = (stop - start) * weights * B.exp(-0.5 * z * z)
        panels.append([B.sum(weight * value, axis=-1) for value in (1, *f(mean + sd * z))])
    mass, *integrals = map(sum, zip(*panels, strict=True))
    return [integral / mass for integral in integrals]


@functools.cache
def normal_nodes(count: int, dim: int) -> np.ndarray:
    """Returns evenly spread draws ``(count, dim)`` of a standard normal, always the same.

    Each coordinate takes the middle of each of ``count`` slices of equal probability, in the order
    of a Sobol sequence, and is stretched to unit variance.
    """
    from scipy.stats import norm, qmc  # Importing it takes most of a second.

    if count == 1 or dim == 0:
        return np.zeros((count, dim))
    points = qmc.Sobol(dim, seed=0).random_base2((count - 1).bit_length())[:count]
    nodes = norm.ppf((points.argsort(0).argsort(0) + 0.5) / count)
    return nodes / nodes.std(0)
