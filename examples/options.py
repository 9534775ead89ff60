"""The command line that the examples share."""

import argparse
import importlib
from pathlib import Path

import lab as B


def parse(description, seconds):
    """Returns the chosen backend, seeded, the seconds to train for, and a folder for results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", choices=["torch", "jax", "tensorflow"], default="torch")
    parser.add_argument("--seconds", type=float, default=seconds)
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args()
    nps = importlib.import_module(f"neuralprocesses.{options.backend}")
    B.set_random_seed(0)
    options.output.mkdir(parents=True, exist_ok=True)
    return nps, options.seconds, options.output
