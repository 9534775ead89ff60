"""Loops over chunks of points, which keep intermediate arrays small."""

from collections.abc import Callable, Sequence
from typing import Any

from .arrays import concat, move_axis
from .primitives import Array, implement, scan_chunks, scan_points
from .structures import map_arrays

ACCELERATED = 32
"""How many times larger chunks are on a GPU, which small ones would leave idle."""


def loop_over_chunks(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any, axis: int = 1
) -> tuple[Any, Array]:
    """Carries out :func:`scan_chunks` with a Python loop, along any axis."""
    n, results = first.shape[axis], []
    if n <= size:
        return f(carry, first, *rest)
    for start in range(0, n, size):
        own = (*[slice(None)] * (axis % len(first.shape)), slice(start, start + size))
        carry, result = f(carry, *(array[own] for array in (first, *rest)))
        results.append(result)
    return carry, None if results[0] is None else concat(results, axis)


def _scan_last_axis(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any
) -> tuple[Any, Array]:
    def forward(z: Array) -> Array:
        return move_axis(z, -1, 0)[None]

    def back(z: Array) -> Array:
        return move_axis(z[0], 0, -1)

    def step(carry: Any, *chunks: Array) -> tuple[Any, Array]:
        carry, result = f(carry, *map(back, chunks))
        return carry, map_arrays(forward, result)

    carry, result = scan_chunks(forward(first), list(map(forward, rest)), size, step, carry)
    return carry, map_arrays(back, result)


implement(scan_chunks, object, loop_over_chunks)
implement(scan_points, object, _scan_last_axis)
