"""How a blueprint becomes a module of one framework."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from .module import Module, Parameter
from .ops import Array


class Native(Module):
    """The base of each backend's ``Module``. It adopts whatever is assigned to it.

    The twin of a blueprint class is a class that derives from it and from the backend's
    ``Module``. A backend declares the twins of public classes, so that editors see
    them; the others are made when first needed.
    """

    _backend: ClassVar[type["Native"]]
    _twins: ClassVar[dict[type, type["Native"]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Native in cls.__bases__:
            cls._backend, cls._twins = cls, {}
        elif cls.__module__.startswith(cls._backend.__module__.rpartition(".")[0]):
            cls._twins.setdefault(cls.__bases__[0], cls)

    @classmethod
    def _create(cls, parameter: Parameter) -> Array:
        """Makes a parameter with its initial value."""
        raise NotImplementedError

    @classmethod
    def _sequence(cls, items: list[Any]) -> Any:
        """Makes a container in which the framework finds these modules or parameters."""
        return tuple(items)

    @classmethod
    def _adopt(cls, value: Any) -> Any:
        if isinstance(value, Parameter):
            return cls._create(value)
        if isinstance(value, dict) and any(map(cls._is_part, map(cls._adopt, value.values()))):
            raise TypeError("Parameters in a dict would not be found. Use a list or attributes.")
        if type(value) in (tuple, list):
            items = [cls._adopt(item) for item in value]
            return cls._sequence(items) if any(map(cls._is_part, items)) else value
        if not isinstance(value, Module) or isinstance(value, cls._backend):
            return value
        if isinstance(value, Native):
            raise TypeError(
                f"A {type(value).__name__} from {value._backend.__module__} cannot be "
                f"part of a module from {cls._backend.__module__}. Use one backend."
            )
        # A blueprint that is used twice gets one twin, so that its weights are shared.
        twins = vars(value).setdefault("_adopted", {})
        if cls._backend not in twins:
            twin = twins[cls._backend] = _blank(cls._backend, type(value))
            _, framework = type(twin).__bases__
            framework.__init__(twin)  # type: ignore[misc]
            for name, item in vars(value).items():
                if name not in ("_adopted", "_parts"):
                    setattr(twin, name, item)
        return twins[cls._backend]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, self._adopt(value))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Pickle cannot find by name a twin that was made when needed.
        if blueprint := vars(type(self)).get("_blueprint"):
            return _blank, (self._backend, blueprint), self.__getstate__()
        return super().__reduce_ex__(protocol)


def _blank(backend: type[Native], blueprint: type) -> Native:
    """Makes an empty instance of the twin of a blueprint class."""
    if blueprint not in backend._twins:
        namespace = {"_blueprint": blueprint, "__module__": blueprint.__module__}
        backend._twins[blueprint] = type(blueprint.__name__, (blueprint, backend), namespace)
    return object.__new__(backend._twins[blueprint])


def native_builder[**P, M: Native](build: Callable[P, Module], model: type[M]) -> Callable[P, M]:
    """Makes a builder return a backend's ``model`` in place of a blueprint."""

    @functools.wraps(build)
    def build_native(*args: P.args, **kwargs: P.kwargs) -> M:
        return model._adopt(build(*args, **kwargs))

    return build_native
