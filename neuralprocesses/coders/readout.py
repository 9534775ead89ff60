"""A network on a lattice together with the set convolution that reads its output.

Seen together, they can skip most of the work: sparse targets need only patches of the output,
and a large domain needs only one tile of it at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import lab as B

from .. import ops
from ..inputs.call import current_call
from ..inputs.extent import all_known
from ..inputs.layout import axes_of, channel_axis, coordinates, is_grid
from ..module import Module
from ..networks import cost
from ..networks.field import GridModule
from ..networks.patches import Near, Patches
from ..networks.window import Box, reads
from ..ops import Array
from .lattice import OUTGROWN, Lattice, require
from .likelihoods import Likelihood
from .rules import cells_read
from .setconv import SetConv
from .tiles import in_tiles

TILE = 2**19
"""The most cells of one task that a network computes at a time."""
SPARSE = 2
"""Patches are not even considered unless the window has this many times their cells."""


def count_readout(links: Sequence[Module], x: Any) -> int:
    """Counts the leading links that are a network, pointwise coders and a set convolution."""
    if x is None or isinstance(x, Lattice) or not isinstance(links[0], GridModule):
        return 0
    for count, link in enumerate(links[1:], 2):
        if isinstance(link, SetConv):
            return count
        if not link.pointwise or isinstance(link, Likelihood):
            break
    return 0


def read_out(links: Sequence[Any], xz: Lattice, z: Array, x: Any) -> Array:
    """Applies the links that :func:`count_readout` counts, and returns values at the targets."""
    network, set_conv = links[0], links[-1]
    wanted = cells_read(set_conv, xz, x, None)
    if math.prod(wanted.shape) > TILE and all_known(current_call().extent(x).lower, xz.origin):
        # A tile that is narrower than what it reads around itself would mostly repeat work.
        halo = reads(network.stencils, Box.of([1])).shape[0] // 2
        side = max(round(TILE ** (1 / len(xz))), halo)
        if max(wanted.shape) > side and ops.is_concrete(*axes_of(x)):

            def read_tile(part: Any) -> Array:
                return _read(links, xz, z, part, cells_read(set_conv, xz, part, None))

            return in_tiles(read_tile, xz, x, side)
    return _read(links, xz, z, x, wanted)


def _read(links: Sequence[Any], xz: Lattice, z: Array, x: Any, wanted: Box) -> Array:
    network, *rest = links
    output, checks = _kept_output(network, rest[-1], xz, z, x, wanted), []
    if output is None:
        if near := _plan_patches(network, rest[-1], xz, z, x, wanted):
            checks.append(rest[-1].fits(xz.headroom))
            checks += xz.context.scales_fit if near.sources and xz.context else ()
        output = network.code(replace(xz, wanted=wanted, near=near), z, x)
    xz, z = replace(output[0], data=xz.data), output[1]
    for link in rest:
        xz, z = link.code(xz, z, x)
    for fits in checks:
        z = z if fits is None else require(z, fits, OUTGROWN)
    return z


@dataclass
class _Kept:
    """A network's output for one encoding, and the cells computed apart from it since."""

    encoding: Array
    output: Any = None
    spent: float = 0


def _kept_output(
    network: GridModule, set_conv: SetConv, xz: Lattice, z: Array, x: Any, wanted: Box
) -> Any:
    """Returns the output of the network over the context and these targets, if that pays.

    It does once separate calls have cost as much, so keeping it at most doubles the work.
    """
    table = current_call().outputs
    if table is None or not ops.is_concrete(z):
        return None
    if id(network) not in table or table[id(network)].encoding is not z:
        table[id(network)] = _Kept(z)
    kept = table[id(network)]
    if kept.output and kept.output[0].window.box.holds(wanted):
        return kept.output
    radius = set_conv.radius(xz.headroom)
    box = wanted.union(xz.data.grow(xz.radius_in_cells(radius)))
    cells, own = math.prod(box.shape), math.prod(wanted.shape)
    if not is_grid(x):  # Patches are wider than what is read, and the coarse levels stay dense.
        own = min(own, 4 * x.shape[-1] * math.prod(xz.box_within(radius).shape) + own // 16)
    first, kept.spent = not (kept.spent or kept.output), kept.spent + own
    if first or kept.spent < cells or cells * math.prod(z.shape[: channel_axis(xz)]) > TILE:
        return None
    output = network.code(replace(xz, wanted=box), z, x)
    if ops.is_concrete(output[1]):
        kept.output, kept.spent = output, 0
    return output


def _plan_patches(
    network: GridModule, set_conv: SetConv, xz: Lattice, z: Array, x: Any, wanted: Box
) -> Near | None:
    """Decides whether the network is to work on patches, and places them."""
    if is_grid(x) or xz.window.domain or x.shape[-2] != len(xz) or len(xz) != network.dim:
        return None
    radius = set_conv.radius(xz.headroom)
    targets = cost.Points(x.shape[-1], xz.box_within(radius))
    if not targets.size or SPARSE * targets.size * math.prod(targets.box.shape) > math.prod(
        wanted.shape
    ):
        return None
    batch = ops.shape(z)[: channel_axis(xz)]
    if not batch or 0 in batch or ops.broadcast_shapes(batch, ops.shape(x)[:-2]) != batch:
        return None
    context, sources = xz.context, None
    if context and xz.window.period == 1:
        count = sum(points.shape[-1] for points in context.inputs)
        sources = cost.Points(count, xz.box_within(context.radius))
    stages, levels = network.stages(), network.depth()
    split = cost.choose(stages, levels, xz.window, wanted, math.prod(batch), targets, sources)
    if split is None:
        return None
    around = None
    if split.first and context and sources:
        anchors = [_anchors(xz, points, batch) for points in context.inputs]
        around = Patches(ops.concat(anchors, axis=1), sources.box)
    patches = Patches(_anchors(xz, x, batch), targets.box)
    return Near(split, batch, patches.aligned(cost.alignment(stages, split)), around)


def _anchors(xz: Lattice, x: Array, batch: tuple[int, ...]) -> Array:
    """Finds the cells ``(b, n, dim)`` of scattered points."""
    origin = Box.of([0] * len(xz))
    cells = B.stack(*(xz.locate(a, i, origin)[0] for i, a in enumerate(coordinates(x))), axis=-1)
    return ops.flatten(ops.broadcast_to(cells, (*batch, *cells.shape[-2:])), 0, -2)
