"""What every source of tasks has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.aggregate import Aggregate, AggregateInput
from ..inputs.conversion import is_native
from ..ops import Array

Pair = tuple[Array, Array]


class Tasks(ABC):
    """An endless, seeded sequence of batches of tasks.

    A batch is a dict with ``contexts``, a list of pairs ``(xc, yc)``, and ``xt`` and ``yt``.
    A subclass implements :meth:`draw`.

    Args:
        dtype: A floating type, by default NumPy's float32. With that of a framework,
            :meth:`generate_batch` and :meth:`epoch` give the framework's arrays.
        seed: Determines all batches.
        num_tasks: The number of tasks in an epoch, a multiple of ``batch_size``.
        batch_size: The number of tasks in a batch.
        device: Where a framework's arrays are put.

    Attributes:
        num_batches: The number of batches in an epoch.
        position: The index of the batch that :meth:`generate_batch` gives next.
    """

    def __init__(
        self,
        dtype: Any = None,
        seed: int = 0,
        num_tasks: int = 2**14,
        batch_size: int = 16,
        device: Any = "cpu",
    ) -> None:
        name = "float32" if dtype is None else arguments.floating("dtype", dtype)
        self.dtype = np.dtype(arguments.choice("dtype", name, ("float16", "float32", "float64")))
        self.seed = arguments.count("seed", seed, 0)
        self.batch_size = arguments.count("batch_size", batch_size)
        self.num_batches, rest = divmod(arguments.count("num_tasks", num_tasks), self.batch_size)
        if rest:
            raise ValueError(
                f"num_tasks must be a multiple of batch_size, but {num_tasks} is not one of "
                f"{batch_size}."
            )
        self.position, self._home = 0, (dtype or self.dtype, device)

    @abstractmethod
    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        """Draws batch ``index``, with ``rng`` as its only source of randomness."""

    def scores(self, batch: dict[str, Any]) -> dict[str, Array]:
        """Computes the true process's log-densities of a batch's targets, if they are known."""
        return {}

    def batch(self, index: int, scores: bool = True) -> dict[str, Any]:
        """Makes a batch in NumPy that depends only on the seed and ``index``.

        Args:
            index: The batch's place in the sequence.
            scores: Whether to include the true process's scores. Training needs none.
        """
        index = arguments.count("index", index, 0)
        batch = self.draw(self.stream(0, index), index)
        return batch | self.scores(batch) if scores else batch

    def generate_batch(self) -> dict[str, Any]:
        """Makes the next batch."""
        batch = self.batch(self.position)
        self.position += 1
        dtype, device = self._home
        if isinstance(dtype, str | np.dtype) or not is_native(B.zeros(dtype)):
            return batch
        with B.on_device(device):
            like = B.zeros(dtype)

        def convert(array: Array) -> Array:
            wide = array.dtype == np.float64
            return ops.convert(like, array, ops.widest_float(like) if wide else array.dtype.name)

        return {key: ops.map_arrays(convert, value) for key, value in batch.items()}

    def epoch(self) -> Iterator[dict[str, Any]]:
        """Iterates over the next ``num_batches`` batches."""
        return (self.generate_batch() for _ in range(self.num_batches))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            yield self.generate_batch()

    def stream(self, *key: int) -> np.random.Generator:
        """Makes random numbers that are independent of those of any other seed or key."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def assemble(self, contexts: Sequence[Pair], targets: Sequence[Pair]) -> dict[str, Any]:
        """Makes a batch from a context set and a target set ``(x, y)`` for each output."""
        contexts, targets = (
            [(x.astype(self.dtype), y.astype(self.dtype)) for x, y in sets]
            for sets in (contexts, targets)
        )
        if len(targets) == 1:
            return {"contexts": contexts, "xt": targets[0][0], "yt": targets[0][1]}
        xt = AggregateInput(*((x, i) for i, (x, _) in enumerate(targets)))
        return {"contexts": contexts, "xt": xt, "yt": Aggregate(*(y for _, y in targets))}
