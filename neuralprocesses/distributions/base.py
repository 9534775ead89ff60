"""What every prediction offers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.conversion import as_array
from ..inputs.masked import Checks, Masked, read_values
from ..inputs.task import split_state, with_state
from ..ops import Array, State


class Distribution(ops.Structure, ABC):
    """A distribution over values ``(*b, c, *n)``, jointly over ``c`` and ``n``.

    A subclass is a dataclass whose arrays all start with the batch axes, unless marked ``SHARED``.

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

    @property
    def template(self) -> Array:
        """Any array with the shape, type and device of the mean, which may be costly."""
        return self.mean

    def check_support(self, values: Masked, name: str, checks: Checks) -> None:
        """Notes in ``checks`` that the result of :meth:`read` must be possible."""

    def logpdf(self, y: Array | Masked) -> Array:
        """Computes the joint log-density of each task, ``(*b,)``.

        Args:
            y: Values ``(*b, c, *n)``, perhaps after axes of samples. Those that are
                masked or NaN are marginalised; a task with none left scores 0.
                One outside the support is an error, or under a tracer scores ``-inf``.
        """
        checks = Checks()
        values = self.read(y, "y", checks)
        self.check_support(values, "y", checks)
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

    def cdf(self, y: Array | float) -> Array:
        """Computes the probability that each value, on its own, is at most ``y``."""
        raise self._lacks("cdf")

    def quantile(self, p: Array | float) -> Array:
        """Computes the ``p``-quantile of each value on its own. The median is at 0.5."""
        raise self._lacks("quantile")

    def entropy(self) -> Array:
        """Computes the joint entropy of each task, ``(*b,)``."""
        raise self._lacks("entropy")

    def kl(self, other: Any) -> Array:
        r"""Computes :math:`\mathrm{KL}(\text{self} \,\|\, \text{other})`, ``(*b,)``."""
        raise self._lacks("kl")

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        """Replaces the variance of the noise by a constant.

        With ``alone``, a Gaussian also loses the covariance of its function.
        """
        raise ValueError(
            f"A {type(self).__name__} prediction has no variance of noise to replace. "
            "fix_noise and with_noise are for 'het', 'lowrank', 'mixture' and 'student-t'."
        )

    def astype(self, dtype: Any) -> Self:
        """Converts to another floating type."""
        name = ops.dtype_name(dtype)
        return ops.map_arrays(lambda array: ops.cast(array, name), self)

    def read(self, y: Any, name: str, checks: Checks | None = None) -> Masked:
        """Converts values, and checks that their shape is that of the prediction."""
        like = self.template
        values = read_values(like, y, len(self.shape) - 1, name, checks)
        found, expected = ops.shape(values.y), ops.shape(like)
        rank = len(self.shape)
        batch, given = expected[:-rank], found[:-rank]
        pairs = zip(batch[::-1], given[::-1], strict=False)  # Either may have sample axes.
        fits = all(n in (1, m) for n, m in pairs) and (given or not batch)
        if found[-rank:] == self.shape and fits:
            return values
        swapped = found[:-2] + found[-2:][::-1]
        cure = ": swap the last two axes" if swapped[-rank:] == self.shape and fits else ""
        raise ValueError(
            f"{name} has shape {found}, but the prediction has shape {expected}.\n"
            f"Arrays are (batch, channels, points){cure}."
        )

    def _broadcastable(self, value: Any, name: str) -> Array:
        like = self.template
        value = ops.match(like, as_array(like, value, name))
        found, expected = ops.shape(value), ops.shape(like)
        shared = list(zip(found[::-1], expected[::-1], strict=False))
        rank = len(self.shape)
        if any(n not in (1, m) and (i < rank or m != 1) for i, (n, m) in enumerate(shared)):
            raise ValueError(
                f"{name} has shape {found}, which does not broadcast to the shape of the "
                f"prediction, {expected}. Arrays are (batch, channels, points)."
            )
        return value

    def _probability(self, p: Any) -> Array:
        p = self._broadcastable(p, "p")
        if ops.known(B.any((p < 0) | (p > 1))):
            raise ValueError("p must lie between 0 and 1: for 95%, pass 0.95.")
        return p

    def _total(self, terms: Array) -> Array:
        """Sums ``(*b, c, *n)`` over each task."""
        return B.sum(ops.flatten(terms, -len(self.shape)), axis=-1)

    def _check_comparable(self, other: Any) -> None:
        if type(other) is not type(self) or other.shape != self.shape:
            raise ValueError(f"other must be a distribution like {self!r}, but is {other!r}.")

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(
            f"A {type(self).__name__} prediction has no {method}. Estimate what you need "
            "with sample and logpdf."
        )

    def __repr__(self) -> str:
        batch = ops.shape(self.template)[: -len(self.shape)]
        return f"<{type(self).__name__}: batch={batch}, shape={self.shape}>"
