"""A compiled training step on JAX, on one device or sharded over several."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..inputs.batch import Batch
from ..training.static import make_static, stack
from ..training.stepper import BETAS, Settings, Stepper


class JaxStepper(Stepper):
    """Gives the workers' batches a leading axis, and shards that."""

    def __init__(self, model: Any, settings: Settings) -> None:
        if jax.process_count() > 1:
            raise ValueError("On JAX, fit trains on the devices of one process.")
        devices = list(settings.devices or jax.tree.leaves(model)[0].devices())
        self.workers, self.own = len(devices), range(len(devices))
        mesh = Mesh(np.array(devices), "workers")
        self.split, self.shared = (
            NamedSharding(mesh, PartitionSpec(*a)) for a in (["workers"], [])
        )

        optimiser = settings.optimiser
        if isinstance(optimiser, str):
            adam = optax.adam(settings.rate, *BETAS)
            optimiser = adam if optimiser == "adam" else optax.sgd(settings.rate)
        elif not isinstance(optimiser, optax.GradientTransformation):
            raise TypeError(f"optimiser must be a name or from optax, not {optimiser!r}.")
        self.model, self.moments = jax.device_put((model, optimiser.init(model)), self.shared)

        def loss(model: Any, batch: Batch, seed: int, options: Any) -> Any:
            return settings.loss(jax.random.key(seed), model, batch, dict(options))

        def gradients(model: Any, *task: Any) -> Any:
            value, gradient = jax.value_and_grad(loss)(model, *task)
            with jax.numpy_dtype_promotion("standard"):
                norm = optax.global_norm(gradient)
                shrink = jnp.minimum(1, settings.clip / norm)
                return value + 0 * norm, [
                    g * shrink.astype(g.dtype) for g in jax.tree.leaves(gradient)
                ]

        def update(model: Any, state: Any, gradients: Any, factor: float) -> Any:
            with jax.numpy_dtype_promotion("standard"):
                gradient = jax.tree.unflatten(jax.tree.structure(model), gradients)
                change, state = optimiser.update(gradient, state, model)
                return optax.apply_updates(model, jax.tree.map(lambda c: factor * c, change)), state

        compile = functools.partial(jax.jit, out_shardings=self.shared)
        self._loss, self._gradients = (compile(f, static_argnums=3) for f in (loss, gradients))
        self._update = compile(update)
        self._set_up(settings, jax.tree.leaves(self.model), compile)

    def _static(self, batches: Sequence[Batch], sizes: Any) -> tuple[list[Batch], dict[str, Any]]:
        return make_static(self.model, batches, sizes, narrow=not jax.config.read("jax_enable_x64"))

    def gradients(self, batches: Sequence[Batch], seed: int) -> tuple[float, list[Any]]:
        batches, options = self._static(batches, self.sizes)
        batch = batches[0] if self.workers == 1 else jax.device_put(stack(batches), self.split)
        loss, gradients = self._gradients(self.model, batch, seed, tuple(options.items()))
        return float(loss), gradients

    def apply(self, gradients: list[Any], factor: float) -> None:
        self.model, self.moments = self._update(self.model, self.moments, gradients, factor)

    def loss(self, batch: Batch, seed: int) -> float:
        (batch,), options = self._static([batch], self.valid_sizes)
        return float(self._loss(self.model, batch, seed, tuple(options.items())))

    def optimiser_state(self) -> dict[str, np.ndarray]:
        leaves = jax.tree.leaves_with_path(self.moments)
        return {jax.tree_util.keystr(path): np.array(leaf) for path, leaf in leaves}

    def restore_optimiser(self, state: dict[str, np.ndarray]) -> None:
        if state.keys() != self.optimiser_state().keys():
            raise KeyError(state)
        restored = jax.tree.map_with_path(
            lambda at, _: state[jax.tree_util.keystr(at)], self.moments
        )
        self.moments = jax.device_put(restored, self.shared)
