import lab as B
import numpy as np
import pytest
import scipy.special
from scipy import stats

import neuralprocesses as core

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, task


@pytest.fixture
def conjugate(nps):
    """A model with z ~ N(mean of yc, softplus(0)) and y ~ N(z, softplus(0)), for exact answers."""
    head = nps.HeterogeneousGaussianLikelihood

    def keep(channel):
        return lambda z: B.concat(z[..., channel : channel + 1, :], 0 * z[..., :1, :], axis=-2)

    latent = nps.Chain(nps.DeepSet(keep(1), "mean"), head())
    decoder = nps.Chain(nps.Concatenate(), keep(1), head())
    return nps.Model(nps.Parallel(nps.InputsCoder(), latent), decoder)


VAR = np.log(2) + 1e-6


@pytest.mark.parametrize("importance_weighted", [False, True])
def test_loglik_converges_to_the_exact_marginal(backend, nps, conjugate, rng, importance_weighted):
    xc, yc, xt, yt = task(rng)
    cov = VAR * (np.eye(5) + 1)
    exact = [
        stats.multivariate_normal([c.mean()] * 5, cov).logpdf(t[0])
        for c, t in zip(yc, yt, strict=True)
    ]
    options = {
        "num_samples": 20_000,
        "batch_size": 20_000,
        "importance_weighted": importance_weighted,
    }
    _, score = nps.loglik(backend.state(0), conjugate, xc, yc, xt, yt, **options)
    np.testing.assert_allclose(numpy(score), exact, atol=0.03)


@pytest.mark.parametrize("subsume_context", [False, True])
def test_the_elbo_equals_its_formula(backend, nps, conjugate, rng, subsume_context):
    xc, yc, xt, yt = task(rng)
    yt[0, 0, 0] = np.nan
    both = np.concatenate([yc, yt], axis=-1)
    prior, posterior = yc.mean(-1), np.nanmean(both, -1)
    scored = (both if subsume_context else yt)[:, 0]
    fit = np.nansum(stats.norm(posterior, VAR**0.5).logpdf(scored) - 0.5, axis=-1)
    expected = (fit - (posterior - prior)[:, 0] ** 2 / (2 * VAR)) / (scored == scored).sum(-1)
    options = {"num_samples": 20_000, "subsume_context": subsume_context, "normalise": True}
    _, score = nps.elbo(backend.state(0), conjugate, xc, yc, xt, yt, **options)
    np.testing.assert_allclose(numpy(score), expected, atol=0.02)


def test_predict_averages_over_the_latent_variable(backend, nps, conjugate, rng):
    xc, yc, xt, _ = task(rng)
    _, *results = nps.predict(
        backend.state(0), conjugate, xc, yc, xt, num_samples=20_000, batch_size=10_000
    )
    mean, var, noiseless, noisy = map(numpy, results)
    np.testing.assert_allclose(mean, yc.mean(-1, keepdims=True) + 0 * xt, atol=0.03)
    for found, expected in [(var, 2 * VAR), (noisy.var(0), 2 * VAR), (noiseless.var(0), VAR)]:
        np.testing.assert_allclose(found, expected, rtol=0.05)


@pytest.mark.parametrize("batch_size", [1, 16, 17])
def test_loglik_uses_every_sample_however_they_are_chunked(
    backend, nps, conjugate, rng, batch_size
):
    xc, yc, xt, yt = task(rng)
    _, prediction = conjugate(backend.state(0), xc, yc, xt, num_samples=17)
    expected = scipy.special.logsumexp(numpy(prediction.logpdf(yt)), axis=0) - np.log(17)
    options = {"num_samples": 17, "batch_size": batch_size}
    close(nps.loglik(backend.state(0), conjugate, xc, yc, xt, yt, **options)[1], expected)


MODELS = {
    "np": ("gnp", {"lv_likelihood": "dense"}),
    "anp": ("agnp", {}),
    "convnp": ("convgnp", {"unet_channels": (4, 4)}),
    "convnp-lowrank": ("convgnp", {"unet_channels": (4, 4), "lv_likelihood": "lowrank"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_elbo_is_below_a_many_sample_loglik(backend, nps, rng, name):
    model = build(nps, MODELS[name][0], dim_lv=2, likelihood="het", **MODELS[name][1])

    def both(state, model, *data):
        options = {"num_samples": 500, "span": 2}
        state, bound = nps.elbo(state, model, *data, **options)
        return bound, nps.loglik(state, model, *data, batch_size=500, **options)[1]

    data = map(backend.array, task(rng))
    bound, score = map(numpy, backend.compile(both)(backend.state(0), model, *data))
    assert (bound < score).all()


def test_the_deterministic_path_never_sees_the_targets(rng):
    torch = BACKENDS["torch"]
    model, (xc, yc, xt, yt) = build(torch.nps, "agnp", dim_lv=2), task(rng)
    seen = []
    model.decoder[1].register_forward_hook(lambda _, z, __: seen.append(z[0][0, :, :-2]))
    for values in (yt, -yt):
        core.elbo(model, xc, yc, xt, values)
        core.loglik(model, xc, yc, xt, values, importance_weighted=True)
    for other in seen[1:]:
        close(other, seen[0], 0)


def test_a_latent_function_has_the_same_marginals_whatever_the_other_targets(rng):
    nps = BACKENDS["torch"].nps
    model, (xc, yc, xt, _) = build(nps, "convgnp", dim_lv=2, unet_channels=(4, 4)), task(rng)
    xt[..., 1:] *= 5
    options = {"num_samples": 8000, "batch_size": 4000}
    B.set_random_seed(0)
    whole, part = (nps.predict(model, xc, yc, x, **options) for x in (xt, xt[..., :1]))
    close(whole[1][..., :1], part[1], 0.05)
    assert ((whole[0][..., :1] - part[0]).abs() < 0.06 * part[1].sqrt()).all()


def test_without_a_latent_variable_the_elbo_is_the_loglik(nps, rng):
    model, (xc, yc, xt, yt) = build(nps, "gnp"), task(rng)
    close(nps.elbo(model, xc, yc, xt, yt), nps.loglik(model, xc, yc, xt, yt))
    both = np.concatenate([xt, xc], -1), np.concatenate([yt, yc], -1)
    close(nps.elbo(model, xc, yc, xt, yt, subsume_context=True), nps.loglik(model, xc, yc, *both))


def test_the_elbo_takes_grids_aux_t_and_further_sets(rng):
    torch = BACKENDS["torch"]
    options = {"dim_x": 2, "dim_yc": (1, 1, 3), "dim_yt": 2, "dim_aux_t": 2, "dim_lv": 2}
    model = build(torch.nps, "convgnp", unet_channels=(4,), **options)
    contexts = [gridded(rng, (3, 2)), points(rng, 4, 2), gridded(rng, (2, 2), 3)]
    xt, yt = gridded(rng, (2, 3), 2)
    gradients = torch.gradients(lambda m: core.elbo(m, contexts, xt, yt, aux_t=yt).sum(), model)
    assert all(g.isfinite().all() and g.abs().max() > 0 for g in gradients.values())
    with pytest.raises(ValueError, match="subsume_context needs a model without aux_t"):
        core.elbo(model, contexts, xt, yt, aux_t=yt, subsume_context=True)
    with pytest.raises(ValueError, match="first context sets must together have"):
        core.elbo(
            build(torch.nps, "gnp", dim_yc=2, dim_lv=1), *points(rng, 3, 1, 2), *points(rng, 3)
        )
