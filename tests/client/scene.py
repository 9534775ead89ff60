"""A small DeepSensor problem. As a script, it trains models with the installed package, and
saves each in a folder with its predictions: scene.py FOLDER
"""

import importlib
import sys
from pathlib import Path

import lab as B
import numpy as np
from deepsensor.data import DataProcessor, TaskLoader
from deepsensor.model import ConvNP
from deepsensor.train import Trainer
from deepsensor_plugin import air_temperature

DATE = "2013-01-03"
SAVED = {
    "cnp": {"likelihood": "cnp", "internal_density": 50},
    "gnp": {"likelihood": "gnp", "num_basis_functions": 4},
    "cnp-spikes-beta": {"likelihood": "cnp-spikes-beta", "unet_resize_convs": False},
    "cnp-bernoulli-gamma": {"likelihood": "cnp-bernoulli-gamma", "decoder_scale_learnable": True},
}


def problem(variables=("air",), target_sets=1, aux=False):
    """Returns the raw data, a processor and a loader. Processed values lie in (0, 1)."""
    raw = air_temperature().isel(time=slice(16))
    raw = raw.assign(wind=np.sin(raw.air / 7))[list(variables)]
    processor = DataProcessor(x1_name="lat", x2_name="lon")
    data = 0.5 + 0.4 * processor(raw, method="min_max")
    if not aux:
        return raw, processor, TaskLoader(context=data, target=[data] * target_sets)
    still = data.isel(time=0, drop=True)
    coast = still.where(still.x2 < 0.8)  # A whole edge of the grid is missing.
    return raw, processor, TaskLoader(context=[data, coast], target=data, aux_at_targets=still)


def build(processor, loader, **options):
    return ConvNP(processor, loader, unet_channels=(6, 6, 6), verbose=False, **options)


def predictions(model, raw, loader):
    task = loader(DATE, [30, "all"], 20, seed_override=0)
    on_grid = model.predict(task, X_t=raw, unnormalise=False)["air"]
    return {
        "field": on_grid["mean"].values,
        "field_std": on_grid["std"].values,
        "mean": model.mean(task),
        "variance": model.variance(task),
        "loss": B.to_numpy(model.loss_fn(task)),
    }


if __name__ == "__main__":
    importlib.import_module("deepsensor.torch")
    B.set_random_seed(0)
    raw, processor, loader = problem(aux=True)
    for name, options in SAVED.items():
        model = build(processor, loader, **options)
        tasks = [loader(date, [30, "all"], 50, seed_override=0) for date in raw.time.values]
        Trainer(model, lr=1e-2)(tasks)
        model.save(str(folder := Path(sys.argv[1], name)))
        np.savez(folder / "predictions.npz", **predictions(model, raw, loader))
