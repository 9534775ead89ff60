"""Neural posterior estimation, on two moons and on Worley noise."""

import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

from . import simulators
from .run import Mapped, summary

WORKERS = -1  # One for each core.
WORLEY_PAIRS = {"train": 2**16, "valid": 2**12, "test": 2**12}


def turned(rng, batch):
    """Mirrors and transposes images at random, which leaves the simulator's law as it is.

    A network soon learns the images by heart without that, and is then overconfident.
    """
    turns = rng.integers(8, size=len(batch["x"]))
    images = [np.rot90(x.T if k > 3 else x, k) for x, k in zip(batch["x"], turns, strict=True)]
    return batch | {"x": np.stack(images)}


def classifier_score(samples, reference, seed):
    """Returns the accuracy of an MLP that tells two sets apart: 0.5 if they are alike."""
    both = (np.vstack([samples, reference]) - reference.mean(0)) / reference.std(0)
    labels = np.arange(len(both)) < len(samples)
    classifier = MLPClassifier((20, 20), max_iter=10_000, random_state=seed)
    folds = KFold(5, shuffle=True, random_state=seed)
    return cross_val_score(classifier, both, labels, cv=folds, n_jobs=WORKERS).mean()


def two_moons(run):
    """Scores samples for five observations against the reference's (Lueckmann et al., 2021)."""
    nps, folder, scores = run.nps, run.data / "two_moons", []
    if not (observed := sorted(folder.glob("*_observation.csv"))):
        raise FileNotFoundError(f"{folder} has no files such as 01_observation.csv.")
    simulations = nps.data.Simulations(
        simulators.MOONS_PRIOR, simulators.two_moons, True, seed=run.seed
    )
    train, valid = simulations.sample(10_000).split(0.1)
    model = run.fit(nps.construct_npe(train), train, valid=valid)

    for number in (path.name.partition("_")[0] for path in observed):
        x, truth, reference = (
            np.loadtxt(folder / f"{number}_{name}", delimiter=",", skiprows=1)
            for name in (
                "observation.csv",
                "true_parameters.csv",
                "reference_posterior_samples.csv.bz2",
            )
        )
        samples = run.numpy(model(x).sample(len(reference)))
        scores.append(float(classifier_score(samples, reference, run.seed)))
        figure = nps.plot.corner(samples, truth, labels=["θ₁", "θ₂"], bounds=train.bounds, bins=100)
        run.picture(figure, f"posterior-{number}")
    return summary(scores) | {"each": scores}


def worley(run):
    """Scores the validation loss for parameters scaled to [-1, 1], and the test coverage."""
    nps, sets = run.nps, []
    for i, (name, count) in enumerate(WORLEY_PAIRS.items()):
        # Runs of any length share the simulations of their seed.
        path = run.output / run.name / f"{name}-seed{run.seed}.h5"
        if not path.exists() or len(nps.data.Pairs.open(path)) < count:
            path.unlink(missing_ok=True)
            source = nps.data.Simulations(
                simulators.WORLEY_PRIOR, simulators.worley, seed=5 * run.seed + i**2
            )
            source.store(path, count)
        sets.append(nps.data.Pairs.open(path, batch_size=128, seed=run.seed))
    train, valid, test = sets
    model = run.fit(nps.construct_npe(train), Mapped(train, turned), valid=valid, valid_every=1000)

    def losses(pairs):
        with run.without_graph():
            scores = [run.numpy(nps.loglik(model, b["x"], b["theta"])) for b in pairs.epoch()]
        return -np.concatenate(scores) - np.log(np.diff(simulators.WORLEY_PRIOR) / 2).sum()

    coverage = nps.expected_coverage(model, test)
    run.picture(nps.plot.calibration(coverage), "coverage")
    samples = model(test.x[0]).sample(2**16)
    figure = nps.plot.corner(samples, test.theta[0], labels=["λ", "σ", "p"])  # noqa: RUF001
    run.picture(figure, "posterior")
    return summary(losses(valid)) | {
        "test_loss": float(losses(test).mean()),
        "coverage_error": coverage.error,
    }
