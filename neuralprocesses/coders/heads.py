"""Likelihoods for values that are not Gaussian."""

from .. import ops
from ..distributions.bernoulli import Bernoulli
from ..distributions.beta import Beta
from ..distributions.categorical import Categorical
from ..distributions.choice import normalise
from ..distributions.gamma import Gamma
from ..distributions.mixture import GaussianMixture
from ..distributions.poisson import Poisson
from ..distributions.spikes import SpikesSlab
from ..distributions.student import StudentT
from ..inputs import arguments
from ..ops import Array
from .likelihoods import Likelihood

_SHAPE_FLOOR = 1e-3


def _unflatten(z: Array, shape: tuple[int, ...]) -> Array:
    """Rearranges ``(*b, blocks, N)`` to ``(*b, c, *n, blocks)``."""
    return ops.reshape(ops.transpose(z), (*z.shape[:-2], *shape, z.shape[-2]))


def _above(floor: float, z: Array) -> Array:
    return floor + ops.activate(z, "softplus")


class SpikesBetaLikelihood(Likelihood):
    """Fractions that may be exactly 0 or 1, from the channels (alpha, beta, three logits).

    The beta's parameters are ``1e-3 + softplus``. The logits are for 1, 0 and the beta.
    """

    blocks = 5

    def distribution(self, z: Array, shape: tuple[int, ...]) -> SpikesSlab:
        z = _unflatten(z, shape)
        slab = Beta(_above(_SHAPE_FLOOR, z[..., 0]), _above(_SHAPE_FLOOR, z[..., 1]), shape)
        return SpikesSlab((1.0, 0.0), slab, normalise(z[..., 2:]), shape)


class BernoulliGammaLikelihood(Likelihood):
    """Amounts that may be exactly 0, from the channels (k, scale, two logits).

    The gamma's parameters are ``1e-3 + softplus``. The logits are for 0 and the gamma.

    References:
        Vaughan et al. (2022), Convolutional Conditional Neural Processes for Local
        Climate Downscaling.
    """

    blocks = 4

    def distribution(self, z: Array, shape: tuple[int, ...]) -> SpikesSlab:
        z = _unflatten(z, shape)
        slab = Gamma(_above(_SHAPE_FLOOR, z[..., 0]), _above(_SHAPE_FLOOR, z[..., 1]), shape)
        return SpikesSlab((0.0,), slab, normalise(z[..., 2:]), shape)


class MixtureLikelihood(Likelihood):
    """A mixture of Gaussians for each value, from the channels (means, noises, logits).

    Each of the three is laid out as ``(num_components, dim_y)``.

    Args:
        num_components: The number of Gaussians.
        epsilon: The variance of a component is ``epsilon + softplus(noise)``.
    """

    _shown = ("num_components", "epsilon")

    def __init__(self, num_components: int = 3, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.num_components = arguments.count("num_components", num_components)
        self.epsilon = arguments.positive("epsilon", epsilon)
        self.blocks = 3 * self.num_components

    def distribution(self, z: Array, shape: tuple[int, ...]) -> GaussianMixture:
        z, k = _unflatten(z, shape), self.num_components
        variances = _above(self.epsilon, z[..., k : 2 * k])
        return GaussianMixture(z[..., :k], variances, normalise(z[..., 2 * k :]), shape)


class StudentTLikelihood(Likelihood):
    """Values with outliers, from the channels (mean, noise, tails).

    The degrees of freedom are ``2.001 + softplus(tails)``, so that the variance is finite.

    Args:
        epsilon: The square of the scale is ``epsilon + softplus(noise)``.
    """

    blocks = 3

    def __init__(self, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = arguments.positive("epsilon", epsilon)

    def distribution(self, z: Array, shape: tuple[int, ...]) -> StudentT:
        z = _unflatten(z, shape)
        scale = _above(self.epsilon, z[..., 1]) ** 0.5
        return StudentT(z[..., 0], scale, _above(2 + _SHAPE_FLOOR, z[..., 2]), shape)


class PoissonLikelihood(Likelihood):
    """Counts, from one channel for each output.

    Args:
        epsilon: The rate is ``epsilon + softplus(channel)``.
    """

    blocks = 1

    def __init__(self, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = arguments.positive("epsilon", epsilon)

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Poisson:
        return Poisson(_above(self.epsilon, _unflatten(z, shape)[..., 0]), shape)


class BernoulliLikelihood(Likelihood):
    """Values that are 0 or 1, from one logit for each output."""

    blocks = 1

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Bernoulli:
        return Bernoulli(_unflatten(z, shape)[..., 0], shape)


class CategoricalLikelihood(Likelihood):
    """One class at each point, from a logit for each. The outputs are the classes, one-hot."""

    blocks = 1
    separable = False
    one_hot = True

    def distribution(self, z: Array, shape: tuple[int, ...]) -> Categorical:
        if shape[0] < 2:
            raise ValueError(
                f"A categorical likelihood needs two or more classes, but got {shape[0]}. "
                "Set dim_y to their number, or use 'bernoulli'."
            )
        logits = ops.move_axis(_unflatten(z, shape)[..., 0], -len(shape), -1)
        return Categorical(normalise(logits), shape)
