"""What a user's own loop looks like in each framework.

``infer`` and ``train`` take a model and ``function(state, model, *task)``, where ``state`` is a
tuple that holds a random state if the framework needs one. They return a function of the task
that waits for its result.
"""

import resource

import numpy as np

RATE, EPSILON = 3e-4, 1e-8  # Of Adam.


class Framework:
    def __init__(self, device="cpu", compiled=True):
        self.device, self.compiled = device, compiled

    def convert(self, data):
        """Puts the NumPy arrays of nested lists and tuples on the device."""
        if isinstance(data, list | tuple):
            return type(data)(map(self.convert, data))
        return self.array(data) if isinstance(data, np.ndarray) else data

    def place(self, model):
        return model

    def megabytes(self):
        """Returns the peak memory of the process, or of its arrays on a GPU."""
        if self.device == "cpu":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        return self.device_bytes() / 1e6


class Torch(Framework):
    def __init__(self, device="cpu", compiled=False):
        import torch

        super().__init__(device, compiled)
        self.torch = torch
        self.compile = torch.compile if compiled else lambda function: function

    def array(self, array):
        return self.torch.from_numpy(array).to(self.device)

    def place(self, model):
        return model.to(self.device)

    def device_bytes(self):
        return self.torch.cuda.max_memory_allocated()

    def wait(self, result=None):
        if self.device != "cpu":
            self.torch.cuda.synchronize()
        return result

    def infer(self, model, function):
        function = self.compile(function)
        return self.torch.no_grad()(lambda *task: self.wait(function((), model, *task)))

    def train(self, model, objective):
        optimiser = self.torch.optim.Adam(model.parameters(), RATE, eps=EPSILON)
        objective = self.compile(objective)

        def step(*task):
            optimiser.zero_grad()
            (-objective((), model, *task).mean()).backward()
            optimiser.step()
            self.wait()

        return step


class Jax(Framework):
    def __init__(self, device="cpu", compiled=True):
        import jax

        super().__init__(device, compiled)
        self.jax, self.state = jax, (jax.random.key(0),)
        self.compile = jax.jit if compiled else lambda function, **_: function

    def array(self, array):
        return self.jax.device_put(array).block_until_ready()

    def device_bytes(self):
        return self.jax.devices()[0].memory_stats()["peak_bytes_in_use"]

    def infer(self, model, function):
        function = self.compile(function)
        return lambda *task: self.jax.block_until_ready(function(self.state, model, *task))

    def train(self, model, objective):
        import optax

        optimiser = optax.adam(RATE, eps=EPSILON)
        carried = [model, optimiser.init(model)]

        def update(state, model, moments, *task):
            gradient = self.jax.grad(lambda model: -objective(state, model, *task).mean())(model)
            updates, moments = optimiser.update(gradient, moments)
            return optax.apply_updates(model, updates), moments

        update = self.compile(update, donate_argnums=(1, 2))

        def step(*task):
            carried[:] = self.jax.block_until_ready(update(self.state, *carried, *task))

        return step


class TensorFlow(Framework):
    def __init__(self, device="cpu", compiled=True):
        if device != "cpu":
            raise ValueError("TensorFlow is only timed on the CPU.")
        import tensorflow as tf

        super().__init__(device, compiled)
        self.tf, self.array = tf, tf.constant
        self.compile = tf.function if compiled else lambda function: function

    def infer(self, model, function):
        return self.compile(lambda *task: function((), model, *task))

    def train(self, model, objective):
        tf = self.tf
        optimiser = tf.keras.optimizers.Adam(RATE, epsilon=EPSILON)

        def step(*task):
            with tf.GradientTape() as tape:
                loss = -tf.reduce_mean(objective((), model, *task))
            weights = model.trainable_weights
            optimiser.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

        return self.compile(step)


FRAMEWORKS = {"torch": Torch, "jax": Jax, "tensorflow": TensorFlow}
