"""Runs an experiment, and prints its results as JSON on the last line.

Logs, pictures and checkpoints go to a folder in ``--output``. The same command resumes a run.
"""

import argparse
import importlib
import json
from pathlib import Path

from .run import Run

# The module, the function, the default seconds of training, and whether it needs `--data`.
EXPERIMENTS = {
    "deep-gp-kin8nm": ("deep_gp", "kin8nm", 240, True),
    "deep-gp-mnist": ("deep_gp", "mnist", 480, True),
    "deep-gp-step": ("step", "step", 20, False),
    "two-moons": ("posterior", "two_moons", 30, True),
    "worley": ("posterior", "worley", 240, False),
    "npf-cnp": ("family", "cnp", 1800, True),
    "npf-rbf": ("family", "rbf", 120, False),
    "npf-periodic": ("family", "periodic", 120, False),
    "npf-matern": ("family", "matern", 120, False),
    "npf-all": ("family", "mixed", 600, False),
    "npf-mnist": ("family", "digits", 180, True),
    "npf-zsmm": ("family", "zsmm", 180, True),
    "tnp": ("transformer", "tnp", 1200, False),
    "ar-cnp": ("autoregression", "ar_cnp", 60, False),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    add = parser.add_argument
    add("name", choices=EXPERIMENTS)
    add(
        "--seconds", type=float, help="for training each model; each experiment has its own default"
    )
    add("--seed", type=int, default=0, help="for the splits, the simulations and training")
    add("--data", type=Path, help="the folder with the files that docs/results.md lists")
    add("--backend", choices=["torch", "jax", "tensorflow"], default="torch")
    add("--output", type=Path, default=Path("output"))
    add("--parts", nargs="+", default=[], help="only these, as docs/results.md names them")
    add("--tests", type=int, help="the number of test tasks; by default the protocol's")
    options = parser.parse_args()
    module, function, seconds, needs_data = EXPERIMENTS[options.name]
    if needs_data and options.data is None:
        parser.error(f"{options.name} needs --data. docs/results.md lists the files.")
    if options.seconds is None:
        options.seconds = seconds
    elif not options.seconds > 0:
        parser.error("--seconds must be positive.")

    run = Run(**vars(options))
    results = getattr(importlib.import_module(f"{__package__}.{module}"), function)(run)
    results = json.dumps({"name": run.name, "seed": run.seed, **results, **run.costs})
    run.file("results.json").write_text(results)
    print(results)


if __name__ == "__main__":
    main()
