import re
import subprocess
import sys
from pathlib import Path

import pytest

import neuralprocesses as core

from .backends import BACKENDS

ROOT = Path(__file__).parents[1]


def test_every_backend_has_every_name(nps):
    for name in core.__all__:
        ours, neutral = getattr(nps, name), getattr(core, name)
        if isinstance(neutral, type) and issubclass(neutral, core.Module):
            assert issubclass(ours, neutral)
            assert issubclass(ours, nps.Module)
        else:
            assert getattr(ours, "__wrapped__", ours) is neutral or ours is neutral


def test_backends_cannot_be_mixed():
    with pytest.raises(TypeError, match="Use one backend"):
        BACKENDS["torch"].nps.Chain(BACKENDS["jax"].nps.Linear(1, 1))


ALONE = """
import sys, warnings
import numpy as np

class Absent:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in {absent}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import {backend}, lab, scipy.special
filters = list(warnings.filters)
import neuralprocesses.{backend} as nps
assert warnings.filters == filters
x = np.zeros((1, 1, 2))
assert np.isfinite(float(nps.loglik(nps.construct_convgnp(unet_channels=(2,)), x, x, x, x)[0]))
"""


def test_a_backend_works_without_the_others(backend):
    absent = {*BACKENDS, "tensorflow_probability", "optax"} - {backend.name}
    script = ALONE.format(backend=backend.name, absent=absent)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_the_code_and_the_links_in_the_docs_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(block, names)
