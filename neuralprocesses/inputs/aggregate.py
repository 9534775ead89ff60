"""Outputs that each have their own inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..ops import Array
from . import arguments
from .conversion import read_inputs
from .extent import alike
from .layout import Inputs, as_points, channel_axis, point_shape
from .masked import Checks, read_values, with_nan
from .sets import batch_shapes, check_points, common_batch, dimension, is_pair


@dataclass(eq=False, init=False)
class AggregateInput(ops.Structure):
    """Targets at which only some outputs are wanted. The prediction is joint over them all.

    Results are then an :class:`Aggregate` with an array ``(*b, 1, *n)`` for each element,
    and so are ``yt`` and ``aux_t``.

    Args:
        elements: Pairs of inputs and the index of the output that is wanted there.
    """

    inputs: tuple[Any, ...]
    outputs: tuple[int, ...] = field(metadata=ops.STATIC)

    def __init__(self, *elements: tuple[Any, int]) -> None:
        if not elements or not all(map(is_pair, elements)):
            raise TypeError("AggregateInput takes one or more pairs: (xt, 0), (xt, 1), ...")
        self.inputs = tuple(x for x, _ in elements)
        self.outputs = tuple(arguments.count("The index of an output", i, 0) for _, i in elements)

    def __iter__(self) -> Iterator[tuple[Any, int]]:
        return zip(self.inputs, self.outputs, strict=True)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.inputs[index], self.outputs[index]

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(eq=False, init=False)
class Aggregate(ops.Structure):
    """One array for each element of an :class:`AggregateInput`."""

    elements: tuple[Any, ...]

    def __init__(self, *elements: Any) -> None:
        self.elements = elements

    def __iter__(self) -> Iterator[Any]:
        return iter(self.elements)

    def __getitem__(self, index: int) -> Any:
        return self.elements[index]

    def __len__(self) -> int:
        return len(self.elements)


class Layout(NamedTuple):
    """How the elements of an aggregate lie end to end, as one set of scattered points."""

    shapes: tuple[tuple[int, ...], ...]
    outputs: tuple[int, ...]

    @property
    def sizes(self) -> list[int]:
        """The number of points of each element."""
        return [int(np.prod(shape)) for shape in self.shapes]

    def output_of_each_point(self, count: int) -> np.ndarray:
        """Returns the index of each point's output, for a model with ``count`` outputs."""
        if max(self.outputs) >= count:
            raise ValueError(
                f"xt asks for output {max(self.outputs)}, but the model has {count} outputs."
            )
        return np.repeat(self.outputs, self.sizes)

    def select(self, values: Array, count: int, axis: int = -1) -> Array:
        """Keeps each point's own output, of an axis that is flat over ``(count, N)``."""
        outputs = self.output_of_each_point(count)
        return ops.take(values, outputs * len(outputs) + np.arange(len(outputs)), axis)

    def split(self, values: Array) -> Aggregate:
        """Cuts ``(..., N)`` into the elements."""
        stops = np.cumsum(self.sizes).tolist()
        return Aggregate(
            *(
                ops.reshape(values[..., stop - size : stop], (*values.shape[:-1], *shape))
                for shape, size, stop in zip(self.shapes, self.sizes, stops, strict=True)
            )
        )

    def join(self, like: Array, values: Any, name: str, checks: Checks | None) -> Array:
        """Undoes :meth:`split`, with NaN for missing values."""
        if not isinstance(values, Aggregate | tuple | list) or len(values) != len(self.shapes):
            raise ValueError(
                f"xt is an AggregateInput of {len(self.shapes)} elements, so {name} must be an "
                "Aggregate of as many."
            )
        parts = {}
        for i, (shape, element) in enumerate(zip(self.shapes, values, strict=True)):
            read = read_values(like, element, len(shape), f"{name}[{i}]", checks)
            x: Inputs = tuple(np.empty((1, n)) for n in shape)
            x = x if len(shape) > 1 else x[0]
            check_points(x, ops.shape(read.y), f"xt[{i}]", f"{name}[{i}]")
            y = with_nan(read)
            parts[f"{name}[{i}]"] = ops.flatten(y, channel_axis(x) + 1)
        if len(widths := {part.shape[-2] for part in parts.values()}) > 1:
            raise ValueError(f"The elements of {name} differ in their channels: {sorted(widths)}.")
        batch = common_batch({key: ops.shape(part)[:-2] for key, part in parts.items()})
        return end_to_end(list(parts.values()), batch)


def end_to_end(arrays: Sequence[Array], batch: tuple[int, ...]) -> Array:
    """Joins the points of arrays ``(*b, c, n)``."""
    return ops.concat([ops.broadcast_to(a, (*batch, *a.shape[-2:])) for a in arrays], axis=-1)


def join_inputs(like: Array, xt: AggregateInput) -> tuple[Inputs, Layout]:
    """Lists all inputs of an aggregate as scattered points."""
    inputs = {f"xt[{i}]": read_inputs(like, x, f"xt[{i}]") for i, x in enumerate(xt.inputs)}
    if len(dimensions := set(map(dimension, inputs.values()))) > 1:
        raise ValueError(f"The elements of xt differ in their coordinates: {sorted(dimensions)}.")
    batches = {k: b for name, x in inputs.items() for k, b in batch_shapes(x, name).items()}
    points = end_to_end(alike(list(map(as_points, inputs.values()))), common_batch(batches))
    return points, Layout(tuple(map(point_shape, inputs.values())), xt.outputs)
