import pickle
from itertools import islice

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

import neuralprocesses.torch  # noqa: F401 (It teaches the kernels torch.)
from neuralprocesses import Aggregate, AggregateInput, data, ops
from neuralprocesses.data.predprey import simulate

IMAGES = np.random.default_rng(0).random((6, 12, 12))
SOURCES = {
    "gp": lambda **k: data.GPGenerator(kernel=data.EQ((0.1, 0.5)), dim_y=2, **k),
    "sawtooth": data.SawtoothGenerator,
    "mixture": lambda **k: data.construct_predefined_gens(**k)["mixture"],
    "mix-eq": lambda **k: data.construct_predefined_gens(mean_diff=1, **k)["mix-eq"],
    "predprey": lambda **k: data.PredPreyGenerator(big_batch_size=6, **k),
    "npf": lambda **k: data.npf_gp_tasks("all", **k),
    "tnp": data.tnp_gp_tasks,
    "images": lambda **k: data.npf_image_tasks(IMAGES, **k),
    "zsmm": lambda **k: data.npf_image_tasks(IMAGES, "test", **k),
    "windows": lambda **k: data.WindowTasks(None, IMAGES.ravel(), 20, **k),
}


def arrays(batch):
    found = []
    ops.map_arrays(found.append, [batch["contexts"], batch["xt"], batch["yt"]])
    return found


def same(a, b):
    pairs = zip(arrays(a), arrays(b), strict=True)
    return all(np.array_equal(x, y, equal_nan=True) for x, y in pairs)


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_a_batch_depends_only_on_the_seed_and_its_index(make):
    tasks = make(num_tasks=4, batch_size=2)
    first = [*tasks.epoch(), *islice(tasks, 1)]
    copy = pickle.loads(pickle.dumps(tasks))
    assert len(first) == tasks.num_batches + 1 == 3
    assert same(copy.generate_batch(), tasks.batch(3))
    for index in (2, 0, 1):
        plain = copy.batch(index, scores=False)
        assert same(plain, first[index])
        assert not any(key.startswith("pred") for key in plain)
    assert not same(first[0], first[1])
    assert not same(first[0], make(num_tasks=4, batch_size=2, seed=1).batch(0))
    assert all(a.dtype == np.float32 and len(a) == 2 for a in arrays(first[0]))
    wide = make(dtype=torch.float64, batch_size=2).batch(0)
    assert all(a.dtype == np.float64 for a in arrays(wide))


def matern(nu):
    def formula(d):
        r = np.sqrt(2 * nu) * np.linalg.norm(d, axis=1) / 0.7
        return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)

    return data.Matern(0.7, nu), formula


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (data.EQ(0.7, scale=2), lambda d: 4 * np.exp(-(d**2).sum(1) / 0.98)),
        *map(matern, (0.5, 1.5, 2.5)),
        (data.Periodic(0.5, 0.3), lambda d: np.exp(-8 * (np.sin(np.pi * d / 0.3) ** 2).sum(1))),
        (
            data.WeaklyPeriodic(),
            lambda d: np.exp(-(d**2 / 0.5 + 2 * np.sin(np.pi * d / 0.25) ** 2).sum(1)),
        ),
    ],
)
def test_kernels_match_their_formulas_and_have_gradients(kernel, formula):

    x, y = np.split(np.random.default_rng(0).normal(size=(3, 2, 9)), [4], axis=-1)
    expected = formula(x[..., None] - y[..., None, :])
    np.testing.assert_allclose(kernel(x, y), expected, atol=1e-12)
    tensor = torch.tensor(x, requires_grad=True)
    np.testing.assert_allclose(kernel(tensor, torch.tensor(y)).detach(), expected, atol=1e-12)
    kernel(tensor, tensor).sum().backward()
    assert tensor.grad.isfinite().all()


@pytest.mark.parametrize(("dim_y", "num_context"), [(1, 0), (1, 7), (2, (2, 7))])
def test_true_scores_match_scipy(dim_y, num_context):
    kernel = data.EQ((0.3, 1), scale=(0.5, 2))
    gen = data.GPGenerator(
        kernel=kernel, noise=0.1, dim_y=dim_y, num_context=num_context, num_target=4, batch_size=2
    )
    batch = gen.batch(0)
    targets = [(batch["xt"], batch["yt"])]
    if dim_y > 1:
        assert isinstance(batch["xt"], AggregateInput)
        assert isinstance(gen.posterior(batch).mean, Aggregate)
        targets = list(zip(batch["xt"].inputs, batch["yt"], strict=True))
    sets = batch["contexts"] + targets
    mixing = gen.h[[i % dim_y for i, (x, _) in enumerate(sets) for _ in range(x.shape[-1])]]
    for task, (scale, length) in enumerate(batch["hyperparameters"].astype(float)):
        x, y = (np.concatenate([s[i][task, 0] for s in sets]).astype(float) for i in (0, 1))
        k = mixing @ mixing.T * scale**2 * np.exp(-0.5 * ((x - x[:, None]) / length) ** 2)
        k += 0.1 * np.eye(len(x))
        n = len(x) - 4 * dim_y

        def logpdf(indices, k=k, y=y):
            cov = k[np.ix_(indices, indices)]
            return stats.multivariate_normal(cov=cov).logpdf(y[indices]) if indices else 0

        known = logpdf([*range(n)])
        marginals = sum(logpdf([*range(n), i]) - known for i in range(n, len(x)))
        assert batch["pred_logpdf"][task] == pytest.approx(logpdf([*range(len(x))]) - known)
        assert batch["pred_logpdf_diag"][task] == pytest.approx(marginals)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": data.Matern((0.2, 1), 1.5), "dim_y": 2, "dist_x": [(0, 1), (-1, 2)]},
        {"kernel": data.EQ(), "noise": 0, "dist_x": (0, 1)},
        {"kernel": lambda x, y: 1 + x.swapaxes(1, 2) @ y},
    ],
)
def test_samples_are_calibrated_under_the_posterior(options):
    gen = data.GPGenerator(batch_size=1024, num_context=8, num_target=2, **options)
    batch = gen.batch(0, scores=False)
    ranks = gen.posterior(batch).cdf(batch["yt"])
    ranks = ranks[1] if isinstance(ranks, Aggregate) else ranks
    assert stats.kstest(ranks[:, 0, 0], "uniform").pvalue > 0.01


def test_the_posterior_takes_shared_inputs_grids_and_missing_context():
    gen = data.GPGenerator(dist_x=[(0, 1)] * 2, num_context=6, batch_size=2)
    ((xc, yc),) = gen.batch(0)["contexts"]
    axes = np.linspace(0, 1, 3), np.linspace(0, 1, 4)
    points = np.stack(np.meshgrid(*axes, indexing="ij")).reshape(1, 2, 12)
    dropped = gen.posterior({"contexts": [(xc[..., 2:], yc[..., 2:])]}, points)
    xc[..., 0] = yc[..., :2] = np.nan
    masked = gen.posterior({"contexts": [(xc, yc)]}, axes)
    np.testing.assert_allclose(masked.mean, dropped.mean.reshape(2, 1, 3, 4), atol=1e-10)
    np.testing.assert_allclose(masked.covariance, dropped.covariance, atol=1e-10)


def test_a_sawtooth_has_its_frequency_and_both_directions():
    batch = data.SawtoothGenerator(float, noise=0, dist_freq=3, num_target=200).batch(0)
    x, y = batch["xt"][:, 0], batch["yt"][:, 0]
    rising, falling = (np.abs(np.exp(2j * np.pi * (y - f * x)).mean(-1)) > 0.999 for f in (3, -3))
    assert (rising != falling).all()
    assert 0 < rising.sum() < 16
    assert 0 <= y.min() < y.max() < 1


def test_the_means_of_a_mixture_of_gps_lie_mean_diff_apart():
    y = data.MixtureGPGenerator(mean_diff=200).batch(0)["yt"]
    assert set(np.round(y.mean((1, 2)), -1)) == {-100, 100}


def test_a_mixtures_choice_is_independent_of_its_sources_and_of_an_inner_mixture():
    a, b, c = (data.SawtoothGenerator(num_context=(0, 1), num_target=n) for n in (1, 2, 3))
    mixture = data.MixtureGenerator(data.MixtureGenerator(a, b), c)
    table = np.zeros((3, 2))
    for batch in islice(mixture, 400):
        table[batch["xt"].shape[-1] - 1, batch["contexts"][0][0].shape[-1]] += 1
    assert stats.chisquare(table.ravel(), [50, 50, 50, 50, 100, 100]).pvalue > 0.01


def test_truncated_geometric_has_the_stated_odds():
    draws = data.TruncatedGeometric(2, 5, 4, 4).sample(np.random.default_rng(0), 1500)
    assert stats.chisquare(np.bincount(draws)[2:], [800, 400, 200, 100]).pvalue > 0.01


def test_without_noise_populations_follow_the_differential_equation():
    start, rng = np.array([[30.0], [10.0]]), np.random.default_rng(0)
    paths = simulate(rng, start, (0.5, 0.06, 1.0, 0.05, 0), 2000, 0.005)
    exact = integrate.odeint(
        lambda z, _: z * [0.5 - 0.06 * z[1], 0.05 * z[0] - 1], start[:, 0], np.arange(2001) * 0.005
    )
    np.testing.assert_allclose(paths[..., 0], exact, rtol=0.01)


@pytest.mark.parametrize(
    ("mode", "sizes"),
    [("interpolation", {100}), ("forecasting", None), ("reconstruction", None)],
)
def test_predator_prey_modes(mode, sizes):
    gen = data.PredPreyGenerator(big_batch_size=16, num_data=150, forecast_start=60, mode=mode)
    batch = gen.batch(0)
    xts = batch["xt"].inputs
    assert sum(xt.size == 0 for xt in xts) == (mode == "reconstruction")
    for (xc, yc), xt in zip(batch["contexts"], xts, strict=True):
        assert xc.shape[-1] + xt.shape[-1] == 150
        assert yc.min() >= 0
        if sizes:
            assert xt.shape[-1] in sizes
        elif xt.size:
            assert xc.max() < 60 <= xt.min()


def test_npf_scores_are_those_of_the_published_process_with_a_floor():
    batch = data.npf_gp_tasks("noisy-matern", batch_size=1).batch(0)
    ((xc, yc),), y = batch["contexts"], batch["yt"][0, 0]
    x, n = 2 * batch["xt"][0, 0].astype(float), xc.shape[-1]
    assert len(x) == 128
    np.testing.assert_array_equal(y[:n], yc[0, 0])
    r = np.sqrt(3) * np.abs(x - x[:, None]) / 0.2
    k = (1 + r) * np.exp(-r) + 0.1 * np.eye(128)
    gain = k[:, :n] @ np.linalg.inv(k[:n, :n])
    sd = np.sqrt(np.maximum(np.diag(k - gain @ k[:n]), 1e-4))
    assert batch["pred_logpdf_diag"][0] == pytest.approx(
        stats.norm.logpdf(y, gain @ y[:n], sd).sum()
    )


def test_tnp_tasks_have_at_most_49_points():
    batches = [data.tnp_gp_tasks(batch_size=1).batch(i, False) for i in range(200)]
    nc, nt = np.array([(b["contexts"][0][0].shape[-1], b["xt"].shape[-1]) for b in batches]).T
    assert (nc.min(), nc.max(), nt.min(), (nc + nt).max()) == (3, 46, 3, 49)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.GPGenerator(num_tasks=17), "multiple of batch_size"),
        (lambda: data.GPGenerator(torch.int32), "dtype must be a floating"),
        (lambda: data.GPGenerator(num_context=(5, 2)), "upper end of num_context"),
        (lambda: data.GPGenerator(dist_x=(1, 0)), "dist_x must be"),
        (lambda: data.GPGenerator(dist_x_target=[(0, 1)] * 2), "dist_x_target has 2"),
        (lambda: data.GPGenerator(kernel=data.EQ), "kernel must be"),
        (lambda: data.GPGenerator(kernel=np.add).batch(0), "kernel gave the shape"),
        (lambda: data.GPGenerator(kernel=lambda x, y: -data.EQ()(x, y)).batch(0), "definite"),
        (lambda: data.GPGenerator().batch(-1), "index must be"),
        (lambda: data.EQ((0, 1)), "lower end of length"),
        (lambda: data.Matern(nu=2), "nu must be"),
        (lambda: data.npf_gp_tasks("rfb"), "Did you mean 'rbf'"),
        (lambda: data.PredPreyGenerator(big_batch_size=1, dist_x=(0, 200)).batch(0), "dist_x"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
