"""Times this package beside ``neuralprocesses`` 0.2.7 on torch, and prints a table.

Each measurement is a process of its own, and the two sides take turns. Run it on an idle
machine, with ``make benchmark``.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS

HERE = Path(__file__).parent


def measure(python, name, backend, seconds):
    command = [python, HERE / "measure.py", name, backend, str(seconds)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{name} failed on {backend} with {python}:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="the Python of an environment with the peer")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--backends", nargs="+", default=["torch", "jax", "tensorflow"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="timed in each process")
    options = parser.parse_args()

    sides = {"0.2.7": (options.peer, "torch")}
    sides |= {backend: (sys.executable, backend) for backend in options.backends}
    print("| Workload | Package | Time (ms) | Ratio | First call (s) | Peak memory (MB) |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.workloads:
        runs = {side: [] for side in sides}
        for _ in range(options.rounds):
            for side, (python, backend) in sides.items():
                runs[side].append(measure(python, name, backend, options.seconds))
        results = {
            side: {key: statistics.median(run[key] for run in own) for key in own[0]}
            for side, own in runs.items()
        }
        for side, result in results.items():
            ratio = results["0.2.7"]["median"] / result["median"]
            print(
                f"| {WORKLOADS[name].title if side == '0.2.7' else ''} | {side} "
                f"| {1e3 * result['median']:,.1f} | {ratio:.1f} | {result['first']:.2f} "
                f"| {result['megabytes']:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
