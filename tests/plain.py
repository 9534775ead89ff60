"""The networks and the set convolution in float64 NumPy, done the slow and obvious way."""

import itertools

import numpy as np

from neuralprocesses import Activation, ResidualBlock, UNet
from neuralprocesses.networks.blocks import Stack
from neuralprocesses.networks.convolution import Resample

from .helpers import numpy


def set_conv(xz, z, x, scale):
    squares = ((xz[..., :, None].astype(float) - x[..., None, :]) ** 2).sum(axis=-3)
    return z @ np.exp(-0.5 * squares / scale**2)


def convolve(z, weight, bias):
    """Cross-correlates ``(b, in, *n)`` with ``(out, in, *k)``, padded with zeros."""
    dim, kernel = z.ndim - 2, weight.shape[-1]
    padded = np.pad(z, [(0, 0)] * 2 + [(kernel // 2,) * 2] * dim)
    result = bias.reshape(-1, *[1] * dim)
    for tap in itertools.product(range(kernel), repeat=dim):
        shifted = padded[(..., *(slice(t, t + n) for t, n in zip(tap, z.shape[2:], strict=True)))]
        result = result + np.einsum("oi,bi...->bo...", weight[(..., *tap)], shifted)
    return result


def resample(z, how, stride):
    def line(values):
        n = len(values)
        if how == "strided":
            return values[::stride]
        if how == "pool":
            return values.reshape(-1, stride).mean(axis=1)
        if how == "transposed":
            return np.kron(values, np.eye(stride)[0])
        if how == "nearest":
            return np.repeat(values, stride)
        return np.interp((np.arange(n * stride) + 0.5) / stride - 0.5, np.arange(n), values)

    for axis in range(2, z.ndim):
        matrix = np.stack([line(unit) for unit in np.eye(z.shape[axis])])
        z = np.moveaxis(np.moveaxis(z, axis, -1) @ matrix, -1, axis)
    return z


def network(layer, z):
    if isinstance(layer, Activation):
        return np.maximum(z, 0)
    if isinstance(layer, Resample):
        return resample(z, layer.resample, layer.stride)
    if isinstance(layer, Stack):
        for inner in layer.layers:
            z = network(inner, z)
        return z
    if isinstance(layer, ResidualBlock):
        return network(layer.layer_post, network(layer.layer1, z) + network(layer.layer2, z))
    if isinstance(layer, UNet):
        skips = []
        for down in layer.before_turn_layers:
            z = np.maximum(network(down, z), 0)
            skips.append(z)
        for i, up in reversed(list(enumerate(layer.after_turn_layers))):
            z = z if i == len(skips) - 1 else np.concatenate([skips[i], z], axis=1)
            z = np.maximum(network(up, z), 0)
        return network(layer.final_linear, z)

    weight, bias = numpy(layer.weight).astype(float), numpy(layer.bias)
    if layer.groups > 1:
        weight = np.einsum("oi,o...->oi...", np.eye(layer.groups), weight[:, 0])
    if layer.resample == "transposed":
        weight = np.flip(weight.swapaxes(0, 1), range(2, weight.ndim))
    if layer.resample in ("strided", "pool"):
        return resample(convolve(z, weight, bias), layer.resample, layer.stride)
    return convolve(resample(z, layer.resample, layer.stride), weight, bias)
