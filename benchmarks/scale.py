"""Times the mean and the variance of 2-D ConvGNPs at some points, and at ten times as many.

The further points lie in the same domain, or at the same density in ten times the area. Each row
is a fresh, eager process. ``predict`` is one call without samples, and ``samples`` one with its
default of 50, with and without noise. ``posterior`` is ``model.condition`` and a
query, after which the same query is timed again, and then an update by 1% and a query.
"""

import argparse
import math
import sys
import time

from frameworks import FRAMEWORKS
from sides import OURS, Side, SideError, is_worker, serve
from table import Table, verdict
from workloads import DENSE, Workload

MODELS = {"dense": (DENSE, 1.0), "default": ({"dim_x": 2}, 4.0)}  # With the domain's width.
CALLS = "predict", "samples", "posterior"
GROWTH, MOST_GROWTH, MOST_MEGABYTES = 10, 12, 2_000


def start(side, model, width, points, call, repeats):
    framework, nps = side.framework(), side.library()
    sizes = Workload(model=model, contexts=points, targets=points, bounds=(0.0, width))
    xc, yc, xt, _ = framework.convert(sizes.data(0))
    model = framework.place(nps.construct_convgnp(**model))
    kept = {}

    def query(posterior):
        prediction = posterior(xt)
        return prediction.mean, prediction.var

    def predict():
        return nps.predict(model, xc, yc, xt, num_samples=50 if call == "samples" else 0)

    def condition():
        kept.clear()
        kept["posterior"] = model.condition(xc, yc)
        return query(kept["posterior"])

    def update():
        new = slice(max(points // 100, 1))
        return query(kept["posterior"].update(xt[..., new], yc[..., new]))

    def seconds(function):
        run, times = framework.infer(model, lambda *_: function()), []
        for _ in range(repeats):
            began = time.perf_counter()
            run()
            times.append(time.perf_counter() - began)
        return times

    def answer(_):
        times = seconds(condition if call == "posterior" else predict)
        result = {"first": times[0], "time": min(times), "memory": framework.megabytes()}
        later = [lambda: query(kept["posterior"]), update] if kept else []
        return result | {"later": [min(seconds(function)) for function in later]}

    return answer


def report(table, side, name, call, options):
    """Prints the rows of one model and one call."""
    model, width = MODELS[name]
    few, many, base = options.points, GROWTH * options.points, None
    for points, extent in (few, width), (many, width), (many, width * math.sqrt(GROWTH)):
        labels = name, call, str(side), f"{points:,} + {points:,}", f"{extent**2:.0f}"
        job = {"model": model, "width": extent, "points": points, "repeats": options.repeats}
        try:
            result = side.run("scale.py", call=call, **job)
        except SideError as error:
            table.remember(labels, error)
            table.row(*labels, "failed", notes=[str(error)])
            continue
        growth = base and result["time"] / base
        base = result["time"] if points == few else base
        table.row(
            *labels,
            f"{result['time']:.2f}",
            f"{growth:.1f}{verdict(growth <= MOST_GROWTH)}" if growth else "",
            f"{result['memory']:,.0f}{verdict(result['memory'] < MOST_MEGABYTES)}",
            *(f"{seconds:.2f}" for seconds in (result["first"], *result["later"])),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backends", nargs="+", choices=FRAMEWORKS, default=list(FRAMEWORKS))
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--calls", nargs="+", choices=CALLS, default=CALLS)
    add("--points", type=int, default=100_000, help="context points, and targets, at first")
    add("--repeats", type=int, default=2, help="the time is the least of so many calls")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if min(options.points, options.repeats) < 1:
        parser.error("--points and --repeats must be at least 1.")

    growth, memory = f"Growth (to {MOST_GROWTH})", f"Peak memory (MB, under {MOST_MEGABYTES:,})"
    times = "First call (s)", "Query again (s)", "Update and query (s)"
    table = Table(("Model", "Call", "Side"), ("Points", "Area", "Time (s)", growth, memory, *times))
    for name in options.models:
        for call in options.calls:
            for backend in options.backends:
                report(table, Side(OURS, backend, device=options.device), name, call, options)
    sys.exit(table.errors())


if __name__ == "__main__":
    serve(start) if is_worker() else main()
