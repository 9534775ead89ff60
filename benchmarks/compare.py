"""Times this package beside its peers, and prints a table.

Each side is a process of its own. They take short turns, so that a machine whose speed drifts
slows them alike. A ratio is the peer's time over a side's. The floor is the time of our matrix
operations at the machine's peak rate. Run it on an idle machine, with ``make benchmark``.
"""

import argparse
import contextlib
import functools
import itertools
import statistics
import sys
import time
from dataclasses import asdict, replace

import convergence
from frameworks import FRAMEWORKS
from sides import DL4BI, OURS, PEER, Side, SideError
from table import Table, verdict
from workloads import select

TURN = 0.4  # Seconds.
SLOW = 30  # A call that takes more seconds is timed once.
COMPILED_TARGET = 2
NEAR = 0.7, 1.4


def take_turns(workload, sides, seconds):
    """Returns for each side its error, or the times of its turns and its last answer."""
    results, waiting = {}, {}

    def turn(side, seconds):
        try:
            answer = waiting[side](seconds)
        except SideError as error:
            results[side] = error
            del waiting[side]
            return
        compiling = side.compiled and side not in results
        result = results.setdefault(side, {"first": answer["time"], "times": []})
        result |= answer
        if min(answer["time"], result["first"]) > SLOW and not compiling:
            result |= {"times": [answer["time"]], "once": "timed once"}
            del waiting[side]
        elif seconds == TURN:
            result["times"].append(answer["time"])

    with contextlib.ExitStack() as stack:
        for side in sides:
            try:
                process = side.process("measure.py", workload=asdict(workload))
                waiting[side] = stack.enter_context(process)
            except SideError as error:
                results[side] = error
                continue
            turn(side, 0)
            if side in waiting and (side.compiled or results[side]["first"] < 10):
                turn(side, 1)
        rounds, end = 0, time.monotonic() + seconds
        while waiting and (rounds < 3 or time.monotonic() < end):
            rounds += 1
            for side in list(waiting):
                turn(side, TURN)
    return results


def ratio(theirs, ours):
    """Returns the median over rounds of their time over ours, if both sides ran."""
    if not (isinstance(theirs, dict) and isinstance(ours, dict)):
        return None
    pairs = zip(itertools.cycle(theirs["times"]), ours["times"])
    return statistics.median(a / b for a, b in pairs)


@functools.cache
def peak(device, dtype):
    return Side(OURS, "torch", device=device).run("floor.py", dtype=dtype)["rate"]


def floor(workload, device):
    """Returns the least seconds for a call, or for a step of ``fit``, and how they come about."""
    if workload.action == "fit":
        workload = replace(workload, action="step")
    flops = Side(OURS, "torch", device=device).run("floor.py", workload=asdict(workload))["flops"]
    rate = peak(device, workload.precision or "float32")
    return flops / rate, f"{flops / 1e9:,.3g} GFLOP at {rate / 1e9:,.0f} GFLOP/s"


def choose_sides(workload, options):
    """Returns the peer of a workload, or ``None``, and all its sides."""

    def side(package, backend, python):
        return python and Side(package, backend, python, options.device, backend != "torch")

    if workload.builder == "tnp":
        peers = [side(DL4BI, "jax", options.dl4bi)]
    else:
        peers = [side(PEER, "torch", options.peer)]
        if workload.action != "fit":
            peers.append(side(PEER, "tensorflow", options.peer_tensorflow))
    ours = [side(OURS, backend, sys.executable) for backend in options.backends]
    return peers[0], [*filter(None, peers), *ours]


def judge(workload, side, peer, results):
    """Returns the cells for a side's ratio and target, and the notes on its further targets."""
    measured, target, notes = ratio(results.get(peer), results[side]), "", []
    if side.package == OURS:
        least = workload.target if side.backend == "torch" else COMPILED_TARGET
        target = f"{least:g}" + ("" if measured is None else verdict(measured >= least))
        if workload.megabytes and side.backend == "torch":
            small = results[side]["memory"] < workload.megabytes
            notes.append(f"under {workload.megabytes:,} MB{verdict(small)}")
        for other in results.keys() - {peer, side}:
            if other.backend == side.backend and (own := ratio(results[other], results[side])):
                notes.append(f"{own:,.2f} times as fast as {other}{verdict(own >= 1)}")
    return "" if measured is None else f"{measured:,.2f}", target, notes


def report(table, workload, options):
    """Prints the rows of a workload."""
    peer, sides = choose_sides(workload, options)
    if workload.action == "fit":
        results = convergence.race(workload, sides)
    else:
        results = take_turns(workload, sides, options.seconds)
    least, remark = None, ""
    if options.floor:
        try:
            least, remark = floor(workload, options.device)
        except SideError as error:
            table.remember((workload.title, "floor"), error)
            remark = f"the floor failed: {error}"

    for side in sides:
        title, note = (workload.title, remark) if side == sides[0] else ("", "")
        if isinstance(result := results[side], SideError):
            table.remember((workload.title, str(side)), result)
            table.row(title, str(side), "failed", notes=[str(result), note])
            continue
        measured, target, verdicts = judge(workload, side, peer, results)
        floored = least is not None and side.package == OURS
        table.row(
            title,
            str(side),
            f"{1e3 * statistics.median(result['times']):,.2f}",
            measured,
            target,
            f"{1e3 * least * result.get('steps', 1):,.2f}" if floored else "",
            f"{result['first']:.2f}",
            f"{result['memory']:,.0f}",
            f"{result['parameters']:,}",
            notes=[result.get("note"), result.get("once"), *verdicts, note],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peer", metavar="PYTHON", help="an interpreter with neuralprocesses 0.2.7 and torch")
    add("--dl4bi", metavar="PYTHON", help="one with dl4bi 0.1.3, for the transformers")
    add("--peer-tensorflow", metavar="PYTHON", help="one with 0.2.7 and TensorFlow")
    add("--workloads", nargs="+", default=[], help="numbers or names; by default all")
    add("--backends", nargs="+", choices=FRAMEWORKS, help="by default all that suit the device")
    add("--seconds", type=float, default=25, help="for each workload")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--near", action="store_true", help=f"scale the sizes by about {NEAR[0]} and {NEAR[1]}")
    add("--seed", type=int, default=0, help="for the sizes of --near")
    add("--no-floor", dest="floor", action="store_false", help="do not count operations")
    options = parser.parse_args()
    options.backends = options.backends or [
        backend for backend in FRAMEWORKS if options.device == "cpu" or backend != "tensorflow"
    ]
    try:
        workloads = select(options.workloads)
    except ValueError as error:
        parser.error(str(error))
    if options.near:  # The tasks of ``fit`` have no sizes to vary.
        workloads = [w.near(f, options.seed) for w in workloads if w.action != "fit" for f in NEAR]

    costs = "First call (s)", "Peak memory (MB)", "Parameters"
    table = Table(("Workload", "Side"), ("Time (ms)", "Ratio", "Target", "Floor (ms)", *costs))
    for workload in workloads:
        report(table, workload, options)
    sys.exit(table.errors())


if __name__ == "__main__":
    main()
