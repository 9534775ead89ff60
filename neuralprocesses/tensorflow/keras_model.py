"""What makes a whole model a ``keras.Model`` too."""

import os
from typing import Any

import numpy as np
import tensorflow as tf

from ..checkpoint.files import load, save, snapshot
from ..parameters import geometry_records, set_parameters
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

    @property
    def trainable(self) -> bool:
        """Whether any variable is trained. Setting it freezes or frees them all."""
        return bool(self.trainable_variables) or not self.variables

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for variable in self.variables:
            variable._trainable = bool(value)  # TensorFlow has no public way.

    def save_own_variables(self, store: Any) -> None:
        """Puts the weights in the file that Keras writes for a model around this one."""
        for name, value in (snapshot(self) | geometry_records(self)).items():
            store[name] = value

    def load_own_variables(self, store: Any) -> None:
        """Undoes :meth:`save_own_variables`."""
        set_parameters(self, {name: np.asarray(store[name]) for name in store.keys()})  # noqa: SIM118

    def save_weights(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        """Writes the file of :func:`save`, under any name."""
        if not overwrite and os.path.exists(filepath):
            raise FileExistsError(f"{filepath} exists, and overwrite is False.")
        save(self, filepath)

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Refuses to write a file that Keras could not read."""
        raise TypeError("Keras cannot rebuild this model. Use nps.save(model, path) and nps.load.")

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
