"""The batches that a model is tested on, or drawn with."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import lab as B

from ..inputs import arguments
from ..inputs.batch import Batch, is_batch, is_generator
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State


def each_batch(tasks: Any, count: int | None = None) -> Iterator[Any]:
    """Yields the batches to test on, as they were given. See :func:`evaluate`."""
    count = None if count is None else arguments.count("num_batches", count)
    if is_generator(tasks):
        return map(tasks.batch, range(count or tasks.num_batches))
    if is_batch(tasks):
        return iter([tasks])
    if isinstance(tasks, str) or hasattr(tasks, "shape") or not isinstance(tasks, Iterable):
        raise TypeError(
            "tasks must be a generator of tasks, an iterable of batches or one batch, "
            f"but is a {type(tasks).__name__}."
        )
    return itertools.islice(tasks, count)


def seeded(model: Model, seed: int) -> tuple[Array, State]:
    """Returns an array of a model's framework, and a new random state of it."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, but is a {type(model).__name__}. It comes before the "
            "data, and the result of fit has it as .model."
        )
    like = model._default_array()
    return like, B.create_random_state(B.dtype(like), arguments.count("seed", seed, 0))


def read_for(model: Model, batch: Batch) -> Task:
    """Checks a batch, and converts it for a model."""
    contexts, xt, yt, aux_t = batch
    return model(contexts, xt, yt=yt, aux_t=aux_t, method=lambda _, task: task)
