"""Two-layer deep GPs with 100 inducing points (Salimbeni and Deisenroth, 2017)."""

import matplotlib.pyplot as plt
import numpy as np

from .run import mnist as read_mnist
from .run import summary

WEIGHTS = {"tempered": 0.05, "bound": 1.0}


def kin8nm(run):
    """Scores the log-likelihood of a random tenth of the rows, in the target's own units."""
    nps, table = run.nps, run.rng.permutation(np.loadtxt(run.data / "kin8nm.txt")).T
    (x_test, y_test), (x, y) = (
        np.split(part, [-1]) for part in np.split(table, [table.shape[1] // 10], 1)
    )
    model = nps.construct_deep_gp(x, y, seed=run.seed)
    model = run.fit(model, nps.data.Minibatches(x, y, 1024, run.seed))

    prediction = model(x_test.T[..., None])  # Each row is a task, and so has its own score.
    mean, sd = run.numpy(prediction.mean).ravel(), run.numpy(prediction.var).ravel() ** 0.5
    figure, ax = plt.subplots(figsize=(4.2, 4), layout="constrained")
    ax.errorbar(y_test[0], mean, 1.96 * sd, fmt=".", ms=3, elinewidth=0.3)
    ax.axline((0, 0), slope=1, color="0.5", ls="--")
    ax.set(xlabel="True distance", ylabel="Predicted, with 95% interval")
    run.picture(figure, "kin8nm")
    scores = run.numpy(prediction.logpdf(y_test.T[..., None]))
    return summary(scores) | {"rmse": float(np.sqrt(np.mean((mean - y_test[0]) ** 2)))}


def mnist(run):
    """Scores the accuracy on the test images, in percent, for each weight of the divergence."""
    (x, labels), (x_test, truth) = (read_mnist(run.data, part) for part in ("train", "test"))
    x, x_test = (images.reshape(-1, 784).T / np.float32(255) for images in (x, x_test))
    nps, y, results = run.nps, np.eye(10)[:, labels], {}
    for name in run.chosen(WEIGHTS):
        options = {"divergence_weight": WEIGHTS[name], "standardise": False, "seed": run.seed}
        model = nps.construct_deep_gp(x, y, likelihood="categorical", **options)
        model = run.fit(model, nps.data.Minibatches(x, y, 1000, run.seed), name)
        with run.without_graph():
            chances = run.numpy(model(x_test).mean)
        loglik = float(np.log(chances[truth, np.arange(len(truth))]).mean())
        results[name] = summary(100 * (chances.argmax(0) == truth)) | {"loglik": loglik}
    return next(iter(results.values())) | {"parts": results}
