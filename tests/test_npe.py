import pickle

import h5py
import lab as B
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from neuralprocesses import Coverage, data

from .backends import BACKENDS
from .helpers import close, numpy, roughen, weights

TORCH = BACKENDS["torch"]
SMALL = {"features": 6, "transforms": 2, "layers": (12,), "bins": 4}
PRIOR = [(10, 50), stats.expon()]
SIMULATORS = {
    "mlp": lambda theta, rng: rng.normal(theta[0], theta[1], 3),
    "cnn": lambda theta, rng: rng.normal(theta[0], theta[1], (10, 9)),
    "series": lambda theta, rng: rng.normal(theta[0], theta[1], (2, 37)),
    "set": lambda theta, rng: rng.normal(theta[0], theta[1], (2, rng.integers(6))),
}


def simulations(kind="mlp", **options):
    return data.Simulations(PRIOR, SIMULATORS[kind], **{"batch_size": 8, **options})


@pytest.mark.parametrize("kind", SIMULATORS)
def test_each_embedding_trains_saves_and_equals_torch(backend, nps, tmp_path, kind):
    pairs = simulations(kind).sample(8, progress=False)
    model = nps.construct_npe(pairs, **SMALL)
    assert {"mlp": "MLP", "set": "DeepSet"}.get(kind, "ResNet") in repr(model.encoder)
    before = {name: value.copy() for name, value in weights(model).items()}
    model = nps.fit(model, pairs, steps=2, optimiser="adam", progress=False).model
    assert not [name for name, value in weights(model).items() if (value == before[name]).all()]

    def run(state, model, x, theta):
        posterior = model(x)
        return posterior.logpdf(theta), nps.loglik(model, x, theta), posterior.sample(state, 5)[1]

    arrays = backend.array(pairs.x), backend.array(pairs.theta)
    own, objective, samples = backend.compile(run)(backend.state(0), model, *arrays)
    assert samples.shape == (5, 8, 2)
    nps.save(model, tmp_path / "npe")
    twin = TORCH.nps.load(tmp_path / "npe")
    close(own, twin(pairs.x).logpdf(pairs.theta), 1e-3)
    close(objective, numpy(own).astype(float), 1e-3)
    close(twin(pairs.x[3]).logpdf(pairs.theta[3]), numpy(own)[3], 1e-3)


def test_a_set_may_have_any_size_and_order(rng):
    model = roughen(TORCH.nps.construct_npe(simulations("set"), **SMALL))
    x = rng.normal(30, 1, (2, 9))
    padded = np.hstack([x[:, ::-1], np.full((2, 3), np.nan)])
    close(model(padded).mean, model(x).mean)
    assert (model(np.tile(x, 2)).mean != model(x).mean).all()


def test_any_network_serves_as_the_embedding():
    nps, layers = TORCH.nps, TORCH.framework.nn
    for kind, embedding in [
        ("mlp", layers.Linear(3, 6)),
        ("cnn", layers.Sequential(layers.Conv2d(1, 6, (10, 9)), layers.Flatten())),
        ("cnn", nps.MLP(90, 6, (5,))),
        ("set", nps.DeepSet(nps.MLP(3, 6, (5,)), "max")),
    ]:
        model = nps.construct_npe(simulations(kind), embedding, **SMALL)
        assert model(simulations(kind).batch(0)["x"]).sample(2).shape == (2, 8, 2)


def test_it_learns_a_known_posterior_in_raw_units_and_is_calibrated():
    nps = TORCH.nps
    B.set_random_seed(0)
    source = data.Simulations([(100, 200)], lambda theta, rng: rng.normal(theta, 10) / 1e4, True)
    model = nps.construct_npe(source, features=16, transforms=2, layers=(32,))
    model = nps.fit(model, source, steps=300, progress=False).model
    for x in (100, 150, 190):
        truth, ours = stats.truncnorm((100 - x) / 10, (200 - x) / 10, x, 10), model([x / 1e4])
        assert ours.mean.item() == pytest.approx(truth.mean(), abs=1)
        assert ours.var.item() == pytest.approx(truth.var(), rel=0.2)
    assert nps.expected_coverage(model, source, num_samples=64).error < 0.05

    batch = source.batch(0)
    noisier = batch["x"] + np.random.default_rng(0).normal(0, 3**0.5 * 1e-3, (256, 1))
    overconfident = nps.expected_coverage(model, (noisier, batch["theta"]), num_samples=64)
    assert 0.55 < overconfident.coverage(0.95) < 0.8  # It is 0.67 away from the bounds.


def test_the_coverage_error_is_the_kolmogorov_distance(rng):
    levels = rng.beta(2, 1, 50)
    close(Coverage(levels).error, stats.kstest(levels, "uniform").statistic)


def test_simulations_are_seeded_and_never_repeat():
    source = simulations()
    close(source.batch(3)["x"], simulations().batch(3)["x"], 0)
    first, second = (source.sample(20, progress=False) for _ in range(2))
    assert len(np.unique([first.theta, second.theta])) == 80
    assert source.bounds == first.bounds == ((10, 50), (0, None))
    joint = data.Simulations(stats.multivariate_normal(np.zeros(3)), np.sum, batch_size=1)
    assert (joint.batch(0)["x"].shape, joint.batch(0)["theta"].shape) == ((1, 1), (1, 3))


@pytest.mark.parametrize("vectorised", [False, True])
def test_failed_simulations_are_replaced_counted_and_reported(tmp_path, vectorised):
    seen = []

    def simulator(theta):
        seen.extend(np.ravel(theta))
        return np.where(theta < 0.3, np.nan, theta)

    source = data.Simulations([(0, 1)], simulator, vectorised, batch_size=16)
    with pytest.warns(UserWarning, match="simulations gave NaN") as caught:
        pairs = source.store(tmp_path / "pairs.h5", 50, progress=False)
    failed = np.sum(np.array(seen) < 0.3)
    assert len(pairs) == 50
    assert pairs.failures == source.failures == failed == source.attempts - 50 > 0
    assert str(caught[0].message).startswith(f"{failed} of {len(seen)} ")
    close(pairs.x[:], pairs.theta, 0)
    with pytest.warns(UserWarning, match="goes on counting"):
        data.Simulations([(0, 1)], simulator, vectorised).batch(0)
    with pytest.raises(ValueError, match="1000 times in a row"):
        data.Simulations([(0, 0.2)], simulator, vectorised).batch(0)


@pytest.mark.parametrize("kind", ["cnn", "set"])
def test_a_file_holds_what_memory_does_and_an_epoch_has_each_pair_once(tmp_path, capsys, kind):
    kept = simulations(kind, batch_size=2).sample(21, progress=False)
    stored = simulations(kind, batch_size=2).store(tmp_path / "pairs.h5", 21)
    assert "21/21" in capsys.readouterr().err
    np.testing.assert_array_equal(stored.x[:], kept.x)
    assert stored.bounds == kept.bounds
    train, valid = data.Pairs.open(tmp_path / "pairs.h5", batch_size=4).split(0.2)
    first, second, held = (list(own.epoch()) for own in (train, train, valid))
    x, theta = (np.concatenate([batch[key] for batch in first + held]) for key in ("x", "theta"))
    order, own = np.argsort(theta[:, 0]), np.argsort(kept.theta[:, 0])
    np.testing.assert_array_equal(x[order], kept.x[own])
    assert (first[0]["theta"] != second[0]["theta"]).any()


def test_pairs_in_a_file_pickle_without_their_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("pairs.h5", "w") as file:
        file["x"], file["theta"] = np.random.default_rng(0).random((50, 1000)), np.eye(50, 2)
        assert len(data.Pairs(file["x"], file["theta"][:]).split(0.2)[1]) == 10
    train, _ = data.Pairs.open("pairs.h5", batch_size=4).split(0.2)
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(train)
    assert len(pickled) < 10_000
    np.testing.assert_array_equal(pickle.loads(pickled).batch(3)["x"], train.batch(3)["x"])


def test_a_file_is_never_overwritten_and_survives_an_interruption(tmp_path):
    calls, path = iter(range(20)), tmp_path / "pairs.h5"

    def simulator(theta):
        if next(calls) == 19:
            raise KeyboardInterrupt
        return theta

    with pytest.raises(KeyboardInterrupt):
        data.Simulations(PRIOR, simulator, batch_size=8).store(path, 100, progress=False)
    with pytest.raises(FileExistsError):
        simulations().store(path, 8, progress=False)
    assert len(data.Pairs.open(path)) == 19
    with pytest.raises(ZeroDivisionError):
        data.Simulations(PRIOR, lambda theta: 1 / 0).store(tmp_path / "none.h5", 8, progress=False)
    assert not (tmp_path / "none.h5").exists()
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = np.zeros((3, 2))
    with pytest.raises(ValueError, match="needs the datasets x and theta"):
        data.Pairs.open(tmp_path / "other.h5")


def test_failures_among_given_pairs_are_left_out_unless_nan_pads(rng):
    x, theta = rng.standard_normal((9, 12, 12)), rng.standard_normal((9, 2))
    x[3], x[5, :, -1] = np.nan, np.nan
    with pytest.warns(UserWarning, match="2 of 9 simulations"):
        pairs = data.Pairs(x, theta)
    close(pairs.batch(0)["theta"], np.delete(theta, [3, 5], axis=0), 0)
    assert TORCH.nps.construct_npe(pairs, **SMALL).shape == (12, 12)
    assert TORCH.nps.construct_npe(data.Pairs(x, theta, padded=True), **SMALL).shape == (12, None)
    with pytest.raises(ValueError, match="If those simulations failed"):
        TORCH.nps.construct_npe((x, theta))


@pytest.mark.parametrize("shape", [(3, 2), (50, 2), (9, 9, 2)])
def test_the_units_of_a_column_do_not_matter(rng, shape):
    x, theta, means = rng.standard_normal((32, *shape)), rng.standard_normal((32, 1)), []
    for own in (x, x * [1e3, 1e-9] + [1e5, 0]):
        B.set_random_seed(0)
        model = TORCH.nps.construct_npe((own, theta), **SMALL)
        means.append(numpy(model(own).mean))
    close(*means, 1e-3)


def test_observations_that_span_decades_are_spread_out(nps, backend, rng):
    x = np.stack([10 ** rng.uniform(0, 6, 2000), rng.normal(3, 1, 2000)])
    z = numpy(nps.Standardise.fit(x, compress=True)(backend.array(x)))
    close(z, np.stack([stats.zscore(np.log(x[0])), stats.zscore(x[1])]), 0.05)


def test_simulations_keep_their_precision(tmp_path):
    source = data.Simulations([(2459000, 2459001)], lambda theta: theta, batch_size=64)
    pairs = source.store(tmp_path / "pairs.h5", 64, progress=False)
    assert len(np.unique(pairs.batch(0)["x"])) == 64
    with pytest.raises(ValueError, match="float32 cannot resolve"):
        TORCH.nps.construct_npe(pairs)
    model = TORCH.nps.construct_npe(pairs, dtype="float64", **SMALL)
    assert len(np.unique(numpy(model(pairs.x[:]).mean))) == 64
    several = data.Simulations(stats.uniform([0, 5], [1, 2]), np.sum)
    assert several.bounds == ((0, 1), (5, 7))


def test_errors_name_the_cause(rng):
    nps, batch = TORCH.nps, simulations().batch(0)
    model, x, theta = nps.construct_npe(simulations(), **SMALL), batch["x"], batch["theta"]
    ragged = data.Simulations(PRIOR, lambda theta, rng: np.zeros(rng.integers(1, 9)))
    for call, message in [
        (lambda: model(x.T), r"must end in the shape of one observation, \(3,\)"),
        (lambda: model(x * [1, 1, np.nan]), "holds NaN"),
        (lambda: nps.loglik(model, x, theta.T), r"theta has shape \(2, 8\)"),
        (lambda: nps.loglik(model, x, -theta), "outside the bounds"),
        (lambda: nps.construct_npe((x, theta), bounds=[(0, 1)] * 2), "outside the bounds"),
        (lambda: nps.construct_npe((x, theta * [1, 0])), "Parameter 1 is constant"),
        (lambda: nps.construct_npe((x, theta > theta.mean(0))), "Parameter 0 is discrete"),
        (lambda: nps.construct_npe((x, theta[:3])), r"must be \(pairs, \*shape\)"),
        (lambda: nps.construct_npe((x, theta), "set"), r"A set has the shape \(channels, n\)"),
        (lambda: ragged.batch(0), "Only those of a set may differ"),
        (lambda: data.Simulations(PRIOR, np.sum, True).batch(0), "one observation for each row"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match=r"give \[\(lower, upper\)\]"):
        data.Simulations((0, 1), np.sum)


def test_plots_mark_the_truth_and_the_coverage(rng):
    plot = TORCH.nps.plot
    figure = plot.corner(rng.standard_normal((2000, 2)), [0.5, 9], labels=["$a", "b"])
    pair = figure.axes[2]
    assert any(np.array_equal(line.get_xydata(), [[0.5, 9]]) for line in pair.lines)
    assert pair.get_ylim()[1] >= 9
    figure.canvas.draw()
    (line,) = (
        own for own in plot.calibration(Coverage(np.full(9, 0.305))).axes[0].lines if own.get_gid()
    )
    np.testing.assert_array_equal(line.get_ydata(), line.get_xdata() > 0.305)
    plt.close("all")
