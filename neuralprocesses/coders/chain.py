"""Coders in sequence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..module import Module, as_module, code
from ..networks.field import GridModule
from .lattice import Lattice
from .rules import STRUCTURAL, cells_read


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

    def __getitem__(self, index: int) -> Any:
        return self.links[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.links)

    def __len__(self) -> int:
        return len(self.links)


@code.dispatch(precedence=STRUCTURAL)
def _code_chain(coder: Chain, xz: Any, z: Any, x: Any) -> Any:
    links, entry = list(coder), xz
    for i, link in enumerate(links):
        if isinstance(xz, Lattice):
            wanted = None
            if isinstance(link, GridModule | Chain):
                same = isinstance(entry, Lattice) and entry.origin is xz.origin
                wanted = _cells_read(links[i + 1 :], xz, x, entry.wanted if same else None)
            xz = xz if wanted == xz.wanted else replace(xz, wanted=wanted)
        xz, z = link.code(xz, z, x)
    return xz, z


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
