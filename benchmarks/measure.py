"""Times one workload with whichever ``neuralprocesses`` is installed.

Usage: measure.py WORKLOAD BACKEND. For each number of seconds on standard input, it runs for
that long, or once if that takes longer, and prints a line of JSON.
"""

import importlib
import itertools
import json
import resource
import statistics
import sys
import time

from workloads import WORKLOADS

RATE = 3e-4


def on_torch(nps, model, workload):
    import torch

    optimiser = torch.optim.Adam(model.parameters(), RATE)

    def step(*task):
        optimiser.zero_grad()
        (-nps.loglik(model, *task).mean()).backward()
        optimiser.step()

    @torch.no_grad()
    def predict(xc, yc, xt, yt):
        prediction = model(xc, yc, xt)
        return prediction.mean, prediction.var

    return torch.from_numpy, step if workload.action == "step" else predict


def on_jax(nps, model, workload):
    import jax
    import optax

    optimiser = optax.adam(RATE)
    state = [model, optimiser.init(model)]

    @jax.jit
    def update(model, moments, *task):
        gradient = jax.grad(lambda m: -nps.loglik(m, *task, bounds=workload.bounds).mean())(model)
        updates, moments = optimiser.update(gradient, moments)
        return optax.apply_updates(model, updates), moments

    @jax.jit
    def moments(model, xc, yc, xt, yt):
        prediction = model(xc, yc, xt, bounds=workload.bounds)
        return prediction.mean, prediction.var

    def step(*task):
        state[:] = jax.block_until_ready(update(*state, *task))

    def predict(*task):
        return jax.block_until_ready(moments(model, *task))

    return jax.device_put, step if workload.action == "step" else predict


def on_tensorflow(nps, model, workload):
    import keras
    import tensorflow as tf

    optimiser = keras.optimizers.Adam(RATE)

    def step(*task):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(nps.loglik(model, *task, bounds=workload.bounds))
        weights = model.trainable_weights
        optimiser.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    def predict(xc, yc, xt, yt):
        prediction = model(xc, yc, xt, bounds=workload.bounds)
        return prediction.mean, prediction.var

    return tf.constant, tf.function(step if workload.action == "step" else predict)


def main(name, backend):
    workload = WORKLOADS[name]
    nps = importlib.import_module(f"neuralprocesses.{backend}")
    model = nps.construct_convgnp(**workload.model)
    convert, run = globals()[f"on_{backend}"](nps, model, workload)
    tasks = itertools.cycle([list(map(convert, workload.data(seed))) for seed in range(8)])

    for seconds in map(float, sys.stdin):
        times = []
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            run(*next(tasks))
            times.append(time.perf_counter() - start)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"time": statistics.median(times), "memory": megabytes}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
