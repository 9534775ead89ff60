"""Scores of predictions, in NumPy, and their summary over tasks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


def gaussian_crps(y: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Computes the continuous ranked probability score of each value under a Gaussian.

    References:
        Gneiting and Raftery (2007), Strictly Proper Scoring Rules, Prediction, and Estimation.
    """
    z = (y - mean) / sd
    twice_density = math.sqrt(2 / math.pi) * np.exp(-0.5 * z**2)
    return sd * (z * special.erf(z / math.sqrt(2)) + twice_density - 1 / math.sqrt(math.pi))


def sample_crps(y: np.ndarray, samples: np.ndarray) -> np.ndarray:
    r"""Estimates :math:`E|X - y| - \frac12 E|X - X'|` without bias, from samples ``(S, *y)``.

    The second term is over distinct pairs. Sorting sums those in :math:`O(S \log S)`.
    """
    count = len(samples)
    errors = np.sort(samples - y, axis=0)
    weights = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(errors).mean(axis=0) - np.tensordot(weights, errors, 1)


def sample_pit(y: np.ndarray, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ranks each value among samples ``(S, *y)``, on a scale from 0 to 1, with random ties.

    If the value is distributed as the samples are, the result is exactly uniform, for any
    number of samples and also where the distribution has point masses.
    """
    below, ties = (samples < y).sum(axis=0), (samples == y).sum(axis=0)
    return (below + rng.random(y.shape) * (ties + 1)) / (len(samples) + 1)


def share_within(needed: np.ndarray, level: Any) -> Any:
    """Computes the share of values in a region of some level, given the level that each needs."""
    level = np.asarray(level, float)
    if not ((level >= 0) & (level <= 1)).all():
        raise ValueError(f"level must lie between 0 and 1, not {level}: for 95%, pass 0.95.")
    share = np.searchsorted(np.sort(needed), level, side="right") / len(needed)
    return share if level.ndim else float(share)


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """Returns the mean and its standard error, which is NaN for a single value."""
    with np.errstate(invalid="ignore"):  # A task may score minus infinity.
        error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
        return float(values.mean()), float(error)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How well a model predicts. Each task counts equally, except in :meth:`coverage`.

    Attributes:
        loglik: The joint log-likelihood of a task over its number of targets, in nats.
        loglik_se: Its standard error over tasks.
        rmse: The root of the mean squared error of the predicted mean.
        crps: The continuous ranked probability score of the marginals. Lower is better.
        scores: ``loglik`` for each task, in order. It is NaN for a task without targets.
        pit: The probability integral transform of every observed target value. It is
            uniform if the marginals are calibrated.
        gap: The log-likelihood of the true process less ``loglik``, or ``None`` if unknown.
        gap_se: Its standard error over tasks.
        gap_diag: The same for the true process's marginals, which is the best that
            independent predictions can do. A model that captures correlations goes below 0.
        gap_diag_se: Its standard error over tasks.
    """

    loglik: float
    loglik_se: float
    rmse: float
    crps: float
    scores: np.ndarray
    pit: np.ndarray
    gap: float | None = None
    gap_se: float | None = None
    gap_diag: float | None = None
    gap_diag_se: float | None = None

    def coverage(self, level: Any = 0.95) -> Any:
        """Computes the share of values in their central intervals, for one level or an array."""
        return share_within(np.abs(2 * self.pit - 1), level)

    def __repr__(self) -> str:
        estimates = {
            "log-likelihood": (self.loglik, self.loglik_se),
            "gap to the true process": (self.gap, self.gap_se),
            "gap to its marginals": (self.gap_diag, self.gap_diag_se),
        }
        rows = {
            name: f"{mean: .4f} +/- {error:.4f} nats a target"
            for name, (mean, error) in estimates.items()
            if mean is not None
        }
        rows |= {"RMSE": f"{self.rmse: .4g}", "CRPS": f"{self.crps: .4g}"}
        rows |= {f"coverage of {p:.0%}": f"{self.coverage(p): .1%}" for p in (0.5, 0.95)}
        head = f"Evaluation of {len(self.scores)} tasks with {len(self.pit)} target values"
        return "\n".join([head, *(f"  {name:<24}{text}" for name, text in rows.items())])
