"""Tasks from sawtooth waves."""

from typing import Any

import numpy as np

from ..distributions import samplers
from ..ops import Array
from .synthetic import SyntheticGenerator


class SawtoothGenerator(SyntheticGenerator):
    r"""Draws waves :math:`(\omega \, u^\top x + \phi) \bmod 1`, of uniform direction and phase.

    Other arguments are those of :class:`SyntheticGenerator`.

    Args:
        dist_freq: The frequency :math:`\omega`: a number, a range or a sampler.
    """

    def __init__(self, *args: Any, dist_freq: Any = (3, 5), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dist_freq = samplers.reals("dist_freq", dist_freq)

    def observe(
        self, rng: np.random.Generator, x: Array, outputs: Array
    ) -> tuple[Array, dict[str, Array]]:
        shape = (self.batch_size, self.h.shape[1])
        direction = rng.normal(size=(*shape, self.dim_x))
        direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
        waves = (
            self.dist_freq.sample(rng, *shape, 1) * direction @ x + rng.random((*shape, 1))
        ) % 1
        f = np.einsum("nl,bln->bn", self.h[outputs], waves)
        return f + np.sqrt(self.noise) * rng.normal(size=f.shape), {}
