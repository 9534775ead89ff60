"""Gaussian predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import lab as B

from .. import ops
from ..inputs import arguments
from ..inputs.conversion import is_native
from ..inputs.masked import Masked
from ..ops import Array, State
from .base import Distribution
from .covariance import Covariance, Dense, Diagonal, Factorised, LowRank
from .deepsensor import AsMatrices

LOG_2_PI = math.log(2 * math.pi)
DRAWS = 2**22
"""The number of values that are sampled at a time, to bound the intermediate arrays."""
_SINGULAR = (
    "Without noise, this prediction has a singular covariance, and so no density: it has too "
    "low a rank, or repeated targets. Use the prediction itself, or its with_noise(variance)."
)


@dataclass(frozen=True, eq=False, repr=False)
class MultiOutputNormal(AsMatrices, Distribution):
    r"""The Gaussian :math:`\mathcal{N}(m, K + D)` over all channels and points of a task.

    :math:`K` is the covariance of the function: zero, of low rank, or dense. :math:`D`
    is the diagonal covariance of the noise. Make one with :meth:`diagonal`,
    :meth:`lowrank` or :meth:`dense`, whose arrays are flat over the ``N`` values of a task.
    """

    _mean: Array
    _kernel: Covariance | None
    _nugget: Array | None
    shape: tuple[int, ...] = field(metadata=ops.STATIC)

    @classmethod
    def diagonal(cls, mean: Array, noise: Array, shape: Sequence[int]) -> Self:
        """Makes independent values, from means and variances ``(*b, N)``."""
        return cls._checked(mean, noise, shape)

    @classmethod
    def lowrank(cls, mean: Array, var_factor: Array, noise: Array, shape: Sequence[int]) -> Self:
        r"""Makes :math:`K = F F^\top`, from a factor ``(*b, N, r)``."""
        return cls._checked(mean, noise, shape, var_factor=var_factor)

    @classmethod
    def dense(cls, mean: Array, var: Array, noise: Array, shape: Sequence[int]) -> Self:
        """Makes any :math:`K`, from a positive semi-definite matrix ``(*b, N, N)``."""
        return cls._checked(mean, noise, shape, var=var)

    @classmethod
    def _checked(cls, mean: Array, noise: Array, shape: Sequence[int], **var: Array) -> Self:
        shape = tuple(int(n) for n in shape)
        n = math.prod(shape)
        arrays = {"mean": mean, "noise": noise, **var}
        tails = {"mean": (n,), "noise": (n,), "var": (n, n)}
        tails["var_factor"] = (n, *ops.shape(arrays.get("var_factor", mean))[-1:])
        for name, array in arrays.items():
            if ops.shape(array)[-len(tails[name]) :] != tails[name]:
                raise ValueError(
                    f"{name} has shape {ops.shape(array)}, but for values of shape "
                    f"{shape} it must end in {tails[name]}."
                )
        batch = ops.broadcast_shapes(
            *(ops.shape(a)[: -len(tails[name])] for name, a in arrays.items())
        )
        like = next(filter(is_native, arrays.values()), mean)
        mean, noise, *matrix = (
            ops.broadcast_to(ops.match(like, array), (*batch, *tails[name]))
            for name, array in arrays.items()
        )
        kind = Dense if "var" in var else LowRank
        return cls(mean, kind(*matrix) if var else None, noise, shape)

    def _flatten(self, values: Array) -> Array:
        return ops.flatten(values, -len(self.shape))

    def _unflatten(self, flat: Array) -> Array:
        return ops.reshape(flat, (*flat.shape[:-1], *self.shape))

    @property
    def mean(self) -> Array:
        return self._unflatten(self._mean)

    @property
    def var(self) -> Array:
        if self._kernel is None:
            return self._unflatten(self._noise_or_zero())
        return self._unflatten(self._kernel.diagonal() + self._noise_or_zero())

    @property
    def covariance(self) -> Array:
        """The whole covariance matrix, noise included, ``(*b, N, N)``."""
        matrix = B.diag_construct(self._noise_or_zero())
        return matrix if self._kernel is None else matrix + self._kernel.dense()

    @property
    def noiseless(self) -> Self:
        """The distribution of the function, without the noise of observations."""
        return replace(self, _nugget=None)

    def with_noise(self, variance: float, alone: bool = False) -> Self:
        variance = arguments.positive("The variance of the noise", variance)
        noise = ops.full(self._mean, self._mean.shape, variance)
        return replace(self, _kernel=None if alone else self._kernel, _nugget=noise)

    def _noise_or_zero(self) -> Array:
        if self._nugget is None:
            return ops.full(self._mean, self._mean.shape, 0)
        return self._nugget

    def _precise(self) -> Self:
        """Moves to float64, if the device has it and there is a matrix to factorise."""
        dtype = ops.widest_float(self._mean)
        return (
            self
            if self._kernel is None or ops.dtype_of(self._mean) == dtype
            else self.astype(dtype)
        )

    def _parts(self) -> tuple[Covariance | None, Array]:
        """Returns the covariance of the function and the noise, if their sum is regular."""
        var, n = self._kernel, self._mean.shape[-1]
        singular = var is None or (isinstance(var, LowRank) and var.factor.shape[-1] < n)
        if self._nugget is None and singular:
            raise ValueError(_SINGULAR)
        return var if n > 0 else None, self._noise_or_zero()

    def _factorise(self) -> Factorised:
        var, noise = self._parts()
        self._check_regular(var, noise)
        return var.factorise(noise) if var else Diagonal(noise)

    def _check_regular(self, var: Covariance | None, noise: Array) -> None:
        if var and self._nugget is None and ops.known(var.is_singular(noise)):
            raise ValueError(_SINGULAR)

    def log_density(self, y: Masked) -> Array:
        precise = self._precise()
        var, noise = precise._parts()
        values, observed = ops.map_arrays(self._flatten, (y.y, y.mask))
        error, count = ops.match(noise, values) - precise._mean, values.shape[-1]
        if observed is not None:  # A standard normal at zero stands in for a missing value.
            var, noise = var and var.keep(observed), B.where(observed, noise, 1)
            error = B.where(observed, error, 0)
            count = B.sum(ops.match(error, observed), axis=-1)
        self._check_regular(var, noise)
        penalty = var.penalty(noise, error) if var else Diagonal(noise).penalty(error)
        return ops.match(self._mean, -0.5 * (penalty + LOG_2_PI * count))

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        (*batch, n), count = ops.shape(self._mean), math.prod(shape)
        root = weights = None
        if self._kernel is not None and n > 0:
            root = self._kernel.root()
            state, weights = ops.randn(root, state, (*batch, root.shape[-1], count))
        # All chunks share the weights, and so are one joint sample.
        size, chunks = max(DRAWS // max(count * math.prod(batch), 1), n // 32, 1), []
        for start in range(0, max(n, 1), size):
            own = slice(start, start + size)
            mean = self._mean[..., own]
            chunk = ops.broadcast_to(mean, (count, *mean.shape))
            if root is not None:
                chunk = chunk + ops.move_axis(ops.matmul(root[..., own, :], weights), -1, 0)
            if self._nugget is not None:
                state, noise = ops.randn(mean, state, ops.shape(chunk))
                chunk = chunk + B.sqrt(self._nugget[..., own]) * noise
            chunks.append(chunk)
        return state, ops.reshape(ops.concat(chunks, axis=-1), (*shape, *batch, *self.shape))

    def entropy(self) -> Array:
        """Computes the joint differential entropy of each task, ``(*b,)``."""
        logdet = self._precise()._factorise().logdet
        return ops.match(self._mean, 0.5 * (logdet + self._mean.shape[-1] * (1 + LOG_2_PI)))

    def kl(self, other: "MultiOutputNormal") -> Array:
        r"""Computes :math:`\mathrm{KL}(\text{self} \,\|\, \text{other})`, ``(*b,)``."""
        if not isinstance(other, MultiOutputNormal) or other.shape != self.shape:
            raise ValueError(f"other must be a Gaussian like {self!r}, but is {other!r}.")
        p, q = (d.astype(ops.widest_float(self._mean)) for d in (self, other))
        own, theirs = p._factorise(), q._factorise()
        trace, size = p._trace(theirs), self._mean.shape[-1]
        if ops.dtype_of(trace) != "float64" and p._kernel is not None:
            # The same number in exact arithmetic. Here its rounding errors cancel those
            # of the trace when the two are close, which is when they would matter.
            size = p._trace(own)
        shift = theirs.quadratic((p._mean - q._mean)[..., None])
        total = (trace - size) + (theirs.logdet - own.logdet) + shift
        return ops.match(self._mean, 0.5 * total)

    def _trace(self, other: Factorised) -> Array:
        """Computes the trace of this covariance times the inverse of another."""
        noise = self._noise_or_zero()
        if isinstance(self._kernel, Dense) and noise.shape[-1] > 0:
            return other.quadratic(self._kernel.factorise(noise).lower)
        trace = B.sum(noise * other.inverse_diagonal(), axis=-1)
        return trace + other.quadratic(self._kernel.root()) if self._kernel else trace

    def cdf(self, y: Array | float) -> Array:
        """Computes the probability that each value, on its own, is at most ``y``."""
        error, sd = self._broadcastable(y, "y") - self.mean, B.sqrt(self.var)
        certain = sd == 0
        p = ops.normal_cdf(error / B.where(certain, 1, sd))
        return B.where(certain & ~B.isnan(error), ops.match(p, error >= 0), p)

    def quantile(self, p: Array | float) -> Array:
        """Computes the ``p``-quantile of each value on its own. The median is at 0.5."""
        p, sd = self._probability(p), B.sqrt(self.var)
        return self.mean + B.where(sd == 0, 0, ops.normal_quantile(p)) * sd

    def __repr__(self) -> str:
        kind = "diagonal" if self._kernel is None else type(self._kernel).__name__.lower()
        batch = ops.shape(self._mean)[:-1]
        return f"<MultiOutputNormal: {kind}, batch={batch}, shape={self.shape}>"
