"""Loops over chunks of points, which keep intermediate arrays small."""

from collections.abc import Callable, Sequence
from typing import Any

from .arrays import concat
from .primitives import Array, implement, scan_chunks

ACCELERATED = 32
"""How many times larger chunks are on a GPU, which small ones would leave idle."""


def loop_over_chunks(
    first: Array, rest: Sequence[Array], size: int, f: Callable[..., Any], carry: Any
) -> tuple[Any, Array]:
    """Carries out :func:`scan_chunks` with a Python loop."""
    n, results = first.shape[1], []
    if n <= size:
        return f(carry, first, *rest)
    for start in range(0, n, size):
        carry, result = f(carry, *(array[:, start : start + size] for array in (first, *rest)))
        results.append(result)
    return carry, None if results[0] is None else concat(results, axis=1)


implement(scan_chunks, object, loop_over_chunks)
