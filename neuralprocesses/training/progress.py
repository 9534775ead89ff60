"""How far a training has come, and its checkpoint."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint import files
from ..parameters import set_parameters
from .stepper import Stepper


@dataclass
class Progress:
    """All that the loop needs to go on, beside the weights and the optimiser.

    Attributes:
        seed: The seed of the run.
        step: The number of steps taken.
        seconds: The time that they took.
        losses: The losses since the last row of the history.
        failures: The number of steps in a row with no finite loss.
        validations: The number of validations so far.
        stale: The number of them since the best.
        best: The lowest validation loss.
    """

    seed: int
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    failures: int = 0
    validations: int = 0
    stale: int = 0
    best: float | None = None


Weights = dict[str, np.ndarray]


def write_checkpoint(
    path: str | os.PathLike[str], stepper: Stepper, progress: Progress, best: Weights | None
) -> None:
    """Writes a model file with the best weights so far, and with all needed to resume."""
    current = files.snapshot(stepper.model)
    extra = {f"optimiser/{name}": array for name, array in stepper.state().items()}
    extra |= {f"current/{name}": array for name, array in current.items() if best}
    record = {"stepper": stepper.identity, **vars(progress)}
    files.write(path, stepper.model, best or current, extra, training=record)


def check_writable(path: Any) -> None:
    """Raises now the error that writing a checkpoint would raise later."""
    folder = Path(path).resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def read_checkpoint(path: Any, stepper: Stepper) -> tuple[Progress, Weights | None]:
    """Restores a stepper, and returns the progress and the best weights."""
    contents = files.read(path)
    files.check_architecture(path, contents, stepper.model, " To resume, give fit load(path).")
    record = dict(contents.header.get("training") or {})
    cure = "To start from its weights, load it, and give checkpoint another path."
    if not (saved := record.pop("stepper", None)):
        raise ValueError(f"{path} is no checkpoint of fit, so it will not be overwritten. {cure}")
    for trait, own in stepper.identity.items():
        if saved.get(trait) != own:
            raise ValueError(f"{path} is from a run with another {trait}. {cure}")

    def group(name: str) -> Weights:
        items = ((key.partition("/"), array) for key, array in contents.extra.items())
        return {rest: array for (first, _, rest), array in items if first == name}

    try:
        stepper.restore(group("optimiser"))
    except (KeyError, ValueError):
        raise ValueError(f"{path} is from a run with another optimiser. {cure}") from None
    set_parameters(stepper.model, group("current") or contents.weights)
    return Progress(**record), contents.weights if group("current") else None
