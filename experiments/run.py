"""What every experiment shares: its options, its folder and its training."""

import importlib
import warnings
from dataclasses import dataclass
from pathlib import Path

import lab as B
import matplotlib.pyplot as plt
import numpy as np
import wbml.out
from wbml.experiment import WorkingDirectory

from neuralprocesses.data import Tasks


@dataclass
class Run:
    name: str
    seconds: float
    seed: int
    data: Path | None
    backend: str
    output: Path
    parts: list[str]
    tests: int | None

    def __post_init__(self):
        self.nps = importlib.import_module(f"neuralprocesses.{self.backend}")
        folder = f"{self.backend}-seed{self.seed}-{self.seconds:g}s"
        self.folder = WorkingDirectory(str(self.output), self.name, folder, seed=self.seed)
        self.rng, self.costs = np.random.default_rng(self.seed), {}
        self._any = self.nps.Linear(1, 1)  # It tells the backend by its arrays.
        B.set_random_seed(self.seed)

    def file(self, name):
        return Path(self.folder.file(name))

    def fit(self, model, tasks, name="model", **options):
        """Trains for the run's time, from the checkpoint if there is one."""
        options = {"seconds": self.seconds, "seed": self.seed, **options}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The run in .* has already finished")
            fit = self.nps.fit(model, tasks, checkpoint=self.file(f"{name}.safetensors"), **options)
        last = fit.history[-1]
        self.costs = {"steps": last["step"], "seconds": round(last["seconds"], 1)}
        wbml.out.kv(name, repr(fit))
        if fit.stopped == "interrupted":
            raise SystemExit("Interrupted. The same command goes on from here.")
        self.picture(self.nps.plot.learning_curve(fit), f"{name}-learning")
        return fit.model

    def chosen(self, names):
        """Lists the parts that are to run: all, or those with one of ``parts`` in their name."""
        names = list(names)
        chosen = [n for n in names if not self.parts or {n, *n.split("/")} & set(self.parts)]
        if not chosen:
            raise SystemExit(f"--parts matches none of {', '.join(names)}.")
        return chosen

    def score(self, tasks, objective, truth=None):
        """Averages an objective over an epoch, or its gap to a true score for each target.

        The tasks of a batch share their sizes, so the standard error is over batches.
        """
        scores = []
        for i in range(tasks.num_batches):
            batch = tasks.batch(i, scores=truth is not None)
            with self.without_graph():
                own = self.numpy(objective(batch["contexts"], batch["xt"], batch["yt"]))
            scores.append(np.mean(batch[truth] / batch["yt"].shape[-1] - own if truth else own))
        wbml.out.kv("Score", results := summary(scores))
        return results

    def without_graph(self):
        return self.nps.ops.no_graph(next(iter(self.nps.named_parameters(self._any).values())))

    def picture(self, figure, name):
        figure.savefig(self.file(f"{name}.png"), dpi=110)
        plt.close(figure)

    def numpy(self, array):
        return self.nps.ops.to_numpy(array)


class Mapped(Tasks):
    """Passes each batch of some tasks through ``change(rng, batch)``."""

    def __init__(self, tasks, change):
        super().__init__(
            None, tasks.seed + 1, tasks.num_batches * tasks.batch_size, tasks.batch_size
        )
        self.tasks, self.change = tasks, change

    def draw(self, rng, index):
        return self.change(rng, self.tasks.batch(index, scores=False))


def summary(scores):
    """Returns the mean of independent scores, and its standard error."""
    return {"score": float(np.mean(scores)), "error": float(np.std(scores) / np.sqrt(len(scores)))}


def mnist(folder, part):
    """Returns the images ``(n, 28, 28)`` in uint8, and the labels, of ``"train"`` or ``"test"``."""
    if not (files := [np.load(path) for path in sorted(folder.glob(f"mnist/{part}*.npz"))]):
        raise FileNotFoundError(f"{folder} has no mnist/{part}*.npz.")
    return [np.concatenate([file[key] for file in files]) for key in ("images", "labels")]
