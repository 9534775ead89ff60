"""The regression protocol of Transformer Neural Processes (Nguyen and Grover, 2022)."""

BATCHES = 3000


def tnp(run):
    """Scores a TNP-D for each target: alone, and by the chain rule on a tenth of the batches."""
    nps = run.nps
    model = run.fit(
        nps.construct_tnp(), nps.data.tnp_gp_tasks(seed=run.seed, batch_size=32), rate=2e-3
    )
    batches = -(-run.tests // 16) if run.tests else BATCHES
    test, fewer = (
        nps.data.tnp_gp_tasks(seed=run.seed, num_tasks=16 * n) for n in (batches, -(-batches // 10))
    )
    run.picture(nps.plot.prediction(model, test), "tnp")
    marginal = run.score(test, lambda *task: nps.loglik(model, *task, normalise=True))
    joint = run.score(fewer, lambda *task: nps.ar_loglik(model, *task, normalise=True))
    return marginal | {"kind": "marginal", "autoregressive": joint}
