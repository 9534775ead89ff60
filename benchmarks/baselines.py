"""Interpolation and a scikit-learn GP, for the problems of ``real_data``."""

import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

TUNING_ROWS, MOST_ROWS = 800, 4000
"""The numbers of rows on which a GP's kernel is fitted, and from which it predicts."""
ELECTRODES = {"F1": 1, "F2": 1, "F3": 2, "F4": 2, "F5": 3, "F6": 3}
"""The distances from FZ, in steps of the 10-10 system."""


def _numbers(table):
    dates = [name for name in table if table[name].dtype.kind == "M"]
    days = {name: pd.to_datetime(table[name], utc=True) for name in dates}
    days = {
        name: (own - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(1, "D") for name, own in days.items()
    }
    return table.assign(**days).to_numpy(float)


def _by_group(problem, predict):
    contexts = dict(iter(problem.context.dropna(subset=problem.y[0]).groupby("group")))
    parts = [
        pd.DataFrame(np.column_stack(predict(contexts[group], test)), test.index)
        for group, test in problem.test.groupby("group")
    ]
    return pd.concat(parts).loc[problem.test.index].to_numpy().T


def interpolate(problem):
    """Interpolates linearly on a line, and else by the inverse of the squared distance."""
    if problem.context[problem.y[0]].isna().all():
        return np.average(problem.test[list(ELECTRODES)], 1, [d**-2 for d in ELECTRODES.values()])

    def predict(context, test):
        xc, xt = (_numbers(table[problem.coordinates]) for table in (context, test))
        if xc.shape[1] == 1:
            return [np.interp(xt[:, 0], xc[:, 0], context[problem.y[0]])]
        weights = 1 / (cdist(xt, xc, "sqeuclidean") + 1e-12)
        return [weights @ context[problem.y[0]].to_numpy() / weights.sum(axis=1)]

    return _by_group(problem, predict)[0]


def _gp(x, y, xt):
    """Fits a Matern 3/2 kernel with a length for each input, and noise. Returns mean and sd."""
    x, xt = ((own - x.mean(axis=0)) / x.std(axis=0) for own in (x, xt))
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), (1e-4, 1e4), 1.5) + WhiteKernel(0.1)
    gp = GaussianProcessRegressor(kernel, normalize_y=True)
    with warnings.catch_warnings(action="ignore"):  # Some lengths end at their bounds.
        if len(x) > TUNING_ROWS:
            # On a line, a stretch keeps the density. Else the rows are spread evenly.
            few = (
                slice(TUNING_ROWS) if x.shape[1] == 1 else slice(None, None, len(x) // TUNING_ROWS)
            )
            scale = y.var() / y[few].var()
            gp.fit(x[few], y[few])
            tuned = ConstantKernel(1 / scale) * gp.kernel_
            gp = GaussianProcessRegressor(tuned, optimizer=None, normalize_y=True)
            x, y = (own[:: len(own) // MOST_ROWS + 1] for own in (x, y))
        return gp.fit(x, y).predict(xt, return_std=True)


def gaussian_process(problem):
    """Fits a GP to each group. With several outputs, it regresses the first on the others."""
    first, *others = problem.y
    if not others:
        return _by_group(
            problem,
            lambda c, t: _gp(_numbers(c[problem.x]), c[first].to_numpy(), _numbers(t[problem.x])),
        )
    # A row that lacks another output gets it from its neighbours in time.
    train, context = (
        t[others].interpolate(limit_direction="both") for t in (problem.train, problem.context)
    )
    seen = problem.train[first].notna()
    y = problem.train[first][seen].to_numpy()
    return _gp(train[seen].to_numpy(), y, context.loc[problem.test.index].to_numpy())
