"""How far a training has come, and its checkpoint."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checkpoint import files
from ..module import set_parameters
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
    record = {"stepper": type(stepper).__name__, **vars(progress)}
    files.write(path, stepper.model, best or current, extra, record)


def read_checkpoint(path: Any, stepper: Stepper) -> tuple[Progress, Weights | None]:
    """Restores a stepper, and returns the progress and the best weights."""
    contents = files.read(path)
    files.check_architecture(path, contents, stepper.model)
    record = dict(contents.header.get("training") or {})
    if record.pop("stepper", None) != type(stepper).__name__:
        raise ValueError(
            f"{path} is no checkpoint of fit on this backend, so it will not be overwritten. To "
            "start from its weights, load it, and give checkpoint another path."
        )

    def group(name: str) -> Weights:
        items = ((key.partition("/"), array) for key, array in contents.extra.items())
        return {rest: array for (first, _, rest), array in items if first == name}

    try:
        stepper.restore(group("optimiser"))
    except (KeyError, ValueError):
        raise ValueError(f"{path} is from a run with another optimiser.") from None
    set_parameters(stepper.model, group("current") or contents.weights)
    return Progress(**record), contents.weights if group("current") else None
