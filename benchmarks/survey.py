"""Times every public feature on each backend, beside the peer where it has the feature.

A cell is the median time in milliseconds and, in brackets, the peer's time over it. A blank means
that the side has no such feature. "import" is the time beyond that of the framework and lab.
"""

import argparse
import contextlib
import functools
import importlib
import re
import statistics
import sys
import time
import traceback
from types import SimpleNamespace

from cases import CASES, SIZELESS, SIZES
from sides import OURS, PEER, Side, SideError, describe, is_worker, serve
from table import Table

SIDES = {
    f"{backend}{'-compiled' * compiled}": Side(OURS, backend, compiled=compiled)
    for backend in ("torch", "jax", "tensorflow")
    for compiled in (False, True)
}
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def prepare(side, framework, nps, name, size):
    """Returns a function of no arguments that runs a case once."""
    case = CASES[name]
    size = case.size(size)
    task = framework.convert(case.task(size))
    build = functools.partial(getattr(nps, f"construct_{case.builder}"), **case.options)
    static = {"bounds": (0, size.width)} if side.compiled and "conv" in case.builder else {}
    scene = SimpleNamespace(
        nps=nps, size=size, static=static, build=build, dtype=task[-1].dtype, kept=None
    )
    call = functools.partial(case.call, scene)
    if case.kind == "plain":
        return functools.partial(call, (), build(), *task)
    wrap = framework.train if case.kind == "train" else framework.infer
    return functools.partial(wrap(build(), call), *task)


def start(side, clock, seconds):
    framework, clock = side.framework(), CLOCKS[clock]
    lab = importlib.import_module(f"lab.{side.backend}")
    began = clock()
    nps = side.library()
    importing = clock() - began

    def measure(name, size):
        lab.set_random_seed(0)
        run, times = prepare(side, framework, nps, name, size), []
        while len(times) < 2 or sum(times[1:]) < seconds:
            began = clock()
            run()
            times.append(clock() - began)
        return statistics.median(times[1:])  # The first call compiles.

    def answer(request):
        try:
            return {"time": importing if request[0] == "import" else measure(*request)}
        except Exception as error:  # The process goes on, which saves importing again.
            return {"failed": describe(error), "log": traceback.format_exc()}

    return answer


def applies(side, name):
    if name == "import":
        return not side.compiled
    case = CASES[name]
    compiles = case.kind in ("infer", "train")
    return (case.peer or side.package == OURS) and (compiles or not side.compiled)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="run the cases whose names match any regular expression")
    add("--peer", metavar="PYTHON", help="an interpreter with neuralprocesses 0.2.7 and torch")
    usual = [name for name in SIDES if name != "torch-compiled"]
    add("--sides", nargs="+", choices=SIDES, default=usual, help="by default no torch.compile")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--seconds", type=float, default=0.3, help="for each cell")
    add("--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a busy machine")
    options = parser.parse_args()
    known, pattern = ["import", *CASES], "|".join(options.patterns)
    if not (names := [name for name in known if re.search(pattern, name)]):
        parser.error(f"No case matches. There are: {', '.join(known)}.")

    sides = {PEER: Side(PEER, "torch", options.peer)} if options.peer else {}
    sides |= {name: SIDES[name] for name in options.sides}
    table, workers = Table(("Case", "Size"), sides), {}
    with contextlib.ExitStack() as stack:

        def measure(side, *request):
            if side not in workers:
                process = side.process("survey.py", clock=options.clock, seconds=options.seconds)
                workers[side] = stack.enter_context(process)
            ask = workers.pop(side)  # If the process dies, the next case starts another.
            answer, workers[side] = ask(request), ask
            if "failed" in answer:
                raise SideError(answer["failed"], answer["log"])
            return answer["time"]

        for name in names:
            for size in options.sizes[: 1 if name in SIZELESS else None]:
                times, cells, notes = {}, dict.fromkeys(sides, ""), []
                for label, side in sides.items():
                    if not applies(side, name):
                        continue
                    try:
                        times[label] = measure(side, name, size)
                    except SideError as error:
                        if label != PEER:  # Its own faults, such as rounding, are only shown.
                            table.remember((name, size, label), error)
                        cells[label] = "failed"
                        notes.append(f"{label}: {error}")
                        continue
                    cells[label] = f"{1e3 * times[label]:,.2f}"
                    if PEER in times and label != PEER:
                        cells[label] += f" ({times[PEER] / times[label]:.2f})"
                table.row(name, "" if name in SIZELESS else size, *cells.values(), notes=notes)
    sys.exit(table.errors())


if __name__ == "__main__":
    serve(start) if is_worker() else main()
