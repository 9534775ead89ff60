"""A plain training loop in TensorFlow. Usage: loop_tensorflow.py [STEPS]"""

import sys

import keras
import tensorflow as tf

import neuralprocesses.tensorflow as nps

tasks = nps.GPGenerator(num_context=(1, 32))
model = nps.construct_convgnp(likelihood="het", bounds=(-2, 2))
optimiser = keras.optimizers.Adam(1e-3)


@tf.function
def step(*data):
    with tf.GradientTape() as tape:
        loss = -tf.reduce_mean(nps.loglik(model, *data, normalise=True))
    optimiser.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return loss


for _ in range(int(sys.argv[1]) if sys.argv[1:] else 500):
    batch = tasks.generate_batch()
    context = nps.mask_context(*batch["contexts"][0], multiple=32)  # One shape, one trace.
    loss = step(*context, batch["xt"], batch["yt"])

print(f"The last loss was {loss:.3f}.")
