"""Times the training of the default 1-D ConvCNP to near the true GP's marginals, on EQ tasks.

The peer, ``neuralprocesses`` 0.2.7, uses Adam at 3e-4, and is tested every 100 steps off the clock.
``fit`` gets longer and longer budgets until one is enough. Both have the same test set.

Usage: convergence.py PEER_PYTHON
"""

import pickle
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch

import neuralprocesses.torch as nps

GAP = 0.012  # Nats a target.
MOST_STEPS = 12_000


def as_tensors(batch):
    ((xc, yc),) = batch["contexts"]
    return [torch.from_numpy(array) for array in (xc, yc, batch["xt"], batch["yt"])]


@torch.no_grad()
def gap(model, test):
    gaps = [b["pred_logpdf_diag"] - nps.loglik(model, *as_tensors(b)).numpy() for b in test]
    return np.mean(gaps) / test[0]["yt"].shape[-1]


def train_peer(path):
    with open(path, "rb") as file:
        train, test = pickle.load(file)
    torch.manual_seed(0)
    model = nps.construct_convgnp(likelihood="het")
    optimiser, seconds = torch.optim.Adam(model.parameters(), 3e-4), 0
    for step, batch in enumerate(train, 1):
        start = time.perf_counter()
        optimiser.zero_grad()
        (-nps.loglik(model, *as_tensors(batch), normalise=True).mean()).backward()
        optimiser.step()
        seconds += time.perf_counter() - start
        if step % 100 == 0 and (reached := gap(model, test)) <= GAP:
            break
    print(seconds, step, reached)


def main(peer):
    tasks = nps.construct_predefined_gens()["eq"]
    test = [tasks.batch(i) for i in range(64)]
    train = [tasks.batch(len(test) + i, scores=False) for i in range(MOST_STEPS)]
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump((train, test), file)
        file.flush()
        printed = subprocess.check_output([peer, __file__, "--as-peer", file.name], text=True)
    theirs, steps, reached = map(float, printed.split())
    print(f"0.2.7: {theirs:.0f} s, {steps:.0f} steps, gap {reached:.4f}", flush=True)

    for seconds in (10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40):
        torch.manual_seed(0)
        model = nps.construct_convgnp(likelihood="het")
        result = nps.fit(model, tasks, seconds=seconds, progress=False)
        reached = gap(model, test)
        print(
            f"fit: {seconds} s, {result.history[-1]['step']} steps, gap {reached:.4f}", flush=True
        )
        if reached <= GAP:
            print(f"Ratio: {theirs / seconds:.1f}")
            break


if __name__ == "__main__":
    train_peer(sys.argv[2]) if sys.argv[1] == "--as-peer" else main(sys.argv[1])
