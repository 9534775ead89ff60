"""What every prediction offers."""

from abc import ABC, abstractmethod
from typing import Any, Self

from .. import ops
from ..inputs import arguments
from ..inputs.masked import Checks, Masked, read_values
from ..inputs.task import split_state, with_state
from ..ops import Array, State


class Distribution(ops.Structure, ABC):
    """A distribution over values ``(*b, c, *n)``, jointly over ``c`` and ``n``.

    A subclass is a dataclass whose arrays all start with the batch axes.

    Attributes:
        shape: The shape ``(c, *n)`` of the values of one task.
    """

    shape: tuple[int, ...]

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The mean, ``(*b, c, *n)``."""

    @property
    @abstractmethod
    def var(self) -> Array:
        """The variance of each value, noise included, ``(*b, c, *n)``."""

    @abstractmethod
    def log_density(self, y: Masked) -> Array:
        """Carries out :meth:`logpdf`, for the result of :meth:`read`.

        The values are zero where missing. The mask is boolean, or ``None`` if none is.
        """

    @abstractmethod
    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        """Carries out :meth:`sample`. Returns the new state and the samples."""

    def logpdf(self, y: Array | Masked) -> Array:
        """Computes the joint log-density of each task, ``(*b,)``.

        Args:
            y: Values ``(*b, c, *n)``, perhaps after axes of samples. Those that are
                masked or NaN are marginalised; a task with none left scores 0.
        """
        checks = Checks()
        values = self.read(y, "y", checks)
        checks.run(values.y)
        return self.log_density(values)

    def sample(self, *args: Any) -> Any:
        """Draws joint samples: ``sample(*shape)`` or ``sample(state, *shape)``.

        Returns:
            Samples ``(*shape, *b, c, *n)``, after the new state if one was given.
        """
        state, sizes = split_state(args)
        shape = tuple(arguments.count("The number of samples", n, 0) for n in sizes)
        return with_state(*self.draw(state, shape))

    def astype(self, dtype: Any) -> Self:
        """Converts to another floating type."""
        name = ops.dtype_name(dtype)
        return ops.map_arrays(lambda array: ops.cast(array, name), self)

    def read(self, y: Any, name: str, checks: Checks | None = None, shared: bool = False) -> Masked:
        """Converts values, and checks that their shape is that of the prediction.

        One task's values serve for several only if they are known to be ``shared``.
        """
        mean = self.mean
        values = read_values(mean, y, len(self.shape) - 1, name, checks)
        found, expected = ops.shape(values.y), ops.shape(mean)
        rank = len(self.shape)
        batch, given = expected[:-rank], found[:-rank]
        pairs = zip(batch[::-1], given[::-1], strict=False)  # Either may have sample axes.
        fits = shared or (all(n in (1, m) for n, m in pairs) and (given or not batch))
        if found[-rank:] == self.shape and fits:
            return values
        swapped = found[:-2] + found[-2:][::-1]
        cure = ": swap the last two axes" if swapped[-rank:] == self.shape and fits else ""
        raise ValueError(
            f"{name} has shape {found}, but the prediction has shape {expected}.\n"
            f"Arrays are (batch, channels, points){cure}."
        )
