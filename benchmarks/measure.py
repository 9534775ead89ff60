"""Times one workload on one side. For each request, it runs for that many seconds, or once."""

import contextlib
import itertools
import statistics
import time
from dataclasses import replace

from sides import DL4BI, OURS, PEER, serve
from workloads import BATCHES, Workload


def with_neuralprocesses(side, workload, framework):
    nps = side.library()
    model = framework.place(getattr(nps, f"construct_{workload.builder}")(**workload.model))
    ours = side.package == OURS
    options = workload.static() if ours and side.compiled else {}

    def precision():
        lower = ours and workload.precision
        return nps.precision(workload.precision) if lower else contextlib.nullcontext()

    def loglik(state, model, *task):
        with precision():
            return nps.loglik(model, *task, **options)

    def predict(state, model, *task):
        prediction = model(*task[:-1], **options)
        return prediction.mean, prediction.var

    def ar_predict(state, model, xc, yc, xt, yt):
        return nps.ar_predict(*state, model, xc, yc, xt, num_samples=workload.samples, **options)

    if workload.action == "step":
        run = framework.train(model, loglik)
    else:
        run = framework.infer(model, predict if workload.action == "predict" else ar_predict)
    return run, workload.data, lambda: int(nps.num_params(model))


def with_dl4bi(side, workload, framework):
    import jax
    from dl4bi.core.attention import MultiHeadAttention
    from dl4bi.core.mlp import MLP
    from dl4bi.core.transformer import TransformerEncoder, TransformerEncoderBlock
    from dl4bi.meta_learning import TNPD

    width = workload.model["width"]
    projections = {f"proj_{name}": MLP([width]) for name in ("qs", "ks", "vs", "out")}
    attention = MultiHeadAttention(num_heads=workload.model["num_heads"], **projections)
    block = TransformerEncoderBlock(attention, ffn=MLP([2 * width, width]), pre_norm=True)
    encoder = TransformerEncoder(workload.model["num_layers"], block)
    model = TNPD(MLP([width] * 4), encoder, MLP([2 * width, 2]))

    def data(seed):
        return [array.swapaxes(-1, -2).copy() for array in workload.data(seed)]

    def moments(state, weights, xc, yc, xt, yt):
        prediction = model.apply(weights, s_ctx=xc, f_ctx=yc, s_test=xt)
        return prediction.mu, prediction.std**2

    def loglik(state, weights, xc, yc, xt, yt):
        return -model.apply(weights, s_ctx=xc, f_ctx=yc, s_test=xt).nll(yt, None)

    xc, yc, xt, _ = (array[:1, :2] for array in data(0))
    weights = model.init(jax.random.key(0), s_ctx=xc, f_ctx=yc, s_test=xt)
    stepping = workload.action == "step"
    run = framework.train(weights, loglik) if stepping else framework.infer(weights, moments)
    return run, data, lambda: sum(array.size for array in jax.tree.leaves(weights))


def prepare(side, workload, framework):
    """Returns the function to time, its tasks, and a function that counts the parameters."""
    build = with_dl4bi if side.package == DL4BI else with_neuralprocesses
    run, data, parameters = build(side, workload, framework)
    return run, [framework.convert(data(seed)) for seed in range(BATCHES)], parameters


def timer(side, workload):
    framework = side.framework()
    run, tasks, parameters = prepare(side, Workload(**workload), framework)
    tasks = itertools.cycle(tasks)

    def turn(seconds):
        times, end = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            task, began = next(tasks), time.perf_counter()
            run(*task)
            times.append(time.perf_counter() - began)
        median = statistics.median(times)
        return {"time": median, "memory": framework.megabytes(), "parameters": parameters()}

    return turn


def start(side, workload):
    turn, remarks = timer(side, workload), {}

    def answer(seconds):
        nonlocal turn
        try:
            return turn(seconds) | remarks
        except Exception:
            if remarks or not (side.package == PEER and side.compiled):
                raise
        remarks["note"] = "eager, since it fails under tf.function"
        turn = timer(replace(side, compiled=False), workload)
        return answer(seconds)

    return answer


if __name__ == "__main__":
    serve(start)
