r"""Covariances of the form :math:`K + D`, with :math:`D` diagonal, and their inverses.

A :class:`Covariance` is the noiseless part :math:`K`. Adding noise gives a
:class:`Factorised`, which has all that densities, entropies and divergences need.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import lab as B
import numpy as np

from .. import ops
from ..ops import Array

ROWS = 2**14
"""The number of rows of a factor that are squared at a time, to spare a copy of it all."""


class Factorised(ABC):
    r"""A positive definite matrix :math:`\Sigma`, ready for solving.

    Attributes:
        logdet: :math:`\log\det\Sigma`, ``(*b,)``.
    """

    logdet: Array

    @abstractmethod
    def quadratic(self, m: Array) -> Array:
        r"""Computes :math:`\mathrm{tr}(M^\top \Sigma^{-1} M)` for ``(*b, n, k)``."""

    def penalty(self, error: Array) -> Array:
        r"""Computes :math:`\log\det\Sigma + e^\top \Sigma^{-1} e` for ``(*b, n)``."""
        return self.logdet + self.quadratic(error[..., None])

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        r"""Computes the diagonal of :math:`\Sigma^{-1}`, ``(*b, n)``."""


class Diagonal(Factorised):
    """Noise alone."""

    def __init__(self, noise: Array) -> None:
        self.noise = noise
        self.logdet = B.sum(B.log(noise), axis=-1)

    def quadratic(self, m: Array) -> Array:
        return B.sum(B.sum(m * m, axis=-1) / self.noise, axis=-1)

    def inverse_diagonal(self) -> Array:
        return 1 / self.noise


class Triangular(Factorised):
    r""":math:`L L^\top`, for a lower triangular :math:`L`."""

    def __init__(self, lower: Array) -> None:
        self.lower = lower
        self.logdet = 2 * B.sum(B.log(B.abs(B.diag_extract(lower))), axis=-1)

    def solve(self, m: Array, transposed: bool = False) -> Array:
        r"""Computes :math:`L^{-1} M` or :math:`L^{-\top} M`."""
        batch = ops.broadcast_shapes(ops.shape(self.lower)[:-2], ops.shape(m)[:-2])
        lower, m = (ops.broadcast_to(a, (*batch, *a.shape[-2:])) for a in (self.lower, m))
        return ops.solve_triangular(lower, m, transposed)

    def quadratic(self, m: Array) -> Array:
        return _sum_of_squares(self.solve(m))

    def inverse_diagonal(self) -> Array:
        inverse = self.solve(ops.eye(self.lower, self.lower.shape[-1]))
        return B.sum(inverse * inverse, axis=-2)


class Woodbury(Factorised):
    r""":math:`F F^\top + D`, at a cost of :math:`O(n r^2)`.

    With :math:`W = D^{-1/2} F` and :math:`e = D^{-1/2} m`, the quadratic form is
    :math:`\min_u |e - W u|^2 + |u|^2`. Evaluated so, it is a sum of positive terms, and
    an error in :math:`u` counts only to second order. The usual formula subtracts two
    numbers that grow as the noise shrinks.
    """

    def __init__(self, factor: Array, noise: Array) -> None:
        self.noise = noise
        self.scale = noise[..., None] ** -0.5
        self.whitened = factor * self.scale
        self.inner = _factorise_gram(self.whitened)
        self.logdet = Diagonal(noise).logdet + self.inner.logdet

    def quadratic(self, m: Array) -> Array:
        e = m * self.scale
        u = self._solve_inner(ops.matmul(ops.transpose(self.whitened), e))
        residual = e - ops.matmul(self.whitened, u)
        if ops.dtype_of(m) != "float64":  # One step of iterative refinement.
            step = self._solve_inner(ops.matmul(ops.transpose(self.whitened), residual) - u)
            u, residual = u + step, residual - ops.matmul(self.whitened, step)
        return _sum_of_squares(residual) + _sum_of_squares(u)

    def _solve_inner(self, m: Array) -> Array:
        return self.inner.solve(self.inner.solve(m), transposed=True)

    def inverse_diagonal(self) -> Array:
        projected = self.inner.solve(ops.transpose(self.whitened))
        return (1 - B.sum(projected * projected, axis=-2)) / self.noise


def _sum_of_squares(m: Array) -> Array:
    return B.sum(ops.flatten(m * m, -2), axis=-1)


def _factorise_gram(a: Array, diagonal: Array = None) -> Triangular:
    r"""Factorises :math:`A^\top A + D`, where :math:`D` is by default the identity."""
    diagonal = ops.full(a, a.shape[-1:], 1) if diagonal is None else diagonal
    if ops.dtype_of(a) == "float64":
        gram = ops.matmul(ops.transpose(a), a)
        return Triangular(ops.cholesky(gram + B.diag_construct(diagonal)))
    # In float32, the product would round a small D away. QR never forms it.
    n = a.shape[-1]
    root = ops.broadcast_to(B.diag_construct(B.sqrt(diagonal)), (*a.shape[:-2], n, n))
    return Triangular(ops.transpose(ops.qr_triangle(B.concat(a, root, axis=-2))))


class Covariance(ops.Structure, ABC):
    """A positive semi-definite matrix ``(*b, n, n)``."""

    @abstractmethod
    def diagonal(self) -> Array:
        """Returns the diagonal, ``(*b, n)``."""

    @abstractmethod
    def dense(self) -> Array:
        """Returns the whole matrix."""

    @abstractmethod
    def root(self) -> Array:
        r"""Returns an :math:`R`, ``(*b, n, k)``, such that the matrix is :math:`R R^\top`."""

    @abstractmethod
    def keep(self, mask: Array) -> "Covariance":
        """Zeroes the rows and columns where a mask ``(*b, n)`` is false."""

    @abstractmethod
    def factorise(self, noise: Array) -> Factorised:
        """Adds noise ``(*b, n)`` to the diagonal."""

    def penalty(self, noise: Array, error: Array) -> Array:
        """Adds noise, and computes :meth:`Factorised.penalty`."""
        return self.factorise(noise).penalty(error)

    def is_singular(self, noise: Array) -> Array:
        """Adds noise, and tells whether some pivot of a factorisation is only rounding error."""
        factorised, dtype = self.factorise(noise), ops.dtype_of(noise)
        assert isinstance(factorised, Triangular), "A tall factor is singular by its shape."
        rounding = 16 * float(np.finfo(dtype).eps)
        if isinstance(self, LowRank) and dtype != "float64":  # QR rounds before the square.
            rounding **= 2
        return ~B.all(B.diag_extract(factorised.lower) ** 2 > rounding * (self.diagonal() + noise))


@dataclass(frozen=True, eq=False)
class LowRank(Covariance):
    r""":math:`F F^\top`, for a factor ``(*b, n, r)``."""

    factor: Array

    def diagonal(self) -> Array:
        def squares(_: None, rows: Array) -> tuple[None, Array]:
            return None, B.sum(rows * rows, axis=-1)

        _, sums = ops.scan_chunks(ops.flatten(self.factor, 0, -2), [], ROWS, squares, None)
        return ops.reshape(sums, self.factor.shape[:-1])

    def dense(self) -> Array:
        return ops.matmul(self.factor, ops.transpose(self.factor))

    def root(self) -> Array:
        return self.factor

    def keep(self, mask: Array) -> "LowRank":
        return LowRank(B.where(mask[..., None], self.factor, 0))

    def factorise(self, noise: Array) -> Factorised:
        if self._is_tall():
            return Woodbury(self.factor, noise)
        return _factorise_gram(ops.transpose(self.factor), noise)

    def penalty(self, noise: Array, error: Array) -> Array:
        if (
            self._is_tall()
            or len({ops.shape(self.factor)[:-1], *map(ops.shape, (noise, error))}) > 1
        ):
            return super().penalty(noise, error)
        return ops.with_gradient(
            self.factor, noise, error, forward=_penalty, backward=_penalty_gradient
        )

    def _is_tall(self) -> bool:
        return self.factor.shape[-2] > 2 * self.factor.shape[-1]


def _penalty(factor: Array, noise: Array, error: Array) -> tuple[Array, Array]:
    covariance = _factorise_gram(ops.transpose(factor), noise)
    return covariance.penalty(error), covariance.lower


def _penalty_gradient(
    gradient: Array, lower: Array, factor: Array, noise: Array, error: Array
) -> tuple[Array, Array, Array]:
    r"""The gradient for :math:`\Sigma` is :math:`\Sigma^{-1} - a a^\top`, with
    :math:`a = \Sigma^{-1} e`. That spares the one of the factorisation."""
    inverse = ops.solve_triangular(
        lower, ops.broadcast_to(ops.eye(lower, lower.shape[-1]), lower.shape), False
    )
    factor, error = ops.matmul(inverse, factor), ops.matmul(inverse, error[..., None])
    inverse, gradient = ops.transpose(inverse), gradient[..., None]
    a = ops.matmul(inverse, error)[..., 0]
    residual = factor - error * B.sum(error * factor, axis=-2, squeeze=False)
    return (
        2 * gradient[..., None] * ops.matmul(inverse, residual),
        gradient * (B.sum(inverse * inverse, axis=-1) - a * a),
        2 * gradient * a,
    )


@dataclass(frozen=True, eq=False)
class Dense(Covariance):
    """A matrix ``(*b, n, n)`` with no structure."""

    matrix: Array

    def diagonal(self) -> Array:
        return B.diag_extract(self.matrix)

    def dense(self) -> Array:
        return self.matrix

    def root(self) -> Array:
        # The matrix may be singular, and then rounding has made it slightly indefinite.
        wide = Dense(ops.cast(self.matrix, ops.widest_float(self.matrix)))
        precision = np.finfo(ops.dtype_of(self.matrix))
        diagonal = ops.stop_gradient(wide.diagonal())
        jitter = diagonal.shape[-1] * float(precision.eps) * diagonal + float(precision.tiny)
        return ops.match(self.matrix, wide.factorise(jitter).lower)

    def keep(self, mask: Array) -> "Dense":
        return Dense(B.where(mask[..., None] & mask[..., None, :], self.matrix, 0))

    def factorise(self, noise: Array) -> Triangular:
        return Triangular(ops.cholesky(self.matrix + B.diag_construct(noise)))
