"""Targets as further observations of the context."""

import itertools
from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..inputs.extent import hull
from ..inputs.layout import as_points, channel_axis
from ..inputs.masked import Masked
from ..inputs.observed import join, masked
from ..inputs.task import Task
from ..ops import Array


def output_slices(task: Task, outputs: int) -> list[slice]:
    """Returns the outputs that each of the first context sets observes.

    The outputs extend the context sets in order. Further sets are left as they are.
    """
    if task.xt is None:
        raise ValueError("This adds the targets to the context, so it needs xt. Use loglik.")
    widths = [masked(x, y).y.shape[-2] for x, y in task.contexts]
    stops = list(itertools.accumulate(widths))
    if outputs not in stops:
        raise ValueError(
            f"This adds the targets to the context, so the first context sets must together have "
            f"the {outputs} channels of the outputs. They have {tuple(widths)}. Use loglik and "
            "predict, or put the predicted variables first in dim_yc."
        )
    slices = [slice(*ends) for ends in itertools.pairwise([0, *stops[: stops.index(outputs) + 1]])]
    if task.call.layout and len(slices) < outputs:
        raise ValueError(
            "To add an AggregateInput to the context, each output needs its own context set. "
            f"Build the model with dim_yc={(1,) * outputs}."
        )
    return slices


def count_outputs(model: Any, task: Task) -> int:
    """Tells how many outputs a model has, without running it if that can be helped."""
    if model.dims.yt:
        return model.dims.yt
    if task.call.layout:
        return max(task.call.layout.outputs) + 1
    return task.yt.y.shape[channel_axis(task.xt)]


def own_outputs(task: Task, outputs: int) -> Array:
    """Returns a mask ``(outputs, N)`` of the output that each point of an aggregate stands for."""
    own = np.arange(outputs)[:, None] == task.call.layout.output_of_each_point(outputs)
    return ops.convert(task.like, own, "bool")


def all_outputs(task: Task, outputs: int) -> Masked:
    """Lists the target values as ``(*b, outputs, n)``, also those of an aggregate."""
    values = masked(task.xt, task.yt)
    if not task.call.layout:
        return values
    mask = values.mask & own_outputs(task, outputs)
    return Masked(B.where(mask, values.y, 0), mask)


def with_targets_as_context(task: Task, outputs: int) -> Task:
    """Adds the targets and their values to the context."""
    slices = output_slices(task, outputs)
    values, contexts, call = all_outputs(task, outputs), list(task.contexts), task.call
    for i, own in enumerate(slices):
        new = Masked(values.y[..., own, :], values.mask[..., own, :])
        contexts[i] = join([task.contexts[i], (as_points(task.xt), new)])
        call.note_extent(*contexts[i], hull([call.extent(*task.contexts[i]), call.extent(task.xt)]))
    return replace(task, contexts=contexts)


def with_context_as_targets(task: Task, outputs: int) -> Task:
    """Adds the context sets that observe the outputs to the targets."""
    if task.call.aux_t is not None:
        raise ValueError("subsume_context needs a model without aux_t, which the context lacks.")
    slices, call = output_slices(task, outputs), task.call
    x, values = as_points(task.xt), all_outputs(task, outputs)
    for (xc, yc), own in zip(task.contexts, slices, strict=False):
        yc, padding = masked(xc, yc), [(own.start, outputs - own.stop), (0, 0)]
        mask = ops.pad(ops.match(yc.y, yc.mask), padding) > 0
        x, values = join([(x, values), (as_points(xc), Masked(ops.pad(yc.y, padding), mask))])
    extents = [call.extent(*context) for context in task.contexts[: len(slices)]]
    call.note_extent(x, None, hull([*extents, call.extent(task.xt)]))
    return replace(task, xt=x, yt=values, call=replace(call, layout=None))
