"""Coders as ``tf.Module`` objects."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ..module import Parameter
from ..native import Native
from ..ops import Array, dtype_name
from ..parameters import named_parameters
from . import layers as _layers  # noqa: F401
from . import primitives, special  # noqa: F401


class Module(Native, tf.Module):
    """A coder that is a ``tf.Module``, with its variables made at construction."""

    def __init__(self) -> None:
        tf.Module.__init__(self, name=type(self).__name__.lstrip("_"))

    def __setattr__(self, name: str, value: Any) -> None:
        value = self._adopt(value)
        if not self._is_part(value):
            object.__setattr__(self, name, value)  # TensorFlow would wrap a tuple.
            return
        super().__setattr__(name, value)
        layers = list(filter(_is_keras, value if isinstance(value, tuple) else [value]))
        for layer in layers:
            if not layer.built:
                raise ValueError(
                    f"The Keras layer {layer.name!r} is not built, so its weights would "
                    "never be trained. Call layer.build(input_shape) first."
                )
        if layers:  # A Keras 3 layer is no `tf.Module`, and its variables are no `tf.Variable`.
            variables = [v.value for layer in layers for v in layer.trainable_variables]
            object.__setattr__(self, f"_{name}_variables", variables)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        """The trainable variables, under the name that Keras gives them."""
        return list(self.trainable_variables)

    @classmethod
    def _create(cls, parameter: Parameter) -> tf.Variable:
        dtype = dtype_name(parameter.dtype or "float32")
        unit = tf.random.uniform(parameter.shape, -1, 1, dtype)
        return tf.Variable(parameter.bound * unit + parameter.centre, parameter.trainable)

    @classmethod
    def _stepper(cls) -> Any:
        from .stepper import TensorFlowStepper

        return TensorFlowStepper

    @classmethod
    def _default_array(cls) -> Array:
        return tf.zeros(())

    @classmethod
    def _is_part(cls, value: Any) -> bool:
        native = isinstance(value, tf.Module | tf.Variable) or _is_keras(value)
        return native or super()._is_part(value)

    def _parameters_of(self, part: Any, buffers: bool) -> Iterator[tuple[str, tf.Variable]]:
        if isinstance(part, tf.Variable):
            yield "", part
            return
        for i, variable in enumerate(part.variables):
            if buffers or any(variable is trained for trained in part.trainable_variables):
                yield str(i), variable if isinstance(variable, tf.Variable) else variable.value

    def _assign(self, path: str, value: Array) -> None:
        named_parameters(self, buffers=True)[path].assign(value)


def _is_keras(value: Any) -> bool:
    layer = hasattr(value, "built") and hasattr(value, "trainable_variables")
    return layer and not isinstance(value, Module)
