"""The synthetic protocols of Autoregressive Conditional Neural Processes (Bruinsma et al., 2023).

On a GP, a result is the gap to the true process on the same tasks, in nats a target: to its
marginals for the ConvCNP alone, and else to its joint. On the sawtooth it is the log-likelihood.
"""

import functools
import itertools

PROCESSES = "eq", "matern", "weakly-periodic", "sawtooth"
RANGES = {"in range": (-2, 2), "shifted": (2, 6)}
TESTS = 1024
SAMPLES = 64
"""Of a latent variable, in the test. Training takes 8."""


def builders(nps):
    convolutional = functools.partial(
        nps.construct_convgnp, points_per_unit=32, unet_channels=(64,) * 5
    )
    return {
        "convcnp": functools.partial(convolutional, likelihood="het"),
        "convgnp": convolutional,
        "fullconvgnp": functools.partial(
            nps.construct_fullconvgnp, points_per_unit=32, unet_channels=(32,) * 4
        ),
        "convnp": functools.partial(convolutional, likelihood="het", dim_lv=16),
        "agnp": functools.partial(
            nps.construct_agnp, width=128, dim_embedding=128, num_basis_functions=64
        ),
    }


def ar_cnp(run):
    """Trains each model on each process for the same time. The score is the first result."""
    nps, results = run.nps, {}
    for name in run.chosen(map("/".join, itertools.product(builders(nps), PROCESSES))):
        kind, process = name.split("/")
        tasks = nps.construct_predefined_gens(seed=run.seed)[process]
        objective = functools.partial(nps.loglik, num_samples=8)
        model = run.fit(builders(nps)[kind](), tasks, f"{kind}-{process}", objective=objective)
        direct = functools.partial(nps.loglik, model, num_samples=SAMPLES, normalise=True)
        uses = {"joint": direct}
        if kind == "convcnp":
            uses = {
                "marginal": direct,
                "joint": functools.partial(nps.ar_loglik, model, normalise=True),
            }
        for (where, ends), (use, score) in itertools.product(RANGES.items(), uses.items()):
            count = -(-(run.tests or TESTS) // 16) * 16
            test = nps.construct_predefined_gens(
                seed=run.seed, num_tasks=count, x_range_context=ends, x_range_target=ends
            )[process]
            truth = {"marginal": "pred_logpdf_diag", "joint": "pred_logpdf"}[use]
            results[f"{name}, {use}, {where}"] = run.score(
                test, score, None if process == "sawtooth" else truth
            )
    return next(iter(results.values())) | {"parts": results}
