"""Coders that make several encodings out of one, and one out of several."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import ops
from ..inputs import arguments
from ..inputs.layout import channel_axis, channels, point_rank
from ..inputs.masked import Masked, complete_points, values_of
from ..module import Module, as_module, code
from ..networks.window import Box, Window
from ..ops import Array
from .chunks import over_points
from .lattice import Lattice
from .rules import STRUCTURAL, leaves, unzip


class Parallel(Module):
    """Gives each coder its own encoding out of several, or all the same one.

    Args:
        elements: Coders, functions, or layers of the framework.
    """

    def __init__(self, *elements: Any) -> None:
        super().__init__()
        self.elements = tuple(map(as_module, elements))

    def __getitem__(self, index: int) -> Any:
        return self.elements[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.elements)

    def __len__(self) -> int:
        return len(self.elements)


@code.dispatch(precedence=STRUCTURAL)
def _code_parallel(coder: Parallel, xz: Any, z: Any, x: Any) -> Any:
    if not isinstance(z, list):
        xz, z = [xz] * len(coder), [z] * len(coder)
    if len(z) != len(coder):
        raise ValueError(
            f"A Parallel of {len(coder)} coders got {len(z)} encodings or context sets. "
            f"To give every coder all of them, put Copy({len(coder)}) before it."
        )
    return unzip([each.code(xz[i], z[i], x) for i, each in enumerate(coder)])


class Copy(Module):
    """Repeats an encoding, or a whole list of them, for a :class:`Parallel`.

    Args:
        times: Number of copies.
    """

    def __init__(self, times: int = 2) -> None:
        super().__init__()
        self.times = arguments.count("times", times)


@code.dispatch(precedence=STRUCTURAL)
def _code_copy(coder: Copy, xz: Any, z: Any, x: Any) -> Any:
    return [xz] * coder.times, [z] * coder.times


class Select(Module):
    """Picks encodings out of a list, for instance some of the context sets.

    Args:
        which: An index gives that encoding. A tuple gives a list, and may be nested.
    """

    def __init__(self, which: Any) -> None:
        super().__init__()
        self.which = _check_indices("which", which)


def _check_indices(name: str, which: Any) -> Any:
    if arguments.is_sequence(which):
        return arguments.each(name, which, _check_indices)
    return arguments.count(name, which, 0)


@code.dispatch(precedence=STRUCTURAL)
def _code_select(coder: Select, xz: Any, z: Any, x: Any) -> Any:
    encodings = list(zip(xz, z, strict=True)) if isinstance(z, list) else [(xz, z)]

    def pick(which: Any) -> Any:
        if isinstance(which, tuple):
            return unzip([pick(inner) for inner in which])
        if which >= len(encodings):
            raise ValueError(f"{coder!r} got only {len(encodings)} encodings or context sets.")
        return encodings[which]

    return pick(coder.which)


class Splitter(Module):
    """Splits the channels of an encoding into several encodings.

    Args:
        sizes: Number of channels of each.
    """

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.sizes = arguments.each("sizes", sizes, arguments.count)


@code.dispatch
def _code_splitter(coder: Splitter, xz: Any, z: Any, x: Any) -> Any:
    y = values_of(z)
    if (found := y.shape[channel_axis(xz)]) != sum(coder.sizes):
        raise ValueError(f"{coder!r} takes {sum(coder.sizes)} channels, but got {found}.")

    def part(start: int, stop: int) -> Any:
        # A mask may have one channel for all.
        return ops.map_arrays(
            lambda a: channels(xz, a, start, stop) if a.shape[channel_axis(xz)] > 1 else a, z
        )

    edges = itertools.pairwise(itertools.accumulate(coder.sizes, initial=0))
    return [xz] * len(coder.sizes), [part(*edge) for edge in edges]


class Concatenate(Module):
    """Joins the channels of encodings at the same inputs. A global one is repeated."""


class Sum(Module):
    """Adds encodings at the same inputs. A global one is repeated."""


@code.dispatch(precedence=STRUCTURAL)
def _code_join(coder: Concatenate | Sum, xz: Any, z: Any, x: Any) -> Any:
    encodings = leaves(xz, z)
    if len(encodings) == 1:
        return encodings[0]
    xz, values = _align(coder, encodings)
    axis = channel_axis(xz)
    masks = [complete_points(z, axis).mask for z in values if isinstance(z, Masked)]
    arrays = _broadcast([values_of(z) for z in values], axis)
    if isinstance(coder, Concatenate):
        z = ops.concat(arrays, axis)
    elif len(widths := {array.shape[axis] for array in arrays}) > 1:
        raise ValueError(f"Sum needs equal numbers of channels, but got {sorted(widths)}.")
    else:
        z = functools.reduce(operator.add, arrays)
    return xz, Masked(z, functools.reduce(operator.and_, masks)) if masks else z


def map_joined(layer: Any, xz: Any, z: Any) -> tuple[Any, Array] | None:
    """Applies a :class:`Linear` or an :class:`MLP` to the concatenation of encodings.

    A global encoding then goes through the first matrix product once, and not for each point.
    Returns ``None`` unless there are global ones, and one plain array at points.
    """
    encodings = leaves(xz, z)
    local = [(own, z) for own, z in encodings if own is not None]
    if len(local) != 1 or len(encodings) == 1 or isinstance(local[0][0], Lattice):
        return None
    if not all(hasattr(z, "shape") for _, z in encodings):
        return None
    ((xz, z),) = local
    batch = ops.broadcast_shapes(*(ops.shape(z)[: channel_axis(own)] for own, z in encodings))
    points = ops.flatten(
        ops.broadcast_to(z, (*batch, *z.shape[channel_axis(xz) :])), -point_rank(xz)
    )
    result = over_points(
        lambda part: layer([z if own is None else part for own, z in encodings]), points
    )
    return xz, ops.reshape(result, (*result.shape[:-1], *z.shape[-point_rank(xz) :]))


def _align(coder: Module, encodings: list[tuple[Any, Any]]) -> tuple[Any, list[Any]]:
    """Finds the inputs that encodings share, and gives all the same axes of points."""
    inputs = [xz for xz, _ in encodings if xz is not None]
    xz: Any = inputs[0] if inputs else None
    if any(isinstance(own, Lattice) for own in inputs):
        origin = getattr(xz, "origin", None)
        if not all(isinstance(own, Lattice) and own.origin is origin for own in inputs):
            raise ValueError(
                f"{type(coder).__name__} needs encodings on the same lattice, but got {inputs}. "
                "Give their Discretisations the same arguments, or join them with Fuse."
            )
        context = xz.context if all(own.context is xz.context for own in inputs) else None
        xz = xz.with_window(_common_window([lattice.window for lattice in inputs]))
        xz = replace(xz, context=context)

    values, shapes = [], set()
    for own, z in encodings:
        if own is None:
            z = ops.reshape(z, (*z.shape[:-1], *[1] * point_rank(xz)))
        else:
            z = own.move(z, xz.window) if isinstance(own, Lattice) else z
            shapes.add(ops.shape(values_of(z))[-point_rank(own) :])
        values.append(z)
    if len(shapes) > 1:
        raise ValueError(
            f"{type(coder).__name__} needs encodings at the same inputs, but their points "
            f"have the shapes {sorted(shapes)}. Bring them together with a SetConv first."
        )
    return xz, values


def _common_window(windows: list[Window]) -> Window:
    if ending := [window for window in windows if not window.period]:
        return ending[0]._replace(box=functools.reduce(Box.clamp, (w.box for w in ending)))
    period = math.lcm(*(window.period or 1 for window in windows))
    varying = [window.box.grow(-(window.period or 1)) for window in windows]
    return Window(functools.reduce(Box.union, varying).grow(period), period)


def _broadcast(arrays: list[Array], axis: int) -> list[Array]:
    """Broadcasts all axes but that of the channels."""
    batch = ops.broadcast_shapes(*(ops.shape(array)[:axis] for array in arrays))
    points = ops.broadcast_shapes(*(ops.shape(array)[axis + 1 :] for array in arrays))
    return [ops.broadcast_to(array, (*batch, array.shape[axis], *points)) for array in arrays]
