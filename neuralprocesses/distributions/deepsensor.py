"""The attributes of predictions that DeepSensor reads. Nothing in this package uses them.

For the marginals of a prediction, DeepSensor adds its ``_var`` and ``_noise`` as matrices, and
gives the diagonal to the constructor of ``MultiOutputNormal``, with its ``_mean``.
"""

import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import lab as B
import numpy as np
import plum

from .. import ops
from ..inputs.aggregate import Aggregate
from ..inputs.masked import Masked
from ..ops import Array
from .covariance import Covariance, LowRank


class VectorisedNormal(NamedTuple):
    """A mean ``(*b, N, 1)`` and a covariance ``(*b, N, N)``, noise included."""

    mean: Array
    var: Array


def _diagonal(entries: Array) -> Any:
    # A caller that has backends-matrix gets its types, which never hold N x N numbers.
    matrix = sys.modules.get("matrix")
    return getattr(matrix, "Diagonal", B.diag_construct)(entries)


class AsMatrices:
    """Shows a Gaussian as matrices, and lets its constructor take them."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return args[0] if args and isinstance(args[0], AsMarginals) else super().__new__(cls)

    def __post_init__(self: Any) -> None:
        if self._kernel is None or isinstance(self._kernel, Covariance):
            return
        var, noise, shape = self._kernel, self._nugget, self.shape
        noise = noise.diag if type(noise).__name__ == "Diagonal" else noise
        if isinstance(shape, Aggregate):
            shape = (1, sum(map(math.prod, shape)))
        if type(var).__name__ == "Zero":
            vars(self).update(vars(self.diagonal(self._mean, noise, shape)))
        else:
            var = B.dense(var) if type(var).__module__.startswith("matrix.") else var
            vars(self).update(vars(self.dense(self._mean, var, noise, shape)))

    @property
    def vectorised_normal(self: Any) -> VectorisedNormal:
        """The mean and the covariance, flat over the values of a task."""
        return VectorisedNormal(self._mean[..., None], self.covariance)

    @property
    def _var(self: Any) -> Any:
        if self._kernel is None:
            return _diagonal(0 * self._mean)
        low_rank = getattr(sys.modules.get("matrix"), "LowRank", None)
        if low_rank and isinstance(self._kernel, LowRank):
            return low_rank(self._kernel.factor)
        return self._kernel.dense()

    @property
    def _noise(self: Any) -> Any:
        return _diagonal(self._noise_or_zero())


class AsMarginals:
    """Passes independent values through that constructor as they are, not as a Gaussian."""

    _var = _noise = np.zeros((1, 1))

    @property
    def _mean(self) -> "AsMarginals":
        return self


class AsElements:
    """Passes all this on from an aggregate's joint distribution, and the spikes' parameters."""

    def __getattr__(self: Any, name: str) -> Any:
        if name in ("_mean", "_var", "_noise", "vectorised_normal"):
            return getattr(self.joint, name)
        if name in ("alpha", "beta", "k", "scale"):
            return self.layout.split(getattr(self.joint, name))
        if name == "slab":
            return replace(self, joint=self.joint.slab)
        if name == "logprobs":
            parts = self.layout.split(ops.move_axis(self.joint.logprobs, -1, 0))
            return Aggregate(*(ops.move_axis(part, 0, -1) for part in parts))
        return object.__getattribute__(self, name)


def _with_nan(values: Masked) -> np.ndarray:
    return np.where(B.to_numpy(values.mask), B.to_numpy(values.y), np.nan)


# To fill in an autoregressive sample, DeepSensor joins it to the context with `B.concat`.
plum.add_promotion_rule(Masked, np.ndarray, np.ndarray)
plum.add_conversion_method(Masked, np.ndarray, _with_nan)
