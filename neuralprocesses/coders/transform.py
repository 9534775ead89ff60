"""The link after a likelihood that maps its values onto an interval."""

import math
from numbers import Real
from typing import Any, Self

from ..distributions.bijections import Bijection, Bounded, Composed, Exp, SignedSquare, Softplus
from ..distributions.mixture import GaussianMixture
from ..distributions.normal import MultiOutputNormal
from ..distributions.transformed import Transformed
from ..inputs import arguments
from ..module import Module, code
from .likelihoods import GaussianLikelihood, Likelihood

_NAMED: dict[str, Bijection] = {
    "positive": Exp(),
    "exp": Exp(),
    "softplus": Softplus(),
    "softplus_of_square": Composed(SignedSquare(), Softplus()),
}


def _read_transform(transform: Any) -> Bijection:
    if isinstance(transform, Bijection):
        return transform
    if isinstance(transform, str):
        return _NAMED[arguments.choice("transform", transform, _NAMED)]
    ends = list(transform) if arguments.is_sequence(transform) else []
    finite = all(isinstance(end, Real) and math.isfinite(end) for end in ends)
    if not (len(ends) == 2 and finite and ends[0] < ends[1]):
        raise ValueError(
            f"transform must be one of {', '.join(map(repr, _NAMED))}, or finite bounds "
            f"(lower, upper) with lower < upper, not {transform!r}."
        )
    return Bounded(float(ends[0]), float(ends[1]))


class Transform(Module):
    """Maps each value of a Gaussian prediction, or of a mixture of Gaussians.

    Args:
        transform: ``"positive"`` or ``"exp"`` for ``exp(x)``, ``"softplus"``,
            ``"softplus_of_square"`` for ``softplus(x * |x|)``, bounds ``(lower, upper)``
            for a scaled sigmoid, or a :class:`Bijection`.
    """

    def __init__(self, transform: Any) -> None:
        super().__init__()
        self.transform = _read_transform(transform)

    @classmethod
    def exp(cls) -> Self:
        """Makes ``exp(x)``."""
        return cls("exp")

    @classmethod
    def softplus(cls) -> Self:
        """Makes ``log(1 + exp(x))``."""
        return cls("softplus")

    @classmethod
    def signed_square(cls) -> Self:
        """Makes ``x * |x|``, which another transform may follow."""
        return cls(SignedSquare())

    @classmethod
    def bounded(cls, lower: float, upper: float) -> Self:
        """Makes ``lower + (upper - lower) * sigmoid(x)``."""
        return cls((lower, upper))


def is_bounded(coders: list[Module]) -> bool:
    """Tells whether some real values may be impossible under what these coders predict."""
    ends = [c for c in coders if isinstance(c, Likelihood | Transform)]
    return not ends or not all(isinstance(c, GaussianLikelihood) for c in ends)


@code.dispatch
def _code_transform(coder: Transform, xz: Any, z: Any, x: Any) -> Any:
    if isinstance(z, Transformed):
        return xz, Transformed(z.base, Composed(z.bijection, coder.transform), z.shape)
    if not isinstance(z, MultiOutputNormal | GaussianMixture):
        raise ValueError(
            "Transform must follow a Gaussian likelihood or a MixtureLikelihood, but got a "
            f"{type(z).__name__}."
        )
    return xz, Transformed(z, coder.transform, z.shape)
