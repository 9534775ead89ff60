import math
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from .backends import BACKENDS

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        plt.close("all")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("co2", "co2"),
        ("gp_regression", "gp"),
        ("image_completion", "image"),
        ("terrain", "terrain"),
    ],
)
def test_an_example_trains_reports_and_draws(run, tmp_path, name, picture):
    printed = run(name, "--seconds", "0.2", "--output", str(tmp_path))
    assert "RMSE" in printed
    assert "nan" not in printed
    assert plt.imread(tmp_path / f"{picture}.png").std() > 0


def test_a_plain_loop(run, backend):
    with BACKENDS["jax"].framework.numpy_dtype_promotion("standard"):  # For optax.
        printed = run(f"loop_{backend.name}", "2")
    assert math.isfinite(float(re.search(r"was (.*)\.$", printed)[1]))
