"""Encodings at several resolutions."""

from typing import Any

from ..module import Module, as_module, code
from .lattice import Lattice
from .parallel import Concatenate
from .rules import STRUCTURAL


class Fuse(Module):
    """Brings the first of two encodings to the inputs of the second, and appends it to that.

    On a lattice, the result is known only in the second's window. Make that with
    ``FunctionalCoder(..., around="targets")``, and a margin that holds all that is read of it.

    Args:
        set_conv: The coder that moves the first encoding.
    """

    def __init__(self, set_conv: Any) -> None:
        super().__init__()
        self.set_conv = as_module(set_conv)


@code.dispatch(precedence=STRUCTURAL)
def _code_fuse(coder: Fuse, xz: Any, z: Any, x: Any) -> Any:
    if not (isinstance(z, list) and len(z) == 2):
        raise ValueError("Fuse takes two encodings, as from a Parallel: a coarse and a fine one.")
    inputs, fine = xz[1].confine(z[1]) if isinstance(xz[1], Lattice) else (xz[1], z[1])
    _, moved = coder.set_conv.code(xz[0], z[0], inputs)
    return code(Concatenate(), [inputs, inputs], [fine, moved], x)
