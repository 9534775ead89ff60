"""Pairs from a prior and a simulator."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..distributions.frame import read_bounds
from ..distributions.samplers import Sampler, UniformContinuous, reals
from ..inputs import arguments
from ..inputs.columns import on_host
from ..inputs.pairs import pad_and_join
from ..ops import Array
from .pairs import Pairs, report, write
from .tasks import Tasks

HOPELESS = 1000
"""The number of failures in a row at which a simulator is given up on."""

Group = tuple[Array, Array, int]
"""Observations, their parameters, and a number of failures."""


class Simulations(Tasks):
    """An endless stream of fresh pairs, in batches with the keys ``x`` and ``theta``.

    A simulation that holds NaN or an infinite value has failed. It is counted and replaced, which
    leaves the posterior right for every observation that did not fail.

    Args:
        prior: A list with, for each parameter, a range ``(lower, upper)`` or a frozen distribution
            of SciPy's. Or one multivariate distribution of SciPy's, or a :class:`Sampler`.
        simulator: Maps parameters ``(dim_theta,)`` in NumPy to an observation. An argument
            ``rng`` gets a seeded generator. A set is ``(channels, n)``, with any ``n``.
        vectorised: Whether it maps a whole batch ``(b, dim_theta)`` at once.
        bounds: As for :func:`construct_npe`. By default those of the ranges, and the supports of
            univariate distributions.
        batch_size: The number of pairs in a batch.
        num_tasks: The number of pairs that validate or evaluate a model, by default four batches.
        seed: Determines all pairs. Give each of several jobs its own.
        dtype: The type of a batch. By default the simulations keep their precision.

    Attributes:
        attempts: The number of simulations so far.
        failures: The number of those that failed.
    """

    def __init__(
        self,
        prior: Any,
        simulator: Callable[..., Any],
        vectorised: bool = False,
        bounds: Any = None,
        batch_size: int = 256,
        num_tasks: int | None = None,
        seed: int = 0,
        dtype: Any = None,
    ) -> None:
        size = arguments.count("batch_size", batch_size)
        super().__init__(dtype, seed, 4 * size if num_tasks is None else num_tasks, size)
        self._factors = list(map(_read_factor, prior if arguments.is_sequence(prior) else [prior]))
        if not callable(simulator):
            raise TypeError(f"simulator must be a function of the parameters, not {simulator!r}.")
        self.simulator, self.vectorised = simulator, vectorised
        self._seeded = "rng" in inspect.signature(simulator).parameters
        own = [pair for factor in self._factors for pair in _support(factor)]
        self.bounds = read_bounds(own if bounds is None else bounds, len(own))
        self.attempts, self.failures, self._dtype = 0, 0, dtype

    def _simulate(self, theta: Array, rng: np.random.Generator) -> Iterable[Array]:
        """Gives a batch of one observation for each row of parameters."""

        def run(theta: Array) -> Array:
            x = self.simulator(theta.copy(), **({"rng": rng} if self._seeded else {}))
            return on_host(x, "The result of simulator").copy()  # It may reuse its array.

        if not self.vectorised:
            return (np.atleast_1d(run(own))[None] for own in theta)
        if (x := run(theta)).shape[:1] != (len(theta),):
            raise ValueError(
                f"simulator gave the shape {x.shape} for parameters {theta.shape}. If it is "
                "vectorised, it must give one observation for each row."
            )
        return x.reshape(len(x), 1, *x.shape[1:] or (1,))

    def _successes(self, rng: np.random.Generator, count: int) -> Iterator[Group]:
        """Yields so many pairs, each with the number of failures before it."""
        failures = 0
        while count:
            theta = np.hstack([_draw(factor, rng, count) for factor in self._factors])
            for x, own in zip(self._simulate(theta, rng), theta, strict=True):
                self.attempts += 1
                if np.isfinite(x).all():
                    yield x, own, failures
                    count, failures = count - 1, 0
                    continue
                self.failures, failures = self.failures + 1, failures + 1
                if failures >= HOPELESS:
                    raise ValueError(
                        f"simulator gave NaN or an infinite value {HOPELESS} times in a row, last "
                        f"for the parameters {own}."
                    )

    def _join(self, pairs: Iterable[Group]) -> Group:
        xs, thetas, failures = zip(*pairs, strict=True)
        dtype = None if self._dtype is None else self.dtype
        return np.asarray(pad_and_join(xs), dtype), np.array(thetas, dtype), sum(failures)

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        x, theta, failures = self._join(self._successes(rng, self.batch_size))
        if failures == self.failures > 0:
            report(failures, self.attempts, "replaced. The attribute failures goes on counting.")
        return {"x": x, "theta": theta}

    def _further(self, count: int, progress: bool) -> Iterator[Group]:
        """Yields batches that no earlier call has given, with so many pairs in all."""
        before = self.failures
        with tqdm(desc="simulate", total=count, unit="pair", disable=not progress) as bar:
            for start in range(0, count, self.batch_size):
                self.position, done = self.position + 1, []
                size = min(count - start, self.batch_size)
                try:
                    for pair in self._successes(self.stream(3, self.position), size):
                        done.append(pair)
                        bar.set_postfix_str(f"{self.failures - before} failed", refresh=False)
                        bar.update()
                finally:  # Before an error goes on, what was simulated can still be stored.
                    if done:
                        yield self._join(done)
        if failed := self.failures - before:
            report(failed, count + failed, "replaced.")

    def sample(self, count: int, progress: bool = True) -> Pairs:
        """Simulates so many new pairs, and keeps them in memory."""
        xs, thetas, failures = zip(
            *self._further(arguments.count("count", count), progress), strict=True
        )
        pairs = Pairs(pad_and_join(xs), np.concatenate(thetas), self.bounds, **self._options())
        pairs.failures = sum(failures)
        return pairs

    def store(self, path: str | os.PathLike[str], count: int, progress: bool = True) -> Pairs:
        """Simulates so many new pairs into a new HDF5 file, and opens that.

        If it is interrupted, the file keeps the pairs so far.
        """
        write(path, self._further(arguments.count("count", count), progress), self.bounds)
        return Pairs.open(path, **self._options())

    def _options(self) -> dict[str, Any]:
        return {
            "batch_size": self.batch_size,
            "seed": self.seed,
            "dtype": self._dtype,
            "padded": True,
        }


def _read_factor(factor: Any) -> Any:
    if hasattr(factor, "rvs") or isinstance(factor, Sampler):
        return factor
    if not arguments.is_sequence(factor):
        raise TypeError(
            f"prior has the entry {factor!r}, but takes ranges and SciPy's distributions. For one "
            "parameter, give [(lower, upper)]."
        )
    return reals("A range of the prior", factor)


def _draw(factor: Any, rng: np.random.Generator, count: int) -> Array:
    if isinstance(factor, Sampler):
        return np.reshape(factor.sample(rng, count), (count, -1)).astype(float)
    size = (count, *np.shape(factor.support()[0])) if hasattr(factor, "support") else count
    return np.reshape(factor.rvs(size=size, random_state=rng), (count, -1)).astype(float)


def _support(factor: Any) -> list[Any]:
    if isinstance(factor, UniformContinuous):
        return list(zip(factor.lowers, factor.uppers, strict=True))
    if hasattr(factor, "support"):
        return list(zip(*np.atleast_1d(*factor.support()), strict=True))
    return [(None, None)] * _draw(factor, np.random.default_rng(0), 2).shape[1]
