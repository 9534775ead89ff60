"""A model that has taken in its context."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from . import ops
from .coders.additive import is_additive
from .coders.discretisation import extent_of
from .coders.functional import FunctionalCoder
from .coders.lattice import Lattice, check_resolution
from .distributions.latent import latents
from .inputs.call import Sums
from .inputs.extent import Extent, all_known, hull
from .inputs.observed import Observed
from .inputs.task import Task, split_state
from .module import iterate_parameters


class Posterior:
    """A model given a context, from :meth:`Model.condition`. Call it on any targets.

    ``posterior(xt)`` equals ``model(contexts, xt)``, but reuses what does not depend on the
    targets: sums over the context, keys and values, and the output of a convolutional network.
    It can also stand for the model and the context in :func:`predict` and the objectives.

    Attributes:
        model: The model. If its weights change, condition it again.
    """

    def __init__(self, model: Any, contexts: Sequence[Any], gradients: bool) -> None:
        self.model, self._gradients, self._weights = model, gradients, self._stamps(model)
        self._grids = [coder for coder in model.coders() if isinstance(coder, FunctionalCoder)]
        self._sums: Sequence[Any] | None = None
        self._origins: dict[Any, Any] = {}
        self._take_in(contexts, None)

    def __call__(
        self,
        *data: Any,
        num_samples: int | None = None,
        dtype_lik: Any = None,
        method: Callable[[Any, Task], Any] | None = None,
        **options: Any,
    ) -> Any:
        """Predicts at ``xt``, after an optional random state. See :meth:`Model.forward`."""
        state, targets = split_state(data)
        if len(targets) != 1:
            raise TypeError(
                f"A posterior takes only xt, but got {len(targets)} arguments. To add "
                "observations, use posterior.update(x, y)."
            )
        self._check_weights()

        def given_context(model: Any, task: Task) -> Any:
            with self._recording(task.like, task.xt, task.call.aux_t):
                task = self._with_context(task)
                if method is not None:
                    return method(model, task)
                return model.prediction(task, state, num_samples, dtype_lik)

        return self.model(self._observed.nothing, *targets, **options, method=given_context)

    def update(self, *data: Any) -> Self:
        """Adds observations to this posterior, and returns it.

        Args:
            data: ``x, y`` for the first context set, or a list with a pair or ``None`` for each.
        """
        nothing = self._observed.nothing
        sets = data[0] if len(data) == 1 else [data, *[None] * (len(nothing) - 1)]
        if (
            len(data) not in (1, 2)
            or not isinstance(sets, list | tuple)
            or len(sets) != len(nothing)
        ):
            raise TypeError(
                "update takes x and y, or a list with a pair (x, y) or None for each of the "
                f"{len(nothing)} context sets."
            )
        self._check_weights()
        sets = [empty if pair is None else pair for pair, empty in zip(sets, nothing, strict=True)]
        new = self.copy()  # An error leaves this one as it was.
        new._take_in(sets, self._observed)
        vars(self).update(vars(new))
        return self

    def copy(self) -> Self:
        """Returns a posterior that can be updated apart from this one. No array is copied."""
        return copy.copy(self)

    @property
    def contexts(self) -> list[tuple[Any, Any]]:
        """All that has been observed, as the model takes it."""
        return self._observed.contexts

    def _take_in(self, contexts: Sequence[Any], earlier: Observed | None) -> None:
        """Runs the encoder without targets: on the new points alone, if it has sums to continue."""
        task = self.model.read_contexts(contexts)
        self._observed = seen = earlier + Observed.of(task) if earlier else Observed.of(task)
        self._kept: dict[int, Any] = {}
        self._outputs: dict[int, Any] = {}
        self._encoding = None
        if not self._stays_in_place(hull(seen.extents)):
            self._sums = None
            return
        sums = Sums(self._sums or ()) if is_additive(self.model.encoder) else None
        new, origins = (task.contexts, self._origins) if self._sums else (seen.contexts, {})
        task = seen.task(task, new, sums=sums, kept=self._kept, origins=dict(origins))
        with self._recording(task.like):
            xz, z = self.model.encode(replace(task, xt=seen.nothing[0][0]))
        self._sums, self._origins = sums.updated if sums else None, task.call.origins
        if sums and isinstance(xz, Lattice) and xz.window.period and not latents(z):
            self._encoding = xz, z  # It holds for the whole infinite lattice.

    def _stays_in_place(self, extent: Extent) -> bool:
        """Tells whether the grids can be laid out for the context, whatever the targets."""
        if not self._grids:
            return True
        lattices = all(c.around == "all" and c.disc.boundary == "lattice" for c in self._grids)
        return lattices and all_known(extent.lower) and bool(np.isfinite(extent.lower).all())

    def _with_context(self, task: Task) -> Task:
        """Completes a task that has the targets and an empty context."""
        seen, call = self._observed, task.call
        extent = call.extent(task.xt) if self._grids and task.xt is not None else None
        traced = extent is not None and not all_known(extent.lower)
        if extent and self._encoding and not (traced and call.bounds is None):
            xz, z = self._encoding
            z = check_resolution(z, extent, xz.density)
            if traced:
                xz = replace(xz, data=xz.cells(extent_of(call.bounds, len(xz))) or xz.data)
            outputs = None if self._gradients else self._outputs
            return replace(task, call=replace(call, encoding=(xz, z), outputs=outputs))
        if self._sums is None or traced:
            return seen.task(task, seen.contexts, kept=dict(self._kept))
        return seen.task(task, seen.nothing, sums=Sums(self._sums), origins=dict(self._origins))

    def _recording(self, like: Any, *inputs: Any) -> Any:
        wanted = self._gradients or ops.asks_for_gradient(like, inputs)
        return contextlib.nullcontext() if wanted else ops.no_graph(like)

    @staticmethod
    def _stamps(model: Any) -> list[Any]:
        return [ops.stamp(parameter) for _, parameter in iterate_parameters(model)]

    def _check_weights(self) -> None:
        pairs = zip(self._stamps(self.model), self._weights, strict=True)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                "The weights of the model have changed since it was conditioned. Use "
                "model.condition(posterior.contexts)."
            )
