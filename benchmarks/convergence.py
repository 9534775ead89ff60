"""Workload 11: the time to train the 1-D ConvCNP to near the true GP's marginals, on EQ tasks.

The peer uses Adam at 3e-4 on tasks made beforehand, and is tested every 100 steps off the clock.
``fit`` anneals over its budget, so it is tried on a ladder of budgets, each in a fresh process.
Its time includes compilation and making tasks, and its first call is its first ten steps.
Run it with ``compare.py --workloads convergence``.
"""

import pickle
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sides import OURS, Side, SideError, serve

GAP = 0.012  # Nats a target.
TEST = range(1_000, 1_064)  # The defaults of ``fit`` were tuned on batches 0 to 63.
TRAIN = range(2_000, 14_000)  # For the peer. ``fit`` draws from much further on.
RUNG = 1.15  # The ratio of successive budgets.
LONGEST = 90  # Seconds, for the ladder of a run without the peer.


def write_tasks(side, path):
    tasks = side.library().construct_predefined_gens()["eq"]

    def arrays(batch):
        return *batch["contexts"][0], batch["xt"], batch["yt"]

    test = [(arrays(batch), batch["pred_logpdf_diag"]) for batch in map(tasks.batch, TEST)]
    train = [arrays(tasks.batch(i, scores=False)) for i in TRAIN]
    Path(path, "test").write_bytes(pickle.dumps(test))
    Path(path, "train").write_bytes(pickle.dumps(train))
    return {}


def score(nps, framework, model, path):
    """Returns the mean gap to the true GP on the test tasks, and its standard error."""
    import lab as B

    loglik = framework.infer(model, lambda _, model, *task: nps.loglik(model, *task))
    gaps = np.concatenate(
        [
            (truth - B.to_numpy(loglik(*framework.convert(task)))) / task[-1].shape[-1]
            for task, truth in pickle.loads(Path(path, "test").read_bytes())
        ]
    )
    return {"gap": float(gaps.mean()), "spread": float(gaps.std() / np.sqrt(len(gaps)))}


def set_up(side, options):
    import lab as B

    # Scoring is eager, since the sizes of the test tasks vary. ``fit`` compiles by itself.
    framework, nps = replace(side, compiled=False).framework(), side.library()
    B.set_random_seed(0)
    return framework, nps, framework.place(nps.construct_convgnp(**options))


def train_peer(side, path, model):
    framework, nps, model = set_up(side, model)
    step = framework.train(model, lambda _, model, *task: nps.loglik(model, *task, normalise=True))
    times = []
    for task in pickle.loads(Path(path, "train").read_bytes()):
        task, began = framework.convert(task), time.perf_counter()
        step(*task)
        times.append(time.perf_counter() - began)
        if len(times) % 100 == 0 and (reached := score(nps, framework, model, path))["gap"] <= GAP:
            break
    costs = {"times": [sum(times)], "first": times[0], "memory": framework.megabytes()}
    return costs | reached | {"steps": len(times), "parameters": int(nps.num_params(model))}


def train_ours(side, path, model, seconds):
    framework, nps, model = set_up(side, model)
    tasks, began = nps.construct_predefined_gens()["eq"], time.perf_counter()
    fit = nps.fit(model, tasks, seconds=seconds, progress=False)
    costs = {"times": [time.perf_counter() - began], "memory": framework.megabytes()}
    costs |= {"first": fit.history[0]["seconds"], "steps": fit.history[-1]["step"]}
    return costs | score(nps, framework, fit.model, path) | {"parameters": nps.num_params(model)}


def climb(attempt, budget, longest):
    """Goes down the ladder while a budget is enough, or else up until one is."""
    best = attempt(budget)
    if best["gap"] <= GAP:
        while (shorter := attempt(budget := budget / RUNG))["gap"] <= GAP:
            best = shorter
        return best
    # Two rungs at a time, since each failure costs a whole run.
    while best["gap"] > GAP and budget < longest:
        best = attempt(budget := budget * RUNG**2)
    if best["gap"] <= GAP and (shorter := attempt(budget / RUNG))["gap"] <= GAP:
        return shorter
    return best


def race(workload, sides):
    """Returns for each side its error or its result. The peer, if there is one, comes first."""
    results, longest = {}, LONGEST
    with tempfile.TemporaryDirectory() as path:
        try:
            Side(OURS, sides[-1].backend).run("convergence.py", path=path)
        except SideError as error:
            return dict.fromkeys(sides, error)
        for side in sides:

            def attempt(seconds, side=side):
                return side.run("convergence.py", path=path, model=workload.model, seconds=seconds)

            try:
                if side.package == OURS:
                    result = climb(attempt, longest / workload.target, longest)
                else:
                    result = attempt(None)
            except SideError as error:
                results[side] = error
                continue
            note = "gap {gap:.4f} ± {spread:.4f} after {steps:,} steps".format(**result)
            if not result["gap"] <= GAP:
                results[side] = SideError(f"{note} and {result['times'][0]:.0f} s, not {GAP}")
                continue
            results[side] = result | {"note": note}
            longest = longest if side.package == OURS else result["times"][0]
    return results


def start(side, path, model=None, seconds=None):
    if model is None:
        return lambda _: write_tasks(side, path)
    if side.package == OURS:
        return lambda _: train_ours(side, path, model, seconds)
    return lambda _: train_peer(side, path, model)


if __name__ == "__main__":
    serve(start)
