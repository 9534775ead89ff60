r"""A two-layer Gaussian process without approximation, as a density for a sampler.

The hidden layer is :math:`h = x + g(x)`, and the values are :math:`y = f(h) + \varepsilon`, with
independent Gaussian processes :math:`g` and :math:`f`. Two things make it fit for Hamiltonian Monte
Carlo. The outer process is integrated out. And the sampler sees :math:`v`, where :math:`g(x) = L v`
for the Cholesky factor :math:`L` of its covariance. That is standard normal whatever the
hyperparameters, so there is no funnel between them.
"""

from collections.abc import Mapping
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..coders.standardise import mean_and_sd
from ..distributions.kernels import Kernel, read_kernel
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.columns import observed_columns, on_host, read_columns
from ..inputs.conversion import as_floating
from ..ops import Array

PRIORS = {
    "inner_length": (1.0, 0.5),
    "inner_scale": (1.0, 0.5),
    "outer_length": (1.0, 0.5),
    "outer_scale": (1.0, 0.5),
    "noise": (0.1, 1.0),
}
"""For standardised data, the median of each hyperparameter and the deviation of its logarithm."""
JITTER = 1e-4


class TwoLayerGP:
    """The posterior of a two-layer GP for some data, on any backend.

    A position has ``size`` numbers that are standard normal under the prior: five for the
    log-normal hyperparameters, and then the whitened hidden layer. Axes before that are a batch.

    Args:
        x: Inputs ``(dim_x, n)``, in their own units.
        y: Values ``(n,)``, NaN where missing.
        inner: The kernel of the hidden layer, as for :class:`SparseGP`.
        outer: That of the outer one.
        priors: Replaces some of ``PRIORS``. ``noise`` is a standard deviation.

    References:
        Damianou and Lawrence (2013), Deep Gaussian Processes.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        inner: str | Kernel = "eq",
        outer: str | Kernel = "eq",
        priors: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        x, y = (array.astype(float) for array in observed_columns(x, y))
        if len(y) != 1:
            raise ValueError(f"y must be one output, but has {len(y)}.")
        self._x_scale, self._y_scale = ([a[:, None] for a in mean_and_sd(own)] for own in (x, y))
        self._x, self._y = ((a - s[0]) / s[1] for a, s in ((x, self._x_scale), (y, self._y_scale)))
        self._inner, self._outer = read_kernel(inner), read_kernel(outer)
        chosen = PRIORS | {
            arguments.choice("A prior", k, PRIORS): v for k, v in (priors or {}).items()
        }
        self._priors = {
            k: arguments.each(k, v, arguments.positive, 2, "moments") for k, v in chosen.items()
        }
        self.size = len(PRIORS) + x.size

    def hyperparameters(self, position: Array) -> dict[str, Array]:
        """Returns the hyperparameters at a position, for standardised data."""
        if ops.shape(position)[-1:] != (self.size,):
            raise ValueError(f"position has shape {position.shape}, but must end in {self.size}.")
        position, priors = as_floating(position), enumerate(self._priors.items())
        return {name: median * B.exp(sd * position[..., i]) for i, (name, (median, sd)) in priors}

    def _warp(self, position: Array, x: np.ndarray, v: Array) -> tuple[Array, Array, Array]:
        """Returns the hidden layer in outer lengths, and the outer scale and relative nugget."""
        hyperparameters = (own[..., None, None] for own in self.hyperparameters(position).values())
        inner_length, inner_scale, length, scale, noise = hyperparameters
        x = _for_each(position, x)
        v = ops.reshape(v, (*position.shape[:-1], x.shape[-1], x.shape[-2]))
        shift = ops.transpose(ops.matmul(_root(self._inner, x / inner_length, JITTER), v))
        return (x + inner_scale * shift) / length, scale, JITTER + (noise / scale) ** 2

    def log_density(self, position: Array) -> Array:
        """Computes the log-density of the posterior, up to a constant."""
        position = as_floating(position)
        hidden, scale, nugget = self._warp(position, self._x, position[..., len(PRIORS) :])
        root = scale * _root(self._outer, hidden, nugget)
        errors = ops.solve_triangular(root, _for_each(position, self._y.T), False)[..., 0]
        squares = B.sum(errors * errors, axis=-1) + B.sum(position * position, axis=-1)
        return -squares / 2 - B.sum(B.log(B.diag_extract(root)), axis=-1)

    def predict(self, position: Array, xt: Any, seed: int = 0) -> MultiOutputNormal:
        """Draws the hidden layer at inputs ``(dim_x, m)``, once for each position.

        Returns:
            The Gaussians over ``(1, m)`` given these draws, in the data's units. They are in NumPy,
            as close inputs need float64.
        """
        position, (xt,) = on_host(position, "position").astype(float), read_columns(xt=xt)
        if len(xt) != len(self._x):
            raise ValueError(f"xt has shape {xt.shape}, but must be ({len(self._x)}, points).")
        n, m = self._x.shape[1], xt.shape[1]
        x = np.hstack([self._x, (xt - self._x_scale[0]) / self._x_scale[1]])
        # The factor for all inputs starts with that for the data, so its `v` keeps its meaning.
        fresh = np.random.default_rng(seed).standard_normal((*position.shape[:-1], xt.size))
        v = np.concatenate([position[..., len(PRIORS) :], fresh], axis=-1)
        hidden, scale, nugget = self._warp(position, x, v)
        known, new = hidden[..., :n], hidden[..., n:]
        root = _root(self._outer, known, nugget)
        gain = ops.transpose(np.linalg.solve(root, self._outer(known, new)))
        errors = np.linalg.solve(root, _for_each(position, self._y.T))
        shift, unit = self._y_scale
        mean, size = (shift + unit * gain @ errors)[..., 0], (unit * scale) ** 2
        var = size * (self._outer(new, new) + 1e-9 * np.eye(m) - gain @ ops.transpose(gain))
        return MultiOutputNormal.dense(mean, var, (size * nugget)[..., 0] + 0 * mean, (1, m))


def _for_each(position: Array, array: np.ndarray) -> Array:
    return ops.broadcast_to(ops.match(position, array), (*position.shape[:-1], *array.shape))


def _root(kernel: Kernel, x: Array, nugget: Any) -> Array:
    return ops.cholesky(kernel(x, x) + nugget * _for_each(x[..., 0], np.eye(x.shape[-1])))
