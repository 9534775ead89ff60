"""Whether the credible regions of a posterior hold the true parameters as often as they say."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..inputs import arguments
from ..inputs.batch import read_batch
from ..inputs.masked import Masked
from ..model import Model
from .batches import each_batch, read_for, seeded
from .common import decode, scorer
from .metrics import sample_pit, share_within

DRAWS = 2**15
"""The number of samples that are scored at a time, over all pairs."""


@dataclass(frozen=True, eq=False, repr=False)
class Coverage:
    """The result of :func:`expected_coverage`.

    Attributes:
        levels: For each pair, the probability of the least region of highest density that holds its
            parameters. They are uniform if the posterior is calibrated.
    """

    levels: np.ndarray

    def coverage(self, level: Any = 0.95) -> Any:
        """Computes the share of pairs within their regions, for one level or an array."""
        return share_within(self.levels, level)

    @property
    def error(self) -> float:
        """The largest difference between a level and its coverage."""
        levels = np.sort(self.levels)
        steps = np.arange(len(levels) + 1) / len(levels)
        return float(max((steps[1:] - levels).max(), (levels - steps[:-1]).max()))

    def __repr__(self) -> str:
        shares = ", ".join(f"{self.coverage(p):.1%} at {p:.0%}" for p in (0.5, 0.95))
        return f"<Coverage of {len(self.levels)} pairs: {shares}, at most {self.error:.1%} off>"


def expected_coverage(
    model: Model,
    pairs: Any,
    *,
    num_batches: int | None = None,
    num_samples: int = 256,
    seed: int = 0,
) -> Coverage:
    """Ranks the density of each pair's true parameters among those of samples.

    Below its level, a coverage shows an overconfident posterior. Chance alone gives an ``error`` of
    about ``1 / sqrt(pairs)``.

    Args:
        model: A model from :func:`construct_npe`.
        pairs: Pairs that it was not trained on, in any of the forms that :func:`evaluate` takes.
        num_batches: Use the first so many batches.
        num_samples: Number of samples for each pair.
        seed: Fixes all samples.

    References:
        Hermans et al. (2022), A Trust Crisis in Simulation-Based Inference?
    """
    count = arguments.count("num_samples", num_samples)
    (like, state), rng, levels = seeded(model, seed), np.random.default_rng(seed), []
    for batch in each_batch(pairs, num_batches):
        with ops.no_graph(like):
            task = read_for(model, read_batch(batch))
            posterior = decode(model, task, *model.encode(task))
            own, others = ops.to_numpy(scorer(task)(posterior)), []
            for part in np.array_split(range(count), min(-(-count * own.size // DRAWS), count)):
                state, samples = posterior.draw(state, (len(part),))
                others.append(ops.to_numpy(posterior.log_density(Masked(samples, None))))
        levels.append(1 - sample_pit(own, np.concatenate(others), rng).ravel())
    if not levels:
        raise ValueError("pairs yielded no batch. If it is an iterator, it may be used up.")
    return Coverage(np.concatenate(levels))
