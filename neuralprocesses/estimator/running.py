"""Calls of a model: eager, or where every new shape costs a compilation, padded and compiled."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..distributions.base import Distribution
from ..inputs.batch import Batch, read_batch
from ..model import Model
from ..ops import Array
from ..training.static import make_static


def run(model: Model, batches: Sequence[dict[str, Any]]) -> Iterator[Distribution]:
    """Predicts for each batch, without a graph. Further tasks and targets may follow its own."""
    like, predict, options = model._default_array(), _predict, dict[str, Any]()
    given = [read_batch(batch)._replace(yt=None) for batch in batches]
    if compiler := ops.shape_compiler(like):
        predict = compiler(_predict)
        given, options = make_static(model, [_round_up(model, batch) for batch in given])
    for batch in given:
        with ops.no_graph(like):
            prediction = predict(tuple(options.items()), model, batch)
        yield prediction


def _predict(options: Any, model: Model, batch: Batch) -> Distribution:
    return model(batch.contexts, batch.xt, aux_t=batch.aux_t, yt=batch.yt, **dict(options))


def _round_up(model: Model, batch: Batch) -> Batch:
    """Repeats tasks up to a power of two. Values at the targets tell them from padding."""
    tasks, _, targets = batch.xt.shape
    index = np.minimum(np.arange(2 ** (tasks - 1).bit_length()), tasks - 1)
    wanted = batch._replace(yt=np.zeros((tasks, model.dims.yt or 1, targets), "float32"))
    return Batch(*ops.map_arrays(lambda array: array[index], tuple(wanted)))


def extend(array: Array, prediction: Distribution, **how: Any) -> Array:
    """Pads the first and the last axis to the tasks and targets of a prediction."""
    tasks, *_, targets = ops.shape(prediction.template)
    if (len(array), array.shape[-1]) == (tasks, targets):
        return array
    inner = [(0, 0)] * (array.ndim - 2)
    return np.pad(array, [(0, tasks - len(array)), *inner, (0, targets - array.shape[-1])], **how)
