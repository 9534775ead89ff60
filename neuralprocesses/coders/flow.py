"""The likelihood that makes a normalising flow."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from .. import ops
from ..distributions import conditioner
from ..distributions.flow import Flow
from ..distributions.frame import Frame, read_bounds
from ..inputs import arguments
from ..module import Module, Parameter
from ..networks.linear import RELU_GAIN
from ..ops import Array
from .likelihoods import Likelihood


class _StackedLinear(Module):
    """The weights of one layer, for the network of every transform."""

    def __init__(self, count: int, width_in: int, width_out: int, gain: float, dtype: Any) -> None:
        super().__init__()
        bound = gain * math.sqrt(3 / width_in)
        self.weight: Array = Parameter((count, width_out, width_in), bound, dtype=dtype)
        self.bias: Array = Parameter((count, width_out), dtype=dtype)


class FlowLikelihood(Likelihood):
    """A :class:`Flow` over the outputs at each point, from the channels (mean, scale, features).

    It starts near a Gaussian, with the standard deviation ``1e-4 + softplus(scale)``.

    Args:
        dim_y: Number of outputs.
        features: Least number of channels that the splines depend on.
        transforms: Number of autoregressive splines in sequence.
        layers: Widths of the hidden layers of the network that makes each. At least ``dim_y``
            units are used.
        bins: Number of pieces of a spline.
        bounds: For each output a pair ``(lower, upper)``, with ``None`` for an open end.
        mean: For each output its usual value, after it has been freed of its bounds.
        sd: Its usual spread, likewise.
        dtype: Type of the parameters.
    """

    _shown = ("dim_y", "transforms", "layers", "bins", "bounds")

    def __init__(
        self,
        dim_y: int = 1,
        features: int = 16,
        transforms: int = 2,
        layers: Sequence[int] = (32,),
        bins: int = 8,
        bounds: Any = None,
        mean: Any = 0.0,
        sd: Any = 1.0,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.dim_y = dim_y = arguments.count("dim_y", dim_y)
        self.blocks = 2 + -(-arguments.count("features", features) // dim_y)
        self.separable = dim_y == 1
        self.transforms = arguments.count("transforms", transforms)
        self.layers = tuple(
            max(n, dim_y) for n in arguments.each("layers", layers, arguments.count)
        )
        self.bins = arguments.count("bins", bins, 2)
        self.bounds = None if bounds is None else read_bounds(bounds, dim_y)
        self.mean = arguments.each("mean", mean, arguments.finite, dim_y, "outputs")
        self.sd = arguments.each("sd", sd, arguments.positive, dim_y, "outputs")
        frame = Frame(read_bounds(bounds, dim_y), self.mean, self.sd)
        plain = bounds is None and not any(self.mean) and set(self.sd) == {1}
        self._frame = None if plain else frame

        self._widths = (*self.layers, dim_y * (3 * self.bins - 1))
        gains = [RELU_GAIN] * len(self.layers) + [0.1]
        sizes = itertools.pairwise([(self.blocks - 1) * dim_y, *self._widths])
        self.network = tuple(
            _StackedLinear(self.transforms, *pair, gain, dtype)
            for pair, gain in zip(sizes, gains, strict=True)
        )

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("_frame_text",)

    @property
    def _frame_text(self) -> str:
        return repr(self._frame)

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Flow:
        dim = self.dim_y
        if shape[0] != dim:
            raise ValueError(
                f"{self!r} takes {self.blocks * dim} channels, but got {self.blocks * shape[0]}."
            )
        z = ops.transpose(ops.reshape(z, (*z.shape[:-2], self.blocks * dim, math.prod(shape[1:]))))
        masks = conditioner.masks((self.blocks - 2) * dim, dim, self._widths)
        layers = tuple(
            (layer.weight * ops.match(layer.weight, mask), ops.copy(layer.bias))
            for layer, mask in zip(self.network, masks, strict=True)
        )
        scale = 1e-4 + ops.activate(z[..., dim : 2 * dim], "softplus")
        return Flow(z[..., :dim], scale, z[..., 2 * dim :], layers, shape, self._frame)
