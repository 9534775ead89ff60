"""Every builder and every likelihood, through the same checks on every backend."""

import pickle

import numpy as np
import pytest

from neuralprocesses import Masked

from .backends import BACKENDS
from .helpers import build, close, numpy, points, total_loglik, weights

DATA = {
    "poisson": lambda y: np.floor(3 * np.abs(y)),
    "bernoulli": lambda y: 1.0 * (y > 0),
    "categorical": lambda y: 1.0 * (y == y.max(axis=1, keepdims=True)),
    "spikes-beta": lambda y: np.clip(y, 0, 1),
    "bernoulli-gamma": lambda y: np.maximum(y, 0),
}
LIKELIHOODS = ["het", "lowrank", "mixture", "student-t", "flow", *DATA]
CASES = {
    "cnp": ("cnp", {"agg": "max"}),
    "np": ("gnp", {"dim_lv": 2, "lv_likelihood": "dense", "dim_aux_t": 1, "dim_yc": (1, 2)}),
    "anp": ("agnp", {"dim_lv": 2, "dim_x": 2, "transform": "positive", "likelihood": "het"}),
    "convnp": ("convgnp", {"dim_lv": 2, "unet_channels": (4, 4), "transform": (0, 9)}),
    "fullconvgnp": ("fullconvgnp", {"dim_y": 2, "transform": "softplus"}),
    "tnp": ("tnp", {"dim_x": 5, "dim_yc": (1, 2), "dim_aux_t": 2}),
    "tnp-equivariant": ("tnp", {"equivariant": True, "dim_x": 2}),
    "tnp-bottleneck": ("tnp", {"num_latents": 3, "transform": "softplus_of_square"}),
    "tnp-both": ("tnp", {"num_latents": 3, "equivariant": True}),
    "climate-mlp": ("climate_convgnp_mlp", {"likelihood": "bernoulli-gamma"}),
    "climate-multires": ("climate_convgnp_multires", {"mlp": True}),
    **{name: ("gnp", {"likelihood": name, "dim_y": 2}) for name in LIKELIHOODS},
}


def example(nps, kind, options):
    model, rng = build(nps, kind, **options), np.random.default_rng(0)
    dims = model.dims
    contexts = [points(rng, 6, dims.x, width) for width in dims.yc]
    xt, yt = points(rng, 4, dims.x, dims.yt)
    yt = np.abs(yt) if "transform" in options else yt
    yt = DATA.get(options.get("likelihood"), np.asarray)(yt).astype("float32")
    aux_t = points(rng, 4, dim_y=dims.aux_t)[1] if dims.aux_t else None
    return model, contexts, xt, yt, aux_t


def with_masked_points(contexts, xt, yt, aux_t):
    """Appends to each set a point that is missing, and holds nonsense."""

    def pad(array, value):
        return np.pad(array, [(0, 0), (0, 0), (0, 1)], constant_values=value)

    contexts = [
        (pad(x, 1e6), Masked(pad(y, np.inf), pad(y[:, :1] * 0 + 1, 0))) for x, y in contexts
    ]
    return contexts, pad(xt, np.nan), pad(yt, np.nan), None if aux_t is None else pad(aux_t, np.nan)


@pytest.mark.parametrize("name", CASES)
def test_contract(backend, nps, name):
    model, *data = example(nps, *CASES[name])
    model = pickle.loads(pickle.dumps(model))
    assert repr(model).startswith("Model(")

    def run(state, model, contexts, xt, yt, aux_t):
        options = {"aux_t": aux_t, "span": 2, "num_samples": 2}
        gradients = backend.gradients(
            lambda model: nps.loglik(state, model, contexts, xt, yt, **options)[1][0], model
        )
        _, score = nps.loglik(state, model, contexts, xt, yt, **options)
        return score, gradients, nps.predict(state, model, contexts, xt, yt=yt, **options)[1:]

    padded = nps.ops.map_arrays(backend.array, with_masked_points(*data))
    score, gradients, results = backend.compile(run)(backend.state(0), model, *padded)
    shape = (2, model.dims.yt, 5)
    assert [tuple(result.shape) for result in results] == [shape] * 2 + [(2, *shape)] * 2
    assert all(np.isfinite(numpy(array)).all() for array in (score, *results))
    assert gradients.keys() == weights(model).keys()
    assert all(np.isfinite(numpy(gradient)).all() for gradient in gradients.values())

    if "dim_lv" not in CASES[name][1]:  # It equals torch's eager result, without the padding.
        torch = BACKENDS["torch"]
        twin, contexts, xt, yt, aux_t = example(torch.nps, *CASES[name])
        torch.nps.set_parameters(twin, weights(model))
        close(score, torch.nps.loglik(twin, contexts, xt, yt, aux_t=aux_t))
        expected = torch.gradients(lambda m: nps.loglik(m, contexts, xt, yt, aux_t=aux_t)[0], twin)
        close(*(np.hstack([numpy(g[k]).ravel() for k in expected]) for g in (gradients, expected)))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("kind", ["cnp", "agnp", "convgnp", "tnp"])
def test_every_builder_takes_every_likelihood(kind, likelihood):
    torch = BACKENDS["torch"]
    model, contexts, xt, yt, _ = example(torch.nps, kind, {"likelihood": likelihood, "dim_y": 2})
    gradients = torch.gradients(total_loglik, model, contexts, xt, yt)
    assert all(gradient.isfinite().all() for gradient in gradients.values())
    samples = torch.nps.ar_predict(model, contexts, xt, num_samples=2)[3]
    assert torch.nps.ar_loglik(model, contexts, xt, samples[0]).isfinite().all()


@pytest.mark.parametrize("name", [name for name in CASES if "dim_lv" not in CASES[name][1]])
def test_other_targets_and_tasks_do_not_matter(name):
    nps = BACKENDS["torch"].nps
    model, contexts, xt, _, aux_t = example(nps, *CASES[name])
    xt[..., 2:] *= 7
    whole = model(contexts, xt, aux_t=aux_t)
    contexts = nps.ops.map_arrays(lambda array: array[:1], contexts)
    xt, aux_t = nps.ops.map_arrays(lambda array: array[:1, :, :2], (xt, aux_t))
    part = model(contexts, xt, aux_t=aux_t)
    close(whole.mean[:1, :, :2], part.mean)
    close(whole.var[:1, :, :2], part.var)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("nc", "nt"), [(0, 4), (6, 0)])
def test_empty_sets(name, nc, nt):
    nps = BACKENDS["torch"].nps
    model, contexts, *targets = example(nps, *CASES[name])
    contexts = nps.ops.map_arrays(lambda array: array[..., :nc], contexts)
    xt, yt, aux_t = nps.ops.map_arrays(lambda array: array[..., :nt], targets)
    for objective in (nps.loglik, nps.elbo, nps.ar_loglik):
        score = objective(model, contexts, xt, yt, aux_t=aux_t)
        assert score.isfinite().all()
        assert nt or score.abs().max() < 1e-6
    for sampler in (nps.predict, nps.ar_predict):
        assert sampler(model, contexts, xt, aux_t=aux_t, num_samples=2)[3].shape == (2, *yt.shape)


@pytest.mark.parametrize("likelihood", DATA)
def test_targets_outside_the_support_are_refused(nps, likelihood):
    model, contexts, xt, yt, _ = example(nps, "gnp", {"likelihood": likelihood, "dim_y": 2})
    yt[1, 0, 2] = -1
    for objective in (nps.loglik, nps.elbo, nps.ar_loglik):
        with pytest.raises(ValueError, match="yt"):
            objective(model, contexts, xt, yt)
