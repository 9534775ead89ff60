"""Finite data, gone through in shuffled batches."""

from typing import Any

import numpy as np

from ..inputs import arguments
from ..inputs.columns import observed_columns
from ..ops import Array
from .tasks import Tasks


class Shuffled(Tasks):
    """Gives each of ``size`` items once in an epoch, in batches of nearly equal sizes."""

    def __init__(self, size: int, batch_size: int, seed: int, dtype: Any) -> None:
        count = -(-size // arguments.count("batch_size", batch_size))
        super().__init__(dtype, seed, count * batch_size, batch_size)
        self.size, self._epoch = size, (-1, [np.arange(0)])

    def __len__(self) -> int:
        return self.size

    def members(self, index: int) -> Array:
        """Returns the items of a batch, in rising order."""
        epoch, place = divmod(index, self.num_batches)
        if epoch != self._epoch[0]:
            order = self.stream(1, epoch).permutation(self.size)
            self._epoch = epoch, np.array_split(order, self.num_batches)
        return np.sort(self._epoch[1][place])


class Minibatches(Shuffled):
    """The points of one data set, for a model without a context such as a deep GP.

    A batch has ``xt`` ``(1, dim_x, n)`` and ``yt`` ``(1, dim_y, n)``.

    Args:
        x: Inputs ``(dim_x, points)``. They keep their precision.
        y: Values ``(dim_y, points)``, NaN where missing. A point without any is left out.
        batch_size: The most points in a batch.
        seed: Determines the order.
        dtype: The type of the values. By default they keep theirs.
    """

    def __init__(
        self, x: Any, y: Any, batch_size: int = 256, seed: int = 0, dtype: Any = None
    ) -> None:
        x, y = observed_columns(x, y)
        super().__init__(x.shape[1], batch_size, seed, dtype)
        self._x, self._y = x.T.copy(), y.T.astype(y.dtype if dtype is None else self.dtype)

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        rows = self.members(index)
        return {"xt": self._x[rows].T[None], "yt": self._y[rows].T[None]}
