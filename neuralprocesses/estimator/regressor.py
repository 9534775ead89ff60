"""The scikit-learn estimator."""

import copy
import os
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..inputs import arguments
from ..ops import Array
from . import storage, warping
from .checks import LIKELIHOODS, check_training, check_values, read_covariates
from .columns import DATE, ZONED, as_frame
from .context import Context
from .learning import Plan, learn
from .networks import import_backend
from .predictor import Statistic
from .report import describe
from .scaling import Scaling
from .table import Schema

SECONDS = 60


class NeuralProcessRegressor(RegressorMixin, BaseEstimator):
    """Learns from one record, or from many groups, how to predict from nearby observations.

    ``X`` and ``y`` are arrays or data frames in their own units. ``X`` holds numbers, dates or
    durations. ``y`` has one column or several, and NaN where a value is missing.

    Args:
        max_seconds: The time for ``fit``. By default a minute, unless ``max_steps`` is given.
        max_steps: The number of training steps. With ``random_state``, and without
            ``max_seconds``, it makes ``fit`` repeatable.
        random_state: Decides the initial weights, the tasks, and the rows that are held out.
        likelihood: ``"het"`` for Gaussians, or another of a builder's, but not ``"categorical"``
            or ``"flow"``.
        model: ``"convgnp"``, ``"tnp"``, or ``"auto"`` for the first in one or two dimensions.
        backend: ``"torch"``, ``"jax"`` or ``"tensorflow"``. By default the first that is installed.
        covariates: The names or positions of the columns of ``X`` that describe a row, such as
            altitude. The others are coordinates. By default the data decides.
        verbose: Show a progress bar.

    Attributes:
        choices_: What ``fit`` chose, in the user's units. It prints as a table.
        schema_: The columns of ``X`` and ``y`` in training.
        model_: The trained model.
        history_: The rows that :func:`neuralprocesses.fit` logged.
    """

    def __init__(
        self,
        *,
        max_seconds: float | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
        likelihood: str = "het",
        model: str = "auto",
        backend: str | None = None,
        covariates: Any = "auto",
        verbose: bool = True,
    ) -> None:
        self.max_seconds, self.max_steps, self.random_state = max_seconds, max_steps, random_state
        self.likelihood, self.model, self.backend = likelihood, model, backend
        self.covariates, self.verbose = covariates, verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Trains a model, and keeps the observations as the context of predictions.

        Args:
            groups: A label for each row, or the name of a column of ``X`` that holds them. Each
                group, such as a day or a patient, is then a function of its own.
        """
        backend, began = import_backend(self.backend), time.perf_counter()
        likelihood = arguments.choice("likelihood", self.likelihood, LIKELIHOODS)
        kind = arguments.choice("model", self.model, ("auto", "convgnp", "tnp"))
        steps = None if self.max_steps is None else arguments.count("max_steps", self.max_steps)
        seconds = SECONDS if self.max_seconds is None and not steps else self.max_seconds
        deadline = None if seconds is None else began + arguments.positive("max_seconds", seconds)

        schema = Schema.of(X, y, groups)
        table = schema.read(X, y, groups)
        check_values(schema, table, likelihood)
        table = table.observed()
        check_training(schema, table, likelihood)
        dates = [i for i, held in enumerate(schema.x.kinds) if held in (DATE, ZONED)]
        coordinates = read_covariates(self.covariates, X, schema, table)
        scaling = Scaling.fit(table, dates, likelihood, coordinates)
        dim = len(scaling.coordinates)
        if kind == "convgnp" and dim > 3:
            raise ValueError(
                f"model='convgnp' takes up to 3 coordinates, but X has {dim}. Name the others as "
                "covariates, or use model='tnp'."
            )
        kind = kind if kind != "auto" else "convgnp" if dim <= 2 else "tnp"
        plan = Plan(kind, likelihood, backend, steps, deadline, bool(self.verbose))
        predictor, history = learn(table, scaling, plan, _generator(self.random_state))
        return self._take(storage.State(schema, likelihood, predictor, table, history))

    def _take(self, state: storage.State) -> Self:
        self._state, self._context = state, Context(state.table, state.predictor.scaling)
        self.model_, self.history_ = state.predictor.model, state.history
        self.choices_, self.schema_ = describe(state), state.schema
        self.n_features_in_ = len(state.schema.x.names)
        self.feature_names_in_ = np.array(state.schema.x.names, object)
        if not state.schema.x.named:
            del self.feature_names_in_
        return self

    def condition(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Returns a copy that predicts from these observations alone, with no training.

        They may be of new groups, or a new record. The arguments are as for :meth:`fit`.
        """
        check_is_fitted(self)
        state = self._state
        table = state.schema.read(X, y, groups)
        check_values(state.schema, table, state.likelihood, state.predictor.scaling)
        return copy.copy(self)._take(state._replace(table=table.observed()))

    def predict(self, X: Any, return_std: bool = False, *, groups: Any = None) -> Any:
        """Predicts the mean, ``(n,)`` or ``(n, outputs)``.

        Args:
            return_std: Also return the standard deviation of an observation, noise included.
            groups: The group of each row, or of all, if the observations are of several.
        """
        both = self._compute(X, groups, lambda marginals, _: marginals.moments())
        return (both[..., 0], both[..., 1]) if return_std else both[..., 0]

    def predict_quantiles(self, X: Any, quantiles: Any, *, groups: Any = None) -> Array:
        """Predicts quantiles, such as ``[0.025, 0.975]``. Several are on a last axis."""
        levels = np.asarray(quantiles, float)
        if not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must lie between 0 and 1, not {quantiles}.")
        found = self._compute(X, groups, lambda own, _: [own.quantile(p) for p in levels.flat])
        return found.reshape(found.shape[:-1] + levels.shape)

    def predict_exceedance(self, X: Any, threshold: Any, *, groups: Any = None) -> Array:
        """Predicts the probability of a value above ``threshold``, named or shaped like ``y``."""
        check_is_fitted(self)
        outputs = len(self.schema_.y.names)
        if isinstance(threshold, Mapping) or (isinstance(threshold, pd.Series) and outputs > 1):
            threshold = pd.DataFrame([threshold])
        if isinstance(threshold, pd.DataFrame):
            threshold = self._shaped(self.schema_.y.read(as_frame(threshold, "y")))
        limits = np.asarray(threshold, float)
        shape = (len(X),) if outputs == 1 else (len(X), outputs)
        try:
            limits = np.broadcast_to(limits, shape).reshape(len(X), outputs)
        except ValueError:
            raise ValueError(
                f"threshold has shape {limits.shape}, which does not broadcast to {shape}."
            ) from None
        found = self._compute(X, groups, lambda own, i: [own.exceedance(limits[i].swapaxes(1, 2))])
        return found[..., 0]

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = 0, *, groups: Any = None
    ) -> Array:
        """Draws joint samples of ``y``, ``(n, n_samples)`` or ``(n, outputs, n_samples)``."""
        check_is_fitted(self)
        predictor, count = self._state.predictor, arguments.count("n_samples", n_samples)
        known, rows, group, trend = self._context.targets(self.schema_.read(X, None, groups))
        values = predictor.sample(known, rows, group, count, _generator(random_state))
        warped = trend[..., None] + predictor.scaling.unit[:, None] * values
        return self._shaped(warping.unwarp(warped, predictor.scaling.knee[:, None]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """Computes :math:`R^2` of the mean where ``y`` is known, averaged over the outputs."""
        mean = self.predict(X, groups=groups).reshape(len(X), -1)
        truth = self.schema_.read(X, y, groups).y
        weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(own[seen], guess[seen], sample_weight=weights[seen])
            for own, guess, seen in zip(truth.T, mean.T, ~np.isnan(truth.T), strict=True)
            if seen.any()
        ]
        if not scores:
            raise ValueError("y has no values to score: all are missing.")
        return float(np.mean(scores))

    def _compute(self, X: Any, groups: Any, statistic: Statistic) -> Array:
        check_is_fitted(self)
        known, rows, group, trend = self._context.targets(self.schema_.read(X, None, groups))
        return self._shaped(self._state.predictor.compute(known, rows, group, statistic, trend))

    def _shaped(self, results: Array) -> Array:
        return results[:, 0] if results.shape[1] == 1 else results

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, its scaling and its observations to one file, for any backend."""
        check_is_fitted(self)
        storage.write(path, self._state, self.get_params())

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str | None = None) -> Self:
        """Reads a file from :meth:`save`. No code from the file runs."""
        state, parameters = storage.read(path, import_backend(backend))
        return cls(**parameters).set_params(backend=backend)._take(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.non_deterministic = self.max_steps is None or self.max_seconds is not None
        return tags


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
