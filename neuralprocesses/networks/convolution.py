"""One convolution, with pooling or resizing folded into its kernel.

Average pooling after a convolution is a strided convolution, and resizing before one is
a transposed convolution, each with the kernel smeared by a fixed filter. The results
are equal, but no intermediate array at the fine resolution is ever computed.
"""

import functools
import math
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array
from .field import Field, GridModule
from .linear import initial_weights
from .window import Box, Stencil, Window, reads

DOWNSAMPLING = ("strided", "pool")
UPSAMPLING = ("transposed", "nearest", "linear")


def _filter(resample: str, stride: int) -> np.ndarray:
    """Returns the taps of the fixed filter. Those beyond ``stride`` lie on both sides."""
    if resample == "linear":
        offsets = np.arange(-(stride // 2), stride + stride // 2)
        return 1 - np.abs((offsets + 0.5) / stride - 0.5)
    if resample in ("pool", "nearest"):
        return np.full(stride, 1 / stride if resample == "pool" else 1.0)
    return np.ones(1)


@functools.cache
def _smearing(resample: str, stride: int, kernel: int, dim: int) -> np.ndarray:
    """Returns the matrix ``(phases, *taps, kernel ** dim)`` that smears a flat kernel.

    A resizing layer gets a kernel for each phase of its output. A pooling layer has one phase.
    """
    up = resample in UPSAMPLING
    taps = np.eye(kernel)[::-1] if up else np.eye(kernel)
    line = np.stack([np.convolve(tap, _filter(resample, stride)) for tap in taps], axis=-1)
    if up:
        line = np.pad(line, [(0, -len(line) % stride), (0, 0)]).reshape(-1, stride, kernel)
    line = line[::-1].swapaxes(0, 1) if up else line[None]
    matrix = functools.reduce(np.kron, [line] * dim)
    return matrix.reshape(len(matrix), *[line.shape[1]] * dim, -1)


def _stencil(resample: str, stride: int, kernel: int) -> Stencil:
    width = kernel + len(_filter(resample, stride)) - 1
    if resample in DOWNSAMPLING:
        return Stencil(-(kernel // 2), max(width - kernel // 2, stride) - 1, down=stride)
    shift = kernel // 2 + (stride // 2 if resample == "linear" else 0)
    return Stencil(1 - -(-width // stride), 0, up=stride, shift=shift)


@functools.lru_cache(maxsize=4096)
def _geometry(stencil: Stencil, box: Box) -> tuple[Box, ops.Cells]:
    """Returns the input that a box reads, and its place in a transposed convolution of that."""
    source = stencil.reads(box)
    shifts = [stencil.shift - first * stencil.up for first in source.start]
    return source, tuple((a + s, b + s) for a, b, s in zip(*box, shifts, strict=True))


def _convolve(
    field: Field, window: Window, stencil: Stencil, up: Any, weight: Array, bias: Array, groups: int
) -> Field:
    """Runs an ordinary convolution, or ``up`` if the stencil raises the resolution."""
    source, cells = _geometry(stencil, window.box)
    z = field.take(source)
    if stencil.up == 1:
        return Field(ops.mixed(ops.conv, z, weight, bias, stencil.down, groups), window)
    return Field(ops.mixed(up, z, weight, bias, stencil.up, groups, cells), window)


def _resample(field: Field, window: Window, resample: str, stride: int) -> Field:
    """Pools or resizes each channel."""
    dim, width = len(window.box.start), field.z.shape[-1]
    if resample == "linear" and field.window.domain:
        # Interpolation repeats the border of a box, where a convolution pads with zeros.
        field = field.crop(Window(field.window.box.clamp(field.window.domain), period=1))
    taps = functools.reduce(np.multiply.outer, [_filter(resample, stride)] * dim)
    weight = ops.match(field.z, np.broadcast_to(taps, (width, 1, *taps.shape)))
    bias = ops.full(weight, (width,), 0)
    stencil = _stencil(resample, stride, 1)
    return _convolve(field, window, stencil, ops.conv_transpose, weight, bias, width)


class Resample(GridModule):
    """Average pooling or resizing, where no convolution next to it can take it in."""

    _shown = ("resample", "stride")

    def __init__(self, dim: int, resample: str, stride: int) -> None:
        super().__init__()
        self.dim, self.resample, self.stride = dim, resample, stride
        self.stencils = (_stencil(resample, stride, 1),)

    def compute(self, field: Field, window: Window) -> Field:
        return _resample(field, window, self.resample, self.stride)


class Convolution(GridModule):
    """A single convolution. :class:`Conv` checks the arguments and builds on it.

    Args:
        dim: Number of spatial axes.
        in_channels: Number of input channels.
        out_channels: Number of output channels.
        kernel: Odd size of the kernel.
        stride: Factor by which the resolution changes.
        resample: How it changes: down by ``"strided"`` or ``"pool"``, or up by
            ``"transposed"``, ``"nearest"`` or ``"linear"``.
        depthwise: Give each channel its own kernel, and do not mix them.
        gain: Initial size of the outputs, relative to that of the inputs.
        dtype: Type of the parameters.
    """

    _shown = ("in_channels", "out_channels", "kernel", "stride", "resample")

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        kernel: int = 1,
        stride: int = 1,
        resample: str = "strided",
        depthwise: bool = False,
        gain: float = 1.0,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if stride == 1:
            resample = "strided"
        self.dim, self.in_channels, self.out_channels = dim, in_channels, out_channels
        self.kernel, self.stride, self.resample = kernel, stride, resample
        self.groups = in_channels if depthwise else 1
        self.stencils = (_stencil(resample, stride, kernel),)

        fan_in = in_channels // self.groups * float(kernel) ** dim
        shape = (out_channels, in_channels // self.groups)
        if resample == "transposed":
            fan_in /= min(kernel, stride) ** dim
            shape = (in_channels, out_channels // self.groups)
        self.weight: Array
        self.bias: Array
        self.weight, self.bias = initial_weights(
            (*shape, *(kernel,) * dim), out_channels, fan_in, gain, dtype
        )

    def compute(self, field: Field, window: Window) -> Field:
        weight, stencil = self.weight, self.stencils[0]
        if self.resample == "linear" and window.domain:
            # In a box, the two steps treat the border differently, and must stay apart.
            stencil = _stencil("strided", 1, self.kernel)
            fine = window._replace(box=reads((stencil,), window.box).clamp(window.domain))
            field = _resample(field, fine, self.resample, self.stride)
        elif self.resample not in ("strided", "transposed"):
            weight = self._smear(weight)
        up = ops.conv_transpose if self.resample == "transposed" else ops.conv_phases
        return _convolve(field, window, stencil, up, weight, self.bias, self.groups)

    def _smear(self, weight: Array) -> Array:
        matrix = _smearing(self.resample, self.stride, self.kernel, self.dim)
        (phases, *taps, _), (rows, columns) = matrix.shape, weight.shape[:2]
        flat = ops.transpose(ops.reshape(weight, (rows * columns, matrix.shape[-1])))
        flat = ops.matmul(ops.match(weight, ops.flatten(matrix, 0, -1)), flat)
        # The input channels stay last in memory, where copying is quick and kernels want them.
        flat = ops.reshape(flat, (phases, math.prod(taps), rows, columns))
        flat = ops.move_axis(flat, 2, 1 if self.groups == 1 else 0)
        return ops.move_axis(ops.reshape(flat, (phases * rows, *taps, columns)), -1, 1)
