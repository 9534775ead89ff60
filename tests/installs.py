"""Installs the package as users do, and runs the README's code. See ``make installs``.

Each backend gets a fresh environment outside the checkout for a wheel, and another for the git URL
of the last commit.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BACKENDS = "torch", "jax", "tensorflow"


def main(torch):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    with tempfile.TemporaryDirectory() as wheels:
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "-w", wheels, ROOT], check=True)
        sources = next(Path(wheels).iterdir()).as_uri(), f"git+{ROOT.as_uri()}"
        for backend, source in itertools.product(BACKENDS, sources):
            with tempfile.TemporaryDirectory() as folder:
                venv.create(folder)
                python = Path(folder, "bin", "python")
                wanted = [f"neuralprocesses[{backend},plot,estimator] @ {source}"]
                wanted += [torch] * (backend == "torch")
                subprocess.run(
                    [*pip, "--python", python, "install", "--no-compile", *wanted], check=True
                )
                own = code.replace("neuralprocesses.torch", f"neuralprocesses.{backend}")
                subprocess.run([python, "-c", own], cwd=folder, check=True)
            print(f"Passed: {backend} from {source}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
