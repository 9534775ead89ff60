"""The last links of a chain, which read an encoding as a distribution."""

import math
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.call import current_call
from ..inputs.layout import channel_axis
from ..module import Module, Parameter, code
from ..ops import Array
from .lattice import Lattice
from .rules import STRUCTURAL


class Likelihood(Module):
    """Reads the channels at each point as the parameters of a distribution.

    The channels come in blocks, each with one channel for every output. In an encoder, the
    distribution is that of a latent variable.

    Attributes:
        blocks: The number of blocks.
        separable: Whether an output has a distribution without the others.
        one_hot: Whether the outputs at a point count as one value.
    """

    blocks: int
    separable = True
    one_hot = False
    pointwise = True

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Any:
        """Makes the distribution over values of shape ``(c, *n)``.

        Args:
            z: Parameters ``(*b, blocks, N)``, flat over the ``N`` values of a task.
            shape: The shape of these values.
        """
        raise NotImplementedError


def _split_blocks(coder: Likelihood, blocks: int, xz: Any, z: Array) -> tuple[Array, Any]:
    """Returns the arguments for :meth:`Likelihood.distribution`."""
    axis = channel_axis(xz)
    outputs, rest = divmod(z.shape[axis], blocks)
    if rest:
        raise ValueError(
            f"{coder!r} takes {blocks} channels for each output, but got {z.shape[axis]}."
        )
    shape = (outputs, *ops.shape(z)[axis + 1 :])
    z = ops.reshape(z, (*z.shape[:axis], blocks, math.prod(shape)))
    if not (layout := current_call().layout):
        return z, shape
    if not coder.separable:
        raise ValueError(f"{coder!r} predicts its outputs together. Give xt as one array.")
    return layout.select(z, outputs), (1, shape[1])


@code.dispatch
def _code_likelihood(coder: Likelihood, xz: Any, z: Any, x: Any) -> Any:
    if isinstance(xz, Lattice):
        xz, z = xz.confine(z)
    return xz, coder.distribution(*_split_blocks(coder, coder.blocks, xz, z))


class GaussianLikelihood(Likelihood):
    """A Gaussian whose first block is the mean, and whose last gives the noise."""

    def __init__(self, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = arguments.positive("epsilon", epsilon)

    def mean_and_noise(self, z: Array) -> tuple[Array, Array]:
        """Returns the mean and the variance of the noise, each ``(*b, N)``."""
        return z[..., 0, :], self.epsilon + ops.activate(z[..., -1, :], "softplus")


class HeterogeneousGaussianLikelihood(GaussianLikelihood):
    """Independent Gaussians, from the channels (mean, noise).

    Args:
        epsilon: The variance is ``epsilon + softplus(noise)``.
        min_sd: If given, the standard deviation is ``min_sd + (1 - min_sd) * softplus(noise)``.
    """

    blocks = 2

    def __init__(self, epsilon: float = 1e-6, min_sd: float | None = None) -> None:
        super().__init__(epsilon)
        self.min_sd = None if min_sd is None else arguments.positive("min_sd", min_sd)
        if self.min_sd is not None and self.min_sd >= 1:
            raise ValueError(f"min_sd must be below 1, not {min_sd}. Scale the values down.")

    def mean_and_noise(self, z: Array) -> tuple[Array, Array]:
        if self.min_sd is None:
            return super().mean_and_noise(z)
        sd = self.min_sd + (1 - self.min_sd) * ops.activate(z[..., 1, :], "softplus")
        return z[..., 0, :], sd * sd

    def distribution(self, z: Array, shape: tuple[int, ...]) -> MultiOutputNormal:
        return MultiOutputNormal.diagonal(*self.mean_and_noise(z), shape)


class HomogeneousGaussianLikelihood(Likelihood):
    """Independent Gaussians ``mean + sd * (z + noise)``, with one learnt noise for each output.

    Args:
        dim_y: Number of outputs.
        noise: The initial variance of the noise.
        mean: The fixed shift of all outputs, or of each.
        sd: The fixed scale, likewise.
        dtype: Type of the parameters.
    """

    blocks = 1
    separable = False
    _shown = ("dim_y",)

    def __init__(
        self, dim_y: int = 1, noise: float = 0.1, mean: Any = 0.0, sd: Any = 1.0, dtype: Any = None
    ) -> None:
        super().__init__()
        self.dim_y = arguments.count("dim_y", dim_y)
        self.mean = arguments.each("mean", mean, arguments.finite, dim_y, "outputs")
        self.sd = arguments.each("sd", sd, arguments.positive, dim_y, "outputs")
        centre = math.log(arguments.positive("noise", noise)) / 2
        self.log_sd: Array = Parameter((dim_y,), centre=centre, dtype=dtype)

    @property
    def _geometry(self) -> tuple[str, ...]:
        return ("mean", "sd")

    def scale(self, mean: Array, var: Array) -> tuple[Array, Array, Array]:
        """Brings moments ``(*b, c, n)`` to the values' units. Also returns that of the noise."""
        if mean.shape[-2] != self.dim_y:
            raise ValueError(f"{self!r} takes {self.dim_y} channels, but got {mean.shape[-2]}.")
        shape = (*[1] * (len(mean.shape) - 2), self.dim_y, 1)
        shift, sd = (ops.match(mean, np.reshape(values, shape)) for values in (self.mean, self.sd))
        noise = 1e-6 + B.exp(2 * ops.reshape(self.log_sd, shape))
        return shift + sd * mean, sd * sd * var, ops.broadcast_to(sd * sd * noise, mean.shape)

    def distribution(self, z: Array, shape: tuple[int, ...]) -> MultiOutputNormal:
        mean, _, noise = self.scale(
            ops.reshape(z, (*z.shape[:-2], shape[0], math.prod(shape[1:]))), 0
        )
        return MultiOutputNormal.diagonal(ops.flatten(mean, -2), ops.flatten(noise, -2), shape)


class LowRankGaussianLikelihood(GaussianLikelihood):
    r"""A Gaussian with covariance :math:`F F^\top + D`, from the channels (mean, factor, noise).

    The factor's channels are laid out as ``(rank, dim_y)``, and divided by the rank.

    Args:
        rank: The number of columns of :math:`F`.
        epsilon: The variance of the noise is ``epsilon + softplus(noise)``.

    References:
        Markou et al. (2022), Practical Conditional Neural Processes via Tractable
        Dependent Predictions.
    """

    _shown = ("rank", "epsilon")

    def __init__(self, rank: int, epsilon: float = 1e-6) -> None:
        super().__init__(epsilon)
        self.rank = arguments.count("rank", rank)
        self.blocks = 2 + self.rank

    def distribution(self, z: Array, shape: tuple[int, ...]) -> MultiOutputNormal:
        mean, noise = self.mean_and_noise(z)
        factor = ops.transpose(z[..., 1:-1, :]) / self.rank
        # As a view, the mean would keep all of `z` alive.
        return MultiOutputNormal.lowrank(mean + 0, factor, noise, shape)


class DenseGaussianLikelihood(GaussianLikelihood):
    """A Gaussian with any covariance, from two encodings.

    The first has the channels (mean, noise). The second is a positive semi-definite
    covariance ``(*b, dim_y, *n, dim_y, *n)``.

    Args:
        epsilon: The variance of the noise is ``epsilon + softplus(noise)``.
    """

    blocks = 2


class FactorGaussianLikelihood(GaussianLikelihood):
    r"""A Gaussian with covariance :math:`F F^\top + D`, from two encodings.

    The first has the channels (mean, noise). The second has those of :math:`F`, laid out
    as ``(rank, dim_y)`` for any rank.

    Args:
        epsilon: The variance of the noise is ``epsilon + softplus(noise)``.
    """

    blocks = 2


@code.dispatch(precedence=STRUCTURAL)
def _code_two_parts(
    coder: DenseGaussianLikelihood | FactorGaussianLikelihood, xz: Any, z: Any, x: Any
) -> Any:
    if not (isinstance(z, list) and len(z) == 2):
        raise ValueError(
            f"{type(coder).__name__} takes two encodings, as from a Parallel: the mean and "
            "noise, and the covariance."
        )
    parameters, shape = _split_blocks(coder, 2, xz[0], z[0])
    mean, noise = coder.mean_and_noise(parameters)
    axis = channel_axis(xz[0])
    whole = (z[0].shape[axis] // 2, *ops.shape(z[0])[axis + 1 :])
    if isinstance(coder, FactorGaussianLikelihood):
        factor, _ = _split_blocks(coder, z[1].shape[axis] // whole[0], xz[1], z[1])
        return xz[0], MultiOutputNormal.lowrank(mean, ops.transpose(factor), noise, shape)
    if ops.shape(z[1])[2 * axis :] != 2 * whole:
        raise ValueError(
            f"The covariance has shape {ops.shape(z[1])}, but must end in {2 * whole}."
        )
    var = ops.reshape(z[1], (*z[1].shape[: 2 * axis], *[math.prod(whole)] * 2))
    if layout := current_call().layout:
        var = layout.select(layout.select(var, whole[0]), whole[0], axis=-2)
    return xz[0], MultiOutputNormal.dense(mean, var, noise, shape)
