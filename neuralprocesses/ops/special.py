"""The special functions and random numbers that a backend supplies for likelihoods."""

from collections.abc import Sequence
from typing import Any

from .primitives import Array, State, primitive


@primitive
def expm1(x: Array) -> Array:
    """Computes ``exp(x) - 1``, accurately near zero."""


@primitive
def digamma(x: Array) -> Array:
    """Computes the derivative of the logarithm of the gamma function."""


@primitive
def gamma_cdf(a: Array, x: Array) -> Array:
    """Computes the regularised lower incomplete gamma function. Shapes must be equal."""


@primitive
def gamma_survival(a: Array, x: Array) -> Array:
    """Computes ``1 - gamma_cdf(a, x)``, accurately in the tail."""


@primitive
def beta_cdf(a: Array, b: Array, x: Array) -> Array:
    """Computes the regularised incomplete beta function, of constants of equal shapes."""


@primitive
def rand_uniform(like: Array, state: State | None, shape: Sequence[int]) -> Any:
    """Like :func:`randn`, but uniform on ``[0, 1)``."""


@primitive
def rand_gamma(k: Array, state: State | None) -> Any:
    """Like :func:`randn`, but draws a gamma of unit scale for each shape parameter."""


@primitive
def rand_poisson(rate: Array, state: State | None) -> Any:
    """Like :func:`randn`, but draws a count for each rate, in the type of the rates."""
