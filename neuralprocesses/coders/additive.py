"""Tells whether an encoder sees the context only through sums or lists over its points.

If so, it can take in new points without the old ones, by continuing those.
"""

from enum import Enum
from typing import Any

from plum import Dispatcher

from ..module import Apply, walk
from .attention import Attention, SelfAttention
from .chain import Chain
from .deepset import DeepSet
from .density import PrependDensityChannel
from .diagonal import MapDiagonal
from .functional import FunctionalCoder
from .parallel import Copy, Parallel, Select, Splitter
from .points import InputsCoder
from .setconv import SetConv


class Stage(Enum):
    """What an encoding is, part of the way through an encoder."""

    POINTS = "a value for each context point, from that point alone"
    BOUND_FOR_LATTICE = "such values, in a functional coder"
    SUMMED = "a function of sums over the points, and of the targets"
    OTHER = "anything else"


def is_additive(encoder: Any) -> bool:
    """Tells whether an encoder can be given new context points alone."""
    return _after(encoder, Stage.POINTS) is Stage.SUMMED


@Dispatcher()
def _after(coder: Any, stage: Stage) -> Any:
    if stage is Stage.SUMMED:  # A second sum would be continued as if it were a first.
        sums = any(isinstance(inner, Attention | DeepSet | SetConv) for inner in walk(coder))
        return Stage.OTHER if sums else stage
    # A function or a foreign layer may look at all points at once.
    alone = coder.pointwise and not isinstance(coder, Apply)
    keeps = alone or isinstance(coder, PrependDensityChannel | Copy | Select | Splitter)
    return stage if keeps else Stage.OTHER


@_after.dispatch
def _after_chain(coder: Chain, stage: Stage) -> Any:
    for link in coder:
        stage = _after(link, stage)
    return stage


@_after.dispatch
def _after_parallel(coder: Parallel, stage: Stage) -> Any:
    stages = {_after(element, stage) for element in coder}
    return stages.pop() if len(stages) == 1 else Stage.OTHER


@_after.dispatch
def _after_wrapper(coder: FunctionalCoder | MapDiagonal, stage: Stage) -> Any:
    if stage is not Stage.POINTS:
        return Stage.OTHER
    return _after(coder.coder, stage if isinstance(coder, MapDiagonal) else Stage.BOUND_FOR_LATTICE)


@_after.dispatch
def _after_set_conv(coder: SetConv, stage: Stage) -> Any:
    return Stage.SUMMED if stage is Stage.BOUND_FOR_LATTICE else Stage.OTHER


@_after.dispatch
def _after_deep_set(coder: DeepSet, stage: Stage) -> Any:
    on_points = stage in (Stage.POINTS, Stage.BOUND_FOR_LATTICE) and not callable(coder.agg)
    return Stage.SUMMED if on_points and _after(coder.phi, stage) is stage else Stage.OTHER


@_after.dispatch
def _after_attention(coder: Attention, stage: Stage) -> Any:
    listed = stage is Stage.POINTS and not isinstance(coder, SelfAttention)
    return Stage.SUMMED if listed else Stage.OTHER


@_after.dispatch
def _after_inputs(coder: InputsCoder, stage: Stage) -> Any:
    return Stage.OTHER if stage is Stage.OTHER else Stage.SUMMED
