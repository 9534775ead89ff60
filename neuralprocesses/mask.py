"""Masking, under the module name of ``neuralprocesses`` 0.2.7."""

from .inputs.masked import Masked
from .inputs.merge import mask_context, merge_contexts

__all__ = ["Masked", "mask_context", "merge_contexts"]
