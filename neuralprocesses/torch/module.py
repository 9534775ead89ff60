"""Coders as ``torch.nn.Module`` objects."""

import operator
from collections.abc import Iterator
from typing import Any

import torch

from .. import geometry
from ..checkpoint import reference
from ..module import Parameter, code
from ..native import Native
from ..ops import dtype_name
from ..parameters import geometry_changes
from . import layers, primitives, special  # noqa: F401
from .replay import vet


class Module(Native, torch.nn.Module):
    """A coder that is a ``torch.nn.Module``."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        vet(self)
        return torch.nn.Module.__call__(self, *args, **kwargs)  # It runs the hooks.

    def _is_hooked(self) -> bool:
        forward = self._forward_hooks or self._forward_pre_hooks
        return bool(forward or self._backward_hooks or self._backward_pre_hooks)

    def code(self, xz: Any, z: Any, x: Any) -> Any:
        hooked = self._is_hooked() and self._forward_runs_code()
        return self(xz, z, x) if hooked else code(self, xz, z, x)

    @classmethod
    def _create(cls, parameter: Parameter) -> torch.nn.Parameter:
        dtype = parameter.dtype and getattr(torch, dtype_name(parameter.dtype))
        unit = 2 * torch.rand(parameter.shape, dtype=dtype) - 1
        centre = torch.tensor(parameter.centre, dtype=unit.dtype)
        return torch.nn.Parameter(centre + parameter.bound * unit, parameter.trainable)

    @classmethod
    def _sequence(cls, items: list[Any]) -> torch.nn.Module:
        if isinstance(items[0], torch.nn.Parameter):
            return torch.nn.ParameterList(items)
        return torch.nn.ModuleList(items)

    @classmethod
    def _stepper(cls) -> Any:
        from .stepper import TorchStepper

        return TorchStepper

    @classmethod
    def _default_array(cls) -> torch.Tensor:
        return torch.zeros(())

    @classmethod
    def _is_part(cls, value: Any) -> bool:
        return isinstance(value, torch.nn.Module | torch.nn.Parameter)

    def _parameters_of(self, part: Any, buffers: bool) -> Iterator[tuple[str, torch.Tensor]]:
        if isinstance(part, torch.nn.Module):
            yield from part.named_parameters()
            yield from part.named_buffers() if buffers else ()
        else:
            yield "", part

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if (record := geometry.record(self)) is not None:
            destination[prefix + geometry.KEY] = torch.from_numpy(record)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # This is torch's own copy of the dictionary, from which it goes on to load our parts.
        own = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        if reference.recognise(self, own):
            like = [state_dict.pop(prefix + name) for name in own][-1]
            for name, value in reference.take_in(self, own).items():
                state_dict[prefix + name] = torch.as_tensor(value).to(torch.as_tensor(like))
        # The records of all parts are checked now, before any weight is overwritten.
        changes, key = geometry_changes(self, state_dict, prefix), prefix + geometry.KEY
        if key in changes:
            geometry.apply(*changes[key])
            del state_dict[key]
        elif self._geometry:
            _metadata, _strict, missing_keys, *_ = args
            missing_keys.append(key)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _assign(self, path: str, value: torch.Tensor) -> None:
        with torch.no_grad():
            operator.attrgetter(path)(self).copy_(value)
