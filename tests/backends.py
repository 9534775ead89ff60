"""The few things that the tests do differently in each framework."""

import importlib

import numpy as np

import neuralprocesses as core


class Backend:
    def __init__(self, name):
        self.name = name

    @property
    def nps(self):
        return importlib.import_module(f"neuralprocesses.{self.name}")

    @property
    def framework(self):
        return importlib.import_module(self.name)

    def array(self, value, dtype="float32"):
        return core.ops.convert(self.nps.Module._default_array(), np.asarray(value), dtype)


class Torch(Backend):
    def state(self, seed):
        return self.framework.Generator().manual_seed(seed)

    def compile(self, f):
        return f

    def gradients(self, f, model, *args):
        """Differentiates ``f(model, *args)`` for each parameter, by name."""
        parameters = core.named_parameters(model)
        gradients = self.framework.autograd.grad(f(model, *args), list(parameters.values()))
        return dict(zip(parameters, gradients, strict=True))

    def gradient(self, f, x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        return self.framework.autograd.grad(f(x), x, create_graph=True)[0]


class TensorFlow(Backend):
    def state(self, seed):
        return self.framework.random.Generator.from_seed(seed)

    def compile(self, f):
        return self.framework.function(f)

    def gradients(self, f, model, *args):
        with self.framework.GradientTape() as tape:
            value = f(model, *args)
        return tape.gradient(value, core.named_parameters(model))

    def gradient(self, f, x):
        with self.framework.GradientTape() as tape:
            tape.watch(x)
            value = f(x)
        return self.framework.convert_to_tensor(tape.gradient(value, x))


class Jax(Backend):
    def state(self, seed):
        return self.framework.random.key(seed)

    def compile(self, f):
        return self.framework.jit(f)

    def gradients(self, f, model, *args):
        return core.named_parameters(self.framework.grad(f)(model, *args))

    def gradient(self, f, x):
        return self.framework.grad(f)(x)


BACKENDS = {b.name: b for b in (Torch("torch"), TensorFlow("tensorflow"), Jax("jax"))}
