import itertools

import lab as B
import numpy as np
import pytest
from scipy import integrate, special, stats

import neuralprocesses as core
from neuralprocesses.data import construct_predefined_gens
from neuralprocesses.inference.evaluate import evaluate
from neuralprocesses.inference.metrics import gaussian_crps, sample_crps, sample_pit

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, scatter, task


@pytest.fixture
def torch():
    B.set_random_seed(0)
    return BACKENDS["torch"].nps


def same(a, b):
    close(a.scores, b.scores)
    close(a.pit, b.pit)
    close([a.rmse, a.crps], [b.rmse, b.crps])


def test_gaussian_crps_matches_its_integral():
    for y, mean, sd in [(0.3, -1.0, 0.5), (2.0, 2.0, 3.0)]:
        normal = stats.norm(mean, sd)
        left = integrate.quad(lambda t, d=normal: d.cdf(t) ** 2, -30, y)[0]
        right = integrate.quad(lambda t, d=normal: d.sf(t) ** 2, y, 30)[0]
        close(gaussian_crps(y, mean, sd), left + right, 1e-7)


def test_sample_crps_matches_a_loop_over_pairs_and_has_no_bias(rng):
    y, samples = rng.normal(size=3), rng.normal(size=(6, 3))
    pairs = np.mean([abs(a - b) for a, b in itertools.combinations(samples, 2)], axis=0)
    close(sample_crps(y, samples), abs(samples - y).mean(axis=0) - pairs / 2, 1e-12)
    estimates = sample_crps(np.full(100_000, 0.7), rng.normal(size=(2, 100_000)))
    assert abs(estimates.mean() - gaussian_crps(0.7, 0, 1)) < 4 * stats.sem(estimates)


def test_the_pit_of_counts_is_uniform_only_if_they_are_calibrated(rng):
    y, *samples = rng.poisson(0.4, (4, 20_000))
    assert stats.kstest(sample_pit(y, np.array(samples), rng), "uniform").pvalue > 0.01
    assert stats.kstest(sample_pit(2 * y, np.array(samples), rng), "uniform").pvalue < 1e-6


def test_gaussian_scores_match_a_loop_over_tasks(nps, rng):
    model = build(nps, "gnp", num_enc_layers=1, num_dec_layers=1)
    batches = [task(rng), task(rng)]
    batches[0][3][0, 0, :2] = batches[1][3][1] = np.nan
    scores, squares, crps, errors = [], [], [], []
    for xc, yc, xt, yt in batches:
        prediction = model(xc, yc, xt)
        arrays = yt[:, 0], numpy(prediction.mean)[:, 0], numpy(prediction.covariance)
        for y, mean, k in zip(*arrays, strict=True):
            if (seen := ~np.isnan(y)).any():
                y, mean, k = y[seen], mean[seen], k[seen][:, seen]
                scores.append(stats.multivariate_normal(mean, k).logpdf(y) / len(y))
                squares.append(np.mean((y - mean) ** 2))
                crps.append(gaussian_crps(y, mean, np.diag(k) ** 0.5).mean())
                errors.extend((y - mean) / np.diag(k) ** 0.5)

    result = evaluate(model, batches)
    assert np.isnan(result.scores[3])
    close(result.scores[:3], scores)
    close([result.loglik, result.loglik_se], [np.mean(scores), stats.sem(scores)])
    close([result.rmse, result.crps], [np.mean(squares) ** 0.5, np.mean(crps)])
    close(result.pit, stats.norm.cdf(errors))
    for level in (0.3, 0.8):
        assert result.coverage(level) == np.mean(np.abs(errors) < stats.norm.interval(level)[1])
    assert result.gap is None
    assert f"{result.loglik:.4f} +/- {result.loglik_se:.4f}" in repr(result)


LIKELIHOODS = ["mixture", "student-t", "spikes-beta", "bernoulli-gamma", "poisson", "bernoulli"]


@pytest.mark.parametrize(
    "options",
    [
        *({"likelihood": name} for name in LIKELIHOODS),
        {"likelihood": "categorical", "dim_yc": 1, "dim_yt": 3},
        {"likelihood": "het", "transform": (0, 1)},
    ],
    ids=lambda options: options["likelihood"],
)
def test_a_model_is_calibrated_on_its_own_samples(torch, rng, options):
    model = build(torch, "gnp", **options)
    xc, yc = points(rng, 4, batch=(4,))
    xt = points(rng, 1000, batch=(4,))[0]
    prediction = model(xc, yc, xt)
    yt, (first, second) = numpy(prediction.sample()), numpy(prediction.sample(2, 32))
    result = evaluate(model, (xc, yc, xt, yt), num_samples=16)
    levels = np.array([0.1, 0.5, 0.9])
    np.testing.assert_allclose(result.coverage(levels), levels, atol=0.03)
    close(result.scores, torch.loglik(model, xc, yc, xt, yt, normalise=True))
    crps = abs(first - yt).mean() - abs(first - second).mean() / 2
    assert result.crps == pytest.approx(crps, rel=0.1)


def test_a_latent_variable_is_averaged_out(torch, rng):
    model, (xc, yc, xt, _) = build(torch, "gnp", dim_lv=2, likelihood="het"), task(rng)
    yt, draws = numpy(model(xc, yc, xt).sample()), model(xc, yc, xt, num_samples=4000)
    normal = stats.norm(numpy(draws.mean), numpy(draws.var) ** 0.5)
    result = evaluate(model, (xc, yc, xt, yt), num_samples=4000, batch_size=1500)
    totals = special.logsumexp(normal.logpdf(yt).sum(axis=(2, 3)), axis=0, b=1 / 4000)
    close(result.scores, totals / 5, 0.02)
    close(result.pit, normal.cdf(yt).mean(axis=0).ravel(), 0.04)
    close(result.rmse, np.mean((normal.mean().mean(axis=0) - yt) ** 2) ** 0.5, 0.03)


def test_the_seed_alone_fixes_the_samples(nps, rng):
    model, batch = build(nps, "gnp", dim_lv=2, likelihood="het", num_dec_layers=1), task(rng)
    first, again, other = (evaluate(model, batch, num_samples=2, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.scores, again.scores)
    np.testing.assert_array_equal(first.pit, again.pit)
    assert (first.scores != other.scores).all()


def test_a_generator_gives_its_first_batches_and_the_gaps(torch):
    model, tasks = build(torch, "gnp"), construct_predefined_gens(batch_size=4, num_tasks=8)["eq"]
    result, batches = evaluate(model, tasks), [tasks.batch(0), tasks.batch(1)]
    same(result, evaluate(model, batches))
    same(result, evaluate(model, itertools.cycle(batches), num_batches=2))
    for name, key in (("gap", "pred_logpdf"), ("gap_diag", "pred_logpdf_diag")):
        gaps = np.concatenate([b[key] / b["yt"].shape[-1] for b in batches]) - result.scores
        found = getattr(result, name), getattr(result, f"{name}_se")
        close(found, [gaps.mean(), stats.sem(gaps)])
    del batches[1]["pred_logpdf"]
    assert evaluate(model, batches).gap is None


def test_grids_masks_and_aggregates_score_as_their_points(torch, rng):
    model = build(torch, "gnp", dim_x=2, dim_aux_t=1)
    contexts, (axes, y) = [points(rng, 4, 2)], gridded(rng, (2, 3))
    aux, mask = rng.normal(size=y.shape), rng.random(y.shape) < 0.7
    x, flat, flat_aux = (
        scatter(axes),
        np.where(mask, y, np.nan).reshape(2, 1, 6),
        aux.reshape(2, 1, 6),
    )

    def score(xt, yt, aux_t):
        return evaluate(model, {"contexts": contexts, "xt": xt, "yt": yt, "aux_t": aux_t})

    expected = score(x, flat, flat_aux)
    same(score(axes, core.Masked(y, mask), aux), expected)
    halves = [core.Aggregate(*np.split(a, 2, -1)) for a in (flat, flat_aux)]
    same(score(core.AggregateInput(*((a, 0) for a in np.split(x, 2, -1))), *halves), expected)


def test_jax_sees_one_shape_for_ragged_batches(rng, monkeypatch):
    models = [build(BACKENDS[name].nps, "gnp", dim_aux_t=1) for name in ("jax", "torch")]
    batches = []
    for n in (3, 6):
        (xt, yt), aux_t = points(rng, n + 1), points(rng, n + 1)[1]
        batches.append({"contexts": [points(rng, n)], "xt": xt, "yt": yt, "aux_t": aux_t})
    expected, shapes, encode = evaluate(models[1], batches), set(), core.Model.encode

    def spy(self, task):
        shapes.add((task.contexts[0][0].shape, task.xt.shape))
        return encode(self, task)

    monkeypatch.setattr(core.Model, "encode", spy)
    same(evaluate(models[0], batches), expected)
    assert len(shapes) == 1


def test_one_class_for_a_whole_set_is_scored_without_a_graph(torch, rng):
    model = build(torch, "gnp", dim_yc=1, dim_yt=3, likelihood="categorical")
    xc, yc = points(rng, 4)
    expected, graphs = np.log(numpy(model(xc, yc, None).mean)[[0, 1], [2, 0], 0]), []
    framework = BACKENDS["torch"].framework
    with framework.autograd.graph.saved_tensors_hooks(graphs.append, lambda _: None):
        result = evaluate(model, (xc, yc, None, np.eye(3)[[2, 0]]))
    close(result.scores, expected)
    assert not graphs


def test_bad_input_is_named(torch, rng):
    model, batch = build(torch, "gnp"), task(rng)
    named = dict(zip(("xc", "yc", "xt", "yt"), batch, strict=True))
    for tasks, error, message in [
        (iter([]), ValueError, "tasks yielded no batch"),
        (batch[0], TypeError, "tasks must be a generator"),
        ((*batch[:3], None), TypeError, "yt must be an array"),
        ((*batch[:3], batch[3] * np.nan), ValueError, "yt has no observed value"),
        (named | {"pred_logpdf": np.zeros(3)}, ValueError, r"pred_logpdf has shape \(3,\)"),
    ]:
        with pytest.raises(error, match=message):
            evaluate(model, tasks)
    with pytest.raises(TypeError, match="model must be a Model"):
        evaluate(batch, model)
    with pytest.raises(ValueError, match="num_samples must be an integer of at least 2"):
        evaluate(model, batch, num_samples=1)
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        evaluate(model, batch).coverage(95)
