r"""SOAP: Adam in the eigenbases of each weight's gradients (Vyas et al., 2024).

The gradient of a weight is correlated across its input channels, its output channels and the
taps of its kernel, and Adam cannot see that. Rotating each of these axes to where the
correlations vanish nearly halves the number of steps that a ConvCNP needs. No framework has it,
so it is written once here, and its directions go to the framework's plain gradient descent.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import lab as B
import numpy as np

from .. import ops
from ..ops import Array

BETAS = 0.8, 0.93
MEMORY = 0.92
"""The weight that a covariance keeps when a gradient is added to it."""
SURVEY_EVERY, ROTATE_EVERY = 4, 20
WIDE = 128
"""A longer axis is not rotated, which would cost more than it saves."""
SCALAR = 10
"""The speed of a lone number, such as the logarithm of a length scale, which has far to go."""


class Group(NamedTuple):
    """The state for parameters of one shape, which are stacked as ``(count, rows, columns, taps)``.

    Attributes:
        mean: The running mean of the rotated gradient.
        square: That of its square.
        covariances: For each rotated axis, the running covariance of the gradient.
        bases: For each rotated axis, the eigenvectors of that as they last were.
    """

    mean: Array
    square: Array
    covariances: dict[int, Array]
    bases: dict[int, Array]


def _rotate(x: Array, bases: dict[int, Array], back: bool = False) -> Array:
    if not bases:
        return x
    count, *sizes = shape = ops.shape(x)
    # Each product also moves its axis to the end, which spares the copies of a transpose.
    for axis, size in enumerate(sizes, 1):
        if size > 1:
            x = ops.transpose(ops.reshape(x, (count, size, math.prod(sizes) // size)))
        if axis in bases:
            x = x @ (ops.transpose(bases[axis]) if back else bases[axis])
    return ops.reshape(x, shape)


def _survey(group: Group, gradient: Array, rotate: bool) -> Group:
    covariances = {}
    for axis, covariance in group.covariances.items():
        lines = ops.flatten(ops.move_axis(gradient, axis, 1), 2)
        covariances[axis] = MEMORY * covariance + lines @ ops.transpose(lines)
    if not rotate:
        return group._replace(covariances=covariances)
    bases = {}
    for axis, covariance in covariances.items():
        size = B.max(B.diag_extract(covariance), axis=-1)[:, None, None]
        ridge = 1e-6 * ops.eye(covariance, covariance.shape[-1])
        bases[axis] = ops.eigenvectors(covariance / (size + 1e-30) + ridge)
    # Eigenvectors come sorted, so the squares still belong to theirs, near enough.
    mean = _rotate(_rotate(group.mean, group.bases, back=True), bases)
    # Where they do not, a step could be of any size. This is the least that Adam's can be.
    square = B.maximum(group.square, (1 - BETAS[0] ** 2 / BETAS[1]) * mean * mean)
    return Group(mean, square, covariances, bases)


class Soap:
    """Turns gradients into directions of descent.

    Args:
        parameters: Arrays with the shapes and types of the gradients.
        compile: The backend's compiler for functions of arrays.
    """

    def __init__(self, parameters: Sequence[Array], compile: Callable[[Any], Any]) -> None:
        members: dict[Any, list[int]] = {}
        for i, parameter in enumerate(parameters):
            members.setdefault((ops.shape(parameter), ops.dtype_of(parameter)), []).append(i)
        self.members, self.steps = list(members.values()), 0
        # Made by a compiled function, the state is placed as it will be later, and so
        # causes no second compilation.
        start = compile(lambda p: [self._start(p[own[0]], len(own)) for own in self.members])
        self.groups = start(parameters)
        self._directions = compile(self._directions_of)
        self._surveys = [compile(functools.partial(self._survey_of, r)) for r in (False, True)]

    @staticmethod
    def _start(parameter: Array, count: int) -> Group:
        rows, columns, *taps = (*ops.shape(parameter), 1, 1)
        like = ops.convert(parameter, 0, max(ops.dtype_of(parameter), "float32"))
        shape = (count, rows, columns, math.prod(taps))
        axes = [a for a in (1, 2, 3) if 1 < shape[a] <= WIDE and len(parameter.shape) > 1]
        bases = {
            a: ops.broadcast_to(ops.eye(like, shape[a]), (count, shape[a], shape[a])) for a in axes
        }
        zero = ops.full(like, shape, 0)
        return Group(zero, zero, {axis: 0 * basis for axis, basis in bases.items()}, bases)

    def _stack(self, gradients: Sequence[Array], groups: list[Group]) -> list[Array]:
        stacks = (B.stack(*(gradients[i] for i in own), axis=0) for own in self.members)
        return [
            ops.match(g.mean, ops.reshape(s, g.mean.shape))
            for s, g in zip(stacks, groups, strict=True)
        ]

    def _survey_of(self, rotate: bool, gradients: Sequence[Array], groups: list[Group]) -> Any:
        pairs = zip(groups, self._stack(gradients, groups), strict=True)
        return [_survey(group, gradient, rotate) for group, gradient in pairs]

    def _directions_of(self, gradients: Sequence[Array], groups: list[Group], unbias: Array) -> Any:
        directions, updated = list(gradients), []
        for own, group, gradient in zip(
            self.members, groups, self._stack(gradients, groups), strict=True
        ):
            rotated = _rotate(gradient, group.bases)
            mean = BETAS[0] * group.mean + rotated
            square = BETAS[1] * group.square + rotated * rotated
            updated.append(group._replace(mean=mean, square=square))
            # A step of a given size in each weight moves the output of a wide layer further.
            like = gradients[own[0]]
            speed = min(WIDE / mean.shape[2], 1) if len(like.shape) else SCALAR
            size = ops.match(mean, unbias) * speed
            direction = _rotate(mean * (size * (square + 1e-14) ** -0.5), group.bases, back=True)
            direction = ops.match(like, ops.reshape(direction, (len(own), *like.shape)))
            for place, i in enumerate(own):
                directions[i] = direction[place]
        return directions, updated

    def __call__(self, gradients: Sequence[Array]) -> list[Array]:
        """Takes in the gradients of a step, and returns its directions."""
        if self.steps % SURVEY_EVERY == 0:
            self.groups = self._surveys[self.steps % ROTATE_EVERY == 0](gradients, self.groups)
        self.steps += 1
        first, second = ((1 - beta**self.steps) / (1 - beta) for beta in BETAS)
        unbias = ops.convert(gradients[0], math.sqrt(second) / first, "float32")
        directions, self.groups = self._directions(gradients, self.groups, unbias)
        return directions

    def state(self) -> dict[str, np.ndarray]:
        """Copies out all that has been learnt."""
        state = {"steps": np.array(self.steps)}
        for i, (mean, square, covariances, bases) in enumerate(self.groups):
            arrays = {"mean": mean, "square": square}
            arrays |= {f"covariance{axis}": array for axis, array in covariances.items()}
            arrays |= {f"basis{axis}": array for axis, array in bases.items()}
            state |= {f"{i}.{name}": ops.to_numpy(array) for name, array in arrays.items()}
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Undoes :meth:`state`."""
        self.steps = int(state["steps"])
        for i, group in enumerate(self.groups):
            own = {
                name: ops.match(group.mean, a)
                for name, a in state.items()
                if name.startswith(f"{i}.")
            }
            tables = (
                {a: own[f"{i}.{name}{a}"] for a in group.bases} for name in ("covariance", "basis")
            )
            self.groups[i] = Group(own[f"{i}.mean"], own[f"{i}.square"], *tables)
