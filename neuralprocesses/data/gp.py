"""Tasks from Gaussian processes, with the true process's predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..distributions.aggregate import AggregateDistribution
from ..distributions.kernels import EQ, Kernel
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.aggregate import AggregateInput, end_to_end, join_inputs
from ..inputs.conversion import read_inputs
from ..inputs.layout import as_points, point_shape
from ..inputs.masked import read_values
from ..ops import Array
from .synthetic import SyntheticGenerator

JITTER = 1e-10
"""The least noise, relative to the variance, with which a smooth kernel can be factorised."""

CACHED = 2**15
"""Covariances are made about this many entries at a time, so that they stay in the cache."""

_FLOAT64 = np.zeros(())


class GPGenerator(SyntheticGenerator):
    """Draws from a Gaussian process of zero mean.

    Other arguments are those of :class:`SyntheticGenerator`. If the kernel samples
    hyperparameters, a batch holds them as ``hyperparameters``, ``(b, len(kernel.samplers))``,
    and the true process knows them.

    Args:
        kernel: A :class:`Kernel`, or any function from inputs ``(b, dim_x, n)`` and
            ``(b, dim_x, m)`` to covariances ``(b, n, m)``. By default ``EQ(0.25)``.
        pred_logpdf: Whether a batch has, under this key, the true joint log-density of each
            task's targets given its context, ``(b,)``.
        pred_logpdf_diag: Likewise for the sum of the targets' marginal log-densities.
    """

    gaussian = True
    """Whether the posterior is a Gaussian, as :meth:`posterior` needs."""

    def __init__(
        self,
        *args: Any,
        kernel: Callable[[Array, Array], Array] | None = None,
        pred_logpdf: bool = True,
        pred_logpdf_diag: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.kernel = EQ(0.25) if kernel is None else kernel
        if not callable(self.kernel) or isinstance(self.kernel, type):
            raise TypeError(f"kernel must be like EQ(0.25), or a function, not {kernel!r}.")
        self.pred_logpdf, self.pred_logpdf_diag = pred_logpdf, pred_logpdf_diag

    def observe(
        self, rng: np.random.Generator, x: Array, outputs: Array
    ) -> tuple[Array, dict[str, Array]]:
        extras = {}
        if isinstance(self.kernel, Kernel) and (samplers := self.kernel.samplers.values()):
            values = [sampler.sample(rng, self.batch_size) for sampler in samplers]
            extras["hyperparameters"] = np.stack(values, axis=-1).astype(self.dtype)
        y = rng.normal(size=(self.batch_size, len(outputs), 1))
        step = max(CACHED // max(len(outputs) ** 2, 1), 1)
        for start in range(0, self.batch_size, step):
            part = slice(start, start + step)
            k = self._covariance({key: v[part] for key, v in extras.items()}, x[part], outputs)
            y[part] = _cholesky(k, self._noise(k)) @ y[part]
        return y[..., 0], extras

    def scores(self, batch: dict[str, Any]) -> dict[str, Array]:
        if not (self.pred_logpdf or self.pred_logpdf_diag):
            return {}
        posterior, scores = self.posterior(batch), {}
        y = batch["yt"]
        if isinstance(posterior, AggregateDistribution):
            posterior, y = posterior.joint, np.concatenate(list(y), axis=-1)
        if self.pred_logpdf:
            scores["pred_logpdf"] = posterior.logpdf(y)
        if self.pred_logpdf_diag:
            mean, var = posterior.mean[:, 0], posterior.var[:, 0]
            scores["pred_logpdf_diag"] = MultiOutputNormal.diagonal(
                mean, var, posterior.shape
            ).logpdf(y)
        return scores

    def posterior(self, batch: Mapping[str, Any], xt: Any = None) -> Any:
        """Conditions the true process on a batch's context, in float64.

        Args:
            batch: A batch of this generator. Context values may be missing.
            xt: Inputs ``(b, dim_x, n)``, ``(1, dim_x, n)``, a grid or an
                :class:`AggregateInput`. By default the batch's.

        Returns:
            A :class:`MultiOutputNormal` over ``(b, dim_y, *n)``, noise included. For an
            :class:`AggregateInput`, its results are an :class:`Aggregate`, as a model's are.
        """
        if not self.gaussian:
            raise ValueError(f"The posterior of this {type(self).__name__} is not a Gaussian.")
        xt = batch["xt"] if xt is None else xt
        if isinstance(xt, AggregateInput):
            x, layout = join_inputs(_FLOAT64, xt)
            outputs = layout.output_of_each_point(self.dim_y)
            joint = self._condition(batch, x, outputs, (1, len(outputs)))
            return AggregateDistribution(joint, layout)
        xt = read_inputs(_FLOAT64, xt, "xt")
        x = as_points(xt)
        outputs = np.repeat(range(self.dim_y), x.shape[-1])
        return self._condition(
            batch, np.tile(x, self.dim_y), outputs, (self.dim_y, *point_shape(xt))
        )

    def _condition(
        self, batch: Mapping[str, Any], xt: Array, outputs: Array, shape: tuple[int, ...]
    ) -> MultiOutputNormal:
        if xt.shape[-2] != self.dim_x:
            raise ValueError(
                f"xt has {xt.shape[-2]} coordinates, but the generator has {self.dim_x}. "
                "Inputs are (batch, dim_x, points)."
            )
        xs, ys = zip(*batch["contexts"], strict=True)
        values = [read_values(_FLOAT64, y, 1, "yc", None) for y in ys]
        tasks = np.broadcast_shapes(xt.shape[:-2], *(z.y.shape[:-2] for z in values))
        y = end_to_end([z.y for z in values], tasks)[..., 0, :]
        masks = [np.ones(z.y.shape, bool) if z.mask is None else z.mask for z in values]
        missing, n = ~end_to_end(masks, tasks)[..., 0, :], y.shape[-1]
        x = np.nan_to_num(end_to_end([np.asarray(x, float) for x in (*xs, xt)], tasks))
        own = np.repeat(range(len(xs)), [x.shape[-1] for x in xs])
        k = self._covariance(batch, x, np.concatenate([own, outputs]).astype(int))
        noise = self._noise(k)
        # A missing value becomes an observation of something unrelated.
        k[..., :n, :][missing] = 0
        k[..., :n].swapaxes(-1, -2)[missing] = 0
        root = _cholesky(k[..., :n, :n], noise[..., :n] + missing)
        solved = np.linalg.solve(root, np.concatenate([y[..., None], k[..., :n, n:]], axis=-1))
        products = solved[..., 1:].swapaxes(-1, -2) @ solved
        mean, var = products[..., 0], k[..., n:, n:] - products[..., 1:]
        return MultiOutputNormal.dense(mean, var, noise[..., n:], shape)

    def _covariance(self, batch: Mapping[str, Any], x: Array, outputs: Array) -> Array:
        """Computes the prior covariance without noise, as a new array."""
        kernel = self.kernel
        if isinstance(kernel, Kernel) and kernel.samplers:
            kernel = kernel.given(np.asarray(batch["hyperparameters"], float))
        k = kernel(x, x)
        k = k if isinstance(kernel, Kernel) else np.array(k, float)
        if k.shape != (expected := (*x.shape[:-2], len(outputs), len(outputs))):
            raise ValueError(
                f"kernel gave the shape {k.shape} for two inputs of shape {x.shape}, but must "
                f"give {expected}. Inputs are (batch, dim_x, points)."
            )
        return k if self.dim_y == 1 else k * (self.h @ self.h.T)[np.ix_(outputs, outputs)]

    def _noise(self, covariance: Array) -> Array:
        return np.maximum(self.noise, JITTER * np.einsum("...ii->...i", covariance))


class MixtureGPGenerator(GPGenerator):
    """Draws from a Gaussian process whose mean is, for each task, ``mean_diff / 2`` or minus that.

    That process is not Gaussian, so it has no posterior here, and batches have no scores.
    Other arguments are those of :class:`GPGenerator`.
    """

    def __init__(self, *args: Any, mean_diff: float = 0.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mean_diff = arguments.positive("mean_diff", mean_diff, or_zero=True)
        self.gaussian = not self.mean_diff
        self.pred_logpdf = self.pred_logpdf_diag = False

    def observe(
        self, rng: np.random.Generator, x: Array, outputs: Array
    ) -> tuple[Array, dict[str, Array]]:
        y, extras = super().observe(rng, x, outputs)
        return y + self.mean_diff * rng.choice([-0.5, 0.5], (self.batch_size, 1)), extras


class DeepGPGenerator(GPGenerator):
    """Draws from a deep Gaussian process, whose functions are smooth in places and steep in others.

    Each hidden layer moves its inputs by a draw from a GP. There is no posterior here, and batches
    have no scores. Other arguments are those of :class:`GPGenerator`, for the last layer.

    Args:
        hidden: The kernel of each hidden layer. By default one, ``EQ(0.5, scale=0.5)``.
    """

    def __init__(self, *args: Any, hidden: Sequence[Kernel] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        kernels = [EQ(0.5, scale=0.5)] if hidden is None else hidden
        if not arguments.is_sequence(kernels):
            raise TypeError(f"hidden must be a list with a kernel for each layer, not {hidden!r}.")
        size = self.batch_size
        self.hidden = [
            GPGenerator(kernel=k, noise=0, batch_size=size, num_tasks=size) for k in kernels
        ]
        self.gaussian = self.pred_logpdf = self.pred_logpdf_diag = False

    def observe(
        self, rng: np.random.Generator, x: Array, outputs: Array
    ) -> tuple[Array, dict[str, Array]]:
        for layer in self.hidden:
            x = x + np.stack([layer.observe(rng, x, outputs)[0] for _ in range(self.dim_x)], axis=1)
        return super().observe(rng, x, outputs)


def _cholesky(covariance: Array, noise: Array) -> Array:
    """Adds noise to a covariance in place, and factorises it."""
    np.einsum("...ii->...i", covariance)[...] += noise
    try:
        root = np.linalg.cholesky(covariance)
        if np.isfinite(np.einsum("...ii->...i", root)).all():
            return root
    except np.linalg.LinAlgError:
        pass
    raise ValueError(
        "kernel gave a covariance that is not finite and positive definite. Check that it is a "
        "covariance function, or raise noise."
    )
