"""DeepSensor on this package, where its own tests do not look. Run them by `make deepsensor`."""

import copy
import json
import os
import pickle
import shutil
import subprocess

import deepsensor
import lab as B
import numpy as np
import pytest
import scene
from deepsensor.model import ConvNP
from deepsensor.train import Trainer
from scene import DATE, build, problem
from scipy import stats

from ..helpers import close, roughen

LIKELIHOODS = list(scene.SAVED)


def rough(processor, loader, **options):
    model = build(processor, loader, **options)
    roughen(model.model)
    return model


def without_first(task, name):
    """Returns a task whose first point of a set is NaN, and one that lacks that point."""
    with_nan, dropped = copy.deepcopy(task), copy.deepcopy(task)
    with_nan[f"Y_{name}"][0][:, 0] = np.nan
    for key in (f"X_{name}", f"Y_{name}"):
        dropped[key][0] = task[key][0][:, 1:]
    return with_nan, dropped


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_nan_targets_are_marginalised(likelihood):
    _, processor, loader = problem()
    model = rough(processor, loader, likelihood=likelihood)
    with_nan, dropped = without_first(loader(DATE, 20, 10), "t")
    close(model.logpdf(with_nan), model.logpdf(dropped))
    close(*(model.loss_fn(task, normalise=True) for task in (with_nan, dropped)))
    assert np.isfinite(Trainer(model)([with_nan, with_nan])).all()


@pytest.mark.parametrize("variables", [("air",), ("air", "wind")])
@pytest.mark.parametrize("options", [{}, {"ar_subsample_factor": 3}])
def test_autoregressive_samples_leave_out_nan_in_the_context(variables, options):
    _, processor, loader = problem(variables)
    model, samples = rough(processor, loader), []
    for task in without_first(loader(DATE, 20, 6), "c"):
        B.set_random_seed(0)
        samples.append(model.ar_sample(task, n_samples=2, **options))
    assert samples[0].shape == (2, len(variables), 6)
    assert (samples[0][0] != samples[0][1]).any()
    close(*samples, 1e-3)


@pytest.mark.parametrize("target_sets", [1, 2])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_entropies_match_scipy(likelihood, target_sets):
    _, processor, loader = problem(target_sets=target_sets)
    model, task = rough(processor, loader, likelihood=likelihood), loader(DATE, 20, 5)

    def get(name):
        return (
            np.concatenate(value, -1)
            if isinstance(value := getattr(model, name)(task), list)
            else value
        )

    if likelihood in ("cnp", "gnp"):
        marginal = stats.norm(scale=get("std")).entropy().sum()
        joint = stats.multivariate_normal(cov=model.covariance(task)).entropy()
    else:
        beta = likelihood == "cnp-spikes-beta"
        slab = (
            stats.beta(get("alpha"), get("beta"))
            if beta
            else stats.gamma(get("k"), scale=get("scale"))
        )
        weights = get("mixture_probs")
        joint = marginal = (stats.entropy(weights) + weights[-1] * slab.entropy()).sum()
    close(model.mean_marginal_entropy(task), marginal)
    close(model.joint_entropy(task), joint)


def test_marginal_entropy_builds_no_dense_matrix():
    _, processor, loader = problem()
    model, task = build(processor, loader, likelihood="gnp", num_basis_functions=2), loader(DATE, 5)
    task["X_t"] = [(np.linspace(0, 1, 600)[None],) * 2]  # The matrix would take 500 GB.
    close(model.mean_marginal_entropy(task), stats.norm(scale=model.std(task)).entropy().sum())


def test_a_model_can_be_pickled_and_handed_to_deepsensor():
    _, processor, loader = problem()
    model, task = rough(processor, loader), loader(DATE, 20, 5)
    close(pickle.loads(pickle.dumps(model)).mean(task), model.mean(task), 0)
    close(ConvNP(processor, loader, model.model).mean(task), model.mean(task), 0)


@pytest.fixture(scope="module")
def saved(request, tmp_path_factory):
    """Folders that neuralprocesses 0.2.7 has saved, on torch."""
    folder, peer = tmp_path_factory.mktemp("saved"), request.config.getoption("--peer")
    subprocess.run([os.path.abspath(peer), scene.__file__, folder], cwd=folder, check=True)
    return folder


@pytest.mark.filterwarnings("ignore:Weights of neuralprocesses 0.2.7 do not record")
@pytest.mark.parametrize("name", scene.SAVED)
def test_a_folder_of_the_reference_predicts_the_same_also_when_saved_again(saved, name, tmp_path):
    raw, processor, loader = problem(aux=True)
    folder = shutil.copytree(saved / name, tmp_path / "first")
    if deepsensor.backend.str == "tf":  # TensorFlow's loader looks for a file of its own.
        config = json.loads((folder / "model_config.json").read_text())
        config["points_per_unit"] = config.pop("internal_density")
        model = deepsensor.backend.nps.import_reference(
            folder / "model.pt", **config, unet_strides=(1, 2, 2)
        )
        model.save_weights(folder / "model")
    first = ConvNP(processor, loader, str(folder))
    first.save(str(tmp_path / "second"))
    for model in (first, ConvNP(processor, loader, str(tmp_path / "second"))):
        ours = scene.predictions(model, raw, loader)
        for key, theirs in np.load(folder / "predictions.npz").items():
            close(ours[key], theirs)


def test_a_folder_is_refused_at_another_resolution(tmp_path):
    _, processor, loader = problem()
    build(processor, loader).save(str(tmp_path))
    config = tmp_path / "model_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"internal_density": 20}))
    with pytest.raises(ValueError, match="points_per_unit"):
        ConvNP(processor, loader, str(tmp_path))
