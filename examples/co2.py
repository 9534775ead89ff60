"""Fills gaps in the weekly Mauna Loa CO2 record with a ConvGNP.

The record (Keeling and Whorf, Scripps Institution of Oceanography) comes with statsmodels.
The model trains on the years before 1994, real gaps included, and is tested on 20-week gaps
cut out of the years after.
"""

import itertools

import lab as B
import matplotlib.pyplot as plt
import numpy as np
from options import parse
from statsmodels.datasets import co2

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
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


def main():
    nps, seconds, output = parse(__doc__, seconds=45)
    series = co2.load_pandas().data["co2"]
    model = nps.construct_convgnp(points_per_unit=1, unet_channels=(24,) * 5, num_basis_functions=8)
    past, rng = series[:"1993"].to_numpy(), np.random.default_rng(0)
    tasks = (training_task(past, rng) for _ in itertools.count())
    model = nps.fit(model, tasks, seconds=seconds).model
    evaluate(model, series["1994":].to_numpy())
    draw(nps, model, series, output / "co2.png")


if __name__ == "__main__":
    main()
