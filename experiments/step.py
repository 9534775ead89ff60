"""An exact two-layer GP on a step function, sampled by NumPyro's NUTS. It always runs on JAX."""

import time

import jax
import matplotlib.pyplot as plt
import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS

import neuralprocesses.jax as nps

CHAINS = 4
DRAWS_A_SECOND = 50


def step(run):
    """Scores the largest R-hat over all that is sampled. The time sets the number of draws."""
    x = run.rng.random(20)
    y = (x >= 0.5) + 0.05 * run.rng.standard_normal(20)
    gp, draws = nps.TwoLayerGP(x, y), max(round(DRAWS_A_SECOND * run.seconds), 10)
    keys, began = jax.random.split(jax.random.key(run.seed)), time.perf_counter()
    sampler = NUTS(potential_fn=lambda position: -gp.log_density(position), target_accept_prob=0.9)
    mcmc = MCMC(
        sampler,
        num_warmup=draws // 3,
        num_samples=draws,
        num_chains=CHAINS,
        chain_method="vectorized",
    )
    mcmc.run(
        keys[0],
        init_params=jax.random.normal(keys[1], (CHAINS, gp.size)),
        extra_fields=["diverging"],
    )
    chains = np.asarray(mcmc.get_samples(group_by_chain=True))
    run.costs = {"steps": draws, "seconds": round(time.perf_counter() - began, 1)}

    xt, some = np.linspace(-0.2, 1.2, 281), mcmc.get_samples()[:: CHAINS * draws // 200 + 1]
    functions = gp.predict(some, xt, run.seed).noiseless.sample(run.rng)[1][:, 0]
    figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
    ax.fill_between(xt, *np.quantile(functions, [0.025, 0.975], axis=0), alpha=0.2, lw=0)
    ax.plot(xt, functions[::20].T, color="C0", lw=0.5, alpha=0.6)
    ax.plot(xt, np.median(functions, axis=0), color="C0", lw=2)
    ax.plot(x, y, "k.")
    ax.set(xlabel="x", ylabel="y", ylim=(-0.5, 1.5), xlim=xt[[0, -1]])
    run.picture(figure, "step")

    inside = (xt >= 0) & (xt <= 1)
    rising = (functions[:, inside] > 0.2) & (functions[:, inside] < 0.8)
    return {
        "score": float(split_gelman_rubin(chains).max()),
        "effective_samples": float(effective_sample_size(chains).min()),
        "divergences": int(mcmc.get_extra_fields()["diverging"].sum()),
        "step_width": float(np.median(rising.mean(axis=1))),
    }
