"""Linear layers and convolutions on PyTorch, each by the kernel that is fastest for its size."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .. import ops
from .primitives import implements

LARGE = 10_000_000
"""The number of multiplications above which oneDNN's speed makes up for its set-up."""


@functools.cache
def _keep_heap() -> None:
    """Keeps the memory of one step for the next, where the allocator is glibc's.

    It returns freed memory to the system beyond twice the largest block that it has seen
    freed, up to 32 MiB (see ``M_MMAP_THRESHOLD`` in mallopt(3)). A small network would
    then spend a tenth of each step faulting the same pages in again. This block is never
    touched, so it costs nothing.
    """
    np.empty(30 << 20, np.uint8)


def _channels_first(convolve: Callable[..., Tensor], x: Tensor, weight: Tensor) -> Tensor:
    """Runs a convolution on a view of ``x`` that keeps channels last in memory."""
    _keep_heap()
    if x.dim() > 3:
        return convolve(x.movedim(-1, 1), weight).movedim(1, -1)
    # Only arrays with two or three spatial axes can have that memory format.
    weight = weight.unsqueeze(2).contiguous(memory_format=torch.channels_last)
    return convolve(x.unsqueeze(1).permute(0, 3, 1, 2), weight).permute(0, 2, 3, 1).squeeze(1)


def _per_axis(x: Tensor, value: int, unit: int) -> tuple[int, ...]:
    return (unit, value) if x.dim() == 3 else (value,) * (x.dim() - 2)


@implements(ops.conv)
def _conv(x: Tensor, weight: Tensor, bias: Tensor, stride: int, groups: int) -> Tensor:
    if weight.shape[-1] == stride == groups == 1 and len(weight) < 16:
        return functional.linear(x, weight.flatten(1), bias)
    convolve = functional.conv3d if x.dim() == 5 else functional.conv2d
    strides = _per_axis(x, stride, 1)
    return _channels_first(
        lambda x, weight: convolve(x, weight, bias, strides, groups=groups), x, weight
    )


@implements(ops.conv_transpose)
def _conv_transpose(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, groups: int, cells: ops.Cells
) -> Tensor:
    trains = torch.is_grad_enabled() and weight.requires_grad
    if trains and x.is_cpu and x.dim() > 3 and x[0].numel() > 100_000:
        # oneDNN's own gradient for the weight takes up to six times as long as the result.
        return ops.conv_transpose_by_phase(x, weight, bias, stride, groups, cells)
    # oneDNN and cuDNN split by phase themselves, and skip the taps that are zero.
    convolve: Any = functional.conv_transpose3d if x.dim() == 5 else functional.conv_transpose2d
    # They are fastest on whole blocks of `stride` cells, so the last few are sliced off.
    spare = -weight.shape[-1] % stride
    first = weight.shape[-1] + spare - stride
    geometry = [_per_axis(x, *pair) for pair in ((stride, 1), (first, 0), (spare, 0))]
    z = _channels_first(lambda x, weight: convolve(x, weight, bias, *geometry, groups), x, weight)
    if z.shape[1:-1] == tuple(stop - start for start, stop in cells):
        return z
    return z[(slice(None), *(slice(start - first, stop - first) for start, stop in cells))]


@implements(ops.linear)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    width_out, width_in = weight.shape
    small = x.numel() * width_out < LARGE or min(width_in, width_out) < 16
    if small or not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.enabled):
        return functional.linear(x, weight, bias)
    # A matrix product goes to MKL, which on AMD's processors has half the speed of oneDNN.
    _keep_heap()
    image = x.reshape(1, 1, -1, width_in).permute(0, 3, 1, 2)
    z = functional.conv2d(image, weight.view(width_out, width_in, 1, 1), bias)
    return z.permute(0, 2, 3, 1).reshape(*x.shape[:-1], width_out)
