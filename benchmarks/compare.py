"""Times this package beside ``neuralprocesses`` 0.2.7 on torch, and prints a table.

Each side is a process of its own. They take short turns, so that a machine whose speed drifts
slows them alike. Run it on an idle machine, with ``make benchmark``.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS

PEER = "0.2.7"
TURN = 0.4  # Seconds.


@contextlib.contextmanager
def worker(python, name, backend):
    """Starts a process, and yields a function that makes it run for some seconds."""
    command = [python, Path(__file__).with_name("measure.py"), name, backend]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log, **pipes) as p:

        def run(seconds):
            time.sleep(0.1)  # The threads of the last process stop spinning.
            print(seconds, file=p.stdin, flush=True)
            if not (line := p.stdout.readline()):
                log.seek(0)
                sys.exit(f"{name} failed on {backend} with {python}:\n{log.read()}")
            return json.loads(line)

        yield run


def compare(name, sides, seconds):
    """Returns, for each side, the time of the first call and the results of its turns."""
    with contextlib.ExitStack() as stack:
        workers, first = {}, {}
        for side, (python, backend) in sides.items():
            workers[side] = stack.enter_context(worker(python, name, backend))
            first[side] = workers[side](0)["time"]
            if first[side] < 10:
                workers[side](1)
        turns, end = {side: [] for side in sides}, time.monotonic() + seconds
        while len(turns[PEER]) < 3 or time.monotonic() < end:
            for side, run in workers.items():
                turns[side].append(run(TURN))
    return first, turns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="the Python of an environment with the peer")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--backends", nargs="+", default=["torch", "jax", "tensorflow"])
    parser.add_argument("--seconds", type=float, default=25, help="for each workload")
    options = parser.parse_args()

    sides = {PEER: (options.peer, "torch")}
    sides |= {backend: (sys.executable, backend) for backend in options.backends}
    print("| Workload | Package | Time (ms) | Ratio | First call (s) | Peak memory (MB) |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.workloads:
        first, turns = compare(name, sides, options.seconds)
        for side, own in turns.items():
            pairs = zip(turns[PEER], own, strict=True)
            ratio = statistics.median(theirs["time"] / ours["time"] for theirs, ours in pairs)
            median = statistics.median(turn["time"] for turn in own)
            print(
                f"| {WORKLOADS[name].title if side == PEER else ''} | {side} "
                f"| {1e3 * median:,.1f} | {ratio:.2f} | {first[side]:.2f} "
                f"| {own[-1]['memory']:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
