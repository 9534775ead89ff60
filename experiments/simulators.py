"""The priors and simulators of two benchmarks of posterior estimation."""

import numpy as np

MOONS_PRIOR = [(-1, 1), (-1, 1)]
WORLEY_PRIOR = [(10, 50), (0.1, 0.5), (1, 2)]
_PIXELS = np.stack(np.meshgrid(*[np.linspace(0, 1, 64, dtype="float32")] * 2, indexing="ij"))


def two_moons(theta, rng):
    """Puts a noisy half circle where a batch of parameters says (Greenberg et al., 2019)."""
    angle, radius = (
        rng.uniform(-np.pi / 2, np.pi / 2, len(theta)),
        rng.normal(0.1, 0.01, len(theta)),
    )
    first, second = theta.T / np.sqrt(2)
    across = radius * np.cos(angle) + 0.25 - abs(first + second)
    return np.column_stack([across, radius * np.sin(angle) + second - first])


def worley(theta, rng):
    """Draws each pixel's distance to the nearest of some random cores, through a lens.

    The parameters are the mean number of cores, the radius of the lens, and the order of the norm.
    """
    rate, radius, order = map(float, theta)
    offsets = _PIXELS - rng.random((2, 1, 1), "float32")
    places = _PIXELS + offsets * np.exp(-(offsets**2).sum(axis=0) / radius**2)
    cores = rng.random((rng.poisson(rate), 2, 1, 1), "float32")
    if not len(cores):
        return np.full((64, 64), np.nan)
    powers = np.exp(order * np.log(abs(places - cores) + 1e-20))  # It is quicker than a power.
    distances = (powers[:, 0] + powers[:, 1]).min(axis=0) ** (1 / order)
    return distances / distances.max()
