"""The autoregressive loop: targets become context, a block at a time, in static shapes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..coders.additive import is_additive
from ..inputs.call import Sums
from ..inputs.conversion import is_native
from ..inputs.extent import all_known, hull
from ..inputs.layout import as_points, point_rank
from ..inputs.masked import Masked
from ..inputs.task import Task
from ..model import Model
from ..ops import Array, State
from .memory import Listed, Summed
from .observe import output_slices

ORDERS = ("random", "given", "left-to-right")


class Rollout:
    """The targets of a task in some order, and what is known of them so far.

    Args:
        model: The model.
        task: The task.
        wanted: A mask ``(*s, *b, outputs, n)`` of the values to go through. Each entry of
            the axes ``*s`` has its own rollout.
        block_size: The number of targets in a step.
    """

    def __init__(self, model: Model, task: Task, wanted: Array, block_size: int) -> None:
        self.model, self.task = model, task
        *batch, outputs, self.size = ops.shape(wanted)
        self.batch, self.block = tuple(batch), max(min(block_size, self.size), 1)
        self.steps = -(-self.size // self.block)
        self.wanted, slices = wanted, output_slices(task, outputs)

        # A box without bounds is laid out anew in each step, as in an ordinary call.
        sums, self.moving = (
            None,
            task.call.masked_extent and task.call.grid is None and task.call.bounds is None,
        )
        if not self.moving:  # One pass fixes the lattices around the context and all the targets.
            sums = Sums((), (self.steps + 1) * self.block) if is_additive(model.encoder) else None
            task.call.lattices = {}
            model.encode(replace(task, call=replace(task.call, sums=sums)))
        self.x, self.aux_t = self.spread(_native_if_harmless(task)), task.call.aux_t
        if self.aux_t is not None:
            self.aux_t = self.spread(ops.flatten(self.aux_t, -point_rank(task.xt)))
        given = task, self.x, wanted, slices
        self.memory = Summed(*given, sums=sums, size=self.block) if sums else Listed(*given)

    def spread(self, array: Array) -> Array:
        """Gives ``(*b, c, n)`` the batch shape of the rollouts."""
        return ops.broadcast_to(array, (*self.batch, *array.shape[-2:]))

    def shuffle(self, state: State | None, order: str) -> tuple[Any, Array]:
        """Returns the new state, and the indices of the targets ``(*s, *b, n)`` in turn."""
        like, shape = self.task.like, (*self.batch, self.size)
        if order == "given":
            keys = ops.broadcast_to(ops.arange(ops.convert(like, 0, "int32"), self.size), shape)
        elif order == "random":
            state, keys = ops.randn(ops.convert(like, 0, ops.widest_float(like)), state, shape)
        else:
            keys = self.x[..., 0, :]
        # Missing targets go last, so that the blocks are those of the task without them.
        index = ops.convert(like, ops.argsort(keys), "int32")
        present = ops.take_along(B.any(self.wanted, axis=-2, squeeze=False), index)[..., 0, :]
        present_first = ops.argsort(ops.cast(~present, "int32"))
        return state, ops.take_along(index[..., None, :], present_first)[..., 0, :]

    def run(
        self, state: State | None, order: str, step: Callable[..., Any], carry: Any
    ) -> tuple[Any, Any, Callable[[], tuple[Task, Any]]]:
        """Goes through the targets.

        Args:
            state: The random state.
            order: One of ``ORDERS``.
            step: ``step(state, block, carry)`` returns the state, the values of the
                :class:`Block` that join the context, and the carry.
            carry: A nest of arrays that keep their shapes.

        Returns:
            The state, the carry, and a function that encodes the context with all targets.
        """
        state, index = self.shuffle(state, order)
        turn = ops.cast(ops.argsort(index), "int32")[..., None, :]  # When each target is due.

        def body(i: Any, state: Any, both: Any) -> Any:
            carried, carry = both
            block = Block(self, index, turn, i * self.block)
            block.task = self._task(
                carried, turn < block.first, block.x, block.take(self.aux_t), block.wanted
            )
            block.encoding = self.model.encode(block.task)
            state, values, carry = step(state, block, carry)
            values = B.where(block.wanted, ops.match(self.task.like, values), 0)
            return state, (self.memory.add(carried, block.task.call.sums, block, values), carry)

        def encode_all() -> tuple[Task, Any]:
            task = self._task(carried, turn >= 0, self.x, self.aux_t, self.wanted)
            return task, self.model.encode(task)

        carried = self.memory.start
        if self.steps:
            compiler = None if self.moving else self.x
            state, (carried, carry) = ops.loop(compiler, self.steps, body, state, (carried, carry))
        return state, carry, encode_all

    def _task(self, carried: Any, past: Array, xt: Array, aux_t: Array, wanted: Array) -> Task:
        """Makes the task of predicting at ``xt``, given the context and the past targets."""
        task, (contexts, sums) = self.task, self.memory.recall(carried, past)
        call = replace(task.call, aux_t=aux_t, layout=None, sums=sums, extents={})
        if self.moving:
            for old, new in zip(task.contexts, contexts, strict=True):
                call.note_extent(*new, hull([task.call.extent(*old), call.extent(*new)]))
            call.note_extent(xt, None, call.extent(xt, Masked(xt, wanted)))
        else:
            call.note_extent(xt, None, task.call.extent(task.xt))
        return replace(task, contexts=contexts, xt=xt, call=call, batch=self.batch)


class Block:
    """The targets of one step.

    Attributes:
        x: Their inputs.
        wanted: The mask of their values. The last block may be padded.
        task: The task of predicting them, given the context and the earlier targets.
        encoding: The encoder's ``xz, z`` for that task.
    """

    task: Task
    encoding: Any

    def __init__(self, rollout: Rollout, index: Array, turn: Array, first: Any) -> None:
        self.first, self._turn, self._size = first, turn, rollout.block
        turns = ops.broadcast_to(
            first + ops.arange(index, self._size), (*rollout.batch, self._size)
        )
        self._index = ops.take_along(index[..., None, :], ops.clip(turns, 0, rollout.size - 1))[
            ..., 0, :
        ]
        self.x = self.take(rollout.x)
        self.wanted = self.take(rollout.wanted) & (turns < rollout.size)[..., None, :]

    def take(self, values: Array) -> Array:
        """Selects the block from values at all targets, if there are any."""
        return None if values is None else ops.take_along(values, self._index)

    def put(self, values: Array, new: Array) -> Array:
        """Returns values at all targets, with those of the block replaced."""
        place = self._turn - self.first
        spread = ops.take_along(new, ops.clip(place[..., 0, :], 0, self._size - 1))
        return B.where((place >= 0) & (place < self._size), spread, values)


def _native_if_harmless(task: Task) -> Array:
    """Lists the targets. Those that were kept in NumPy are rounded to the framework's precision,
    so that the loop compiles, unless some task lies far from zero for its width."""
    x = as_points(task.xt)
    if is_native(x):
        return x
    lower, upper, _ = hull([task.call.extent(*pair) for pair in [*task.contexts, (task.xt, None)]])
    if not all_known(lower) or np.any((lower <= upper) & (np.abs(lower) > 16 * (upper - lower))):
        return x
    return ops.convert(task.like, x, ops.widest_float(task.like))
