"""Linear layers and convolutions on PyTorch, each by the kernel that is fastest for its size."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import ops
from .primitives import implements

LARGE = 10_000_000
"""The number of multiplications above which oneDNN's speed makes up for its set-up."""
LARGE_IMAGE = 100_000
"""The number of values in one image above which a transposed convolution is slow to train."""


def _as_image(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Puts the channels first, in a view that keeps them last in memory."""
    if x.dim() > 3:
        return x.movedim(-1, 1), weight
    # Only arrays with two or three spatial axes can have that memory format.
    weight = weight.unsqueeze(2).contiguous(memory_format=torch.channels_last)
    return x.unsqueeze(1).permute(0, 3, 1, 2), weight


def _from_image(z: Tensor, rank: int) -> Tensor:
    return z.movedim(1, -1) if rank > 3 else z.permute(0, 2, 3, 1).squeeze(1)


def _per_axis(rank: int, value: int, unit: int) -> tuple[int, ...]:
    return (unit, value) if rank == 3 else (value,) * (rank - 2)


def _suits_winograd(x: Tensor, weight: Tensor) -> bool:
    """Tells whether the multiplications saved outweigh the passes over memory."""
    width_out, width_in, taps, *rest = weight.shape
    # For each cell, about 450 multiplications take as long as moving one channel.
    saved = width_out * width_in * math.prod(rest) * 0.75 * (taps - 1)
    pays = saved > 450 * (width_out + width_in)
    large = x.shape[1] >= 24 and x.numel() > 2_000 * width_in  # The kernel is transformed too.
    return x.is_cpu and x.dtype == torch.float32 and taps <= 5 and large and pays


@implements(ops.conv)
def _conv(x: Tensor, weight: Tensor, bias: Tensor, stride: int, groups: int) -> Tensor:
    rank, kernel = x.dim(), weight.shape[-1]
    if kernel == stride == groups == 1:
        return _linear(x, weight.flatten(1), bias)
    if rank > 3 and stride == groups == 1 and _suits_winograd(x, weight):
        return ops.conv_by_winograd(x, weight, bias)
    convolve = functional.conv3d if rank == 5 else functional.conv2d
    z = convolve(*_as_image(x, weight), bias, _per_axis(rank, stride, 1), groups=groups)
    return _from_image(z, rank)


@implements(ops.conv_transpose)
def _conv_transpose(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, groups: int, cells: ops.Cells
) -> Tensor:
    rank, trains = x.dim(), torch.is_grad_enabled() and weight.requires_grad
    if trains and x.is_cpu and rank > 3 and math.prod(x.shape[1:]) > LARGE_IMAGE:
        # oneDNN's own gradient for the weight takes up to six times as long as the result.
        return ops.conv_transpose_by_phase(x, weight, bias, stride, groups, cells)
    # oneDNN and cuDNN split by phase themselves, and skip the taps that are zero. They are
    # fastest on whole blocks of `stride` cells, so the last few are sliced off.
    spare = -weight.shape[-1] % stride
    first = weight.shape[-1] + spare - stride
    convolve: Any = functional.conv_transpose3d if rank == 5 else functional.conv_transpose2d
    geometry = _per_axis(rank, stride, 1), _per_axis(rank, first, 0), _per_axis(rank, spare, 0)
    z = _from_image(convolve(*_as_image(x, weight), bias, *geometry, groups), rank)
    if z.shape[1:-1] == tuple(stop - start for start, stop in cells):
        return z
    return ops.crop(z, tuple((start - first, stop - first) for start, stop in cells))


@implements(ops.linear)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    width_out, width_in = weight.shape
    small = x.numel() * width_out < LARGE or min(width_in, width_out) < 16
    if small or not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.enabled):
        return functional.linear(x, weight, bias)
    # A matrix product goes to MKL, which on AMD's processors has half the speed of oneDNN.
    image = x.reshape(1, 1, -1, width_in).permute(0, 3, 1, 2)
    # On one thread, torch keeps a pointwise kernel from oneDNN unless it is dilated.
    dilation = 2 if torch.get_num_threads() == 1 else 1, 1
    z = functional.conv2d(image, weight.view(width_out, width_in, 1, 1), bias, dilation=dilation)
    return z.permute(0, 2, 3, 1).reshape(*x.shape[:-1], width_out)
