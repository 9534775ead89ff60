"""The last links of a chain, which read an encoding as a distribution."""

import math
from typing import Any

from .. import ops
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..inputs.layout import channel_axis, point_rank
from ..module import Module, code
from ..ops import Array
from .chain import Identity
from .rules import STRUCTURAL


class DeterministicLikelihood(Identity):
    """Marks the end of an encoder that has no latent variable. It changes nothing."""


class Likelihood(Module):
    """Reads the channels at each point as the parameters of a distribution.

    The channels come in blocks, each with one channel for every output.

    Attributes:
        blocks: The number of blocks.
    """

    blocks: int

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Any:
        """Makes the distribution over values of shape ``(c, *n)``.

        Args:
            z: Parameters ``(*b, blocks, N)``, flat over the ``N`` values of a task.
            shape: The shape of these values.
        """
        raise NotImplementedError


def _split_blocks(coder: Likelihood, xz: Any, z: Array) -> tuple[Array, tuple[int, ...]]:
    axis = channel_axis(xz)
    outputs, rest = divmod(z.shape[axis], coder.blocks)
    if rest:
        raise ValueError(
            f"{coder!r} takes {coder.blocks} channels for each output, but got {z.shape[axis]}."
        )
    shape = (outputs, *ops.shape(z)[axis + 1 :])
    return ops.reshape(z, (*z.shape[:axis], coder.blocks, math.prod(shape))), shape


@code.dispatch
def _code_likelihood(coder: Likelihood, xz: Any, z: Any, x: Any) -> Any:
    return xz, coder.distribution(*_split_blocks(coder, xz, z))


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
    """

    blocks = 2

    def distribution(self, z: Array, shape: tuple[int, ...]) -> MultiOutputNormal:
        return MultiOutputNormal.diagonal(*self.mean_and_noise(z), shape)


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
        return MultiOutputNormal.lowrank(mean, factor, noise, shape)


class DenseGaussianLikelihood(GaussianLikelihood):
    """A Gaussian with any covariance, from two encodings.

    The first has the channels (mean, noise). The second is a positive semi-definite
    covariance ``(*b, dim_y, *n, dim_y, *n)``.

    Args:
        epsilon: The variance of the noise is ``epsilon + softplus(noise)``.
    """

    blocks = 2


@code.dispatch(precedence=STRUCTURAL)
def _code_dense(coder: DenseGaussianLikelihood, xz: Any, z: Any, x: Any) -> Any:
    if not (isinstance(z, list) and len(z) == 2):
        raise ValueError(
            "DenseGaussianLikelihood takes two encodings, as from a Parallel: the mean "
            "and noise, and the covariance."
        )
    parameters, shape = _split_blocks(coder, xz[0], z[0])
    rank, n = 1 + point_rank(xz[0]), math.prod(shape)
    if ops.shape(z[1])[-2 * rank :] != 2 * shape:
        raise ValueError(
            f"The covariance has shape {ops.shape(z[1])}, but must end in {2 * shape}."
        )
    var = ops.reshape(z[1], (*z[1].shape[: -2 * rank], n, n))
    mean, noise = coder.mean_and_noise(parameters)
    return xz[0], MultiOutputNormal.dense(mean, var, noise, shape)
