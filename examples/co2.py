"""Fills gaps in the weekly Mauna Loa CO2 record with a ConvGNP.

The record (Keeling and Whorf, Scripps Institution of Oceanography) comes with statsmodels.
The model trains on the years before 1994, real gaps included, and is tested on 20-week gaps
cut out of the years after.
"""

import argparse
import importlib
import time
from pathlib import Path

import lab as B
import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import co2
from tqdm import tqdm

WINDOW, GAP = 160, 20  # In weeks.
PPM = 3.0  # The unit in which the model sees the data.
WEEKS = np.arange(WINDOW, dtype="float32")


def as_task(windows, hidden):
    """Makes the hidden weeks the targets and the others the context, around their mean."""
    level = np.nanmean(np.where(hidden, np.nan, windows), axis=1, keepdims=True)
    y = ((windows - level) / PPM).astype("float32")
    x = np.tile(WEEKS, (len(windows), 1))
    arrays = x, np.where(hidden, np.nan, y), x, np.where(hidden, y, np.nan)
    return [array[:, None] for array in arrays], level


def training_task(record, rng, size=16):
    """Cuts windows out of the record, and hides a few stretches of each."""
    windows = record[rng.integers(len(record) - WINDOW, size=(size, 1)) + np.arange(WINDOW)]
    # There is only one record. Stretching, tilting and jitter keep it from being memorised.
    windows = windows * rng.uniform(0.8, 1.25, (size, 1)) + rng.normal(0, 0.01, (size, 1)) * WEEKS
    windows = windows + rng.normal(0, 0.1, windows.shape)
    starts, lengths = rng.integers(WINDOW, size=(3, size, 1)), rng.integers(1, 32, (3, size, 1))
    hidden = ((starts <= WEEKS) & (starts + lengths > WEEKS)).any(axis=0)
    return as_task(windows, hidden)[0]


def torch_step(nps, model):
    import torch

    optimiser = torch.optim.Adam(model.parameters())

    def step(model, rate, task):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss = -nps.loglik(model, *task, normalise=True).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        return model, loss.item()

    return step


def jax_step(nps, model):
    import jax
    import optax

    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())
    state = optimiser.init(model)

    @jax.jit
    def update(model, state, rate, task):
        def objective(model):
            return -nps.loglik(model, *task, normalise=True).mean()

        loss, gradient = jax.value_and_grad(objective)(model)
        direction, state = optimiser.update(gradient, state)
        return jax.tree.map(lambda p, d: p - rate * d, model, direction), state, loss

    def step(model, rate, task):
        nonlocal state
        model, state, loss = update(model, state, rate, task)
        return model, float(loss)

    return step


def tensorflow_step(nps, model):
    import keras
    import tensorflow as tf

    optimiser = keras.optimizers.Adam(global_clipnorm=1.0)

    @tf.function
    def update(task):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(nps.loglik(model, *task, normalise=True))
        optimiser.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    def step(model, rate, task):
        optimiser.learning_rate = rate
        return model, float(update(list(map(tf.constant, task))))

    return step


def train(nps, model, backend, record, seconds, rng):
    step = globals()[f"{backend}_step"](nps, model)
    model, average = step(model, 1e-4, training_task(record, rng))  # This one compiles.
    start = time.perf_counter()
    layout = "Training {bar} {n:.0f}/{total:.0f} s{postfix}"
    with tqdm(total=seconds, bar_format=layout, mininterval=1) as bar:
        while (done := (time.perf_counter() - start) / seconds) < 1:
            model, loss = step(model, 3e-3 * min(20 * done, 1 - done), training_task(record, rng))
            average += 0.02 * (loss - average)
            bar.set_postfix_str(f"loss {average:.3f}", refresh=False)
            bar.update(done * seconds - bar.n)
    return model


def evaluate(model, record):
    """Hides 20 weeks in the middle of every fourth window, and prints the errors there."""
    windows = np.lib.stride_tricks.sliding_window_view(record, WINDOW)[::4]
    hidden = abs(WEEKS + 0.5 - WINDOW / 2) < GAP / 2
    (xc, yc, xt, _), level = as_task(windows, hidden)
    prediction = model(xc, yc, xt[..., hidden])
    mean, low, high = (
        level + PPM * B.to_numpy(prediction.quantile(p))[:, 0] for p in (0.5, 0.025, 0.975)
    )
    truth = windows[:, hidden]
    lines = [np.interp(WEEKS[hidden], WEEKS[~hidden], window[~hidden]) for window in windows]
    errors = [np.sqrt(np.mean((guess - truth) ** 2)) for guess in (mean, lines)]
    coverage = np.mean((low <= truth) & (truth <= high))
    print(f"{len(windows)} gaps of {GAP} weeks in the held-out years:")
    print(f"  ConvGNP               RMSE {errors[0]:.2f} ppm, 95% band covers {coverage:.0%}")
    print(f"  Linear interpolation  RMSE {errors[1]:.2f} ppm")


def draw(nps, model, series, path):
    """Plots the last window of the record, with three gaps."""
    dates, truth = series.index[-WINDOW:], series.to_numpy()[-WINDOW:]
    hidden = np.isin(WEEKS, np.add.outer([12, 83, 128], range(GAP)))
    (xc, yc, xt, _), level = as_task(truth[None], hidden)
    mean, var, _, samples = map(B.to_numpy, nps.predict(model, xc, yc, xt, num_samples=3))
    mean, spread = level[0] + PPM * mean[0, 0], 1.96 * PPM * np.sqrt(var[0, 0])
    samples = level + PPM * samples[:, 0, 0]
    line = np.interp(WEEKS, WEEKS[~hidden], truth[~hidden])

    def in_gaps(values):
        return np.where(hidden, values, np.nan).T

    figure, ax = plt.subplots(figsize=(10, 4), layout="constrained")
    band = in_gaps(mean - spread), in_gaps(mean + spread)
    ax.fill_between(dates, *band, color="C0", alpha=0.2, linewidth=0, label="95% band")
    ax.plot(dates, in_gaps(samples), "C0", linewidth=0.6, alpha=0.7, label=["Samples", "_", "_"])
    ax.plot(dates, in_gaps(mean), "C0", linewidth=2, label="Mean")
    ax.plot(dates, in_gaps(line), "--", color="grey", label="Linear interpolation")
    ax.plot(dates[~hidden], truth[~hidden], "k.", markersize=4, label="Context")
    ax.plot(dates[hidden], truth[hidden], "C3.", markersize=4, label="Hidden")
    ax.set(ylabel="CO$_2$ (ppm)", title="Mauna Loa: 20-week gaps in held-out years")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["torch", "jax", "tensorflow"], default="torch")
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--output", type=Path, default=Path("output/co2.png"))
    options = parser.parse_args()

    nps = importlib.import_module(f"neuralprocesses.{options.backend}")
    B.set_random_seed(0)
    series = co2.load_pandas().data["co2"]
    model = nps.construct_convgnp(
        points_per_unit=1, unet_channels=(24,) * 5, num_basis_functions=8, span=WINDOW
    )
    past, rng = series[:"1993"].to_numpy(), np.random.default_rng(0)
    model = train(nps, model, options.backend, past, options.seconds, rng)
    evaluate(model, series["1994":].to_numpy())
    draw(nps, model, series, options.output)


if __name__ == "__main__":
    main()
