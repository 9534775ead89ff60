"""The primitives for NumPy, which prepares data and holds plain distributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from . import primitives as ops
from .primitives import Array

implements = ops.implementer(np.ndarray | np.generic)

implements(ops.convert)(lambda like, value, dtype: np.asarray(value, dtype))
implements(ops.widest_float)(lambda like: "float64")
implements(ops.fetch)(lambda like, arrays: [np.asarray(a) for a in arrays])
implements(ops.is_concrete)(lambda *arrays: True)
implements(ops.peek)(lambda x: x)
implements(ops.stop_gradient)(lambda x: x)
implements(ops.full)(lambda like, shape, value: np.full(shape, value, like.dtype))
implements(ops.arange)(lambda like, n: np.arange(n, dtype=like.dtype))
implements(ops.take)(np.take)
implements(ops.take_along)(lambda x, i: np.take_along_axis(x, np.asarray(i)[..., None, :], -1))
implements(ops.argsort)(lambda x: np.argsort(x, kind="stable"))
implements(ops.clip)(np.clip)
implements(ops.normal_cdf)(scipy.special.ndtr)
implements(ops.normal_quantile)(scipy.special.ndtri)
implements(ops.matmul)(np.matmul)
implements(ops.cholesky)(np.linalg.cholesky)
ops.is_random_state.register(np.random.RandomState, lambda value: True)
ops.is_random_state.register(np.random.Generator, lambda value: True)


@implements(ops.pad)
def _pad(x: Array, widths: Sequence[tuple[int, int]]) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths))


@implements(ops.solve_triangular)
def _solve_triangular(lower: Array, b: Array, transposed: bool) -> Array:
    return np.linalg.solve(np.swapaxes(lower, -1, -2) if transposed else lower, b)


@implements(ops.randn)
def _randn(like: Array, state: Any, shape: Sequence[int]) -> tuple[Any, Array]:
    source = np.random if state is None else state
    return state, source.standard_normal(shape).astype(like.dtype)
