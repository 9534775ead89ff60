"""Coders as pytrees."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from .. import ops
from ..module import Parameter, walk
from ..native import Native
from ..networks.convnet import ConvNet
from ..networks.unet import UNet
from ..ops import Array, dtype_name
from . import layers, linalg, special  # noqa: F401
from .primitives import next_global_key


class Module(Native):
    """A coder that is a pytree, with its parameters as the leaves."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        jax.tree_util.register_pytree_with_keys(cls, cls._flatten, cls._unflatten)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Outside `jax.jit`, each of a network's many operations would be compiled alone.
        if isinstance(self, UNet | ConvNet):
            return _run_network(ops.matrix_dtype.get(), self, *args, **kwargs)
        return self.forward(*args, **kwargs)

    def _flatten(self) -> tuple[list[tuple[Any, Any]], Any]:
        children = [(jax.tree_util.GetAttrKey(n), vars(self)[n]) for n in self._parts]
        static = sorted(item for item in vars(self).items() if item[0] not in self._parts)
        return children, tuple(static)

    @classmethod
    def _unflatten(cls, static: Any, children: Any) -> Self:
        module = object.__new__(cls)
        vars(module).update(static)
        vars(module).update(zip(module._parts, children, strict=True))
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        # Whatever is not a leaf must be hashable.
        if isinstance(value, np.ndarray):
            raise TypeError(
                f"{type(self).__name__}.{name} is a NumPy array, which a pytree cannot hold as a "
                "constant. Keep it as a tuple, or make it a Parameter."
            )
        super().__setattr__(name, tuple(value) if isinstance(value, list) else value)
        if name not in self._parts:
            return
        modules = [m for m in walk(self) if m is not self and jax.tree.leaves(m)]
        if len(set(map(id, modules))) < len(modules):
            raise ValueError(
                f"{type(self).__name__}.{name} holds a module with parameters that is "
                "used twice. In a pytree the two would be trained apart. Hold it once: "
                "a coder that is given several encodings is applied to each."
            )

    @classmethod
    def _create(cls, parameter: Parameter) -> Array:
        # Drawing with JAX would compile a program for every shape.
        rng = np.random.default_rng(np.asarray(jax.random.key_data(next_global_key())))
        value = parameter.centre + parameter.bound * rng.uniform(-1, 1, parameter.shape)
        dtype = dtype_name(parameter.dtype or "float32")
        if jax.dtypes.canonicalize_dtype(dtype).name != dtype:
            raise ValueError(f'dtype={dtype} needs jax.config.update("jax_enable_x64", True).')
        return jax.device_put(np.asarray(value, dtype))

    @classmethod
    def _stepper(cls) -> Any:
        from .stepper import JaxStepper

        return JaxStepper

    @classmethod
    def _default_array(cls) -> Array:
        return jnp.zeros((), "float32")

    @classmethod
    def _is_part(cls, value: Any) -> bool:
        nodes = jax.tree.leaves(value, is_leaf=lambda node: isinstance(node, Module))
        return any(isinstance(node, Module | jax.Array) for node in nodes)

    def _parameters_of(self, part: Any, buffers: bool) -> Iterator[tuple[str, Array]]:
        for path, leaf in jax.tree.leaves_with_path(part):
            if hasattr(leaf, "shape"):
                yield _name(path), leaf

    def _assign(self, path: str, value: Array) -> None:
        name, _, rest = path.partition(".")
        part = vars(self)[name]
        if isinstance(part, tuple) and isinstance(part[0], Module):
            index, _, rest = rest.partition(".")
            part = part[int(index)]
        if isinstance(part, Module):
            part._assign(rest, value)
        else:
            vars(self)[name] = jax.tree.map_with_path(
                lambda at, leaf: value if _name(at) == rest else leaf, part
            )


@functools.partial(jax.jit, static_argnames=("precision", "wanted"))
def _run_network(
    precision: str | None, network: Module, z: Any, wanted: Any = None, near: Any = None
) -> Any:
    with ops.precision(precision):
        return network.forward(z, wanted, near)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
