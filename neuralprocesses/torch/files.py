"""Reading torch's own files."""

import os
import pickle
from typing import Any

import torch


def read(path: str | os.PathLike[str]) -> Any:
    """Reads the tensors in a file from ``torch.save``. No code from the file runs."""
    with open(path, "rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, EOFError, LookupError, OSError, RuntimeError) as error:
            raise ValueError(
                f"{path} is truncated, or holds more than tensors and plain data. Write it with "
                "torch.save(model.state_dict(), path)."
            ) from error
