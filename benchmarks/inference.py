"""Times a deep GP beside Pyro, and a spline flow beside LAMPE, on torch.

The deep GP has two layers of 100 inducing points, from 784 inputs through 30 to 10 classes. Its
epoch is 60 steps of 1,000 points. The flow has 3 transforms of 8 bins, with three hidden layers of
128, for 3 parameters and 8 features. Steps use Adam. Run it with ``make inference``.
"""

import argparse
import statistics
import sys
import timeit

import numpy as np
from sides import OURS, Side, is_worker, serve
from table import Table

ROUNDS = 5
CASES = {
    "epoch": ("Pyro", "Deep GP: an epoch"),
    "step": ("LAMPE", "Flow: a step on 256 pairs"),
    "sample": ("LAMPE", "Flow: 65,536 samples for one observation"),
    "samples": ("LAMPE", "Flow: 256 samples for each of 64 observations"),
}


def stepper(torch, model, loss):
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)

    def step(*batch):
        optimiser.zero_grad()
        loss(*batch).backward()
        optimiser.step()

    return step


def our_deep_gp(torch, x, labels):
    import neuralprocesses.torch as nps

    y = torch.eye(10)[labels]
    model = nps.construct_deep_gp(
        x[:2000].T, y[:2000].T, likelihood="categorical", standardise=False
    )
    step = stepper(torch, model, lambda x, y: -nps.elbo(model, x.T, y.T))
    return lambda: [step(*batch) for batch in zip(x.split(1000), y.split(1000), strict=True)]


def pyro_deep_gp(torch, x, labels):
    import pyro
    from pyro.contrib import gp

    projection = torch.linalg.svd(x[:2000], full_matrices=False).Vh[:30]

    def layer(inputs, outputs, **options):
        kernel = gp.kernels.RBF(inputs.shape[1], lengthscale=torch.full(inputs.shape[1:], 5.0))
        options |= {"latent_shape": torch.Size([outputs]), "num_data": len(x), "whiten": True}
        return gp.models.VariationalSparseGP(
            inputs, None, kernel, inputs.clone(), jitter=1e-4, **options
        )

    both = pyro.nn.PyroModule()
    both.hidden = layer(x[:100], 30, likelihood=None, mean_function=lambda x: projection @ x.T)
    both.last = layer(x[:100] @ projection.T, 10, likelihood=gp.likelihoods.MultiClass(10))

    def model(x, labels):
        both.hidden.set_data(x)
        mean, var = both.hidden.model()
        both.last.set_data((mean + var.sqrt() * torch.randn_like(mean)).T, labels)
        both.last.model()

    def guide(x, labels):
        both.hidden.guide()
        both.last.guide()

    elbo = pyro.infer.TraceMeanField_ELBO().differentiable_loss
    step = stepper(torch, both, lambda *batch: elbo(model, guide, *batch))
    return lambda: [step(*batch) for batch in zip(x.split(1000), labels.split(1000), strict=True)]


def our_flow(torch, x, theta):
    import neuralprocesses.torch as nps

    model = nps.construct_npe((x, theta), nps.Identity(), features=8, layers=(128,) * 3)
    step = stepper(torch, model, lambda: -nps.loglik(model, x, theta).mean())
    return step, lambda x, count: model(x).sample(count)


def lampe_flow(torch, x, theta):
    import zuko
    from lampe.inference import NPE, NPELoss

    model = NPE(3, 8, build=zuko.flows.NSF, hidden_features=[128] * 3, activation=torch.nn.SiLU)
    loss = NPELoss(model)
    return stepper(torch, model, lambda: loss(theta, x)), lambda x, n: model.flow(x).sample((n,))


def start(side, case):
    import torch

    ours = side.package == OURS
    torch.manual_seed(0)
    if case == "epoch":
        run = (our_deep_gp if ours else pyro_deep_gp)(
            torch, torch.rand(60_000, 784) ** 6, torch.randint(10, (60_000,))
        )
    else:
        x, theta = torch.randn(256, 8), torch.randn(256, 3)
        run, sample = (our_flow if ours else lampe_flow)(torch, x, theta)
        if case != "step":
            given = (x[0], 2**16) if case == "sample" else (x[:64], 256)
            run = torch.no_grad()(lambda: sample(*given))
    repeat = {"epoch": 1, "step": 50}.get(case, 3)
    return lambda _: {"time": statistics.median(timeit.repeat(run, number=1, repeat=repeat))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="an interpreter with pyro-ppl and lampe")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    table = Table(("Workload", "Peer"), ("Its time (ms)", "Ours (ms)", "Ratio"))
    for case in options.cases:
        name, title = CASES[case]
        sides = Side(name, "torch", options.peer), Side(OURS, "torch", sys.executable)
        theirs, ours = (side.process("inference.py", case=case) for side in sides)
        with theirs as first, ours as second:
            times = np.array([[first()["time"], second()["time"]] for _ in range(1 + ROUNDS)])[1:]
        ratio = np.median(times[:, 0] / times[:, 1])
        table.row(title, name, *(f"{1e3 * t:,.1f}" for t in np.median(times, 0)), f"{ratio:.2f}")


if __name__ == "__main__":
    serve(start) if is_worker() else main()
