"""A model: an encoder and a decoder."""

import math
from dataclasses import replace
from typing import Any

from . import ops
from .coders.augment import Augment
from .coders.functional import FunctionalCoder
from .coders.lattice import Lattice
from .coders.setconv import SetConv
from .distributions.base import Distribution
from .inputs import arguments
from .inputs.call import Call
from .inputs.task import Dims, Task, read_task, split_data, split_state, with_state
from .module import Module, as_module, iterate_parameters, walk
from .networks.field import GridModule
from .networks.linear import PointModule
from .ops import Array


class Model(Module):
    """A neural process. The encoder codes the context, and the decoder makes the prediction.

    Args:
        encoder: A coder. It gets one context set, or lists if there are several.
        decoder: A coder, which usually ends in a likelihood.
        dims: The sizes that the model takes, for clearer errors.

    Attributes:
        receptive_field: For a ConvGNP, the width that a prediction sees, in units of the
            inputs. It is a tuple if ``points_per_unit`` is.
    """

    _shown = ("encoder", "decoder")
    receptive_field: Any = None

    def __init__(self, encoder: Any, decoder: Any, dims: Dims | None = None) -> None:
        super().__init__()
        self.encoder: Any = as_module(encoder)
        self.decoder: Any = as_module(decoder)
        self.dims = dims or Dims()

    def forward(
        self,
        *data: Any,
        aux_t: Array = None,
        num_samples: int | None = None,
        dtype_lik: Any = None,
        span: Any = None,
        bounds: Any = None,
        grid: Lattice | None = None,
        yt: Any = None,
        **unknown: Any,
    ) -> Any:
        """Predicts: ``model(xc, yc, xt)``, or ``model([(xc, yc), ...], xt)``.

        A random state may come first, and then the new state is returned first.

        Args:
            data: Inputs are ``(*b, dim_x, n)``, or a grid: a tuple of axes, each
                ``(*b, 1, n_i)`` or ``(n_i,)``. Values are ``(*b, c, *n)``, perhaps
                :class:`Masked`, and NaN where missing. Arrays may be NumPy's.
            aux_t: Auxiliary values ``(*b, dim_aux_t, *n)`` at the targets.
            num_samples: Give the prediction a leading axis, for samples of the latent
                variable. Without a latent variable, its length is 1.
            dtype_lik: Type of the prediction. By default that of the parameters.
            span: For a compiled function, the largest width of the inputs of one task.
            bounds: For a compiled function, ``(lower, upper)`` around all inputs.
            grid: For a compiled function, a result of :meth:`grid`.
            yt: The values that will be scored. No coder sees them. They are checked, and
                ``xt`` and ``aux_t`` may hold anything where they are missing.

        Returns:
            What the decoder makes: usually a distribution over ``(*b, dim_y, *n)``.
        """
        arguments.reject_keywords(Model.forward, unknown)
        if sum(option is not None for option in (span, bounds, grid)) > 1:
            raise ValueError("Give only one of span, bounds and grid.")
        state, data = split_state(data)
        call = Call(aux_t, span, bounds, grid)
        xc, yc, xt = self._read(data, yt, call, self._coders())
        with call.running():
            xz, z = self.encoder.code(xc, yc, xt)
            _, prediction = self.decoder.code(xz, z, xt)
        if num_samples is not None:
            arguments.count("num_samples", num_samples)
            prediction = ops.map_arrays(lambda array: array[None], prediction)
        if dtype_lik is not None and isinstance(prediction, Distribution):
            prediction = prediction.astype(dtype_lik)
        return with_state(state, prediction)

    def grid(self, *data: Any, yt: Any = None) -> Lattice:
        """Computes a ``grid`` for a compiled function, outside it.

        The grid fits this batch and the current weights. Its size is rounded up, so that
        similar batches share one compilation.

        Args:
            data: ``xc, yc, xt`` or ``contexts, xt``.
            yt: Target values, if some targets are missing or padded.
        """
        coders = self._coders()
        functional = [coder for coder in coders if isinstance(coder, FunctionalCoder)]
        if len(functional) != 1:
            raise ValueError(
                f"grid needs a model with one FunctionalCoder, but it has {len(functional)}."
            )
        call = Call()
        task = self._read(data, yt, call, coders, aux_t=False)
        with call.running():
            growth = [c.largest_scale(1) / c.scale for c in coders if isinstance(c, SetConv)]
            headroom = 1.25 ** math.ceil(math.log(max(growth, default=1), 1.25) + 0.5)
            return functional[0].lattice(*task, headroom)[0]

    def _coders(self) -> list[Module]:
        return walk(self, skip=(GridModule, PointModule))

    def _read(
        self, data: tuple[Any, ...], yt: Any, call: Call, coders: list[Module], aux_t: bool = True
    ) -> Task:
        dims = self.dims
        if not (aux_t and any(isinstance(coder, Augment) for coder in coders)):
            dims = replace(dims, aux_t=0)
        scales = [c.log_scale for c in coders if isinstance(c, SetConv) and c.learnable]
        like = scales[0] if scales else next((p for _, p in iterate_parameters(self)), None)
        like = self._default_array() if like is None else like
        contexts, xt = split_data(data, "xt")
        return read_task(like, dims, contexts, xt, yt, call, scales)
