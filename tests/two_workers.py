"""Trains on two CPU workers. Usage: python -m tests.two_workers BACKEND FOLDER"""

import contextlib
import importlib
import sys
from pathlib import Path

import numpy as np

from neuralprocesses.training.sources import RESERVED

from .helpers import build, points

OPTIONS = {"steps": 2, "optimiser": "sgd", "rate": 0.1, "clip": 0.5, "seed": 0, "progress": False}


class Numbered:
    """A generator of ragged batches, which leaves a file for each that is drawn."""

    num_batches = 1

    def __init__(self, folder=None):
        self.folder = folder

    def batch(self, index, scores=False):
        if self.folder and index >= RESERVED:  # A compiled step also looks at the first few.
            (self.folder / f"{index}.drawn").touch(exist_ok=False)
        rng = np.random.default_rng(index)
        return (*points(rng, 3 + index % 4), *points(rng, 5))


def main(backend, folder):
    framework, scope, options = importlib.import_module(backend), contextlib.nullcontext(), {}
    if backend == "jax":
        framework.config.update("jax_num_cpu_devices", 2)
        options = {"devices": framework.devices("cpu")}
    elif backend == "tensorflow":
        config = framework.config
        (cpu,) = config.list_physical_devices("CPU")
        config.set_logical_device_configuration(cpu, [config.LogicalDeviceConfiguration()] * 2)
        scope = framework.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()
    nps = importlib.import_module(f"neuralprocesses.{backend}")
    with scope:
        model = build(nps, "convgnp")
    nps.fit(model, Numbered(folder), checkpoint=folder / "run", **OPTIONS, **options)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
