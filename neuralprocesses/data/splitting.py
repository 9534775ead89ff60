"""The cutting of whole tasks into context and targets."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..inputs.layout import Inputs, is_grid
from ..ops import Array
from .records import Records
from .splits import Random, Split, checked
from .tasks import Tasks


class SplitTasks(Tasks):
    """Cuts whole tasks into context and targets. A subclass implements :meth:`select`.

    A grid stays whole, with NaN at the points that were not chosen. Of scattered points only
    the chosen remain, padded with NaN values to the largest set of the batch. Other arguments
    are those of :class:`Tasks`.

    Args:
        context: Chooses the context among the observed points. By default up to half of them.
        targets: Chooses the targets among the points that are left. By default all.
        overlap: Whether context points can be targets too.
        by_channel: Whether each channel is a context set of its own, for a model with
            ``dim_yc=(1, ..., 1)``. By default only if a split needs that. Otherwise a point
            that lacks a channel can only be a target.
    """

    def __init__(
        self,
        context: Split | None = None,
        *,
        targets: Split | None = None,
        overlap: bool = False,
        by_channel: bool | None = None,
        dtype: Any = None,
        seed: int = 0,
        num_tasks: int = 2**14,
        batch_size: int = 16,
    ) -> None:
        super().__init__(dtype, seed, num_tasks, batch_size)
        self.context = Random((0.0, 0.5)) if context is None else checked("context", context)
        self.targets = None if targets is None else checked("targets", targets)
        needed = any(split.by_channel for split in (self.context, self.targets) if split)
        if needed and by_channel is False:
            raise ValueError(
                "by_channel is False, but a split chooses channels. A context point that lacks "
                "a channel is dropped whole, so each channel must be a context set."
            )
        self.overlap, self.by_channel = overlap, bool(by_channel or needed)

    @abstractmethod
    def select(self, rng: np.random.Generator, index: int) -> Records:
        """Gives the whole tasks of batch ``index``, with an entry for each in every array."""

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        x, y, aux = self.select(rng, index)
        y = y.astype(self.dtype)
        observed = ~np.isnan(y)
        if is_grid(x):
            coordinates = [
                np.expand_dims(axis, tuple(2 + j for j in range(len(x)) if j != i))
                for i, axis in enumerate(x)
            ]
        else:
            known = np.isfinite(x).all(1, keepdims=True)
            observed &= known
            spare = np.take_along_axis(x, known.argmax(-1, keepdims=True), -1)
            x = np.where(known, x, np.nan_to_num(spare, posinf=0, neginf=0))
            coordinates = np.split(x, x.shape[1], axis=1)

        whole = observed if self.by_channel else observed.all(1, keepdims=True)
        context = self.context(rng, coordinates, whole)
        target = observed if self.overlap else observed & ~context
        if self.targets:
            candidates = target if self.by_channel else target.any(1, keepdims=True)
            target = target & self.targets(rng, coordinates, candidates)

        count = context.shape[1]
        sets = zip(np.split(context, count, axis=1), np.split(y, count, axis=1), strict=True)
        batch: dict[str, Any] = {"contexts": [self._keep(chosen, x, z) for chosen, z in sets]}
        kept = self._keep(target, x, y, *([] if aux is None else [aux]))
        return batch | dict(zip(("xt", "yt", "aux_t"), kept, strict=False))

    def _keep(self, chosen: Array, x: Inputs, y: Array, *others: Array) -> tuple[Any, ...]:
        """Returns the inputs, the values and other arrays at the chosen points."""
        y = np.where(chosen, y, np.nan)
        if is_grid(x):
            x = tuple(axis.astype(self.dtype) for axis in x)
            return x, y, *(other.astype(self.dtype) for other in others)
        kept = chosen.any(1, keepdims=True)
        order = np.argsort(~kept, axis=-1, kind="stable")[..., : kept.sum(-1).max()]
        # Padding repeats a chosen input, which widens no lattice and reveals no other point.
        padded = np.where(np.take_along_axis(kept, order, -1), order, order[..., :1])
        x, *rest = (np.take_along_axis(a, padded, -1).astype(self.dtype) for a in (x, *others))
        return x, np.take_along_axis(y, order, -1), *rest
