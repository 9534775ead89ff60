"""Conditional normalising flows."""

import math
from dataclasses import dataclass, field
from typing import Any

import lab as B

from .. import ops
from ..inputs.masked import Checks, Masked
from ..ops import Array, State
from . import conditioner
from .base import Distribution
from .frame import Frame
from .independent import point_mass
from .normal import LOG_2_PI, MultiOutputNormal
from .quadrature import normal_nodes

NODES = 1024
"""The number of evenly spread draws from which moments are computed."""
ROWS = 2**12
"""The number of draws that are made at a time, so that they stay in the cache."""


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Distribution):
    """An autoregressive neural spline flow over the channels of each point.

    The values at a point are ``loc + scale * f(noise)``, where the splines in ``f`` depend on
    its features. Points are independent. The density is exact, but needs all channels of a point
    or none. The mean and the variance come from 1,024 evenly spread draws.

    Args:
        loc: Centres ``(*b, points, c)``.
        scale: Scales, likewise.
        features: ``(*b, points, features)``.
        layers: The weights of the networks that make the splines. They set the precision.
        shape: The shape ``(c, *n)``.
        frame: A last map, to bounded values in their own units.

    References:
        Durkan et al. (2019), Neural Spline Flows.
    """

    loc: Array
    scale: Array
    features: Array
    layers: conditioner.Layers = field(metadata=ops.SHARED)
    shape: tuple[int, ...] = field(metadata=ops.STATIC)
    frame: Frame | None = field(default=None, metadata=ops.STATIC)

    def _as_rows(self, values: Array) -> Array:
        batch, (c, *n) = values.shape[: -len(self.shape)], self.shape
        return ops.transpose(ops.reshape(values, (*batch, c, math.prod(n))))

    def _as_values(self, rows: Array) -> Array:
        return ops.reshape(ops.transpose(rows), (*rows.shape[:-2], *self.shape))

    @property
    def template(self) -> Array:
        return self._as_values(self.loc)

    def _to_noise(self, rows: Array) -> tuple[Array, Array]:
        rows, outer = self.frame.to_real(rows) if self.frame else (rows, 0)
        given = (
            ops.match(self.layers[0][0], a) for a in (self.features, (rows - self.loc) / self.scale)
        )
        noise, inner = (ops.match(rows, a) for a in conditioner.to_noise(self.layers, *given))
        return noise, inner + outer - B.log(self.scale)

    def _from_noise(self, noise: Array) -> Array:
        noise = ops.broadcast_to(noise, ops.broadcast_shapes(ops.shape(noise), ops.shape(self.loc)))
        given = (ops.match(self.layers[0][0], array) for array in (self.features, noise))
        rows = self.loc + self.scale * ops.match(
            self.loc, conditioner.from_noise(self.layers, *given)
        )
        return self.frame.from_real(rows) if self.frame else rows

    def _in_chunks(self, noise: Array, f: Any, carry: Any) -> Any:
        size = max(ROWS // max(math.prod(self.loc.shape[:-1]), 1), 1)
        return ops.scan_chunks(noise[None], [], size, lambda c, z: f(c, self._from_noise(z)), carry)

    def _faults(self, values: Masked) -> tuple[Array, Array]:
        """Tells which points lack only some channels, and which lie out of bounds."""
        rows, partial, outside = self._as_rows(values.y), None, None
        if self.frame:
            outside = B.any(~self.frame.contains(rows), axis=-1)
        if values.mask is not None:
            mask = self._as_rows(values.mask)
            partial = B.any(mask, axis=-1) & B.any(~mask, axis=-1)
            outside = outside if outside is None else outside & B.all(mask, axis=-1)
        return partial, outside

    def check_support(self, values: Masked, name: str, checks: Checks) -> None:
        partial, outside = self._faults(values)
        if partial is not None:
            checks.forbid(
                partial,
                f"{name} has a point that lacks only some of its channels, which a flow cannot "
                "leave out. Mask the whole point, or use the likelihood 'mixture'.",
            )
        if self.frame:
            checks.forbid(outside, f"{name} holds a value outside the bounds {self.frame.bounds}.")

    def log_density(self, y: Masked) -> Array:
        noise, log_slopes = self._to_noise(self._as_rows(y.y))
        terms = B.sum(log_slopes - 0.5 * (noise * noise + LOG_2_PI), axis=-1)
        partial, outside = self._faults(y)
        if outside is not None:
            terms = B.where(~outside, terms, -math.inf)
        if partial is not None:
            terms = B.where(B.any(self._as_rows(y.mask), axis=-1), terms, 0)
            terms = B.where(~partial, terms, math.nan)
        return B.sum(terms, axis=-1)

    def draw(self, state: State | None, shape: tuple[int, ...]) -> tuple[Any, Array]:
        state, noise = ops.randn(self.loc, state, (math.prod(shape), *self.loc.shape))
        rows = self._in_chunks(noise, lambda _, rows: (None, rows), None)[1]
        return state, self._as_values(ops.reshape(rows, (*shape, *self.loc.shape)))

    def _moments(self) -> tuple[Array, Array]:
        *rest, dim = ops.shape(self.loc)
        nodes = ops.match(self.loc, normal_nodes(NODES, dim).reshape(-1, *[1] * len(rest), dim))
        centre = self._from_noise(0 * self.loc)

        def add(sums: tuple[Array, Array], rows: Array) -> Any:
            offsets = rows[0] - centre[None]
            return (sums[0] + B.sum(offsets, axis=0), sums[1] + B.sum(offsets**2, axis=0)), None

        first, second = (s / NODES for s in self._in_chunks(nodes, add, (0 * centre,) * 2)[0])
        return self._as_values(centre + first), self._as_values(second - first * first)

    @property
    def mean(self) -> Array:
        return self._moments()[0]

    @property
    def var(self) -> Array:
        return self._moments()[1]

    @property
    def noiseless(self) -> MultiOutputNormal:
        """The point mass at the mean: scatter that no two points share is all noise."""
        return point_mass(self.mean, self.shape)

    def _alone(self, value: Array, method: str) -> Array:
        if self.shape[0] > 1:
            raise self._lacks(f"{method} for several outputs")
        shape = ops.broadcast_shapes(ops.shape(value), ops.shape(self.template))
        return self._as_rows(ops.broadcast_to(value, shape))

    def _direction(self) -> int:
        """Below an upper bound alone, the frame turns values round."""
        (lower, upper), *_ = self.frame.bounds if self.frame else [(None, None)]
        return -1 if lower is None and upper is not None else 1

    def cdf(self, y: Array | float) -> Array:
        rows = self._alone(self._broadcastable(y, "y"), "cdf")
        finite = B.abs(rows) < math.inf
        p = ops.normal_cdf(self._direction() * self._to_noise(B.where(finite, rows, 0))[0])
        return self._as_values(B.where(finite, p, ops.clip(rows, 0, 1)))

    def quantile(self, p: Array | float) -> Array:
        noise = ops.normal_quantile(self._alone(self._probability(p), "quantile"))
        return self._as_values(self._from_noise(self._direction() * noise))
