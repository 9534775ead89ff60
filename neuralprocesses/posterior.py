"""A model that has taken in its context."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from . import ops
from .coders.additive import is_additive
from .coders.augment import Augment
from .coders.discretisation import extent_of
from .coders.functional import FunctionalCoder
from .coders.lattice import Lattice, check_resolution
from .distributions.latent import latents
from .inputs.call import Sums
from .inputs.extent import Extent, all_known, hull
from .inputs.observed import Observed
from .inputs.task import Task, split_state
from .module import Apply, iterate_parameters, walk


@dataclass
class Memo:
    """What has been computed of a context. The more of it there is, the less a call has to do.

    Attributes:
        kept: What coders keep by themselves, such as a transformer's keys and values.
        sums: Those of an additive encoder, which new points continue.
        origins: Those of the lattices that the sums are on.
        encoding: The encoder's result, if it holds for the whole infinite lattice.
        outputs: For each mode of the framework, the outputs of networks for that encoding.
    """

    kept: dict[int, Any] = field(default_factory=dict)
    sums: Sequence[Any] | None = None
    origins: dict[Any, Any] = field(default_factory=dict)
    encoding: Any = None
    outputs: dict[Any, dict[int, Any]] = field(default_factory=dict)


class Posterior:
    """A model given a context, from :meth:`Model.condition`. Call it on any targets.

    ``posterior(xt)`` equals ``model(contexts, xt)``, but reuses what does not depend on the
    targets: sums over the context, keys and values, and the output of a convolutional network.
    It can also stand for the model and the context in :func:`predict` and the objectives.

    Attributes:
        model: The model. If its weights change, condition it again.
    """

    def __init__(self, model: Any, contexts: Sequence[Any], gradients: bool = False) -> None:
        self.model, self._gradients = model, gradients
        self._grids = [coder for coder in model.coders() if isinstance(coder, FunctionalCoder)]
        # Only a foreign layer, such as dropout, can tell training from evaluation.
        self._foreign = [module.f for module in walk(model) if isinstance(module, Apply)]
        self._stamps = self._stamp()
        self._take_in(contexts, None, Memo())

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
        self._check_model()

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
        self._check_model()
        sets = [empty if pair is None else pair for pair, empty in zip(sets, nothing, strict=True)]
        self._take_in(sets, self._observed, self._memo)
        return self

    def copy(self) -> Self:
        """Returns a posterior that can be updated apart from this one. No array is copied."""
        new = object.__new__(type(self))
        vars(new).update(vars(self))
        return new

    @property
    def contexts(self) -> list[tuple[Any, Any]]:
        """All that has been observed, as the model takes it."""
        return self._observed.contexts

    def __reduce__(self) -> Any:
        self._check_model()
        return Posterior, (self.model, self.contexts, self._gradients)

    def _take_in(self, contexts: Sequence[Any], earlier: Observed | None, before: Memo) -> None:
        """Runs the encoder without targets: on the new points alone, if it has sums to continue."""
        task, memo = self.model.read_contexts(contexts), Memo()
        with self._recording(task.like):
            new = Observed.of(task)
            seen = earlier + new if earlier else new
            if self._has_work_without_targets(extent := hull(seen.extents)):
                sums = Sums(before.sums or ()) if is_additive(self.model.encoder) else None
                given = new.contexts if before.sums else seen.contexts
                task = seen.task(
                    task, given, sums=sums, kept=memo.kept, origins=dict(before.origins)
                )
                xt = ops.pad(seen.nothing[0][0], [(0, 1)])  # Like a masked one, it lies anywhere.
                task.call.note_extent(xt, None, extent)
                xz, z = self.model.encode(replace(task, xt=xt))
                if sums:
                    memo.sums, memo.origins = sums.updated, task.call.origins
                    whole = isinstance(xz, Lattice) and xz.window.period and not latents(z)
                    memo.encoding = (xz, z) if whole else None
        self._observed, self._memo = seen, memo

    def _has_work_without_targets(self, extent: Extent) -> bool:
        """Tells whether the encoder can run, with its grids in the same place for any targets."""
        if any(isinstance(coder, Augment) for coder in walk(self.model.encoder)):
            return False
        if not self._grids:
            return True
        lattices = all(c.around == "all" and c.disc.boundary == "lattice" for c in self._grids)
        return lattices and all_known(extent.lower) and bool(np.isfinite(extent.lower).all())

    def _with_context(self, task: Task) -> Task:
        """Completes a task that has the targets and an empty context, reusing all it can."""
        seen, memo, call, mode = self._observed, self._memo, task.call, ops.mode(task.like)
        if mode is None:  # The tape would miss what was computed before it.
            return seen.task(task, seen.contexts)
        extent = call.extent(task.xt) if self._grids and task.xt is not None else None
        traced = extent is not None and not all_known(extent.lower)
        if extent and memo.encoding and not (traced and call.bounds is None):
            xz, z = memo.encoding
            z = check_resolution(z, extent, xz.density)
            if traced:
                xz = replace(xz, data=xz.cells(extent_of(call.bounds, len(xz))) or xz.data)
            key = mode, ops.matrix_dtype.get()
            outputs = None if self._gradients else memo.outputs.setdefault(key, {})
            return replace(task, call=replace(call, encoding=(xz, z), outputs=outputs))
        static = any(option is not None for option in (call.span, call.bounds, call.grid))
        if memo.sums is None or (self._grids and (traced or static)):  # Those move the origin.
            return seen.task(task, seen.contexts, kept=dict(memo.kept))
        return seen.task(task, seen.nothing, sums=Sums(memo.sums), origins=dict(memo.origins))

    def _recording(self, like: Any, *inputs: Any) -> Any:
        if self._gradients:
            return contextlib.nullcontext()
        return ops.for_inputs_only(like, inputs, (p for _, p in iterate_parameters(self.model)))

    def _stamp(self) -> list[Any]:
        modes = [getattr(layer, "training", None) for layer in self._foreign]
        return [*modes, *(ops.stamp(p) for _, p in iterate_parameters(self.model))]

    def _check_model(self) -> None:
        pairs = zip(self._stamp(), self._stamps, strict=True)
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                "The weights of the model have changed since it was conditioned, or its type, "
                "device or mode has. Use model.condition(posterior.contexts)."
            )
