"""The workloads, written against the API that this package shares with its peer."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Workload:
    """A model, the size of its data, and what is timed."""

    title: str
    action: str  # "step" or "predict"
    model: dict = field(default_factory=dict)
    batch: int = 1
    contexts: int = 30
    targets: int = 50
    bounds: tuple[float, float] = (-2.0, 2.0)

    def data(self, seed):
        """Draws ``xc, yc, xt, yt`` in float32."""
        rng, dim_x = np.random.default_rng(seed), self.model.get("dim_x", 1)
        arrays = []
        for n in (self.contexts, self.targets):
            arrays.append(rng.uniform(*self.bounds, (self.batch, dim_x, n)))
            arrays.append(rng.standard_normal((self.batch, 1, n)))
        return [array.astype(np.float32) for array in arrays]


def _for_each_likelihood(name, title, action, model, **sizes):
    return {
        f"{name}-{likelihood}": Workload(
            f"{title}, {likelihood}", action, {**model, "likelihood": likelihood}, **sizes
        )
        for likelihood in ("het", "lowrank")
    }


WORKLOADS = {
    **_for_each_likelihood("step-1d", "Step: 1-D, 16 tasks of 30 + 50", "step", {}, batch=16),
    **_for_each_likelihood(
        "dense-2d",
        "Predict: 2-D, 50,000 + 50,000",
        "predict",
        {"dim_x": 2, "unet_channels": (32,) * 4, "points_per_unit": 200},
        contexts=50_000,
        targets=50_000,
        bounds=(0.0, 1.0),
    ),
    **_for_each_likelihood(
        "long-1d",
        "Predict: 1-D, 20,000 + 20,000",
        "predict",
        {},
        contexts=20_000,
        targets=20_000,
        bounds=(0.0, 500.0),
    ),
}
