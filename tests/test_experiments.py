import json
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import wbml.out

from experiments import __main__ as command
from experiments import family, posterior, simulators
from neuralprocesses import data

from .backends import BACKENDS
from .helpers import close

PARTS = {"npf-cnp": ["rbf", "zsmm"], "ar-cnp": ["convcnp/eq", "agnp/sawtooth"]}
# These differ from another only in their tasks.
ALIKE = {"npf-periodic", "npf-matern", "npf-all", "npf-mnist"}


@pytest.fixture
def folder(tmp_path, rng):
    """Makes small data in the form of the real files."""
    np.savetxt(tmp_path / "kin8nm.txt", rng.standard_normal((50, 9)))
    for name in ("mnist", "two_moons"):
        (tmp_path / name).mkdir()
    for name in ("train_0", "test"):
        images = rng.integers(256, size=(20, 28, 28), dtype="uint8")
        np.savez(tmp_path / "mnist" / name, images=images, labels=np.arange(20) % 10)
    files = {"observation.csv": 1, "true_parameters.csv": 1}
    for name, rows in (files | {"reference_posterior_samples.csv.bz2": 10}).items():
        values = rng.uniform(-0.3, 0.3, (rows, 2))
        np.savetxt(tmp_path / "two_moons" / f"01_{name}", values, delimiter=",", header="a,b")
    return tmp_path


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(posterior, "WORLEY_PAIRS", dict.fromkeys(posterior.WORLEY_PAIRS, 8))
    monkeypatch.setattr(posterior, "WORKERS", 1)
    # wbml takes over the streams for its logs.
    for owner, name in ((sys, "stdout"), (sys, "stderr"), (wbml.out, "streams")):
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def run(name, folder, *more):
        options = "--seconds", "0.01", "--tests", "4", "--data", folder, "--output", folder / "out"
        monkeypatch.setattr(sys, "argv", list(map(str, [__file__, name, *options, *more])))
        with BACKENDS["jax"].framework.numpy_dtype_promotion("standard"):  # For NumPyro.
            command.main()
        return json.loads(next((folder / "out" / name).glob("*/results.json")).read_text())

    return run


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(command.EXPERIMENTS.keys() - ALIKE))
def test_an_experiment_gives_a_score(run, folder, name):
    results = run(name, folder, *(["--parts", *PARTS[name]] if name in PARTS else []))
    assert np.isfinite(results["score"])
    assert len(results.get("parts", "one")) > 1


def test_a_folder_of_colour_pictures_serves_as_images(run, tmp_path, rng):
    for i in range(10):
        plt.imsave(tmp_path / f"{i}.{['png', 'jpg'][i % 2]}", rng.random((40, 36 + i, 3)))
    assert np.isfinite(run("npf-mnist", tmp_path)["score"])


def test_the_last_line_is_json_and_a_second_run_resumes(run, folder):
    first = run("deep-gp-kin8nm", folder)
    again = [sys.executable, "-m", "experiments", *sys.argv[1:]]
    printed = subprocess.check_output(again, cwd=Path(__file__).parents[1], text=True)
    second = json.loads(printed.splitlines()[-1])
    assert second.pop("name") == first.pop("name")
    assert second == pytest.approx(first, rel=1e-4)


def test_worley_noise_matches_a_naive_loop():
    rate, radius, order = theta = 20, 0.3, 1.5
    ours, rng = simulators.worley(theta, np.random.default_rng(0)), np.random.default_rng(0)
    centre, naive = rng.random(2, "float32"), np.empty((64, 64))
    cores = rng.random((rng.poisson(rate), 2), "float32")
    for pixel in np.ndindex(64, 64):
        offset = np.divide(pixel, 63) - centre
        place = centre + offset * (1 + np.exp(-(offset @ offset) / radius**2))
        naive[pixel] = np.linalg.norm(cores - place, order, axis=1).min()
    close(ours, naive / naive.max())


def test_tasks_that_are_split_again_keep_each_value_at_its_place(rng):
    source = data.npf_image_tasks(rng.random((3, 32, 32)), batch_size=3)
    images = source.batch(1)["yt"][[0, 1, 2] * 2, 0]
    batch = family.Resplit([source], 300, targets=7, copies=2).batch(1)
    assert batch["yt"].shape == (6, 1, 7)
    for x, y in (*batch["contexts"], (batch["xt"], batch["yt"])):
        rows, columns = np.rint((x + 1) * 15.5).astype(int).swapaxes(0, 1)
        close(y[:, 0], images[np.arange(6)[:, None], rows, columns])
