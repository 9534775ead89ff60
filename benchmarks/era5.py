"""Times a DeepSensor model to the held-out error that it reaches on ``neuralprocesses`` 0.2.7.

The model is DeepSensor's default on torch. It predicts the whole field of temperature from 20 to
100 random points, and trains on the first three quarters of the hours. The peer trains it with
DeepSensor's default ``Trainer``. This package does so too, on the same tasks, and then with
``fit``, in longer budgets until one is enough. Drawing tasks and testing are off the clock.
"""

import argparse
import json
import subprocess
import sys
import time

import deepsensor.torch
import lab as B
import numpy as np
import xarray as xr
from deepsensor.data import DataProcessor, TaskLoader
from deepsensor.model import ConvNP
from deepsensor.model.nps import convert_task_to_nps_args
from deepsensor.train import Trainer

import neuralprocesses.torch as nps

STEPS_BETWEEN_TESTS = 100
TEST_TASKS = 32


class Problem:
    """The tasks and an untrained model, which the seed decides."""

    def __init__(self, args):
        seed = args.seed
        with np.load(args.data) as file:
            coords = {"time": file["time"].astype("M8[ns]"), "lat": file["lat"], "lon": file["lon"]}
            field = xr.DataArray(file["t2m_centi_celsius"] / 100, coords, list(coords), "t2m")
        self.hours, held_out = np.split(field.time.values, [3 * len(field) // 4])
        processor, seen = DataProcessor(x1_name="lat", x2_name="lon"), field.sel(time=self.hours)
        processor(seen)  # This fixes the statistics.
        self.kelvin, data = float(seen.std()), processor(field)
        self.static = [data.sel(time=self.hours).mean("time").rename("mean")] * args.static
        self.loader = TaskLoader(context=[data, *self.static], target=data)
        self.rng = np.random.default_rng(seed)
        spread = np.linspace(0, len(held_out) - 1, TEST_TASKS, dtype=int)
        self.test = [self._task(hour) for hour in held_out[spread]]
        B.set_random_seed(seed)
        self.model = ConvNP(processor, self.loader, verbose=False)

    def _task(self, hour):
        points, seed = int(self.rng.integers(20, 101)), int(self.rng.integers(2**31))
        return self.loader(hour, [points, *["all"] * len(self.static)], "all", seed_override=seed)

    def draw(self, count):
        return [self._task(hour) for hour in self.rng.choice(self.hours, count)]

    def score(self, seconds, steps):
        """Returns the time, the steps and the held-out RMSE in kelvin."""
        squares = [np.mean((self.model.mean(task) - task["Y_t"][0]) ** 2) for task in self.test]
        error = self.kelvin * float(np.sqrt(np.mean(squares)))
        print(f"{seconds:6.1f} s {steps:6d} steps {error:.3f} K", file=sys.stderr, flush=True)
        return seconds, steps, error


def by_trainer(problem, seconds, goal=0.0):
    """Trains until the time is up or the goal is reached, and returns the best test."""
    trainer, spent, steps, tests = Trainer(problem.model), 0.0, 0, []
    while spent < seconds and (not tests or tests[-1][2] > goal):
        tasks = problem.draw(STEPS_BETWEEN_TESTS)
        start = time.perf_counter()
        trainer(tasks)
        spent, steps = spent + time.perf_counter() - start, steps + len(tasks)
        tests.append(problem.score(spent, steps))
    return min(tests, key=lambda test: test[2])


def by_fit(problem, seconds, tasks):
    """Trains for a time, over which the rate rises and falls, and returns the test after it."""
    batches = [convert_task_to_nps_args(ConvNP.modify_task(t))[:3] for t in problem.draw(tasks)]
    start = time.perf_counter()
    result = nps.fit(problem.model.model, batches, seconds=seconds, progress=False)
    return problem.score(time.perf_counter() - start, result.history[-1]["step"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="a Python that has DeepSensor and neuralprocesses 0.2.7")
    parser.add_argument("data", help="an .npz with t2m_centi_celsius, time, lat and lon")
    parser.add_argument("--seconds", type=float, default=140, help="the peer's time for training")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--static", action="store_true", help="add the mean field as a context")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_peer:
        assert not hasattr(deepsensor.backend.nps, "fit"), "The peer has imported this package."
        print(json.dumps(by_trainer(Problem(args), args.seconds)))
        return

    printed = subprocess.check_output([args.peer, "-E", __file__, *sys.argv[1:], "--as-peer"])
    theirs, steps, goal = json.loads(printed.splitlines()[-1])
    rows = {"0.2.7, `Trainer`, at its best": (theirs, steps, goal)}
    rows["This package, `Trainer`"] = by_trainer(Problem(args), theirs, goal)
    for share in (1 / 16, 1 / 8, 1 / 4, 1 / 2):
        test = by_fit(Problem(args), share * theirs, round(2 * share * steps))
        rows["This package, `fit`"] = test
        if test[2] <= goal:
            break

    print("| | Steps | Time | Held-out RMSE | Ratio |\n|---|--:|--:|--:|--:|")
    for name, (seconds, steps, error) in rows.items():
        ratio = f"{theirs / seconds:.1f}x" if error <= goal else "Not reached"
        print(f"| {name} | {steps:,} | {seconds:.0f} s | {error:.3f} K | {ratio} |")


if __name__ == "__main__":
    main()
