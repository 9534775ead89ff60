"""The workloads, written against the API that this package shares with its peer."""

from dataclasses import dataclass, field, replace

import numpy as np

BATCHES = 8  # A side goes through this many in turn.


@dataclass(frozen=True)
class Workload:
    """A model, the size of its data, what is timed, and the ratio to reach on torch."""

    number: int = 0
    name: str = ""
    action: str = "predict"  # "step", "predict", "ar_predict" or "fit"
    target: float = 1
    builder: str = "convgnp"
    model: dict = field(default_factory=dict)
    batch: int = 1
    contexts: int = 30
    targets: int = 50
    bounds: tuple[float, float] | None = (-2.0, 2.0)  # Without, inputs are standard normal.
    pixels: int = 0  # Along each side of a second, gridded context set.
    samples: int = 0
    precision: str | None = None  # For our side only.
    megabytes: int | None = None  # The most that torch may take.

    @property
    def title(self):
        parts = [f"{self.batch} x ({self.contexts:,} + {self.targets:,})"]
        parts += [f"field {self.pixels} x {self.pixels}"] * bool(self.pixels)
        parts += [f"{self.samples} samples"] * bool(self.samples)
        parts += [f"width {self.bounds[1] - self.bounds[0]:.3g}"] if self.bounds else []
        return f"{self.number} {self.name}" + f": {', '.join(parts)}" * (self.action != "fit")

    def data(self, seed):
        """Draws ``xc, yc, xt, yt``, or with a field ``contexts, xt, yt``, in float32."""
        rng = np.random.default_rng(seed)
        dim_x, dim_y = self.model.get("dim_x", 1), self.model.get("dim_y", 1)

        def normal(*shape):
            return rng.standard_normal((self.batch, *shape), np.float32)

        def points(n):
            if not self.bounds:
                return normal(dim_x, n), normal(dim_y, n)
            x = rng.uniform(*self.bounds, (self.batch, dim_x, n))
            return x.astype(np.float32), normal(dim_y, n)

        context, target = points(self.contexts), points(self.targets)
        if not self.pixels:
            return *context, *target
        axis = np.tile(np.linspace(*self.bounds, self.pixels, dtype=np.float32), (self.batch, 1, 1))
        return [context, ((axis, axis), normal(1, self.pixels, self.pixels))], *target

    def static(self):
        """Returns the options that fix the size of the lattice in a compiled function."""
        if self.builder != "convgnp":
            return {}
        if self.bounds:
            return {"bounds": self.bounds}
        inputs = [np.concatenate(self.data(seed)[::2], -1) for seed in range(BATCHES)]
        return {"span": float(np.ceil(10 * np.ptp(inputs, axis=-1).max()) / 10)}

    def near(self, factor, seed):
        """Scales each size, and the volume of the domain, by ``factor`` give or take a tenth."""
        rng, root = np.random.default_rng([seed, self.number]), 1 / self.model.get("dim_x", 1)
        draws = iter(factor * rng.uniform(0.9, 1.1, 6))
        sizes = {
            name: size if (size := getattr(self, name)) < 2 else max(round(size * draw), 1)
            for name, draw in zip(("batch", "contexts", "targets", "samples"), draws, strict=False)
        }
        pixels, stretch = (float(next(draws) ** root) for _ in range(2))
        bounds = self.bounds and tuple(round(stretch * end, 2) for end in self.bounds)
        return replace(self, **sizes, pixels=round(self.pixels * pixels), bounds=bounds)


def _each_likelihood(workload):
    return [
        replace(
            workload, name=f"{workload.name}-{name}", model=workload.model | {"likelihood": name}
        )
        for name in ("het", "lowrank")
    ]


HET = {"likelihood": "het"}
README = {"dim_x": 2, "dim_y": 3}
DENSE = {"dim_x": 2, "unet_channels": (32,) * 4, "points_per_unit": 200}
DEEPSENSOR = HET | {
    "dim_x": 2,
    "dim_yc": (1, 1),
    "dim_yt": 1,
    "points_per_unit": 100,
    "unet_channels": (64,) * 4,
    "unet_strides": (1, 2, 2, 2),
    "unet_resize_convs": True,
    "unet_resize_conv_interp_method": "bilinear",
}
TNP = {"width": 64, "num_layers": 6, "num_heads": 4}

_FEW = {"batch": 16, "contexts": 10, "targets": 15, "bounds": None}
_STATIONS = {"batch": 2, "contexts": 500, "targets": 2_000, "bounds": (0.0, 1.0), "pixels": 200}
_SQUARE = {"contexts": 50_000, "targets": 50_000, "bounds": (0.0, 1.0)}
_LINE = {"contexts": 20_000, "targets": 20_000, "bounds": (0.0, 500.0)}
_LONG = {"targets": 1_000, "bounds": (-20.0, 20.0)}
_HALF = {"precision": "bfloat16"}

WORKLOADS = [
    *_each_likelihood(Workload(1, "step-1d", "step", 2.5, batch=16)),
    *_each_likelihood(Workload(2, "predict-1d", "predict", 2)),
    Workload(3, "step-gnp", "step", 1.2, "gnp", batch=16),
    Workload(3, "step-agnp", "step", 1.2, "agnp", batch=16),
    Workload(4, "sparse-2d", "predict", 10, model=README, megabytes=1_000, **_FEW),
    Workload(5, "deepsensor-float32", "step", 2, model=DEEPSENSOR, **_STATIONS),
    Workload(5, "deepsensor-bfloat16", "step", 4, model=DEEPSENSOR, **_STATIONS, **_HALF),
    *_each_likelihood(Workload(6, "dense-2d", "predict", 10, model=DENSE, **_SQUARE)),
    *_each_likelihood(Workload(7, "long-1d", "predict", 200, **_LINE)),
    Workload(8, "ar-short", "ar_predict", 5, model=HET, samples=16),
    Workload(8, "ar-long", "ar_predict", 50, model=HET, samples=16, **_LONG),
    Workload(9, "step-tnp", "step", 2, "tnp", TNP, batch=16),
    Workload(10, "predict-tnp", "predict", 8, "tnp", TNP, contexts=500, targets=4_000),
    Workload(11, "convergence", "fit", 10, model=HET, batch=16),
]


def select(keys):
    """Finds workloads by number, by name, or by the first words of a name, such as ``step-1d``."""

    def matches(workload, key):
        return key == str(workload.number) or f"{workload.name}-".startswith(f"{key}-")

    if unknown := [key for key in keys if not any(matches(w, key) for w in WORKLOADS)]:
        known = ", ".join(f"{w.number} {w.name}" for w in WORKLOADS)
        raise ValueError(f"There is no workload {unknown[0]!r}. There are: {known}.")
    return [w for w in WORKLOADS if not keys or any(matches(w, key) for key in keys)]
