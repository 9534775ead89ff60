"""What makes a whole model a ``keras.Model`` too."""

import os
from typing import Any

import tensorflow as tf

from ..checkpoint.files import load, save
from .module import Module


class KerasModel(Module, tf.keras.Model):
    """A module that Keras takes for a model, and so finds the weights of inside another.

    It is called, tracked and saved as our other modules are.
    """

    name = ""  # Keras assigns it, and `tf.Module` would not let it.

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(cls)  # Keras would keep the arguments, and so the parts, twice.

    def __init__(self) -> None:
        tf.keras.Model.__init__(self)
        Module.__init__(self)
        self.built = True
        self._of_keras = frozenset(vars(self))

    @property
    def weights(self) -> list[tf.Variable]:
        """All variables."""
        return list(self.variables)

    def save_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Writes the file of :func:`save`, under any name."""
        save(self, filepath)

    def load_weights(self, filepath: str | os.PathLike[str]) -> None:
        """Reads a file from :meth:`save_weights`, or from :func:`save` on any backend."""
        load(filepath, self)

    __reduce__ = object.__reduce__  # Keras would pickle through its own format.

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._of_keras}

    def __setstate__(self, state: dict[str, Any]) -> None:
        KerasModel.__init__(self)
        for name, value in state.items():
            object.__setattr__(self, name, value)
