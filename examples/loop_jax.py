"""A plain training loop in JAX. Usage: loop_jax.py [STEPS]"""

import sys

import jax
import optax

import neuralprocesses.jax as nps

tasks = nps.GPGenerator(num_context=(1, 32))
model = nps.construct_convgnp(likelihood="het", bounds=(-2, 2))
optimiser = optax.adam(1e-3)
state = optimiser.init(model)


def objective(model, *data):
    return -nps.loglik(model, *data, normalise=True).mean()


@jax.jit
def step(model, state, *data):
    loss, gradient = jax.value_and_grad(objective)(model, *data)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(model, updates), state, loss


for _ in range(int(sys.argv[1]) if sys.argv[1:] else 500):
    batch = tasks.generate_batch()
    context = nps.mask_context(*batch["contexts"][0], multiple=32)  # One shape, one compilation.
    model, state, loss = step(model, state, *context, batch["xt"], batch["yt"])

print(f"The last loss was {loss:.3f}.")
