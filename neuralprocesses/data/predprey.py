"""Tasks from simulated populations of prey and predators."""

from typing import Any

import numpy as np

from ..distributions import samplers
from ..inputs import arguments
from ..ops import Array
from .tasks import Tasks

MODES = ("interpolation", "forecasting", "reconstruction")
YEARS, BURN_IN, STEPS_PER_YEAR = 100, 10, 20


class PredPreyGenerator(Tasks):
    r"""Observes the stochastic Lotka-Volterra equations over 100 years.

    Output 0 is the prey :math:`X`, and output 1 the predator :math:`Y`:

    .. math::
        dX = (\alpha - \beta Y) X \, dt + \sigma X^{1/6} dW_1, \quad
        dY = (\delta X - \gamma) Y \, dt + \sigma Y^{1/6} dW_2.

    Each task has its own parameters and overall scale, and a batch shares its inputs. Other
    arguments are those of :class:`Tasks`.

    Args:
        big_batch_size: About this many tasks are simulated together, which is much faster
            if batches are then taken in order. It affects the tasks, as the seed does.
        dist_x: The times of observations, within [0, 100].
        num_data: The count of observations of each output.
        num_target: How many of those are targets in interpolation.
        forecast_start: The time from which observations are targets in the other modes.
        mode: ``"interpolation"``, ``"forecasting"`` of both outputs, ``"reconstruction"`` of
            one output given all of the other, or a ``"random"`` one for each batch.

    References:
        Bruinsma et al. (2023), Autoregressive Conditional Neural Processes.
    """

    def __init__(
        self,
        dtype: Any = None,
        seed: int = 0,
        num_tasks: int = 2**14,
        batch_size: int = 16,
        big_batch_size: int = 2048,
        dist_x: Any = (0, 100),
        num_data: Any = (150, 250),
        num_target: Any = 100,
        forecast_start: Any = (25, 75),
        mode: str = "random",
        device: Any = "cpu",
    ) -> None:
        super().__init__(dtype, seed, num_tasks, batch_size, device)
        self.big_batch_size = arguments.count("big_batch_size", big_batch_size)
        self.dist_x = samplers.reals("dist_x", dist_x)
        self.num_data = samplers.counts("num_data", num_data)
        self.num_target = samplers.counts("num_target", num_target)
        self.forecast_start = samplers.reals("forecast_start", forecast_start)
        self.mode = arguments.choice("mode", mode, (*MODES, "random"))
        self._simulated: tuple[Any, Array] = (None, None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_simulated": (None, None)}

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        paths = self._paths(index)
        mode = rng.choice(MODES) if self.mode == "random" else self.mode
        start, hidden = self.forecast_start.sample(rng), rng.integers(2)
        contexts, targets = [], []
        for output in range(2):
            t = self.dist_x.sample(rng, int(self.num_data.sample(rng)))
            if t.ndim > 1 or (t < 0).any() or (t > YEARS).any():
                raise ValueError(f"dist_x must give times in [0, {YEARS}], but is {self.dist_x}.")
            if mode == "interpolation":
                target = np.arange(len(t)) < self.num_target.sample(rng)
            else:
                target = (t >= start) & (mode == "forecasting" or output == hidden)
            step = np.minimum((t * STEPS_PER_YEAR).astype(int), len(paths) - 2)
            weight = t * STEPS_PER_YEAR - step
            y = ((1 - weight) * paths[step, output].T + weight * paths[step + 1, output].T)[:, None]
            x = np.broadcast_to(t, y.shape)
            contexts.append((x[..., ~target], y[..., ~target]))
            targets.append((x[..., target], y[..., target]))
        return self.assemble(contexts, targets)

    def _paths(self, index: int) -> Array:
        batches = max(self.big_batch_size // self.batch_size, 1)
        block, place = divmod(index, batches)
        key, paths = self._simulated
        if key != (self.seed, block):
            paths = _populations(self.stream(1, block), batches * self.batch_size)
            self._simulated = (self.seed, block), paths
        return paths[..., place * self.batch_size : (place + 1) * self.batch_size]


def _populations(rng: np.random.Generator, count: int) -> Array:
    lower, upper = np.array(
        [(0.2, 0.8), (0.04, 0.08), (0.8, 1.2), (0.04, 0.08), (0.5, 10), (1, 5)]
    ).T
    *parameters, scale = rng.uniform(lower, upper, (count, len(lower))).T.astype(np.float32)
    start = rng.uniform(5, 100, (2, count)).astype(np.float32)
    paths = simulate(rng, start, parameters, (BURN_IN + YEARS) * STEPS_PER_YEAR, 1 / STEPS_PER_YEAR)
    return scale * paths[BURN_IN * STEPS_PER_YEAR :]


def simulate(
    rng: np.random.Generator, start: Array, parameters: Any, steps: int, dt: float
) -> Array:
    """Integrates from ``(2, b)`` to ``(steps + 1, 2, b)``, reflecting populations at zero.

    Args:
        parameters: Alpha, beta, gamma, delta and sigma, each a number or ``(b,)``.
    """
    alpha, beta, gamma, delta, sigma = parameters
    paths = np.empty((steps + 1, *start.shape), start.dtype)
    paths[0] = start
    for i in range(steps):
        (prey, predators), new = paths[i], paths[i + 1]
        # Updating one population after the other keeps cycles from spiralling outwards.
        new[0] = prey * np.exp(dt * (alpha - beta * predators))
        new[1] = predators * np.exp(dt * (delta * new[0] - gamma))
        noise = rng.standard_normal(start.shape, start.dtype)
        np.abs(new + sigma * dt**0.5 * paths[i] ** (1 / 6) * noise, out=new)
    return paths
