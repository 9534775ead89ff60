r"""A sparse variational Gaussian process, as a layer.

The values of the function at :math:`M` inducing points :math:`Z` are :math:`L v`, where
:math:`L L^\top = k(Z, Z)`. These whitened values :math:`v` are standard normal under the prior, and
:math:`\mathcal{N}(m, R R^\top)` under the approximate posterior. With
:math:`a = L^{-1} k(Z, x)`, the function at :math:`x` then has the mean :math:`\mu(x) + a^\top m`
and the variance :math:`k(x, x) + a^\top (R R^\top - I) a`.
"""

import functools
import math
import warnings
from dataclasses import replace
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..distributions.base import Distribution
from ..distributions.kernels import Kernel, read_kernel
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.layout import channel_axis
from ..module import Module, Parameter, code
from ..ops import Array

DOUBT = 0.1
"""The initial spread at the inducing points, relative to that of the prior."""
ENTRIES = 2**22
"""The size of the largest intermediate array."""


class SparseGP(Module):
    """Independent Gaussian processes, one for each output, that share a kernel and inducing points.

    Called on ``(*b, in, n)``, it returns their marginals: a Gaussian over ``(*b, out, n)``. In a
    :class:`DeepGP`, the next link gets samples of these.

    Args:
        in_channels: Number of inputs.
        out_channels: Number of outputs.
        num_inducing: Number of inducing points.
        kernel: ``"eq"``, ``"matern12"``, ``"matern32"``, ``"matern52"`` or a :class:`Kernel`. A
            length for each input, and a scale, are learnt on top of it.
        mean: ``"zero"``, ``"identity"``, or ``"pca"`` for a fixed linear map. That is onto the
            leading principal components after :meth:`initialise`.
        jitter: Added to the correlations of the inducing points, so that they can be factorised.
        dtype: Type of the parameters.

    References:
        Hensman et al. (2013), Gaussian Processes for Big Data. Salimbeni and Deisenroth (2017),
        Doubly Stochastic Variational Inference for Deep Gaussian Processes.
    """

    _shown = ("in_channels", "out_channels", "num_inducing", "kernel", "mean")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_inducing: int = 100,
        kernel: str | Kernel = "eq",
        mean: str = "zero",
        jitter: float = 1e-4,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels = d = arguments.count("in_channels", in_channels)
        self.out_channels = c = arguments.count("out_channels", out_channels)
        self.num_inducing = m = arguments.count("num_inducing", num_inducing)
        self.kernel, self._kernel = kernel, read_kernel(kernel)
        self.mean = arguments.choice("mean", mean, ("zero", "identity", "pca"))
        if mean == "identity" and c != d:
            raise ValueError(f"mean='identity' needs {d} outputs, not {c}. Use mean='pca'.")
        self.jitter = arguments.positive("jitter", jitter)

        def parameter(centre: Any, *shape: int, **options: Any) -> Array:
            return Parameter(shape, centre=centre, dtype=dtype, **options)

        self.inducing = parameter(0.0, m, d, bound=math.sqrt(3))
        self.log_lengths = parameter(math.log(d) / 2, d)
        self.log_scale = parameter(0.0)
        self.whitened_mean = parameter(0.0, c, m)
        # A root is `(I + lower) @ diag(exp(log_sd))`, so a step moves each column in proportion.
        self.whitened_log_sd = parameter(math.log(DOUBT), c, m)
        self.whitened_lower = parameter(0.0, c, m, m)
        if mean == "pca":
            self.projection = parameter(np.eye(c, d), c, d, trainable=False)

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("mean", "_kernel_text")

    @property
    def _kernel_text(self) -> str:
        return repr(self._kernel)

    def initialise(self, x: np.ndarray, seed: int = 0) -> np.ndarray:
        """Fits the inducing points by k-means, the lengths and the mean to inputs ``(in, n)``.

        Returns:
            The mean function there, to initialise the next layer with.
        """
        from scipy.cluster.vq import kmeans2  # These are slow to import.
        from scipy.spatial.distance import pdist

        rows, rng = np.asarray(x, float).T, np.random.default_rng(seed)
        distinct, m = np.unique(rows, axis=0), self.num_inducing
        inducing = rng.permutation(distinct)[:m] if len(distinct) > m else distinct
        if len(distinct) > m:
            with warnings.catch_warnings(action="ignore"):  # An empty cluster stays where it is.
                inducing = kmeans2(rows, inducing, minit="matrix")[0]
        length = (
            0.75 * np.median(pdist(rng.permutation(distinct)[:500])) if distinct[1:].size else 1
        )
        spare = rng.normal(rng.choice(distinct, m - len(inducing)), length / math.sqrt(len(x)))
        values = {
            "inducing": np.concatenate([inducing, spare]),
            "log_lengths": np.full(len(x), np.log(length)),
        }
        projection = np.eye(self.out_channels, len(x)) * (self.mean != "zero")
        if self.mean == "pca" and self.out_channels < len(x):
            axes = np.linalg.eigh(np.cov(rows.T, bias=True))[1]
            values["projection"] = projection = axes.T[: -self.out_channels - 1 : -1].copy()
        for name, value in values.items():
            if isinstance(old := getattr(self, name), Parameter):
                setattr(self, name, replace(old, centre=value, bound=0))
            else:
                self._assign(name, ops.match(old, value))
        return projection @ rows.T

    def _root(self) -> Array:
        below, identity = (ops.match(self.log_scale, a) for a in _triangle(self.num_inducing))
        return (self.whitened_lower * below + identity) * B.exp(self.whitened_log_sd)[:, None]

    def divergence(self) -> Array:
        """Computes the KL divergence from the approximate posterior to the prior."""
        squares = B.sum(self._root() ** 2) + B.sum(self.whitened_mean**2)
        return (squares - self.out_channels * self.num_inducing) / 2 - B.sum(self.whitened_log_sd)

    def moments(self, z: Array) -> tuple[Array, Array]:
        """Computes the mean and the variance ``(*b, out, n)`` at inputs ``(*b, in, n)``."""
        if isinstance(z, Distribution):
            raise TypeError("To feed one SparseGP with another, put them in a DeepGP.")
        if ops.shape(z)[-2:-1] != (self.in_channels,):
            raise ValueError(
                f"{self!r} takes {self.in_channels} channels, but got an array of shape "
                f"{ops.shape(z)}. Arrays are (batch, channels, points)."
            )
        c, m, kernel = self.out_channels, self.num_inducing, self._kernel
        scale, shrink = B.exp(self.log_scale) * kernel.scale, B.exp(-self.log_lengths)[None]

        def correlation(x: Array, y: Array) -> Array:
            # Products of less would be subnormal, and a CPU is very slow on those.
            return ops.clip(kernel.correlation(x, y), 1e-10, None)

        inducing = ops.transpose(self.inducing * shrink)
        wide = ops.cast(inducing, ops.widest_float(z))
        identity = ops.eye(wide, m)
        lower = ops.cholesky(correlation(wide, wide) + self.jitter * identity)
        whiten = ops.match(z, ops.solve_triangular(lower, identity, True))
        root = self._root()
        change = ops.matmul(root, ops.transpose(root)) - ops.match(z, identity)[None]

        def at(carry: None, rows: Array) -> tuple[None, Array]:
            a = ops.matmul(correlation(ops.transpose(rows[0] * shrink), inducing), whiten)
            var = scale * scale * ops.clip(1 + ops.quadratic_forms(a, change), 1e-12, None)
            mean = scale * ops.matmul(a, ops.transpose(self.whitened_mean)) + self._trend(rows[0])
            return None, B.stack(mean, var, axis=1)[None]

        rows = ops.transpose(z)
        size = max(ENTRIES // (c * m), 256)
        both = ops.scan_chunks(ops.flatten(rows, 0, -1)[None], [], size, at, None)[1]
        mean, var = ops.unstack(ops.reshape(both, (*rows.shape[:-1], 2, c)), -2)
        return ops.transpose(mean), ops.transpose(var)

    def _trend(self, rows: Array) -> Array:
        if self.mean == "pca":
            return ops.matmul(rows, ops.transpose(ops.stop_gradient(self.projection)))
        return rows if self.mean == "identity" else 0

    def forward(self, *args: Any) -> Any:
        return code(self, *args) if len(args) == 3 else code(self, None, *args, None)[1]

    def _forward_runs_code(self) -> bool:
        return True


@functools.cache
def _triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.tri(size, k=-1, dtype="float32")[None], np.eye(size, dtype="float32")[None]


@code.dispatch
def _code_sparse_gp(coder: SparseGP, xz: Any, z: Any, x: Any) -> Any:
    axis = channel_axis(xz)
    mean, var = coder.moments(z if axis == -2 else ops.flatten(z, axis + 1))
    shape = (coder.out_channels, *z.shape[axis + 1 :])
    return xz, MultiOutputNormal.diagonal(ops.flatten(mean, -2), ops.flatten(var, -2), shape)
