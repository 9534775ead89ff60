"""Outputs at their own inputs, and one output for a whole set."""

import numpy as np
import pytest

import neuralprocesses as core
from neuralprocesses import Aggregate, AggregateInput

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, task

TORCH = BACKENDS["torch"]


@pytest.fixture
def data(rng):
    """Returns contexts, targets as an aggregate, and the same with NaN for the other output."""
    contexts, (x1, y1), (x0, y0) = (
        [points(rng, 5), points(rng, 4)],
        points(rng, 3),
        gridded(rng, (2,)),
    )
    y1[0, 0, 0] = np.nan
    wide = np.full((2, 2, 5), np.nan, "float32")
    wide[:, 1:, :3], wide[:, :1, 3:] = y1, y0
    xt, yt = AggregateInput((x1, 1), (x0, 0)), Aggregate(y1, y0)
    return contexts, (xt, yt), (np.concatenate([x1, x0[0]], -1), wide)


def two_outputs(nps, kind, **options):
    return build(nps, kind, dim_yc=(1, 1), dim_yt=2, **options)


@pytest.mark.parametrize("kind", ["gnp", "convgnp", "fullconvgnp", "tnp"])
def test_an_aggregate_is_a_marginal_of_all_outputs(backend, nps, data, kind):
    model, (contexts, (xt, yt), (x, y)) = two_outputs(nps, kind), data
    arrays = nps.ops.map_arrays(backend.array, (contexts, xt, x))
    both = backend.compile(lambda m, contexts, *xs: [m(contexts, x, span=2) for x in xs])
    ours, whole = both(model, *arrays)
    keep = [5, 6, 7, 3, 4]
    close(ours.covariance, numpy(whole.covariance)[:, keep][:, :, keep])
    close(ours.mean[0], whole.mean[:, 1:, :3])
    close(ours.quantile(0.9)[1], whole.quantile(0.9)[:, :1, 3:])
    close(ours.logpdf(yt), whole.logpdf(y))


def test_the_methods_of_a_prediction(nps, data):
    contexts, (xt, _), _ = data
    prediction = two_outputs(nps, "gnp")(contexts, xt)
    samples = prediction.sample(7)
    assert [tuple(s.shape) for s in samples] == [(7, 2, 1, 3), (7, 2, 1, 2)]
    assert prediction.logpdf(samples).shape == (7, 2)
    close(prediction.cdf(prediction.mean)[1], np.full((2, 1, 2), 0.5))
    close(
        prediction.entropy(),
        np.linalg.slogdet(2 * np.pi * np.e * numpy(prediction.covariance))[1] / 2,
    )
    assert np.abs(numpy(prediction.kl(prediction))).max() < 1e-4


@pytest.mark.parametrize(
    ("objective", "options"),
    [
        ("loglik", {"num_samples": 3}),
        ("elbo", {}),
        ("elbo", {"subsume_context": True}),
        ("ar_loglik", {"order": "left-to-right"}),
    ],
)
@pytest.mark.parametrize("kind", ["agnp", "convgnp"])
def test_objectives_take_aggregates(data, objective, options, kind):
    model, (contexts, aggregate, wide) = two_outputs(TORCH.nps, kind, dim_lv=2), data
    run = getattr(core, objective)
    scores = [
        run(TORCH.state(0), model, contexts, *t, normalise=True, **options)[1]
        for t in (aggregate, wide)
    ]
    close(*scores)


@pytest.mark.parametrize("sampler", ["predict", "ar_predict"])
def test_samplers_take_aggregates_with_aux_t(nps, data, sampler):
    model, (contexts, (xt, _), _) = two_outputs(nps, "gnp", dim_aux_t=4), data
    aux_t = Aggregate(np.ones((2, 4, 3)), np.zeros((1, 4, 2)))
    results = getattr(nps, sampler)(model, contexts, xt, aux_t=aux_t, num_samples=6)
    shapes = [[tuple(element.shape) for element in result] for result in results]
    assert shapes == [[(2, 1, 3), (2, 1, 2)]] * 2 + [[(6, 2, 1, 3), (6, 2, 1, 2)]] * 2
    if sampler == "ar_predict":
        first = nps.ar_predict(model, contexts, xt, aux_t=aux_t, num_samples=6, order="given")[0][0]
        close(first[..., 0], model(contexts, xt, aux_t=aux_t).mean[0][..., 0])


def test_mistakes_with_aggregates(data):
    model, (contexts, (xt, yt), _) = two_outputs(TORCH.nps, "gnp"), data
    with pytest.raises(ValueError, match="asks for output 2"):
        model(contexts, AggregateInput((xt[0][0], 2)))
    with pytest.raises(ValueError, match="yt must be an Aggregate"):
        core.loglik(model, contexts, xt, yt[0])
    with pytest.raises(ValueError, match=r"yt\[0\] has shape"):
        core.loglik(model, contexts, xt, Aggregate(yt[1], yt[0]))
    with pytest.raises(ValueError, match="predicts its outputs together"):
        two_outputs(TORCH.nps, "gnp", likelihood="categorical")(contexts, xt)
    x, y = contexts[0]
    with pytest.raises(ValueError, match=r"dim_yc=\(1, 1\)"):
        core.ar_predict(build(TORCH.nps, "gnp", dim_y=2), x, y.repeat(2, 1), xt)


@pytest.mark.parametrize("kind", ["gnp", "agnp", "tnp"])
def test_one_output_for_a_whole_set(nps, rng, kind):
    model, (xc, yc, _, _) = build(nps, kind, dim_yt=3, likelihood="categorical"), task(rng)
    probabilities = numpy(model(xc, yc, None).mean)
    assert probabilities.shape == (2, 3, 1)
    close(model(xc[..., ::-1], yc[..., ::-1], None).mean, probabilities)
    close(
        nps.loglik(model, xc, yc, None, np.eye(3)[[2, 0]]), np.log(probabilities[[0, 1], [2, 0], 0])
    )
    classes = np.eye(3)[[2, 0]]
    close(
        nps.loglik(model, xc, yc, None, classes, normalise=True),
        nps.loglik(model, xc, yc, None, classes),
    )
    with pytest.raises(ValueError, match="needs xt"):
        nps.ar_predict(model, xc, yc, None)


def test_a_convolutional_model_needs_targets(nps, rng):
    with pytest.raises(ValueError, match=r"xt is None.*construct_tnp"):
        build(nps, "convgnp")(*points(rng, 3), None)
