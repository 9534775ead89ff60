"""A loop whose body is recorded once and then replayed, without the Python around it.

A step of autoregression is a few hundred small operations, and deciding on them takes longer
than running them. ``torch.compile`` would take far longer than the whole loop.
"""

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .. import ops
from ..module import Apply

SHORT = 8
"""The number of steps below which recording does not pay."""
LAYOUT = frozenset({"__get__", "__len__", "dim", "size", "numel", "is_contiguous", "stride"})
"""Functions that tell Python nothing about the values in a tensor."""
FRESH = ("rand", "new_", "zeros", "ones", "full", "empty", "clone")
"""How the names of functions start whose result is random, or may be written to."""
SELECTING = ("nonzero", "argwhere", "unique", "masked_select", "bincount", "repeat_interleave")

_recorder: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)


class Slot(int):
    """The place of a tensor in the table of a replay."""


class Step(NamedTuple):
    """A call, with a :class:`Slot` for each tensor in it that varies."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any
    results: Any


class Recorder(TorchFunctionMode):
    """Notes the calls that depend on some tensors. The results of all others are constants.

    Attributes:
        faithful: False once it is plain that a replay would not do what the code does.
    """

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.size, self.faithful = 0, True
        self.slots: dict[int, tuple[weakref.ref[Tensor], Slot]] = {}
        self.steps: list[Step] = []
        self._allot(tuple(inputs))

    def _allot(self, result: Any) -> Any:
        if isinstance(result, tuple | list):
            return tuple(map(self._allot, result))
        self.size += 1
        if isinstance(result, Tensor):
            self.slots[id(result)] = weakref.ref(result), Slot(self.size - 1)
        elif result is not None:  # Python has seen a value, and may act on it.
            self.faithful = False
        return self.size - 1

    def slot(self, tensor: Tensor) -> Slot | None:
        """Returns the slot of a tensor that varies."""
        entry = self.slots.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def mark(self, value: Any, found: list[Slot]) -> Any:
        """Puts slots in the place of the tensors that vary, and lists them."""
        if isinstance(value, Tensor) and (slot := self.slot(value)) is not None:
            found.append(slot)
            return slot
        if type(value) in (tuple, list):
            return type(value)(self.mark(item, found) for item in value)
        return value

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = f(*args, **(kwargs or {})), f.__name__
        if name in LAYOUT and not isinstance(result, Tensor):
            return result
        found: list[Slot] = []
        marked = self.mark(args, found), {k: self.mark(v, found) for k, v in (kwargs or {}).items()}
        if found and _sizes_by_value(name, args):
            self.faithful = False
        if found or name.startswith(FRESH):
            self.steps.append(Step(f, *marked, self._allot(result)))
        return result

    def compile(self, count: int, outputs: list[Tensor]) -> Callable[..., list[Tensor]]:
        """Writes the calls out as a function, from the ``count`` inputs to the outputs."""
        constants: dict[str, Any] = {}
        last_use: dict[int, int] = {}

        def source(value: Any) -> str:
            if isinstance(value, Slot):
                last_use[value] = len(lines)
                return f"t{value:d}"
            if type(value) in (tuple, list):
                return f"({''.join(f'{source(item)}, ' for item in value)})"
            constants[name := f"c{len(constants)}"] = value
            return name

        def target(results: Any) -> str:
            if isinstance(results, tuple):
                return f"({''.join(f'{target(item)}, ' for item in results)})"
            return f"t{results}"

        lines = [f"def replay{target(tuple(range(count)))}:"]
        for f, args, kwargs, results in self.steps:
            given = [*map(source, args), *(f"{k}={source(v)}" for k, v in kwargs.items())]
            lines.append(f" {target(results)} = {source(f)}({', '.join(given)})")
        lines.append(f" return {source(self.mark(outputs, []))}")
        for slot, line in last_use.items():
            lines[line] += f"; del t{slot:d}"
        exec("\n".join(lines), constants)
        return constants["replay"]


def _sizes_by_value(name: str, args: Sequence[Any]) -> bool:
    """Tells whether the shape of a result depends on values, which Python could then act on."""
    if name == "__getitem__":
        index = args[1] if isinstance(args[1], tuple) else args[1:]
        return any(isinstance(i, Tensor) and i.dtype == torch.bool for i in index)
    return name.startswith(SELECTING) or (name == "where" and len(args) == 1)


def varies(array: Tensor) -> bool:
    """Tells whether a tensor will be another in the next step of a loop that is being recorded."""
    return (recorder := _recorder.get()) is not None and recorder.slot(array) is not None


def vet(module: torch.nn.Module) -> None:
    """Makes a loop that is being recorded run its Python in every step, if a module needs that.

    A hook does, and so may a function or a layer that is not torch's own.
    """
    if (recorder := _recorder.get()) is None:
        return
    parts = list(module.modules()) if isinstance(module, Apply) else [module]
    if isinstance(module, Apply):
        origins = [getattr(f, "__module__", None) or "" for f in (module.f, *parts)]
        recorder.faithful &= all(o.startswith(("torch", "neuralprocesses")) for o in origins)
    recorder.faithful &= not any(m._forward_hooks or m._forward_pre_hooks for m in parts)


def loop(like: Tensor, count: int, body: Any, state: torch.Generator | None, carry: Any) -> Any:
    """Carries out :func:`ops.loop`."""

    def step(i: Any, *arrays: Tensor) -> list[Tensor]:
        own = iter(arrays)
        return ops.list_arrays(body(i, state, ops.map_arrays(lambda _: next(own), carry))[1])

    arrays, first, run = ops.list_arrays(carry), 0, step
    counter = torch.arange(count, dtype=torch.int32, device=like.device)
    if count >= SHORT and not (torch.is_grad_enabled() or like.is_meta or _recorder.get()):
        inputs = [array.detach() for array in (counter[0], *arrays)]
        token = _recorder.set(recorder := Recorder(inputs))
        try:
            with recorder:
                arrays, first = step(*inputs), 1
        finally:
            _recorder.reset(token)
        if recorder.faithful:
            # A coder may compute where no recorder sees it. Then the two disagree.
            replay = recorder.compile(len(inputs), arrays)
            replayed = _aside(like, state, lambda: replay(counter[1], *arrays))
            arrays, first = step(counter[1], *arrays), 2
            run = replay if _agree(replayed, arrays) else step
    for i in counter[first:]:
        arrays = run(i, *arrays)
    results = iter(arrays)
    return state, ops.map_arrays(lambda _: next(results), carry)


def _aside(like: Tensor, state: torch.Generator | None, f: Callable[[], Any]) -> Any:
    """Calls a function, and takes back the random numbers that it drew."""
    before = None if state is None else state.get_state()
    devices = [] if like.is_cpu else [like.device]
    with torch.random.fork_rng(devices, device_type=like.device.type):
        result = f()
    if state and before is not None:
        state.set_state(before)
    return result


def _agree(these: Sequence[Tensor], those: Sequence[Tensor]) -> bool:
    pairs = list(zip(these, those, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return False
    return bool(torch.stack([torch.isclose(a, b, 1e-5, 1e-7).all() for a, b in pairs]).all())
