"""Scores the estimator with its defaults on real data, beside interpolation and a GP."""

import argparse
import statistics
import timeit

import baselines
import numpy as np
import real_data
from table import Table

from neuralprocesses.estimator import NeuralProcessRegressor
from neuralprocesses.inference.metrics import gaussian_crps


def timed(function, *args):
    """Returns the result, and the median time of three calls."""
    results = []
    times = timeit.repeat(lambda: results.append(function(*args)), number=1, repeat=3)
    return results[0], statistics.median(times)


def neural_process(problem, regressor):
    """Conditions on the test's observations, and predicts the first output."""
    context, test = problem.context, problem.test
    informed = regressor.condition(context[problem.x], context[problem.y], context.group)
    both = informed.predict(test[problem.x], return_std=True, groups=test.group)
    return [values.reshape(len(test), -1)[:, 0] for values in both]


def scores(truth, mean, sd=None):
    """Returns the RMSE, the CRPS, and the share of values in the central 95% interval."""
    rmse = f"{np.sqrt(np.mean((mean - truth) ** 2)):.3f}"
    if sd is None:
        return rmse, f"{np.mean(abs(mean - truth)):.3f}", ""
    covered = np.mean(abs(truth - mean) <= 1.96 * sd)
    return rmse, f"{gaussian_crps(truth, mean, sd).mean():.3f}", f"{covered:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with the files that docs/real-data.md lists")
    parser.add_argument("--problems", nargs="+", choices=real_data.PROBLEMS)
    parser.add_argument("--seconds", type=float, help="for training; by default the estimator's")
    parser.add_argument("--seed", type=int, default=0, help="for the splits and for training")
    parser.add_argument("--backend")
    options = parser.parse_args()

    table = Table(("Problem", "Method"), ("RMSE", "CRPS", "95% covers", "Time for the test (s)"))
    for name in options.problems or real_data.PROBLEMS:
        problem = real_data.load(name, options.data, options.seed)
        train, truth = problem.train, problem.test[problem.y[0]].to_numpy()
        regressor = NeuralProcessRegressor(
            max_seconds=options.seconds, random_state=options.seed, backend=options.backend
        )
        regressor.fit(train[problem.x], train[problem.y], train.group if problem.grouped else None)
        ours, own = timed(neural_process, problem, regressor)
        gp, theirs = timed(baselines.gaussian_process, problem)

        size = f"{len(truth):,} values of {problem.test.group.nunique()} groups"
        table.row(
            name, "Interpolation", *scores(truth, baselines.interpolate(problem)), notes=[size]
        )
        table.row(problem.unit, "GP", *scores(truth, *gp), f"{theirs:.2f}")
        table.row(
            "", "This package", *scores(truth, *ours), f"{own:.2f}", notes=[f"{theirs / own:.1f}x"]
        )


if __name__ == "__main__":
    main()
