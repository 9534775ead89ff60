"""What a backend supplies to the training loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import ops
from ..inputs.batch import Batch
from ..model import Model
from ..ops import Array
from .soap import Soap
from .static import Sizes

OPTIMISERS = ("soap", "adam", "sgd")
BETAS = 0.9, 0.99


@dataclass(frozen=True)
class Settings:
    """How to take a step.

    Attributes:
        loss: Maps a random state, the model, a batch and the model's options to a scalar.
        optimiser: One of ``OPTIMISERS``, or the backend's own.
        rate: The peak learning rate of a named optimiser.
        clip: The largest norm of the gradient.
        devices: The JAX devices to use.
    """

    loss: Callable[[Any, Any, Batch, dict[str, Any]], Any]
    optimiser: Any
    rate: float
    clip: float
    devices: Any


class Stepper(ABC):
    """Holds a model and its optimiser. It is a context, for the length of a training.

    A step averages over one batch for each worker: a device, or a process.

    Attributes:
        model: The model as it is now.
        workers: The number of workers in all.
        own: The workers of this process.
        identity: What must be the same for a run to be resumed.
        compiled: Whether a step needs static sizes.
        sizes: The least of those in training, as ``valid_sizes`` are in validation.
    """

    model: Model
    workers: int = 1
    own: Sequence[int] = (0,)
    compiled = True
    sizes: Sizes | None = None
    valid_sizes: Sizes | None = None

    @abstractmethod
    def __init__(self, model: Any, settings: Settings) -> None: ...

    def _set_up(self, settings: Settings, parameters: Sequence[Array], compile: Any) -> None:
        """Does the part of the constructor that is the same on every backend."""
        self.soap = Soap(parameters, compile) if settings.optimiser == "soap" else None
        named = isinstance(settings.optimiser, str)
        self.identity = {
            "backend": type(self).__name__,
            "optimiser": settings.optimiser if named else type(settings.optimiser).__name__,
            "set of trainable parameters": [list(ops.shape(p)) for p in parameters],
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027
        pass

    def step(self, batches: Sequence[Batch], factor: float, seed: int) -> float:
        """Updates the weights at ``factor`` times the peak rate, and returns the loss.

        If the loss or the gradient is not finite, it changes nothing and returns NaN.
        """
        loss, gradients = self.gradients(batches, seed)
        if not math.isfinite(loss):
            return math.nan
        self.apply(self.soap(gradients) if self.soap else gradients, factor)
        return loss

    def state(self) -> dict[str, np.ndarray]:
        """Copies out all that the optimiser has learnt."""
        return self.soap.state() if self.soap else self.optimiser_state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Undoes :meth:`state`, or raises a ``KeyError`` if that is another optimiser's."""
        (self.soap.restore if self.soap else self.restore_optimiser)(state)

    @abstractmethod
    def gradients(self, batches: Sequence[Batch], seed: int) -> tuple[float, list[Array]]:
        """Returns the loss, NaN if the gradient is not finite, and the clipped gradients."""

    @abstractmethod
    def apply(self, gradients: list[Array], factor: float) -> None:
        """Takes a step of the framework's optimiser, at ``factor`` times the peak rate."""

    @abstractmethod
    def loss(self, batch: Batch, seed: int) -> float:
        """Computes the loss of one batch, as in evaluation."""

    @abstractmethod
    def optimiser_state(self) -> dict[str, np.ndarray]:
        """Copies out the state of the framework's optimiser."""

    @abstractmethod
    def restore_optimiser(self, state: dict[str, np.ndarray]) -> None:
        """Undoes :meth:`optimiser_state`."""

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Seeds whatever of the framework's a source of batches may draw on."""

    def agree(self, *values: float) -> Sequence[float]:
        """Returns the largest of each value over all processes, so that they act alike."""
        return values
