"""What the coders may know about the call of a model that they are part of.

Only a few coders need any of it, so it stays out of the signature of ``code``.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array
from .aggregate import end_to_end
from .extent import Extent, measure, observed_points
from .layout import Inputs
from .masked import Masked


@dataclass
class Sums:
    """What an encoder has gathered of the context, in the order in which it does so.

    Attributes:
        earlier: The results of the last pass, which this one continues.
        spare: If given, lists of points keep their length. They start with this many places
            that are masked, which later points take.
        updated: The results of this pass.
    """

    earlier: Sequence[Any] = ()
    spare: int | None = None
    updated: list[Any] = field(default_factory=list)


@dataclass
class Call:
    """The options of one call, and what has been fetched from the device for it.

    Attributes:
        aux_t: The arguments of the model, as are ``span``, ``bounds``, ``grid`` and
            ``headroom``.
        layout: Which output each target stands for, if they came as an aggregate.
        decoder: The coder that will read the functional coder's encoding, if known.
        lattices: If a table, each functional coder keeps its first lattice in it.
        origins: The origins of lattices so far, which like lattices share.
        sums: If given, sums over the context continue from those of an earlier pass.
        kept: If a table, results of earlier calls with the same context. See :meth:`keep`.
        outputs: If a table, a network on a lattice may leave its output in it for later calls.
        encoding: The encoder's result, if it is known already.
        masked_extent: Whether the extent of a set includes its masked points, where finite.
        extents: Extents of sets. This and ``values`` are keyed on identity.
        values: Small arrays, and perhaps the target values, in NumPy.
    """

    aux_t: Array = None
    span: Any = None
    bounds: Any = None
    grid: Any = None
    headroom: float | None = None
    layout: Any = None
    decoder: Any = None
    lattices: dict[int, Any] | None = None
    origins: dict[Any, Array] = field(default_factory=dict)
    sums: Sums | None = None
    kept: dict[int, Any] | None = None
    outputs: dict[int, Any] | None = None
    encoding: Any = None
    masked_extent: bool = False
    extents: dict[tuple[int, int], tuple[Extent, Any]] = field(default_factory=dict)
    values: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def total(self, term: Any, add: Callable[[Any, Any], Any] = operator.add) -> Any:
        """Continues a sum over the context, if the encoder gets only its new points."""
        if self.sums is None:
            return term
        if self.sums.earlier:
            term = add(self.sums.earlier[len(self.sums.updated)], term)
        self.sums.updated.append(term)
        return term

    def append(self, points: Masked) -> Masked:
        """Continues a list of the context's points: values ``(*b, c, n)``, with a mask or not."""
        if self.sums is None:
            return points
        spare, (*batch, _, n) = self.sums.spare, ops.shape(points.y)
        mask = ops.full(points.y, (*batch, 1, n), 1) if points.mask is None else points.mask
        new = points.y, ops.match(points.y, mask)
        if spare and not self.sums.earlier:
            new = ops.map_arrays(lambda array: ops.pad(array, [(spare, 0)]), new)

        def add(old: Any, new: Any) -> Any:
            batch = ops.broadcast_shapes(ops.shape(old[0])[:-2], ops.shape(new[0])[:-2])
            kept = (array[..., n if spare else 0 :] for array in old)
            return tuple(
                end_to_end(pair[: 1 + (n > 0)], batch) for pair in zip(kept, new, strict=True)
            )

        values, mask = self.total(new, add)
        return Masked(values, mask > 0)

    def keep(self, coder: Any, inputs: Sequence[Any], compute: Callable[[], Any]) -> Any:
        """Returns ``compute()``, or what it gave this coder before for the very same inputs."""
        if self.kept is None:
            return compute()
        before, result = self.kept.get(id(coder), ((), None))
        if list(map(id, before)) != list(map(id, inputs)):
            self.kept[id(coder)] = inputs, (result := compute())
        return result

    def note_extent(self, x: Inputs, z: Any, extent: Extent) -> None:
        """Records the extent of a context set, or of targets if ``z`` is ``None``."""
        self.extents[id(x), id(z)] = extent, (x, z)

    def extent(self, x: Inputs, z: Any = None) -> Extent:
        """Returns the extent of a context set, or of targets if ``z`` is ``None``."""
        if own := getattr(x, "extent", None):  # A lattice may know without asking the device.
            return own
        if (id(x), id(z)) not in self.extents:
            masks = None
            if isinstance(z, Masked):
                masks = observed_points(x, ops.cast(z.mask, "bool"))
                if isinstance(x, np.ndarray):
                    masks = [ops.known(mask) for mask in masks]
            extent = measure(x, masks)
            self.note_extent(x, z, extent.with_values(*ops.fetch(extent.lower, extent[:2])))
        return self.extents[id(x), id(z)][0]

    def known(self, array: Array) -> np.ndarray | None:
        """Returns the value of a small array, or ``None`` while it is being traced."""
        if id(array) not in self.values:
            self.values[id(array)] = ops.known(array), array
        return self.values[id(array)][0]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the current call."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Call | None] = ContextVar("call", default=None)


def current_call() -> Call:
    """Returns the running call, or one with no options when no model is running."""
    return _current.get() or Call()
