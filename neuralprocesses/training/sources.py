"""Streams of batches, which can start at any step and are split between workers."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..inputs.batch import Batch, is_batch, is_generator, read_batch
from .stepper import Stepper

RESERVED = 2**20
"""The first batches of a generator are left for validation and evaluation."""
PREVIEW = 32


def mix(*numbers: int) -> int:
    """Makes a seed that is unrelated to that for any other numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0] >> 1)


def stream(tasks: Any, stepper: Stepper, seed: int, step: int) -> Iterator[list[Batch]]:
    """Yields, from a given step on, the batches of this process's workers."""
    if is_generator(tasks):
        first = RESERVED * (1 + seed % RESERVED)
        for index in itertools.count(first + step * stepper.workers, stepper.workers):
            yield [read_batch(tasks.batch(index + i, scores=False)) for i in stepper.own]
    # A loader with a `DistributedSampler` has split the data itself.
    split = hasattr(getattr(tasks, "sampler", None), "num_replicas")
    workers, own = (1, [0]) if split else (stepper.workers, stepper.own)
    batches = itertools.islice(_repeat(tasks, stepper, seed), step * workers, None)
    while len(group := list(itertools.islice(batches, workers))) == workers:
        yield [read_batch(group[i]) for i in own]


def preview(tasks: Any) -> Iterator[Batch]:
    """Yields some batches, if that uses none up and draws no random numbers."""
    if is_generator(tasks):
        yield from (read_batch(tasks.batch(i, scores=False)) for i in range(PREVIEW))
    elif isinstance(tasks, list | tuple) and not is_batch(tasks):
        yield from map(read_batch, tasks[:: len(tasks) // PREVIEW + 1])


def _repeat(tasks: Any, stepper: Stepper, seed: int) -> Iterator[Any]:
    tasks = _as_iterable(tasks, "tasks")
    for epoch in itertools.count():
        if hasattr(getattr(tasks, "sampler", None), "set_epoch"):
            tasks.sampler.set_epoch(epoch)
        stepper.reseed(mix(seed, epoch))
        batches, count = iter(tasks), 0
        for count, batch in enumerate(batches, 1):
            yield batch
            stepper.reseed(mix(seed, epoch, count))
        if count == 0:
            raise ValueError("tasks yielded no batches.")
        if batches is tasks:  # An iterator cannot start again.
            return


def _as_iterable(tasks: Any, name: str) -> Any:
    if is_batch(tasks):
        return [tasks]
    if not isinstance(tasks, Iterable):
        raise TypeError(
            f"{name} must be a generator of tasks or an iterable of batches, not {tasks!r}."
        )
    return tasks


def validation_batches(valid: Any) -> list[Batch]:
    """Lists the batches, so that every validation sees the same ones."""
    if is_generator(valid):
        valid = [valid.batch(i, scores=False) for i in range(valid.num_batches)]
    if not (batches := list(map(read_batch, _as_iterable(valid, "valid")))):
        raise ValueError("valid has no batches.")
    return batches
