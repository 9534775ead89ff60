r"""Neural posterior estimation.

Draw parameters :math:`\theta` from a prior, and an observation :math:`x` from a simulator of them.
The expectation of :math:`\log q(\theta \mid x)` over such pairs is largest where :math:`q` is the
posterior. So this is a neural process whose context is the observation, with one output for each
task, and :func:`loglik` trains it.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import ops
from ..coders.chain import Chain
from ..coders.deepset import DeepSet
from ..coders.embed import Embed
from ..coders.flow import FlowLikelihood
from ..coders.standardise import Standardise, check_precision
from ..distributions.flow import Flow
from ..distributions.frame import Frame, read_bounds
from ..inputs import arguments
from ..inputs.batch import Batch, is_generator, read_batch
from ..inputs.call import Call
from ..inputs.columns import on_host
from ..inputs.conversion import as_array
from ..inputs.pairs import check_pairs, pad_and_join
from ..inputs.task import Dims, Task, split_data, split_state, with_state
from ..model import Model
from ..module import Module, as_module, walk
from ..networks.linear import MLP, Linear
from ..networks.resnet import ResNet

KINDS = "auto", "mlp", "cnn", "set"
SURVEYED = 1024
"""The number of pairs that scales are measured on."""
CHANNELS = 8
"""The longest first or last axis of an observation that is taken for its channels."""


class NPE(Model):
    """A posterior over parameters, for any observation.

    ``model(x)`` takes one observation or a batch ``(*b, *shape)``, and returns a distribution over
    ``(*b, dim_theta)``. Objectives take ``x`` and ``theta`` in place of a task.

    Args:
        encoder: A coder from an observation, as a context set, to a global encoding.
        decoder: A coder that ends in a :class:`FlowLikelihood`.
        shape: The shape of one observation. That of a set is ``(channels, None)``.
        channels: The axes of that shape which the encoder sees as channels, not as points.
        dim_theta: The number of parameters.

    References:
        Papamakarios and Murray (2016), Fast Epsilon-free Inference of Simulation Models with
        Bayesian Conditional Density Estimation.
    """

    def __init__(
        self,
        encoder: Any,
        decoder: Any,
        shape: Sequence[int | None],
        channels: Sequence[int],
        dim_theta: int,
    ) -> None:
        count = math.prod(shape[i] or 1 for i in channels)
        dims = Dims(max(len(shape) - len(channels), 1), (count,), dim_theta, 0)
        super().__init__(encoder, decoder, dims)
        self.shape, self.channels = tuple(shape), tuple(channels)

    def forward(self, *data: Any, **options: Any) -> Any:
        result = super().forward(*data, **options)
        state, (prediction, *_) = split_state(result if isinstance(result, tuple) else (result,))
        if isinstance(prediction, Flow) and "method" not in options:
            return with_state(state, replace(prediction, shape=prediction.shape[:1]))
        return result

    def arrange(self, batch: Batch) -> Batch:
        if batch.contexts:
            return batch
        rank, like = len(self.shape), self._default_array()
        x = as_array(like, batch.xt, "x")
        x = x[None] if self.shape == (1,) and not len(x.shape) else x
        found = ops.shape(x)
        sizes = zip(self.shape, found[-rank:], strict=False)
        if len(found) < rank or any(own not in (None, n) for own, n in sizes):
            raise ValueError(
                f"x has shape {found}, but must end in the shape of one observation, {self.shape}."
            )
        lead, x = found[:-rank], _channels_first(x, rank, self.channels)
        theta = None if batch.yt is None else as_array(like, batch.yt, "theta")
        if theta is not None and ops.shape(theta) != (*lead, self.dims.yt):
            raise ValueError(
                f"theta has shape {ops.shape(theta)}, but for x of shape {found} it must be "
                f"{(*lead, self.dims.yt)}."
            )
        axes = tuple(np.zeros((1, n), "float32") for n in x.shape[len(lead) + 1 :])
        inputs = axes[0] if None in self.shape else axes  # Only scattered points get padded.
        return Batch([(inputs, x)], None, None if theta is None else theta[..., None])

    def _read(
        self, data: tuple[Any, ...], yt: Any, call: Call, coders: list[Module], aux_t: bool = True
    ) -> Task:
        contexts, xt = ([], *data) if len(data) == 1 else split_data(data, "xt")
        contexts, xt, yt, _ = self.arrange(Batch(contexts, xt, yt))
        return super()._read((contexts, xt), yt, call, coders, aux_t)


def _channels_first(x: Any, rank: int, channels: tuple[int, ...]) -> Any:
    """Brings observations ``(*b, *shape)`` to ``(*b, c, *n)``, with at least one axis of points."""
    if len(channels) == rank:
        return ops.flatten(x, -rank)[..., None]
    if not channels:
        return ops.reshape(x, (*x.shape[:-rank], 1, *x.shape[-rank:]))
    return ops.move_axis(x, channels[0] - rank, -rank)


def construct_npe(
    pairs: Any,
    embedding: Any = "auto",
    features: int = 64,
    transforms: int = 3,
    layers: Sequence[int] = (128, 128),
    bins: int = 8,
    bounds: Any = None,
    dtype: Any = None,
) -> NPE:
    """Builds a neural posterior estimator: an embedding of the observation, and a spline flow.

    Observations and parameters stay in their own units, as the model standardises both.

    Args:
        pairs: :class:`Simulations`, :class:`Pairs`, or arrays ``(x, theta)``. About a thousand give
            the shapes and the scales.
        embedding: ``"mlp"``. Or ``"cnn"``, a :class:`ResNet`, for which a first or last axis
            of up to 8 is channels. Or ``"set"``, a :class:`DeepSet` for observations
            ``(channels, n)`` with any ``n``. ``"auto"`` takes that if their sizes differ, and else
            goes by their shape. Or a network as for :class:`Embed`, or a chain that ends in a
            ``DeepSet``.
        features: Number of outputs of the embedding.
        transforms: As for :class:`FlowLikelihood`, as are ``layers`` and ``bins``.
        bounds: For each parameter ``(lower, upper)``, with ``None`` for an open end. No sample lies
            beyond. By default those that ``pairs`` has of its prior.
        dtype: Type of the parameters.
    """
    x, theta = _survey(pairs)
    shape, dim = x.shape[1:], theta.shape[1]
    bounds = read_bounds(getattr(pairs, "bounds", None) if bounds is None else bounds, dim)
    check_precision("theta", theta.T, dtype, power=2)
    frame = Frame.fit(bounds, theta)
    head = FlowLikelihood(
        dim, features, transforms, layers, bins, bounds, frame.mean, frame.sd, dtype
    )

    kind = _choose(embedding, x, is_generator(pairs))
    axes = _channel_axes(kind, shape)
    x = _channels_first(x, len(shape), axes)
    channels, *points = x.shape[1:]
    values = x.swapaxes(0, 1).reshape(channels, -1)
    check_precision("x", values, dtype)
    mlp = functools.partial(MLP, layers=layers, nonlinearity="SiLU", dtype=dtype, gain=1)
    encoder: list[Any] = [Standardise.fit(values, compress=True)]
    if not isinstance(embedding, str):
        encoder.append(embedding if kind == "set" else Embed(embedding))
    elif kind == "cnn":
        encoder.append(Embed(ResNet((channels, *points), features, dtype=dtype)))
    elif kind == "mlp":
        encoder.append(Embed(mlp(channels, features)))
    else:  # A sum keeps the number of observations, which a mean would lose.
        usual = Standardise(0, max(np.sum(~np.isnan(values[0])) / len(x), 1))
        encoder += [DeepSet(mlp(1 + channels, features)), usual, mlp(features, features)]
    decoder = Chain(Linear(features, head.blocks * dim, dtype, 0.5), head)
    own = (channels, None) if kind == "set" else shape
    return NPE(Chain(*encoder), decoder, own, axes, dim)


def _channel_axes(kind: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Finds the axes of an observation along which values have scales of their own."""
    if kind == "set":
        return (0,)
    if kind == "mlp" or (kind == "own" and len(shape) == 1):
        return tuple(range(len(shape)))
    ends = (0, len(shape) - 1) if len(shape) > 1 else ()
    return tuple(axis for axis in ends if shape[axis] <= CHANNELS)[:1]


def _choose(embedding: Any, x: np.ndarray, screened: bool) -> str:
    """Names the kind of an embedding, and checks that it suits some observations.

    Only if they have been ``screened`` for failures is it certain that NaN pads a set.
    """
    shape, padded = x.shape[1:], np.isnan(x).any()
    if not isinstance(embedding, str):
        kind = "set" if any(isinstance(m, DeepSet) for m in walk(as_module(embedding))) else "own"
    elif (kind := arguments.choice("embedding", embedding, KINDS)) == "auto":
        gridded = 1 < len(shape) < 5 and math.prod(shape) > 64
        kind = "set" if padded and screened else "cnn" if gridded else "mlp"
    if kind == "set" and len(shape) != 2:
        raise ValueError(f"A set has the shape (channels, n), but an observation has {shape}.")
    if kind != "set" and padded:
        raise ValueError(
            "x holds NaN. If that pads sets, give embedding='set'. If those simulations failed, "
            "Pairs(x, theta) leaves them out."
        )
    return kind


def _survey(pairs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns some observations and their parameters."""
    if is_generator(pairs):
        count = min(-(-SURVEYED // pairs.batch_size), pairs.num_batches)
        batches = [read_batch(pairs.batch(i)) for i in range(count)]
        x = pad_and_join([batch.xt for batch in batches])
        theta = np.concatenate([batch.yt for batch in batches])
    elif isinstance(pairs, tuple | list) and len(pairs) == 2:
        x, theta = on_host(pairs[0], "x"), on_host(pairs[1], "theta")
    else:
        raise TypeError(f"pairs must be Simulations, Pairs or (x, theta), not {type(pairs)}.")
    check_pairs(x, theta)
    every = len(x) // (4 * SURVEYED) + 1
    return x[::every], theta[::every]
