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
from .extent import Extent, measure, observed_points
from .layout import Inputs
from .masked import Masked


@dataclass
class Sums:
    """An encoder's sums over the context, in the order in which it computes them."""

    earlier: Sequence[Array] = ()
    updated: list[Array] = field(default_factory=list)


@dataclass
class Call:
    """The options of one call, and what has been fetched from the device for it.

    Attributes:
        aux_t: The arguments of the model, as are ``span``, ``bounds`` and ``grid``.
        layout: Which output each target stands for, if they came as an aggregate.
        decoder: The coder that will read the functional coder's encoding, if known.
        lattices: If a table, each functional coder keeps its first lattice in it.
        origins: The origins of lattices so far, which like lattices share.
        sums: If given, sums over the context continue from those of an earlier pass.
        extents: Extents of sets. This and ``values`` are keyed on identity.
        values: Small arrays, in NumPy.
    """

    aux_t: Array = None
    span: Any = None
    bounds: Any = None
    grid: Any = None
    layout: Any = None
    decoder: Any = None
    lattices: dict[int, Any] | None = None
    origins: dict[Any, Array] = field(default_factory=dict)
    sums: Sums | None = None
    extents: dict[tuple[int, int], tuple[Extent, Any]] = field(default_factory=dict)
    values: dict[int, tuple[np.ndarray | None, Array]] = field(default_factory=dict)

    def total(self, term: Array, add: Callable[[Array, Array], Array] = operator.add) -> Array:
        """Continues a sum over the context, if the encoder gets only its new points."""
        if self.sums is None:
            return term
        if self.sums.earlier:
            term = add(self.sums.earlier[len(self.sums.updated)], term)
        self.sums.updated.append(term)
        return term

    def note_extent(self, x: Inputs, z: Any, extent: Extent) -> None:
        """Records the extent of a context set, or of targets if ``z`` is ``None``."""
        self.extents[id(x), id(z)] = extent, (x, z)

    def extent(self, x: Inputs, z: Any = None) -> Extent:
        """Returns the extent of a context set, or of targets if ``z`` is ``None``."""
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
