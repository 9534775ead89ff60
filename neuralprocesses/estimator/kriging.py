"""A first guess along a line, from the few observations on either side.

A network is good to about a hundredth of the spread in its window, which on a smooth record is
worse than a straight line. Where this guess is finer, the network predicts what it leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..ops import Array

SIDE = 5
"""The number of neighbours on each side."""
CASES = 400
LEAST_NOISE = 1e-12


class Neighbourhood(NamedTuple):
    """The offsets and values ``(n, 2 * SIDE)`` of the neighbours of some targets, or NaN."""

    offsets: Array
    values: Array

    @classmethod
    def of(
        cls, x: Array, y: Array, xt: Array, left: Array = None, right: Array = None
    ) -> "Neighbourhood":
        """Takes the neighbours in a sorted series: those before ``left``, and from ``right`` on."""
        if left is None:
            left = right = np.searchsorted(x, xt)
        index = np.hstack(
            [left[:, None] + np.arange(SIDE), right[:, None] + SIDE + np.arange(SIDE)]
        )
        x, y = (np.concatenate([[np.nan] * SIDE, own, [np.nan] * SIDE]) for own in (x, y))
        return cls(x[index] - xt[:, None], y[index])


def guess(kernel: Array, near: Neighbourhood) -> tuple[Array, Array]:
    """Returns the mean and the variance of observations under a Matern process.

    Args:
        kernel: Its order (0 to 2, for 1/2 to 5/2), length, relative noise, and variance.
    """
    order, length, noise, variance = kernel
    seen = ~np.isnan(near.values)
    x, y = np.where(seen, near.offsets, 0) / length, np.where(seen, near.values, 0)

    def correlation(difference: Array) -> Array:
        r = abs(difference)
        return (1 + (order > 0) * r + (order > 1) * r * r / 3) * np.exp(-r)

    among = correlation(x[:, :, None] - x[:, None]) * (seen[:, :, None] & seen[:, None])
    across = correlation(x) * seen
    weights = np.linalg.solve(among + noise * np.eye(2 * SIDE), across[..., None])[..., 0]
    left = np.maximum(1 - np.sum(weights * across, axis=1), 0)
    return np.sum(weights * y, axis=1), variance * (left + noise)


def series(x: Array, y: Array) -> tuple[Array, Array]:
    """Sorts the points that have values."""
    index = np.flatnonzero(~np.isnan(y))
    index = index[np.argsort(x[index], kind="stable")]
    return x[index], y[index]


def guess_batch(
    kernels: Array, xc: Array, yc: Array, xt: Array, wanted: Array
) -> tuple[Array, Array]:
    """Guesses each output by its own kernel, where ``wanted``. Arrays are ``(b, c, n)``."""
    mean, var = np.zeros(wanted.shape), np.ones(wanted.shape)
    for i, kernel in enumerate(kernels):
        tasks = zip(xc[:, 0], yc[:, i], xt[:, 0], wanted[:, i], strict=True)
        near = [Neighbourhood.of(*series(x, y), targets[own]) for x, y, targets, own in tasks]
        mean[:, i][wanted[:, i]], var[:, i][wanted[:, i]] = guess(kernel, _joined(near))
    return mean, var


def _joined(parts: Sequence[Neighbourhood]) -> Neighbourhood:
    return Neighbourhood(*map(np.vstack, zip(*parts, strict=True)))


def fit(examples: Sequence[tuple[Array, Array]], rng: np.random.Generator) -> Array:
    """Finds the kernel that best predicts values of some series across gaps of all widths."""
    cases, truths = [], []
    for x, y in (own for own in examples if len(own[0]) > 1):
        index = rng.integers(len(x), size=CASES // len(examples) + 1)
        widths = (1 + len(x) / 5) ** rng.uniform(-0.5, 1, len(index))
        before, after = (widths * rng.random((2, len(index)))).astype(int)
        ends = np.maximum(index - before, 0), np.minimum(index + 1 + after, len(x))
        cases.append(Neighbourhood.of(x, y, x[index], *ends))
        truths.append(y[index])
    if not cases:
        return np.array([0, 1, 1, 0.5])
    near, truth = _joined(cases), np.hstack(truths)

    def profile(logs: Array, order: int) -> tuple[float, Array]:
        kernel = np.array([order, *np.exp(logs), 1])
        mean, var = guess(kernel, near)
        kernel[3] = np.mean((truth - mean) ** 2 / var) + LEAST_NOISE
        return np.log(kernel[3]) + np.mean(np.log(var)), kernel

    bounds, found = [(-2, 9), (np.log(LEAST_NOISE), 3)], []
    for order in range(3):
        loss = lambda logs, order=order: profile(logs, order)[0]  # noqa: E731
        start = min(([a, b] for a in (1, 3, 5) for b in (-18, -8, -2)), key=loss)
        options = {"maxfev": 30, "initial_simplex": start + np.array([[0, 0], [1, 0], [0, 3]])}
        found.append(
            profile(
                minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options).x, order
            )
        )
    return min(found, key=lambda pair: pair[0])[1]
