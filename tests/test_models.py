"""What holds for every builder on every backend."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats

from neuralprocesses import Masked

from .backends import BACKENDS
from .helpers import (
    KINDS,
    build,
    close,
    gridded,
    numpy,
    points,
    same_prediction,
    task,
    total_loglik,
    weights,
)

MODELS = {
    "gnp": ("gnp", {"dim_x": 4, "dim_yc": (2, 1), "dim_yt": 2}),
    "cnp-shared": ("gnp", {"dim_yc": [1, 1], "enc_same": True, "likelihood": "het"}),
    "convgnp": ("convgnp", {"dim_yc": (2, 1), "dim_yt": 2, "dim_aux_t": 3}),
    "convcnp-2d": (
        "convgnp",
        {"dim_x": 2, "likelihood": "het", "unet_strides": [1, 2, 2], "unet_resize_convs": True},
    ),
    "convgnp-3d": ("convgnp", {"dim_x": 3, "points_per_unit": 2, "unet_channels": (3,)}),
    "unet-res-sep": ("convgnp", {"conv_arch": "unet-res-sep", "unet_strides": 3}),
    "conv-box": (
        "convgnp",
        {"conv_arch": "conv", "conv_receptive_field": 2, "conv_layers": 2, "conv_channels": 4}
        | {"boundary": "box", "bounds": (-1, 1), "divide_by_density": False},
    ),
}


def example(nps, name):
    kind, options = MODELS[name]
    model, rng = build(nps, kind, **options), np.random.default_rng(0)
    dims = model.dims
    contexts = [points(rng, 6 + i, dims.x, width) for i, width in enumerate(dims.yc)]
    xt, yt = points(rng, 5, dims.x, dims.yt)
    contexts[0][1][0, :, 0] = yt[1, 0, 2] = np.nan
    aux_t = points(rng, 5, dim_y=dims.aux_t)[1] if dims.aux_t else None
    return model, (contexts, xt, yt, aux_t)


def outputs(backend, model, contexts, xt, yt, aux_t, **options):
    def loss(model):
        return total_loglik(model, contexts, xt, yt, aux_t=aux_t, **options)

    prediction = model(contexts, xt, aux_t=aux_t, **options)
    results = {"mean": prediction.mean, "var": prediction.var, "loglik": loss(model)}
    return results | backend.gradients(loss, model)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("other", ["tensorflow", "jax"])
def test_backends_agree_on_predictions_and_gradients_when_compiled(name, other):
    torch, backend = BACKENDS["torch"], BACKENDS[other]
    model, data = example(torch.nps, name)
    expected = outputs(torch, model, *data)
    assert all(np.abs(numpy(value)).max() > 0 for value in expected.values())

    twin = example(backend.nps, name)[0]
    backend.nps.set_parameters(twin, weights(model))
    static = {} if name == "conv-box" else {"span": 2}
    compiled = backend.compile(lambda *args: outputs(backend, *args, **static))
    results = compiled(twin, *backend.nps.ops.map_arrays(backend.array, data))
    assert results.keys() == expected.keys()
    for key, value in expected.items():
        close(results[key], value)


@pytest.mark.parametrize("name", ["gnp", "convgnp"])
@pytest.mark.parametrize("other", ["tensorflow", "jax"])
def test_backends_agree_on_predictions_and_gradients_when_eager(name, other):
    results = []
    for backend in (BACKENDS[other], BACKENDS["torch"]):
        model, data = example(backend.nps, name)
        results.append(outputs(backend, model, *data))
    for key, value in results[1].items():
        close(results[0][key], value)


@pytest.fixture(params=KINDS)
def model(nps, request):
    return build(nps, request.param)


def test_a_model_can_be_pickled_and_copied(nps, model, rng):
    xc, yc, xt, _ = task(rng)
    expected = model(xc, yc, xt)
    for clone in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert repr(clone) == repr(model)
        same_prediction(clone(xc, yc, xt), expected, tolerance=0)
        nps.set_parameters(clone, {name: 0 * w for name, w in weights(model).items()})
    same_prediction(model(xc, yc, xt), expected, tolerance=0)


def test_extra_batch_axes_and_a_shared_context(model, rng):
    xc, yc, xt, _ = task(rng, batch=(3, 2))
    same_prediction(model(xc, yc, xt), model(xc[1], yc[1], xt[1]), 1)
    same_prediction(model(xc[0, :1], yc[0, :1], xt[0]), model(xc[0, 0], yc[0, 0], xt[0, 1]), 1)


@pytest.mark.parametrize(("nc", "nt"), [(0, 5), (7, 0), (0, 0), (1, 1)])
def test_empty_and_tiny_sets(backend, nps, model, rng, nc, nt):
    data = (*points(rng, nc), *points(rng, nt))
    mean, var, noiseless, noisy = map(numpy, nps.predict(model, *data[:3], num_samples=3))
    assert mean.shape == var.shape == noisy.shape[1:] == noiseless.shape[1:] == (2, 1, nt)
    assert np.isfinite(noisy).all()
    score = numpy(nps.loglik(model, *data, normalise=True))
    assert np.isfinite(score).all()
    assert (score == 0).all() == (nt == 0)


def test_duplicate_points_and_an_empty_batch(nps, model, rng):
    xc, yc, xt, yt = task(rng)
    assert np.isfinite(numpy(nps.loglik(model, 0 * xc, yc, 0 * xt, yt))).all()
    assert model(xc[:0], yc[:0], xt[:0]).mean.shape == (0, 1, 5)


def test_data_as_people_have_it(backend, model, rng):
    _, yc, _, _ = task(rng)
    xc, xt = rng.integers(0, 3, (2, 1, 7)), rng.integers(0, 3, (2, 1, 5))
    expected = model(*map(backend.array, (xc, yc, xt)))
    big_endian = yc.astype(">f8")
    big_endian.flags.writeable = False
    for given in [
        (xc, yc, xt),
        (xc.astype(float), big_endian, xt.astype("uint8")),
        (backend.array(xc, "int32"), yc.tolist(), xt.tolist()),
        ([[xc[..., ::-1], yc[..., ::-1]]], xt),
        ([xc], yc, (xt,)),
    ]:
        prediction = model(*given)
        same_prediction(prediction, expected)
        assert prediction.mean.dtype == expected.mean.dtype
    gaps = rng.random(yc.shape) < 0.3
    with_nan = model(xc, np.where(gaps, np.nan, yc), xt)
    filled = np.ma.masked_equal(np.where(gaps, -999, yc), -999)
    same_prediction(model(xc, filled, xt), with_nan)
    same_prediction(model(xc, list(filled), xt), with_nan)


def test_shared_and_descending_axes(nps, rng):
    model, (_, yc), xt = build(nps, "convgnp", dim_x=2), gridded(rng, (4, 3)), points(rng, 5, 2)[0]
    rows, columns = np.array([-1, 0, 0.1, 0.9]), np.linspace(0, 1, 3)
    expected = model(tuple(np.tile(a, (2, 1, 1)) for a in (rows, columns)), yc, xt)
    same_prediction(model((rows[::-1], columns[None, None]), yc[:, :, ::-1], xt), expected)


def test_loglik_and_its_options(backend, nps, model, rng):
    xc, yc, xt, yt = task(rng)
    yt[0, 0, 3:] = np.nan
    prediction = model(xc, yc, xt)
    mean, function = numpy(prediction.mean)[0, 0], numpy(prediction.noiseless.covariance)[0]

    def expected(cov):
        return stats.multivariate_normal(mean[:3], cov[:3, :3]).logpdf(yt[0, 0, :3])

    score = nps.loglik(model, xc, yc, xt, yt)
    close(score[0], expected(numpy(prediction.covariance)[0]))
    assert numpy(score).dtype == ("float32" if backend.name == "jax" else "float64")
    close(nps.loglik(model, xc, yc, xt, yt, normalise=True), numpy(score) / [3, 5])
    close(nps.loglik(model, xc, yc, xt, yt, fix_noise=2)[0], expected(2 * np.eye(5)))
    close(prediction.with_noise(2).logpdf(yt)[0], expected(function + 2 * np.eye(5)))
    close(nps.loglik(model, xc, yc, xt, Masked(np.nan_to_num(yt), yt == yt)), score)
    assert numpy(nps.loglik(model, xc, yc, xt, yt, dtype_lik=np.float32)).dtype == "float32"
    _, with_state = nps.loglik(backend.state(0), model, [(xc, yc)], xt, yt, num_samples=17)
    close(with_state, score)


def test_predict_and_the_leading_axis_of_samples(backend, nps, model, rng):
    xc, yc, xt, _ = task(rng)
    _, prediction = model(backend.state(0), xc, yc, xt, num_samples=4)
    assert prediction.mean.shape == (1, 2, 1, 5)
    _, mean, var, noiseless, noisy = nps.predict(
        backend.state(0), model, xc, yc, xt, num_samples=20_000
    )
    close(mean, prediction.mean[0])
    close(var, prediction.var[0])
    close(numpy(noisy).var(axis=0), var, 0.05)
    close(numpy(noiseless).var(axis=0), prediction.noiseless.var[0], 0.05)


def test_aux_t_goes_with_its_target(nps, rng):
    model = build(nps, "convgnp", dim_x=2, dim_aux_t=2)
    (xc, yc), (xt, aux_t) = points(rng, 7, 2), gridded(rng, (3, 4), 2)
    yt, before = aux_t[:, :1].copy(), numpy(model(xc, yc, xt, aux_t=aux_t).mean)
    aux_t[:, :, 1, 2] += 1
    changed = numpy(model(xc, yc, xt, aux_t=aux_t).mean) != before
    assert np.argwhere(changed.any(axis=(0, 1))).tolist() == [[1, 2]]
    aux_t[:, :, 1, 2] = yt[:, :, 1, 2] = np.nan
    assert np.isfinite(numpy(nps.loglik(model, xc, yc, xt, yt, aux_t=aux_t))).all()


def test_the_default_models_have_the_documented_sizes(nps):
    convgnp = nps.construct_convgnp()
    assert (nps.num_params(convgnp), convgnp.receptive_field) == (337_540, 445 / 64)
    assert nps.num_params(nps.construct_gnp(dim_x=2, dim_yc=(1, 3), dim_yt=2)) == 8_147_460


def test_repr_shows_the_chain(nps):
    model = nps.Model(
        nps.Chain(nps.DeepSet(nps.MLP(2, 4, (3,)))),
        nps.Chain(abs, nps.Linear(4, 2), nps.HeterogeneousGaussianLikelihood()),
    )
    assert repr(model).splitlines() == [
        "Model(",
        "    encoder=Chain(",
        "        DeepSet(",
        "            phi=MLP(in_dim=2, out_dim=4, widths=(3,)),",
        "            agg='sum',",
        "        ),",
        "    ),",
        "    decoder=Chain(",
        "        abs,",
        "        Linear(in_channels=4, out_channels=2),",
        "        HeterogeneousGaussianLikelihood(epsilon=1e-06),",
        "    ),",
        ")",
    ]
