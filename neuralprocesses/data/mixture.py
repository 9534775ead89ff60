"""Tasks from several sources."""

from typing import Any

import numpy as np

from ..inputs import arguments
from .tasks import Tasks


class MixtureGenerator(Tasks):
    """Takes each batch from one of several sources, chosen uniformly.

    A batch has the keys that its source gives, so perhaps only some have true scores.

    Args:
        gens: Sources with the same number of batches in an epoch.
        seed: Determines the choices. Each source's own seed determines its tasks.
    """

    def __init__(self, *gens: Tasks, seed: int = 0) -> None:
        if not gens or not all(isinstance(gen, Tasks) for gen in gens):
            raise TypeError(f"gens must be one or more sources of tasks, not {gens!r}.")
        if len(lengths := {gen.num_batches for gen in gens}) > 1:
            raise ValueError(f"gens differ in their batches in an epoch: {sorted(lengths)}.")
        first = gens[0]
        super().__init__(first.dtype, seed, first.num_batches * first.batch_size, first.batch_size)
        self.gens, self._home = gens, first._home
        self._depth: int = 1 + max(g._depth if isinstance(g, MixtureGenerator) else 0 for g in gens)

    def source(self, index: int) -> Tasks:
        """Returns the source of batch ``index``."""
        # A stream of its own keeps the choice independent of a source with the same seed.
        return self.gens[self.stream(0, index, self._depth).integers(len(self.gens))]

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        return self.source(index).batch(index, scores=False)

    def batch(self, index: int, scores: bool = True) -> dict[str, Any]:
        return self.source(arguments.count("index", index, 0)).batch(index, scores)
