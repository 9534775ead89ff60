"""Matrix work in a lower precision than that of the parameters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .arrays import cast, match
from .primitives import Array, emulates_bfloat16

NARROW = 16
"""Layers with fewer channels gain nothing, and include those that make the prediction."""

matrix_dtype: ContextVar[str | None] = ContextVar("matrix_dtype", default=None)


@contextmanager
def precision(dtype: str | None) -> Iterator[None]:
    """Runs wide linear layers and convolutions in ``"bfloat16"``, or with ``None`` as they are."""
    if dtype not in (None, "bfloat16"):
        raise ValueError(f'precision takes "bfloat16" or None, not {dtype!r}.')
    token = matrix_dtype.set(dtype)
    try:
        yield
    finally:
        matrix_dtype.reset(token)


def mixed(layer: Callable[..., Array], x: Array, weight: Array, bias: Array, *args: Any) -> Array:
    """Applies a linear layer or a convolution in the current precision."""
    dtype = matrix_dtype.get()
    if dtype is None or min(weight.shape[:2]) < NARROW:
        return layer(x, weight, bias, *args)
    rounded = [cast(array, dtype) for array in (x, weight, bias)]
    if emulates_bfloat16(x):  # The numbers stay close to those of a device that has it.
        rounded = [match(x, array) for array in rounded]
    return match(x, layer(*rounded, *args))
