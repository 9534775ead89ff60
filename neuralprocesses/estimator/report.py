"""What ``fit`` chose, in the user's terms."""

import math
from typing import Any

from .storage import State
from .windows import Tiles


class Choices(dict[str, Any]):
    """A dictionary that prints as a table."""

    def __repr__(self) -> str:
        return "\n".join(f"{name:<16} {_text(value)}" for name, value in self.items())


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def describe(state: State) -> Choices:
    """Lists the choices."""
    x, predictor = state.schema.x, state.predictor
    scaling, windows = predictor.scaling, predictor.windows
    others = [i for i in scaling.shown if i < len(x.names) and i not in scaling.coordinates]

    def lengths(cells: float) -> dict[str, Any]:
        pairs = zip(scaling.coordinates, scaling.cell, strict=True)
        return {x.names[i]: x.length(i, cells * cell) for i, cell in pairs}

    def by_output(values: Any) -> dict[str, float]:
        return dict(zip(state.schema.y.names, values.tolist(), strict=True))

    validations = [row for row in state.history if "valid" in row]
    best = min(validations, key=lambda row: row["valid"], default={"step": 0})
    return Choices(
        model="convgnp" if isinstance(windows, Tiles) else "tnp",
        likelihood=state.likelihood,
        coordinates=[x.names[i] for i in scaling.coordinates],
        covariates=[x.names[i] for i in others],
        cycles=[name for _, name in scaling.cycles],
        known_sites=len(scaling.sites.place) if scaling.sites else 0,
        resolution=lengths(1),
        window=lengths(windows.span),
        receptive_field=lengths(predictor.model.receptive_field or windows.span),
        logarithmic=[name for name, knee in by_output(scaling.knee).items() if knee < math.inf],
        scale=by_output(scaling.unit),
        widening=by_output(predictor.widening),
        steps=state.history[-1]["step"] if state.history else 0,
        best_step=best["step"],
    )
