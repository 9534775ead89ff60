"""Trains a ConvCNP on draws from a Gaussian process, and compares it with the true posterior."""

from options import parse

nps, seconds, output = parse(__doc__, seconds=15)

tasks = nps.construct_predefined_gens()["matern"]
result = nps.fit(nps.construct_convgnp(likelihood="het"), tasks, seconds=seconds)
nps.save(result.model, output / "gp.safetensors")

print(nps.evaluate(result.model, tasks, num_batches=16))
nps.plot.prediction(result.model, tasks).savefig(output / "gp.png")
nps.plot.learning_curve(result.history).savefig(output / "gp_learning.png")
