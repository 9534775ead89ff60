"""Convolutions with a stride, by ones without, for frameworks whose own are slow."""

import lab as B

from .arrays import flatten, move_axis, reshape, shape
from .primitives import Array, Cells, conv, crop, flip, pad


def conv_by_phase(x: Array, weight: Array, bias: Array, stride: int) -> Array:
    """Carries out :func:`conv` without groups, with each block of cells folded into channels."""
    dim, kernel = len(x.shape) - 2, weight.shape[-1]
    taps = -(-kernel // stride)

    def fold(array: Array, blocks: list[int]) -> Array:
        """Maps ``(b, *n, c)`` to ``(b, *blocks, stride ** dim * c)``."""
        batch, *sizes, width = shape(array)
        array = pad(
            array,
            [*((0, max(m * stride - n, 0)) for m, n in zip(blocks, sizes, strict=True)), (0, 0)],
        )
        array = array[(slice(None), *(slice(m * stride) for m in blocks))]
        array = reshape(array, (batch, *(n for m in blocks for n in (m, stride)), width))
        order = (0, *range(1, 2 * dim, 2), *range(2, 2 * dim + 1, 2), 2 * dim + 1)
        return reshape(B.transpose(array, perm=order), (batch, *blocks, stride**dim * width))

    x = fold(x, [(n - kernel) // stride + taps for n in shape(x)[1:-1]])
    return conv(x, move_axis(fold(move_axis(weight, 1, -1), [taps] * dim), -1, 1), bias, 1, 1)


def conv_transpose_by_phase(
    x: Array, weight: Array, bias: Array, stride: int, groups: int, cells: Cells
) -> Array:
    """Carries out :func:`conv_transpose` with one ordinary convolution.

    The output cells with a given remainder modulo the stride, a phase, only ever meet
    every ``stride``-th tap of the kernel. So each phase is an ordinary convolution with
    a small kernel. They run together, as blocks of channels, and are then interleaved.
    """
    channels, per_group, *kernel = shape(weight)
    dim, taps = len(kernel), -(-kernel[0] // stride)
    width, phases = per_group * groups, stride**dim

    weight = pad(weight, [(0, taps * stride - kernel[0])] * dim)
    weight = reshape(weight, (channels, per_group, *(taps, stride) * dim))
    tap_axes, phase_axes = range(2, 2 + 2 * dim, 2), range(3, 3 + 2 * dim, 2)
    weight = flip(weight, tuple(tap_axes))
    # A depthwise convolution keeps the outputs of each input channel together.
    order = (*phase_axes, 1, 0) if groups == 1 else (0, *phase_axes, 1)
    weight = B.transpose(weight, perm=(*order, *tap_axes))
    weight = reshape(weight, (phases * width, channels // groups, *(taps,) * dim))
    return conv_phases(x, weight, bias, stride, groups, cells)


def conv_phases(
    x: Array, weight: Array, bias: Array, stride: int, groups: int, cells: Cells
) -> Array:
    """Does the rest of :func:`conv_transpose_by_phase`, given the kernel of each phase."""
    dim, taps, width = len(cells), weight.shape[-1], bias.shape[0]
    bias = B.stack(*[bias] * stride**dim, axis=0 if groups == 1 else 1)
    z = conv(x, weight, flatten(bias, 0), 1, groups)

    batch, *blocks, _ = shape(z)
    if groups == 1:
        z = reshape(z, (batch, *blocks, *(stride,) * dim, width))
        first_phase, channel = 1 + dim, 1 + 2 * dim
    else:
        z = reshape(z, (batch, *blocks, width, *(stride,) * dim))
        first_phase, channel = 2 + dim, 1 + dim
    interleaved = [axis for i in range(dim) for axis in (1 + i, first_phase + i)]
    z = B.transpose(z, perm=(0, *interleaved, channel))
    z = reshape(z, (batch, *(n * stride for n in blocks), width))
    first = stride * (taps - 1)
    return crop(z, tuple((start - first, stop - first) for start, stop in cells))
