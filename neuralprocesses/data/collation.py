"""The joining of ragged tasks into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import ops
from ..inputs.aggregate import Aggregate, AggregateInput
from ..inputs.batch import read_batch
from ..inputs.masked import Masked
from ..inputs.merge import merge_contexts


def collate(tasks: Sequence[Any], multiple: int | Sequence[int] = 1) -> dict[str, Any]:
    """Joins tasks of different sizes into one batch, as a torch ``collate_fn`` does.

    Args:
        tasks: Each is ``(xc, yc, xt, yt)``, ``(contexts, xt, yt)``, or a dict with those and
            perhaps ``aux_t``. Arrays are ``(c, *n)``, or have a batch axis in front.
        multiple: Pad each set to a multiple of this many points, as :func:`merge_contexts` does.

    Returns:
        A batch whose values are :class:`Masked`. It keeps the true scores that all tasks have.
    """
    batches = [read_batch(task) for task in tasks]
    if not batches:
        raise ValueError("tasks is empty.")
    traits: dict[str, set[Any]] = {
        "number of context sets": {len(b.contexts) for b in batches},
        "having aux_t": {b.aux_t is not None for b in batches},
        "outputs of an AggregateInput": {getattr(b.xt, "outputs", None) for b in batches},
    }
    for trait, values in traits.items():
        if len(values) > 1:
            raise ValueError(f"tasks differ in their {trait}: {values}.")
    if any(b.xt is None for b in batches):
        raise ValueError("tasks must have target inputs xt. Join others with merge_contexts.")

    sets = zip(*(b.contexts for b in batches), strict=True)
    joined: dict[str, Any] = {"contexts": [merge_contexts(*s, multiple=multiple) for s in sets]}
    joined["xt"], joined["yt"] = _merge([(b.xt, b.yt) for b in batches], multiple)
    if batches[0].aux_t is not None:
        aux = _merge([(b.xt, b.aux_t) for b in batches], multiple)[1]
        joined["aux_t"] = aux.y if isinstance(aux, Masked) else Aggregate(*(z.y for z in aux))
    for key in ("pred_logpdf", "pred_logpdf_diag"):
        if all(isinstance(task, Mapping) and key in task for task in tasks):
            joined[key] = ops.concat([ops.reshape(task[key], (-1,)) for task in tasks], axis=0)
    return joined


def _merge(targets: list[tuple[Any, Any]], multiple: int | Sequence[int]) -> tuple[Any, Any]:
    if not isinstance(first := targets[0][0], AggregateInput):
        return merge_contexts(*targets, multiple=multiple)
    elements = zip(*(zip(x.inputs, y, strict=True) for x, y in targets), strict=True)
    xs, ys = zip(*(merge_contexts(*e, multiple=multiple) for e in elements), strict=True)
    return AggregateInput(*zip(xs, first.outputs, strict=True)), Aggregate(*ys)
