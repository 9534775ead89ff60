r"""Deep Gaussian processes, by doubly stochastic variational inference.

Each layer has its own approximate posterior :math:`q_l`. The evidence is at least

.. math:: \sum_i E \log p(y_i \mid f_i) - \sum_l \mathrm{KL}(q_l \,\|\, p_l),

where :math:`f_i` comes from sampling each layer in turn at the one point :math:`x_i`. So the bound
needs only marginals, and a minibatch estimates it without bias.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import lab as B
import numpy as np

from .. import ops
from ..coders.chain import Chain, Identity
from ..coders.heads import CategoricalLikelihood
from ..coders.likelihoods import HomogeneousGaussianLikelihood
from ..coders.sparse_gp import SparseGP
from ..coders.standardise import Standardise, check_precision, mean_and_sd
from ..distributions.categorical import Categorical
from ..distributions.choice import normalise
from ..distributions.kernels import Kernel
from ..distributions.mixture import NoisyMixture
from ..distributions.normal import LOG_2_PI
from ..distributions.quadrature import normal_nodes
from ..inputs import arguments
from ..inputs.columns import observed_columns, read_columns
from ..inputs.layout import as_points, point_rank, point_shape
from ..inputs.masked import Checks
from ..inputs.task import Dims, Task
from ..model import Model
from ..module import Module, iterate_parameters, walk
from ..ops import Array, State

WIDEST = 30
"""The most outputs that a hidden layer has by default."""
POINTS = 2**11
"""The number of points that are predicted at a time."""
SURVEYED = 10_000
"""The most points that the layers are initialised from."""


class DeepGP(Model):
    """Layers of Gaussian processes, each at the outputs of the one before. It has no context.

    ``model(xt)`` is, at each point on its own, the mixture over samples of the hidden layers. The
    samples are evenly spread and always the same, so a prediction needs no random state. Train it
    with :func:`fit`, or with ``elbo(model, x, y)``.

    Args:
        decoder: A chain of :class:`SparseGP` and pointwise layers. It ends in a ``SparseGP`` and
            a :class:`HomogeneousGaussianLikelihood` or a :class:`CategoricalLikelihood`.
        dim_x: Number of inputs.
        num_data: Number of points in all the training data.
        num_components: Number of samples in a prediction.
        divergence_weight: The factor on the divergences in :func:`elbo`. Below 1 it is no longer a
            bound: the model fits the data more closely, and is less wary away from it.

    References:
        Salimbeni and Deisenroth (2017), Doubly Stochastic Variational Inference for Deep
        Gaussian Processes.
    """

    _shown = ("decoder",)
    _optimiser = "adam", 3e-2  # It reaches a higher bound than SOAP, and sooner.

    def __init__(
        self,
        decoder: Any,
        dim_x: int,
        num_data: int,
        num_components: int = 64,
        divergence_weight: float = 1.0,
    ) -> None:
        last, head = [None, None, *getattr(decoder, "links", ())][-2:]
        heads = HomogeneousGaussianLikelihood | CategoricalLikelihood
        if not (isinstance(last, SparseGP) and isinstance(head, heads)):
            raise ValueError(
                "decoder must be a Chain that ends in a SparseGP, and then a "
                "HomogeneousGaussianLikelihood or a CategoricalLikelihood."
            )
        if any(isinstance(m, SparseGP) for link in decoder for m in walk(link)[1:]):
            raise ValueError("Each SparseGP must be a link of the decoder itself.")
        dims = Dims(arguments.count("dim_x", dim_x), (), last.out_channels, 0)
        super().__init__(Identity(), decoder, dims)
        self.num_data: int = arguments.count("num_data", num_data)
        self.num_components: int = arguments.count("num_components", num_components)
        self.divergence_weight: float = arguments.positive("divergence_weight", divergence_weight)

    def initialise(self, x: Any, seed: int = 0) -> None:
        """Fits the inducing points, lengths and mean of each layer to inputs ``(dim_x, n)``."""
        (z,) = read_columns(x=x)
        if len(z) != self.dims.x:
            raise ValueError(f"x has shape {z.shape}, but must be ({self.dims.x}, points).")
        z = z[:, np.random.default_rng(seed).permutation(z.shape[1])[:SURVEYED]].astype(float)
        for link in list(self.decoder)[:-1]:
            if isinstance(link, SparseGP):
                z = link.initialise(z, seed)
            elif isinstance(link, Standardise):
                z = link(z)
            else:
                _, like = next(iterate_parameters(self))
                z = ops.to_numpy(link.code(None, ops.match(like, z[None]), None)[1])[0]

    def encode(self, task: Task) -> tuple[Any, Any]:
        if task.xt is None:
            raise ValueError("A DeepGP predicts at points, so it needs xt.")
        z, first = as_points(task.xt), self.decoder[0]
        # Time stamps keep their precision until they are centred.
        return task.xt, ops.match(task.like, first(z) if isinstance(first, Standardise) else z)

    def _propagate(self, z: Array, noise: Callable[[Array], Array]) -> Any:
        """Returns the moments ``(samples, *b, c, n)`` of the last layer, or samples of logits.

        ``noise`` makes standard normals for an array of means, with the samples on its first axis.
        """
        *links, last, head = self.decoder
        z = z[None]
        for link in links[isinstance(self.decoder[0], Standardise) :]:
            if isinstance(link, SparseGP):
                z = _sample(*link.moments(z), noise)
            else:
                z = link.code(None, z, None)[1]
        mean, var = last.moments(z)
        if isinstance(head, CategoricalLikelihood):
            return [normalise(ops.transpose(_sample(mean, var, noise)))]
        return head.scale(mean, var)

    def decode(self, task: Task, xz: Any, z: Any) -> Any:
        *links, head = self.decoder
        widths = [link.out_channels for link in links if isinstance(link, SparseGP)]
        classes, shape = isinstance(head, CategoricalLikelihood), (widths[-1], *point_shape(xz))
        nodes = normal_nodes(self.num_components, sum(widths[: None if classes else -1]))

        def at(carry: None, x: Array) -> tuple[None, Array]:
            parts = iter(np.split(nodes, np.cumsum(widths), axis=1))

            def noise(mean: Array) -> Array:
                own = next(parts).reshape(len(nodes), *[1] * len(task.batch), -1, 1)
                return ops.match(mean, own)

            found = self._propagate(x, noise)
            if classes:
                return None, ops.transpose(B.logsumexp(found[0], axis=0)) - math.log(len(nodes))
            return None, B.stack(*found, axis=0)

        found = ops.scan_points(z, [], POINTS, at, None)[1]
        found = ops.reshape(found, (*found.shape[:-2], *shape))
        if classes:
            return Categorical(ops.move_axis(found, -len(shape), -1), shape)
        mean, var, noise = ops.unstack(ops.move_axis(found, 1, -1), 0)
        weights = ops.full(mean, ops.shape(mean), -math.log(mean.shape[-1]))
        return NoisyMixture(mean, var + noise, weights, shape, noise[..., 0])

    def evidence(self, state: State | None, task: Task, num_samples: int) -> tuple[Any, Array]:
        """Carries out :func:`elbo` for a checked task. Returns the new state too."""

        def noise(mean: Array) -> Array:
            nonlocal state
            state, draws = ops.randn(mean, state, (num_samples, *mean.shape[1:]))
            return draws

        found = self._propagate(self.encode(task)[1], noise)
        y = ops.map_arrays(lambda array: ops.flatten(array, -point_rank(task.xt)), task.yt)
        seen = ops.full(y.y, ops.shape(y.y), 1) if y.mask is None else ops.match(y.y, y.mask)
        if isinstance(self.decoder[-1], CategoricalLikelihood):
            classes, checks = Categorical(found[0], ops.shape(y.y)[-2:]), Checks()
            classes.check_support(y, "yt", checks)
            checks.run(y.y)
            fit = classes.log_density(ops.map_arrays(lambda array: array[None], y))
        else:
            mean, var, noise_var = found
            errors = ((y.y[None] - mean) ** 2 + var) / noise_var + B.log(noise_var) + LOG_2_PI
            fit = -0.5 * B.sum(ops.flatten(seen[None] * errors, -2), axis=-1)
        share = B.sum(B.max(seen, axis=-2), axis=-1) / self.num_data
        divergence = sum(link.divergence() for link in self.decoder if isinstance(link, SparseGP))
        return state, B.mean(fit, axis=0) - self.divergence_weight * share * divergence


def _sample(mean: Array, var: Array, noise: Callable[[Array], Array]) -> Array:
    return mean + B.sqrt(var + 1e-12) * noise(mean)


def construct_deep_gp(
    x: Any,
    y: Any,
    num_layers: int = 2,
    width: int | Sequence[int] | None = None,
    num_inducing: int = 100,
    kernel: str | Kernel = "eq",
    likelihood: str = "gaussian",
    standardise: bool = True,
    num_components: int = 64,
    divergence_weight: float = 1.0,
    seed: int = 0,
    dtype: Any = None,
) -> DeepGP:
    """Builds a deep Gaussian process, and initialises it for some training data.

    The mean of a hidden layer is the identity, or the leading principal components if it narrows.

    Args:
        x: All training inputs, ``(dim_x, n)``, in their own units.
        y: Their values ``(dim_y, n)``, NaN where missing. Classes are one-hot.
        num_layers: Number of layers. One gives a sparse variational GP.
        width: Number of outputs of the hidden layers, or of each. By default ``dim_x``, up to 30.
        num_inducing: Number of inducing points in a layer, if there are so many points.
        kernel: As for :class:`SparseGP`.
        likelihood: ``"gaussian"`` or ``"categorical"``.
        standardise: Scale each input to unit variance. Otherwise, as for pixels, all share a scale.
        num_components: Number of samples in a prediction.
        divergence_weight: As for :class:`DeepGP`.
        seed: Decides the k-means.
        dtype: Type of the parameters.
    """
    x, y = observed_columns(x, y)
    depth = arguments.count("num_layers", num_layers)
    width = min(len(x), WIDEST) if width is None else width
    hidden = (
        arguments.each("width", width, arguments.count, depth - 1, "hidden layers")
        if depth > 1
        else ()
    )
    count = min(arguments.count("num_inducing", num_inducing), x.shape[1])

    shared = x.min(axis=1), np.ptp(x, axis=1).max() or 1
    links: list[Module] = [Standardise.fit(x) if standardise else Standardise(*shared)]
    for before, after in itertools.pairwise((len(x), *hidden)):
        mean = "identity" if before == after else "pca"
        links.append(SparseGP(before, after, count, kernel, mean, dtype=dtype))
    links.append(SparseGP((len(x), *hidden)[-1], len(y), count, kernel, dtype=dtype))
    if arguments.choice("likelihood", likelihood, ("gaussian", "categorical")) == "gaussian":
        check_precision("y", y, dtype, power=2)
        links.append(HomogeneousGaussianLikelihood(len(y), 0.1, *mean_and_sd(y), dtype))
    elif len(y) < 2:
        raise ValueError(
            f"y has shape {y.shape}, but classes must be one-hot, (classes, points). For integer "
            "labels, pass np.eye(classes)[:, labels]."
        )
    else:
        links.append(CategoricalLikelihood())
    model = DeepGP(Chain(*links), len(x), x.shape[1], num_components, divergence_weight)
    model.initialise(x, seed)
    return model
