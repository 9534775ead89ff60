"""Latent variables: the distributions in an encoding, or in nested lists of encodings."""

from collections.abc import Iterator
from typing import Any

from ..ops import Array, State
from .base import Distribution


def latents(z: Any) -> list[Any]:
    """Lists the latent variables of an encoding."""
    if isinstance(z, list):
        return [latent for item in z for latent in latents(item)]
    return [z] if isinstance(z, Distribution) else []


def substitute(z: Any, samples: Iterator[Array]) -> Any:
    """Puts a sample in the place of each latent variable."""
    if isinstance(z, list):
        return [substitute(item, samples) for item in z]
    return next(samples) if isinstance(z, Distribution) else z


def draw_each(
    state: State | None, distributions: list[Any], shape: tuple[int, ...]
) -> tuple[Any, list[Array]]:
    """Draws from several distributions. Returns the new state and the samples."""
    samples = []
    for distribution in distributions:
        state, sample = distribution.draw(state, shape)
        samples.append(sample)
    return state, samples


def draw_latents(state: State | None, z: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Returns the new state, and the encoding with samples of its latent variables."""
    state, samples = draw_each(state, latents(z), shape)
    return state, substitute(z, iter(samples))
