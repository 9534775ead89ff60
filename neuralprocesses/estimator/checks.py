"""Checks that a table can be learnt from."""

from typing import Any

import numpy as np

from ..distributions.support import Support
from ..inputs import arguments
from .columns import as_frame
from .scaling import REAL, Scaling
from .survey import varies
from .table import Schema, Table

SUPPORTS = {
    "bernoulli": Support(0, 1, closed=True, whole=True),
    "bernoulli-gamma": Support(0, closed=True),
    "poisson": Support(0, closed=True, whole=True),
    "spikes-beta": Support(0, 1, closed=True),
}
LIKELIHOODS = (*REAL, *SUPPORTS)
LEAST_ROWS = 8
LARGEST_RATE = 30


def check_values(
    schema: Schema, table: Table, likelihood: str, scaling: Scaling | None = None
) -> None:
    """Refuses values that the likelihood, or a trained model, cannot produce."""
    seen = ~np.isnan(table.y)
    if support := SUPPORTS.get(likelihood):
        cure = f"likelihood={likelihood!r} takes {support}."
        schema.y.forbid(seen & ~support.contains(table.y), "out of range", cure)
    if scaling:
        changed = seen & (scaling.unit == 0) & (table.y != scaling.level)
        cure = "A model that never saw it vary cannot predict it. Fit again."
        schema.y.forbid(changed, "not the constant that it was in training", cure)


def check_training(schema: Schema, table: Table, likelihood: str) -> None:
    """Refuses observations that are too few to learn from."""
    for name, count in zip(schema.y.names, (~np.isnan(table.y)).sum(axis=0), strict=True):
        if count == 0:
            raise ValueError(f"Column {name!r} of y has no values: all are missing (NaN).")
        if count < LEAST_ROWS:
            raise ValueError(
                f"Column {name!r} of y has values for only {count} sample{'s' * int(count != 1)}. "
                f"Training and validation need at least {LEAST_ROWS}."
            )
    if likelihood == "poisson" and (rates := np.nanmean(table.y, axis=0)).max() > LARGEST_RATE:
        raise ValueError(
            f"Column {schema.y.names[rates.argmax()]!r} of y has a mean of {rates.max():.0f}, but "
            f"likelihood='poisson' learns rates up to about {LARGEST_RATE}. Use the default."
        )
    if not varies(table.x).any():
        raise ValueError(f"The columns of X, {schema.x.names}, are the same in every row.")
    if np.bincount(table.group).max() < 2:
        raise ValueError("Each of the groups has one row, so none shows how rows go together.")


def read_covariates(covariates: Any, X: Any, schema: Schema, table: Table) -> list[int] | None:
    """Returns the columns that are left as coordinates, or ``None`` if the data is to decide."""
    if isinstance(covariates, str) and covariates == "auto":
        return None
    names = schema.x.names
    columns = list(as_frame(X, "X")) if schema.x.named else names  # The groups may be among them.

    def name_of(own: Any) -> str:
        position = isinstance(own, int | np.integer) and not isinstance(own, bool)
        if position and str(own) not in names and -len(columns) <= own < len(columns):
            own = columns[own]
        return arguments.choice("Each of covariates", str(own), names)

    named = set(map(name_of, [covariates] if np.ndim(covariates) == 0 else covariates))
    if not (left := [i for i in np.flatnonzero(varies(table.x)).tolist() if names[i] not in named]):
        raise ValueError(f"covariates is {covariates}, which leaves no coordinate that varies.")
    return left
