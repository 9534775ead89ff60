"""Auxiliary values at the targets."""

from typing import Any

from ..inputs.call import current_call
from ..module import Module, as_module, code
from .parallel import Concatenate


class Augment(Module):
    """Appends the ``aux_t`` of the call to an encoding at the targets, then applies a coder.

    Args:
        coder: Gets the channels of the encoding, followed by those of ``aux_t``.
    """

    def __init__(self, coder: Any) -> None:
        super().__init__()
        self.coder = as_module(coder)


@code.dispatch
def _code_augment(coder: Augment, xz: Any, z: Any, x: Any) -> Any:
    aux_t = current_call().aux_t
    if aux_t is None:
        raise ValueError("The model needs aux_t: call it as model(..., xt, aux_t=aux_t).")
    xz, z = code(Concatenate(), [xz, x], [z, aux_t], x)
    return coder.coder.code(xz, z, x)
