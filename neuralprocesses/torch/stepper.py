"""A training step on PyTorch, in one process or under ``torchrun``."""

import contextlib
import math
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from .. import ops
from ..inputs.batch import Batch
from ..module import unwrap
from ..training.stepper import BETAS, Settings, Stepper


class _Descent:
    """Plain gradient descent. Making any of ``torch.optim`` imports a compiler, for a second."""

    def __init__(self, parameters: list[torch.nn.Parameter], rate: float) -> None:
        self.parameters, self.param_groups = parameters, [{"lr": rate}]

    @torch.no_grad()
    def step(self) -> None:
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.sub_(parameter.grad, alpha=self.param_groups[0]["lr"])

    def state_dict(self) -> dict[str, Any]:
        return {"state": {}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class TorchStepper(Stepper):
    """Runs eagerly, and so needs no static shapes."""

    compiled = False

    def __init__(self, model: Any, settings: Settings) -> None:
        if settings.devices is not None:
            raise ValueError("devices is for JAX. On torch, start the program with torchrun.")
        self.model, self.wrapped, self.settings = unwrap(model), model, settings
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.optimiser = settings.optimiser
        if settings.optimiser == "adam":
            self.optimiser = torch.optim.Adam(self.parameters, settings.rate, BETAS, fused=True)
        elif isinstance(settings.optimiser, str):
            self.optimiser = _Descent(self.parameters, settings.rate)
        elif not isinstance(self.optimiser, torch.optim.Optimizer):
            raise TypeError(
                f"optimiser must be a name or from torch.optim, not {self.optimiser!r}."
            )
        self._set_up(settings, self.parameters, torch.no_grad())
        self.peaks = [group["lr"] for group in self.optimiser.param_groups]

    def __enter__(self) -> Self:
        device = self.parameters[0].device
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            self.workers, self.own = distributed.get_world_size(), [distributed.get_rank()]
            if self.wrapped is self.model:
                self.wrapped = DistributedDataParallel(self.model)
        # Each step is seeded, so that dropout and loaders resume too. The user's seed comes back.
        self.undo = contextlib.ExitStack()
        self.undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        self.undo.callback(self.wrapped.train, self.wrapped.training)
        self.undo.callback(self._set_rates, 1)
        self.wrapped.train()
        return self

    def __exit__(self, *error: object) -> None:
        self.undo.close()

    def _set_rates(self, factor: float) -> None:
        for group, peak in zip(self.optimiser.param_groups, self.peaks, strict=True):
            group["lr"] = factor * peak

    def reseed(self, seed: int) -> None:
        if self.parameters[0].is_cpu:  # `torch.manual_seed` would visit every kind of device.
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)

    def agree(self, *values: float) -> Sequence[float]:
        return self._reduce(values, distributed.ReduceOp.MAX)

    def _reduce(self, values: Sequence[float], how: Any) -> Sequence[float]:
        if self.workers == 1:
            return values
        shared = torch.tensor(values, dtype=torch.float64, device=self.parameters[0].device)
        distributed.all_reduce(shared, how)
        return shared.tolist()

    def gradients(self, batches: Sequence[Batch], seed: int) -> tuple[float, list[torch.Tensor]]:
        self.reseed(seed + self.own[0])
        for parameter in self.parameters:
            parameter.grad = None
        buffers = [(buffer, buffer.clone()) for buffer in self.wrapped.buffers()]
        loss = self.settings.loss(None, self.wrapped, batches[0], {})
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        (total,) = self._reduce([(loss + 0 * norm).item()], distributed.ReduceOp.SUM)
        if not math.isfinite(total):
            for buffer, before in buffers:
                buffer.copy_(before)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        return total / self.workers, gradients

    def apply(self, gradients: list[torch.Tensor], factor: float) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = None if parameter.grad is None else gradient
        self._set_rates(factor)
        self.optimiser.step()

    def loss(self, batch: Batch, seed: int) -> float:
        self.reseed(seed)
        with torch.no_grad():
            self.wrapped.eval()
            try:
                return self.settings.loss(None, self.model, batch, {}).item()
            finally:
                self.wrapped.train()

    def optimiser_state(self) -> dict[str, np.ndarray]:
        return {
            f"{type(self.optimiser).__name__}/{index}/{name}": ops.to_numpy(torch.as_tensor(value))
            for index, state in self.optimiser.state_dict()["state"].items()
            for name, value in state.items()
            if value is not None
        }

    def restore_optimiser(self, state: dict[str, np.ndarray]) -> None:
        nested: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in state.items():
            kind, index, name = key.split("/")
            if kind != type(self.optimiser).__name__:
                raise KeyError(kind)
            nested.setdefault(int(index), {})[name] = torch.tensor(value)
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": nested})
