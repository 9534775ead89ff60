"""Tasks from random functions at random inputs."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..distributions import samplers
from ..inputs import arguments
from ..ops import Array
from .tasks import Tasks


class SyntheticGenerator(Tasks):
    """Observes a random function for each task, at random inputs.

    The tasks of a batch share their numbers of points. A count is a whole number, an
    inclusive range ``(lower, upper)`` or a sampler. Other arguments are those of :class:`Tasks`.

    Args:
        seed_params: Determines ``h``, which mixes the latent functions into several outputs.
        noise: The variance of the noise.
        dist_x: The inputs' range, a range for each coordinate, or a sampler.
        dist_x_context: Replaces ``dist_x`` for the context.
        dist_x_target: Replaces ``dist_x`` for the targets.
        dim_y: The number of outputs. Each has its own inputs and its own context set.
        dim_y_latent: The number of independent functions behind several outputs, by default
            ``dim_y``.
        num_context: The count of context points of each output.
        num_target: The count of targets of each output, or a function from the number of
            context points to such a count.
    """

    def __init__(
        self,
        dtype: Any = None,
        seed: int = 0,
        seed_params: int = 99,
        noise: float = 0.05**2,
        num_tasks: int = 2**14,
        batch_size: int = 16,
        dist_x: Any = (-2, 2),
        dist_x_context: Any = None,
        dist_x_target: Any = None,
        dim_y: int = 1,
        dim_y_latent: int | None = None,
        num_context: Any = (0, 50),
        num_target: Any = 50,
        device: Any = "cpu",
    ) -> None:
        super().__init__(dtype, seed, num_tasks, batch_size, device)
        self.noise = arguments.positive("noise", noise, or_zero=True)
        self.dist_x_context, self.dist_x_target = (
            samplers.reals("dist_x", dist_x) if own is None else samplers.reals(name, own)
            for name, own in (("dist_x_context", dist_x_context), ("dist_x_target", dist_x_target))
        )
        self.dim_x, other = (
            samplers.points(dist, self.stream(), 1, 1).shape[1]
            for dist in (self.dist_x_context, self.dist_x_target)
        )
        if self.dim_x != other:
            raise ValueError(
                f"dist_x_context has {self.dim_x} coordinates, but dist_x_target has {other}."
            )
        self.num_context = samplers.counts("num_context", num_context)
        self.num_target: Any = (
            num_target if callable(num_target) else samplers.counts("num_target", num_target)
        )
        self.dim_y = arguments.count("dim_y", dim_y)
        latent = dim_y if dim_y_latent is None else arguments.count("dim_y_latent", dim_y_latent)
        rng = np.random.default_rng(arguments.count("seed_params", seed_params, 0))
        self.h = rng.normal(size=(dim_y, latent)) if dim_y > 1 else np.ones((1, 1))

    @abstractmethod
    def observe(
        self, rng: np.random.Generator, x: Array, outputs: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Draws noisy values ``(b, n)``, and further entries of the batch.

        Args:
            x: Inputs ``(b, dim_x, n)``.
            outputs: The index of the output at each input, ``(n,)``.
        """

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        nc = [int(self.num_context.sample(rng)) for _ in range(self.dim_y)]
        nt = [int(self._targets_given(n).sample(rng)) for n in nc]
        xs = [
            samplers.points(dist, rng, self.batch_size, n)
            for dist, sizes in ((self.dist_x_context, nc), (self.dist_x_target, nt))
            for n in sizes
        ]
        # Values belong to the inputs as rounded, or the true scores would be off without noise.
        x = np.concatenate(xs, axis=-1).astype(self.dtype).astype(float)
        y, extras = self.observe(rng, x, np.repeat([*range(self.dim_y)] * 2, nc + nt))
        ys = np.split(y[:, None], np.cumsum(nc + nt)[:-1], axis=-1)
        sets = list(zip(xs, ys, strict=True))
        return self.assemble(sets[: self.dim_y], sets[self.dim_y :]) | extras

    def _targets_given(self, num_context: int) -> samplers.Sampler:
        count = self.num_target
        return samplers.counts("num_target", count(num_context)) if callable(count) else count
