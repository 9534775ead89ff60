"""Dataclasses of arrays that can pass in and out of compiled functions."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from .arrays import concat
from .primitives import Array

STATIC = {"static": True}
"""Metadata for a field of a :class:`Structure` that is hashable and holds no array."""
SHARED = {"shared": True}
"""Metadata for a field whose arrays have no batch axes. :func:`map_arrays` leaves them alone."""


class Structure:
    """The base of a dataclass that JAX takes as a pytree and TensorFlow as a nest."""

    _kinds: ClassVar[list[type["Structure"]]] = []
    _registrars: ClassVar[list[Callable[[type["Structure"]], None]]] = []

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Structure._kinds.append(cls)
        for register in Structure._registrars:
            register(cls)

    def split(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Returns the static part, and the arrays and structures inside."""
        names, static = _field_names(self.__class__)  # type: ignore[arg-type]
        values = vars(self)
        return (names, tuple((n, values[n]) for n in static)), tuple(values[n] for n in names)

    @classmethod
    def join(cls, static: tuple[Any, ...], children: tuple[Any, ...]) -> Self:
        """Undoes :meth:`split`, without checks: a framework may put anything in."""
        new = object.__new__(cls)
        vars(new).update(zip(static[0], children, strict=True), **dict(static[1]))
        return new

    __tf_flatten__ = split
    __tf_unflatten__ = join


@functools.cache
def _field_names(kind: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Lists the fields that may hold arrays, and the static ones."""
    fields = dataclasses.fields(kind)
    static = tuple(field.name for field in fields if field.metadata.get("static"))
    return tuple(field.name for field in fields if field.name not in static), static


@functools.cache
def _shared_names(kind: Any) -> frozenset[str]:
    return frozenset(f.name for f in dataclasses.fields(kind) if f.metadata.get("shared"))


def register_structures(register: Callable[[type[Structure]], None]) -> None:
    """Calls ``register`` for every kind of structure, now and as more are defined."""
    Structure._registrars.append(register)
    for kind in Structure._kinds:
        register(kind)


def map_arrays(f: Callable[[Array], Array], value: Any) -> Any:
    """Applies ``f`` to every array in nested structures, lists and tuples."""
    if isinstance(value, Structure):
        static, children = value.split()
        shared = _shared_names(value.__class__)  # type: ignore[arg-type]
        pairs = zip(static[0], children, strict=True)
        return value.join(static, tuple(c if n in shared else map_arrays(f, c) for n, c in pairs))
    if isinstance(value, list | tuple):
        return type(value)(map_arrays(f, item) for item in value)
    return None if value is None else f(value)


def list_arrays(value: Any) -> list[Array]:
    """Lists the arrays in the order in which :func:`map_arrays` visits them."""
    arrays: list[Array] = []
    map_arrays(arrays.append, value)
    return arrays


def join_arrays(values: Sequence[Any]) -> Any:
    """Joins like structures, or arrays, on the first axis of each array."""
    columns = map(list_arrays, values)
    joined = (concat(arrays, axis=0) for arrays in zip(*columns, strict=True))
    return map_arrays(lambda _: next(joined), values[0])
