"""A compiled training step on TensorFlow, under the model's ``tf.distribute`` strategy."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import ops
from ..inputs.batch import Batch
from ..training.static import Sizes, make_static
from ..training.stepper import BETAS, Settings, Stepper


class TensorFlowStepper(Stepper):
    """Gives each replica of the strategy its own batch."""

    def __init__(self, model: Any, settings: Settings) -> None:
        if settings.devices is not None:
            raise ValueError("devices is for JAX. On TensorFlow, build the model under a strategy.")
        self.model, self.settings, self.weights = model, settings, model.trainable_weights
        default = tf.distribute.get_strategy()
        self.strategy = getattr(self.weights[0], "distribute_strategy", None) or default
        self.workers = self.strategy.num_replicas_in_sync
        if self.workers > 1 and len(self.strategy.extended.worker_devices) < self.workers:
            raise ValueError("On TensorFlow, fit trains on the devices of one process.")
        self.own = range(self.workers)

        self.optimiser = settings.optimiser
        with self.strategy.scope():
            if settings.optimiser == "adam":
                self.optimiser = keras.optimizers.Adam(settings.rate, *BETAS, epsilon=1e-8)
            elif isinstance(settings.optimiser, str):
                self.optimiser = keras.optimizers.SGD(settings.rate)
            elif not isinstance(self.optimiser, keras.optimizers.Optimizer):
                raise TypeError(f"optimiser must be a name or from Keras, not {self.optimiser!r}.")
            if not self.optimiser.built:
                self.optimiser.build(self.weights)
            self.generator = tf.random.Generator.from_seed(0)
        if isinstance(self.optimiser.get_config()["learning_rate"], dict):
            raise ValueError("fit schedules the rate itself. Give the optimiser a constant one.")
        self._set_up(settings, self.weights, functools.partial(tf.function, autograph=False))
        self.peak = float(self.optimiser.learning_rate.numpy())
        self._gradient, self._apply, self._loss = (
            tf.function(f, autograph=False)
            for f in (self._gradient_of, self._apply_of, self._loss_of)
        )

    def __exit__(self, *error: object) -> None:
        self.optimiser.learning_rate = self.peak

    def _loss_of(self, batch: Batch, options: Any) -> Any:
        return self.settings.loss(self.generator, self.model, batch, options)

    def _gradient_of(self, batches: Any, options: Any) -> Any:
        def share(batch: Batch) -> Any:
            with tf.GradientTape() as tape:
                loss = self._loss_of(batch, options) / self.workers
            gradients = tape.gradient(loss, self.weights, unconnected_gradients="zero")
            return loss, list(map(tf.convert_to_tensor, gradients))

        own = self.strategy.experimental_distribute_values_from_function(
            lambda worker: batches[worker.replica_id_in_sync_group]
        )
        loss, gradients = self.strategy.reduce("sum", self.strategy.run(share, (own,)), axis=None)
        norm = tf.linalg.global_norm(gradients)
        shrink = tf.minimum(self.settings.clip / norm, 1)
        return loss + 0 * tf.cast(norm, loss.dtype), [shrink * gradient for gradient in gradients]

    def _apply_of(self, gradients: Any) -> None:
        # Keras adds up what the workers give it.
        self.strategy.run(
            lambda: self.optimiser.apply([g / self.workers for g in gradients], self.weights)
        )

    def _prepare(self, batches: Sequence[Batch], seed: int, least: Sizes | None) -> tuple[Any, Any]:
        self.generator.reset_from_seed(seed << 32)  # Near seeds are one stream, a little apart.
        batches, options = make_static(self.model, batches, least)
        return [Batch(*ops.map_arrays(tf.constant, tuple(batch))) for batch in batches], options

    def gradients(self, batches: Sequence[Batch], seed: int) -> tuple[float, list[Any]]:
        loss, gradients = self._gradient(*self._prepare(batches, seed, self.sizes))
        return float(loss), gradients

    def apply(self, gradients: list[Any], factor: float) -> None:
        self.optimiser.learning_rate = factor * self.peak
        self._apply(gradients)

    def loss(self, batch: Batch, seed: int) -> float:
        (batch,), options = self._prepare([batch], seed, self.valid_sizes)
        return float(self._loss(batch, options))

    def optimiser_state(self) -> dict[str, np.ndarray]:
        variables = enumerate(self.optimiser.variables)
        return {f"{type(self.optimiser).__name__}/{i}": np.array(v.numpy()) for i, v in variables}

    def restore_optimiser(self, state: dict[str, np.ndarray]) -> None:
        self.optimiser.set_weights([state[name] for name in self.optimiser_state()])
