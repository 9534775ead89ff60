"""Coders in sequence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..module import Module, as_module, code
from ..networks.field import GridModule
from ..networks.linear import MLP, Linear
from ..networks.window import Window
from .lattice import Lattice
from .likelihoods import Likelihood
from .parallel import Concatenate, map_joined
from .readout import count_readout, read_out
from .rules import STRUCTURAL, cells_read
from .setconv import SetConv


class Chain(Module):
    """Applies coders one after the other.

    Args:
        links: Coders, functions, or layers of the framework.
    """

    def __init__(self, *links: Any) -> None:
        super().__init__()
        self.links = tuple(map(as_module, links))

    def forward(self, *args: Any) -> Any:
        if len(args) == 3:
            return super().forward(*args)
        (z,) = args
        for link in self:
            z = link(z)
        return z

    def _forward_runs_code(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return type(self)(*self.links[index]) if isinstance(index, slice) else self.links[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.links)

    def __len__(self) -> int:
        return len(self.links)


@code.dispatch(precedence=STRUCTURAL)
def _code_chain(coder: Chain, xz: Any, z: Any, x: Any) -> Any:
    links, entry = list(coder), xz
    while links:
        link = links.pop(0)
        feeds = isinstance(link, Concatenate) and links and isinstance(links[0], Linear | MLP)
        if feeds and (joined := map_joined(links[0], xz, z)):
            xz, z = joined
            del links[0]
        elif not isinstance(xz, Lattice):
            xz, z = link.code(xz, z, x)
        elif count := count_readout([link, *links], x):
            xz, z = x, read_out([link, *links[: count - 1]], xz, z, x)
            del links[: count - 1]
        elif isinstance(link, SetConv) or (link.pointwise and not isinstance(link, Likelihood)):
            xz, z = link.code(xz if xz.wanted is None else replace(xz, wanted=None), z, x)
        else:
            same = [e for e in (entry, x) if getattr(e, "origin", None) is xz.origin]
            wanted = _cells_read(links, xz, x, same[0].wanted if same else None)
            xz, z = _code_wanted(link, replace(xz, wanted=wanted), z, x)
    return xz, z


def _code_wanted(link: Module, xz: Lattice, z: Any, x: Any) -> Any:
    if isinstance(link, GridModule | Chain | Likelihood) or xz.wanted is None:
        return link.code(xz, z, x)
    if not xz.window.period:
        return link.code(xz.with_window(xz.window), z, x)
    # Any other coder may look at the inputs, and then its result does not repeat. So it gets
    # all the cells that will be read.
    window = xz.window._replace(box=xz.window.box.union(xz.wanted))
    xz, z = link.code(xz.with_window(window), xz.move(z, window), x)
    given = isinstance(xz, Lattice) and xz.window == window
    return xz.with_window(Window(window.box)) if given else xz, z


def _cells_read(links: Sequence[Module], xz: Any, x: Any, wanted: Any) -> Any:
    for link in reversed(links):
        wanted = cells_read(link, xz, x, wanted)
    return wanted


@cells_read.dispatch
def _cells_read_by_chain(coder: Chain, xz: Any, x: Any, wanted: Any) -> Any:
    return _cells_read(list(coder), xz, x, wanted)


class Identity(Module):
    """Leaves an encoding as it is."""

    pointwise = True

    def forward(self, z: Any) -> Any:
        return z


@code.dispatch
def _code_identity(coder: Identity, xz: Any, z: Any, x: Any) -> Any:
    return xz, z


class DeterministicLikelihood(Identity):
    """Marks the end of an encoder that has no latent variable. It changes nothing."""
