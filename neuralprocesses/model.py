"""A model: an encoder and a decoder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from . import ops
from .coders.augment import Augment
from .coders.discretisation import Discretisation
from .coders.functional import FunctionalCoder
from .coders.lattice import Lattice
from .coders.setconv import SetConv, growth
from .coders.transform import is_bounded
from .distributions.aggregate import AggregateDistribution
from .distributions.base import Distribution
from .distributions.latent import draw_latents, latents
from .inputs import arguments
from .inputs.batch import Batch
from .inputs.call import Call
from .inputs.reading import read_task
from .inputs.task import Dims, Task, split_data, split_state, with_state
from .module import Apply, Module, as_module, iterate_parameters, walk
from .networks.field import GridModule
from .networks.linear import PointModule
from .ops import Array
from .posterior import Posterior


class Model(Module):
    """A neural process. The encoder codes the context, and the decoder makes the prediction.

    A distribution among the encoder's results is a latent variable. The decoder gets samples
    of it.

    Args:
        encoder: A coder. It gets one context set, or lists if there are several.
        decoder: A coder, which usually ends in a likelihood.
        dims: The sizes that the model takes, for clearer errors.
        receptive_field: For a convolutional model, the nominal width that its networks see,
            in units of the inputs. It is a tuple if ``points_per_unit`` is.
    """

    _shown: ClassVar[tuple[str, ...]] = ("encoder", "decoder")
    _optimiser: ClassVar[tuple[str, float]] = "soap", 3e-3  # The defaults of `fit`, with the rate.

    def __init__(
        self, encoder: Any, decoder: Any, dims: Dims | None = None, receptive_field: Any = None
    ) -> None:
        super().__init__()
        self.encoder: Any = as_module(encoder)
        self.decoder: Any = as_module(decoder)
        self.dims, self.receptive_field = dims or Dims(), receptive_field

    def forward(
        self,
        *data: Any,
        aux_t: Array = None,
        num_samples: int | None = None,
        dtype_lik: Any = None,
        span: Any = None,
        bounds: Any = None,
        grid: Lattice | None = None,
        headroom: float | None = None,
        yt: Any = None,
        method: Callable[["Model", Task], Any] | None = None,
        **unknown: Any,
    ) -> Any:
        """Predicts: ``model(xc, yc, xt)``, or ``model([(xc, yc), ...], xt)``.

        A random state may come first, and then the new state is returned first.

        Args:
            data: Inputs are ``(*b, dim_x, n)``, or a grid: a tuple of axes, each
                ``(*b, 1, n_i)`` or ``(n_i,)``. Values are ``(*b, c, *n)``, perhaps
                :class:`Masked`, and NaN where missing. Arrays may be NumPy's. ``xt`` may
                also be an :class:`AggregateInput`, or ``None`` for one output for each task.
            aux_t: Auxiliary values ``(*b, dim_aux_t, *n)`` at the targets.
            num_samples: Give the prediction a leading axis, for samples of the latent
                variable. Without a latent variable, its length is 1.
            dtype_lik: Type of the prediction. By default that of the parameters.
            span: For a compiled function, the largest width of the inputs of one task.
            bounds: For a compiled function, ``(lower, upper)`` around all inputs.
            grid: For a compiled function, a result of :meth:`grid`.
            headroom: With ``span`` or ``bounds``, the factor by which a length scale may exceed
                its initial value. By default 3.
            yt: The values that will be scored. The prediction does not see them. They are
                checked, and ``xt`` and ``aux_t`` may hold anything where they are missing.
            method: Return ``method(model, task)`` for the checked task, in place of predicting.
                So an objective runs within one call, as ``DistributedDataParallel`` needs.

        Returns:
            What the decoder makes: usually a distribution over ``(*b, dim_y, *n)``.
        """
        arguments.reject_keywords(Model.forward, unknown)
        if sum(option is not None for option in (span, bounds, grid)) > 1:
            raise ValueError("Give only one of span, bounds and grid.")
        ops.keep_heap()
        state, data = split_state(data)
        headroom = None if headroom is None else arguments.positive("headroom", headroom)
        task = self._read(data, yt, Call(aux_t, span, bounds, grid, headroom), self.coders())
        if method is not None:
            return method(self, task)
        return self.prediction(task, state, num_samples, dtype_lik)

    def condition(self, *data: Any, gradients: bool = False) -> Posterior:
        """Takes in a context once, to predict from it often.

        Args:
            data: ``xc, yc``, or a list of such pairs.
            gradients: On torch, keep what is needed to differentiate predictions for the
                weights and the context. For ``xt`` they can be differentiated regardless.
        """
        return Posterior(self, split_data(data)[0], gradients)

    def arrange(self, batch: Batch) -> Batch:
        """Brings a batch in a form of this model's own to that of contexts and targets."""
        return batch

    def read_contexts(self, contexts: Sequence[Any]) -> Task:
        """Checks context sets, and returns them as a task without targets."""
        return self._read((contexts, None), None, Call(), self.coders(), aux_t=False)

    def prediction(self, task: Task, state: Any, num_samples: int | None, dtype_lik: Any) -> Any:
        """Does the rest of :meth:`forward` for a checked task."""
        xz, z = self.encode(task)
        least = 1 if latents(z) else 0  # Without a latent variable, no sample is needed.
        shape = () if num_samples is None else (arguments.count("num_samples", num_samples, least),)
        state, samples = draw_latents(state, z, shape)
        prediction = self.decode(task, xz, samples)
        if shape and not latents(z):
            prediction = ops.map_arrays(lambda array: array[None], prediction)
        if isinstance(prediction, Distribution):
            if dtype_lik is not None:
                prediction = prediction.astype(arguments.floating("dtype_lik", dtype_lik))
            if task.call.layout:
                prediction = AggregateDistribution(prediction, task.call.layout)
        return with_state(state, prediction)

    def encode(self, task: Task) -> tuple[Any, Any]:
        """Runs the encoder on a checked task, and returns ``xz, z``."""
        if task.call.encoding:
            return task.call.encoding
        decoder = self.decoder if isinstance(self.encoder, FunctionalCoder) else None
        with replace(task.call, layout=None, decoder=decoder).running():
            return self.encoder.code(*task.encoding, task.xt)

    def decode(self, task: Task, xz: Any, z: Any) -> Any:
        """Runs the decoder, on an encoding that has samples in place of latent variables."""
        with replace(task.call, sums=None).running():
            return self.decoder.code(xz, z, task.xt)[1]

    def grid(self, *data: Any, yt: Any = None) -> Lattice:
        """Computes a ``grid`` for a compiled function, outside it.

        The grid fits this batch and the current weights. Its size is rounded up, so that
        similar batches share one compilation.

        Args:
            data: ``xc, yc, xt`` or ``contexts, xt``.
            yt: Target values, if some targets are missing or padded.
        """
        coders = self.coders()
        functional = [coder for coder in coders if isinstance(coder, FunctionalCoder)]
        if len(functional) != 1:
            raise ValueError(
                f"grid needs a model with one FunctionalCoder, but it has {len(functional)}."
            )
        task = self._read(data, yt, Call(), coders, aux_t=False)
        with task.call.running():
            headroom = 1.25 ** math.ceil(math.log(growth(coders), 1.25) + 0.5)
            return functional[0].lattice(*task.encoding, task.xt, headroom)[0]

    def coders(self) -> list[Module]:
        """Lists the coders of the model, without the layers inside its networks."""
        return walk(self, skip=(GridModule, PointModule))

    def _read(
        self, data: tuple[Any, ...], yt: Any, call: Call, coders: list[Module], aux_t: bool = True
    ) -> Task:
        dims = self.dims
        if not (aux_t and any(isinstance(coder, Augment) for coder in coders)):
            dims = replace(dims, aux_t=0)
            if isinstance(self.decoder, Apply):  # It shows an encoder, in a whole model's call.
                call.aux_t = None
        # Any parameter has the model's type and device, and the scales are at hand.
        scales = [c.log_scale for c in coders if isinstance(c, SetConv) and c.learnable]
        like = scales[0] if scales else next((p for _, p in iterate_parameters(self)), None)
        like = self._default_array() if like is None else like
        call.masked_extent = any(isinstance(c, Discretisation) and c.centred for c in coders)
        contexts, xt = split_data(data, "xt")
        bounded = yt is not None and is_bounded(coders)
        return read_task(like, dims, contexts, xt, yt, call, scales, bounded)
