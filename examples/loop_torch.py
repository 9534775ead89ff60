"""A plain training loop in PyTorch. Usage: loop_torch.py [STEPS]"""

import sys

import torch

import neuralprocesses.torch as nps

tasks = nps.construct_predefined_gens()["eq"]
model = nps.construct_convgnp(likelihood="het")
optimiser = torch.optim.Adam(model.parameters(), 1e-3)

for _ in range(int(sys.argv[1]) if sys.argv[1:] else 500):
    batch = tasks.generate_batch()
    optimiser.zero_grad()
    loss = -nps.loglik(model, batch["contexts"], batch["xt"], batch["yt"], normalise=True).mean()
    loss.backward()
    optimiser.step()

print(f"The last loss was {loss.item():.3f}.")
