"""Layers that are written once, with no framework in them."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from plum import Dispatcher

from . import ops
from .ops import Array


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter that does not exist yet. A backend's module turns it into an array.

    Args:
        shape: Shape of the array.
        bound: Entries start uniformly distributed on ``centre +- bound``.
        centre: Mean of the initial entries: a number, or a NumPy array.
        dtype: Data type of any framework. By default the backend's own default.
        trainable: If not, it is only saved with the others. JAX has no such mark, so use it
            through ``ops.stop_gradient``.
    """

    shape: tuple[int, ...]
    bound: float = 0.0
    centre: Any = 0.0
    dtype: Any = None
    trainable: bool = True


@Dispatcher().abstract
def code(coder: Any, xz: Any, z: Any, x: Any) -> Any:
    """Applies a coder to an encoding ``z`` at inputs ``xz``, for outputs wanted at ``x``.

    Add a method with ``@code.dispatch``, annotated with the class of your coder. Without
    one, a coder is called on ``z`` and the inputs stay as they are.

    Args:
        coder: The coder.
        xz: Scattered points ``(*b, dim_x, n)``, a grid, or ``None`` for a global encoding.
        z: An array ``(*b, c, *n)``, which is :class:`Masked` where points may be missing.
            Lists of ``xz`` and ``z`` are several encodings, and the coder gets each in turn.
        x: Where the output is wanted: the targets, or the grid of a :class:`FunctionalCoder`.

    Returns:
        The new ``xz`` and ``z``.
    """


NOT_PLAIN = {"plain": False}


def as_plain(value: Any) -> Any:
    """Converts numbers, text and sequences of them for JSON, and all else to ``NOT_PLAIN``."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, tuple | list | range):
        items = list(map(as_plain, value))
        return NOT_PLAIN if NOT_PLAIN in items else items
    return value if value is None or isinstance(value, str | int | float) else NOT_PLAIN


def _recording(init: Callable[..., None]) -> Callable[..., None]:
    """Makes a constructor note its arguments. That of a subclass ends last, and so prevails."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def record(self: "Module", *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        given = {k: as_plain(v) for k, v in bound.arguments.items() if k not in ("self", "dtype")}
        vars(self)["_arguments"] = json.dumps(given)

    return record


class Module:
    """A layer or coder for every backend.

    A subclass assigns :class:`Parameter` objects and other modules to attributes, and
    defines ``forward`` or a method of :func:`code`. It is a blueprint until it becomes
    part of a backend's module, which makes it a native module with real parameters.

    Attributes:
        pointwise: Whether the output at a point depends only on the input there.
            Saying so lets a convolutional network ahead of it skip unwanted cells.
    """

    pointwise: ClassVar[bool] = False
    _shown: ClassVar[tuple[str, ...] | None] = None  # For `repr`; by default, all.
    _parts: tuple[str, ...] = ()  # The attributes that hold modules or parameters.

    @property
    def _geometry(self) -> tuple[str, ...]:
        """The attributes that must be as in training, though no weight's shape shows them."""
        return ()

    _left_open: tuple[str, ...] = ()  # Those of them that follow the weights that are loaded.
    _arguments = "{}"  # Those of the constructor as JSON, for saving.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__init__" in vars(cls) and cls.__module__.startswith("neuralprocesses."):
            cls.__init__ = _recording(cls.__init__)  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(p, Parameter) for _, p in iterate_parameters(self)):
            raise TypeError(
                f"This {type(self).__name__} belongs to no backend, so it has no weights "
                "yet. Build it from neuralprocesses.torch, .tensorflow or .jax, or put "
                "it in a Chain or Model from there."
            )
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Maps an array. A coder that needs the inputs too takes ``xz, z, x`` instead."""
        if len(args) == 3:
            return code(self, *args, **kwargs)
        raise TypeError(
            f"{type(self).__name__} cannot be called on an array alone. "
            "Use code(coder, xz, z, x), or put it in a Model."
        )

    def code(self, xz: Any, z: Any, x: Any) -> Any:
        """Runs :func:`code` with the framework's hooks, as a coder does for those in it."""
        return code(self, xz, z, x)

    def _forward_runs_code(self) -> bool:
        return type(self).forward is Module.forward

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name not in self._parts and self._is_part(value):
            vars(self)["_parts"] = (*self._parts, name)

    @classmethod
    def _is_part(cls, value: Any) -> bool:
        if isinstance(value, tuple | list):
            return any(cls._is_part(item) for item in value)
        return isinstance(value, Module | Parameter)

    def _parameters_of(self, part: Any, buffers: bool) -> Iterator[tuple[str, Array]]:
        """Lists the parameters in a part that is no module of ours, with their paths."""
        yield "", part

    def _assign(self, path: str, value: Array) -> None:
        """Overwrites the parameter at a path."""
        raise TypeError(f"This {type(self).__name__} belongs to no backend.")

    @classmethod
    def _stepper(cls) -> Any:
        """Returns the class that takes training steps, whose imports only ``fit`` needs."""
        raise TypeError(f"This {cls.__name__} belongs to no backend.")

    @classmethod
    def _default_array(cls) -> Array:
        """Makes an array with the type and device of a model that has no parameters."""
        raise TypeError(f"This {cls.__name__} belongs to no backend.")

    def __repr__(self) -> str:
        return _describe(self)


class Apply(Module):
    """Makes a link of a function or of a framework's own layer.

    On a lattice, it is taken to act on each cell alone.

    Args:
        f: Maps ``(*b, c, *n)`` to ``(*b, c', *n)``.
    """

    pointwise = True

    def __init__(self, f: Any) -> None:
        super().__init__()
        if isinstance(f, type) or not callable(f):
            raise TypeError(f"A link must be a coder, a layer or a function, not {f!r}.")
        self.f = f

    def forward(self, z: Array) -> Array:
        # The array may be needed again, as by a skip connection or a posterior.
        return self.f(ops.copy(z) if getattr(self.f, "inplace", False) else z)


def as_module(link: Any) -> Module:
    """Wraps anything that is not one of our modules, so that its weights are found."""
    return link if isinstance(link, Module) else Apply(link)


def parts_of(value: Any) -> list[Any] | None:
    """Lists a sequence of parts, which may be a backend's own container."""
    if isinstance(value, tuple | list) or type(value).__name__ == "ModuleList":
        return list(value)
    return None


def _named_parts(module: Module) -> Iterator[tuple[str, Any]]:
    for name in module._parts:
        part = getattr(module, name, None)
        if (items := parts_of(part)) is not None:
            yield from ((f"{name}.{i}", item) for i, item in enumerate(items))
        elif part is not None:
            yield name, part


def walk(module: Module, skip: type | tuple[type, ...] = ()) -> list[Module]:
    """Lists a module and all modules in it, without looking inside those of ``skip``."""
    modules = [module]
    for parent in modules:
        if parent._parts and not isinstance(parent, skip):
            modules += [part for _, part in _named_parts(parent) if isinstance(part, Module)]
    return modules


def named_modules(module: Module, prefix: str = "") -> Iterator[tuple[str, Module]]:
    """Lists a module and all modules in it, each with the start of its parameters' names."""
    yield prefix, module
    for name, part in _named_parts(module):
        if isinstance(part, Module):
            yield from named_modules(part, f"{prefix}{name}.")


def iterate_parameters(module: Module, buffers: bool = False) -> Iterator[tuple[str, Array]]:
    """Lists the parameters with their paths, a shared one each time that it occurs."""
    for name, part in _named_parts(module):
        inside = iterate_parameters if isinstance(part, Module) else module._parameters_of
        for path, p in inside(part, buffers):
            yield f"{name}.{path}" if path else name, p


def unwrap(model: Any) -> Any:
    """Returns the module inside a wrapper such as ``DistributedDataParallel``."""
    while not isinstance(model, Module):
        if not hasattr(model, "module"):
            raise TypeError(f"Expected a model, but got a {type(model).__name__}.")
        model = model.module
    return model


def _describe(value: Any) -> str:
    if isinstance(value, Apply):
        return getattr(value.f, "__name__", None) or repr(value.f)
    if not isinstance(value, Module):
        return f"{value:.4g}" if isinstance(value, float) else repr(value)
    names = value._shown
    if names is None:
        public = [n for n in vars(value) if n[0] != "_" and n != "training"]
        names = tuple(dict.fromkeys([*value._parts, *public]))
    arguments: list[str] = []
    nested = False
    for name in names:
        item = getattr(value, name)
        if name in value._parts and (items := parts_of(item)) is not None:
            arguments += map(_describe, items)
            nested = True
        elif isinstance(item, Module) or not (item is None or hasattr(item, "shape")):
            arguments.append(f"{name}={_describe(item)}")
            nested = nested or isinstance(item, Module)
    if not nested:
        return f"{type(value).__name__}({', '.join(arguments)})"
    lines = "".join(f"\n{argument}," for argument in arguments).replace("\n", "\n    ")
    return f"{type(value).__name__}({lines}\n)"
