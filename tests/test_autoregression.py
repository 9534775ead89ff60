import lab as B
import numpy as np
import pytest

import neuralprocesses as core
from neuralprocesses.coders.additive import is_additive

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, scatter, task, weights

TORCH = BACKENDS["torch"]
MODELS = {
    "gnp": ("gnp", {}, True),
    "cnp-mean": ("cnp", {}, True),
    "cnp-max": ("cnp", {"agg": "max"}, True),
    "convgnp": ("convgnp", {}, True),
    "fullconvgnp": ("fullconvgnp", {}, True),
    "agnp": ("agnp", {}, True),
    "tnp": ("tnp", {"equivariant": True}, False),
}


def twin(model, kind, **options):
    """Copies a model to torch, where a plain loop with growing shapes is quick."""
    copy = build(TORCH.nps, kind, **options)
    core.set_parameters(copy, weights(model))
    return copy


def plain_loop(model, contexts, xt, yt, block_size=1, aux_t=None):
    """Yields the prediction and the values of each block, and then adds it to the context."""
    contexts = list(contexts)
    for start in range(0, xt.shape[-1], block_size):
        x, y, aux = core.ops.map_arrays(
            lambda a, i=start: a[..., i : i + block_size], (xt, yt, aux_t)
        )
        yield model(contexts, x, aux_t=aux), y
        for i, (xc, yc) in enumerate(contexts):
            if y.shape[1] > 0:
                new, y = np.split(y, [yc.shape[1]], axis=1)
                contexts[i] = np.concatenate([xc, x], -1), np.concatenate([yc, new], -1)


def chain_rule(*args, **options):
    return sum(numpy(prediction.logpdf(y)) for prediction, y in plain_loop(*args, **options))


@pytest.mark.parametrize("name", MODELS)
def test_ar_loglik_equals_the_chain_rule(nps, rng, name):
    kind, options, additive = MODELS[name]
    model, (xc, yc, xt, yt) = build(nps, kind, **options), task(rng)
    assert is_additive(model.encoder) == additive
    yc[0, 0, 1] = yt[1, 0, 2] = np.nan
    expected = chain_rule(twin(model, kind, **options), [(xc, yc)], xt, yt)
    close(nps.ar_loglik(model, xc, yc, xt, yt, order="given"), expected)


@pytest.mark.parametrize("kind", ["convgnp", "tnp"])
def test_blocks_with_several_sets_grids_and_aux_t(nps, rng, kind):
    options = {"dim_x": 2, "dim_yc": (1, 2, 1), "dim_yt": 3, "dim_aux_t": 1}
    model = build(nps, kind, **options)
    (axes, field), others = gridded(rng, (2, 3)), [points(rng, 4, 2, 2), gridded(rng, (3, 2))]
    xt, values = gridded(rng, (4, 2), 4)
    yt, aux_t = values[:, :3], values[:, 3:]
    score = nps.ar_loglik(
        model, [(axes, field), *others], xt, yt, aux_t=aux_t, order="given", block_size=3
    )
    contexts = [(scatter(axes), field.reshape(2, 1, 6)), *others]
    flat = scatter(xt), yt.reshape(2, 3, 8), 3, aux_t.reshape(2, 1, 8)
    close(score, chain_rule(twin(model, kind, **options), contexts, *flat))


@pytest.mark.parametrize("kind", ["convgnp", "agnp"])
def test_samples_come_from_the_same_conditionals(backend, nps, rng, kind):
    model, (xc, yc, xt, _) = build(nps, kind, likelihood="het"), task(rng)
    _, *results = nps.ar_predict(
        backend.state(0), model, xc, yc, xt, num_samples=400, order="given"
    )
    mean, var, noiseless, noisy = map(numpy, results)
    copy, (xc, yc, xt) = (
        twin(model, kind, likelihood="het"),
        (np.stack([a] * 400) for a in (xc, yc, xt)),
    )
    xc, yc, xt, yt = (a.reshape(800, 1, -1) for a in (xc, yc, xt, noisy))
    steps = [prediction for prediction, _ in plain_loop(copy, [(xc, yc)], xt, yt)]
    means, variances = (
        np.concatenate([numpy(getattr(p, name)) for p in steps], -1).reshape(noisy.shape)
        for name in ("mean", "var")
    )
    assert stats_of((noisy - means) / variances**0.5) == pytest.approx((0, 1), abs=0.06)
    close(mean, means.mean(0))
    close(var, variances.mean(0) + means.var(0))
    everything = np.concatenate([xc, xt], -1), np.concatenate([yc, yt], -1)
    close(noiseless.reshape(800, 1, 5), copy(*everything, xt).mean)


def stats_of(values):
    return values.mean(), values.std()


def test_orders(backend, nps, rng):
    model, (xc, yc, xt, yt) = build(nps, "gnp"), task(rng)
    copy, xt, yt = twin(model, "gnp"), xt[..., :2], yt[..., :2]
    forward, backward = (chain_rule(copy, [(xc, yc)], xt[..., ::s], yt[..., ::s]) for s in (1, -1))
    expected = np.where(xt[:, 0, 0] < xt[:, 0, 1], forward, backward)
    close(nps.ar_loglik(model, xc, yc, xt, yt, order="left-to-right", normalise=True), expected / 2)

    many = [np.repeat(a[:1], 200, axis=0) for a in (xc, yc, xt, yt)]
    scores = numpy(nps.ar_loglik(backend.state(0), model, *many)[1])
    first, second = (np.isclose(scores, s[0], rtol=1e-5) for s in (forward, backward))
    assert (first ^ second).all()
    assert 70 < first.sum() < 130
    with pytest.raises(ValueError, match="order must be one of"):
        nps.ar_loglik(model, xc, yc, xt, yt, order="backward")


def test_missing_targets_do_not_change_the_blocks(rng):
    model, (xc, yc, xt, yt) = build(TORCH.nps, "convgnp"), task(rng)
    expected = core.ar_loglik(model, xc, yc, xt[..., 1:], yt[..., 1:], order="given", block_size=2)
    xt[..., 0] = yt[..., 0] = np.nan
    close(core.ar_loglik(model, xc, yc, xt, yt, order="given", block_size=2), expected)


def test_an_additive_encoder_gets_each_point_once(rng):
    model, sizes = build(TORCH.nps, "gnp"), []
    model.encoder[1][1][0].phi.register_forward_hook(lambda _, z, __: sizes.append(z[0].shape[-1]))
    core.ar_predict(model, *points(rng, 50), points(rng, 20)[0], num_samples=2)
    assert sizes == [50] + [1] * 21


@pytest.mark.parametrize("name", ["tensorflow", "jax"])
def test_the_loop_is_traced_once_and_compiles_as_a_whole(rng, name):
    backend, calls = BACKENDS[name], []
    nps, (xc, yc), (xt, _) = backend.nps, points(rng, 3), points(rng, 30)
    model = build(nps, "convgnp")
    model = nps.Model(
        model.encoder, nps.Chain(lambda z: calls.append(None) or z, model.decoder), model.dims
    )

    def sample(state, *data, **options):
        return nps.ar_predict(state, model, *data, num_samples=2, **options)[4]

    eager = sample(backend.state(0), xc, yc, xt)
    assert len(calls) == 2  # The step, and the samples without noise.
    compiled = backend.compile(lambda *args: sample(*args, span=2))
    close(compiled(backend.state(0), *map(backend.array, (xc, yc, xt))), eager, 1e-3)


def test_without_a_state_calls_differ_and_follow_the_seed(nps, rng):
    model, data = build(nps, "gnp", dim_lv=1), task(rng)[:3]
    draws = []
    for seed in (0, None, 0):
        if seed is not None:
            B.set_random_seed(seed)
        draws.append(numpy(nps.ar_predict(model, *data, num_samples=1, order="given")[3]))
    close(draws[0], draws[2], 0)
    assert not np.allclose(draws[0], draws[1])


@pytest.mark.parametrize("name", ["convgnp", "tnp"])
@pytest.mark.parametrize("offsets", [(20, 20), (1.5e9, 1.7e9)])
def test_inputs_far_from_zero_with_a_missing_target(nps, rng, name, offsets):
    kind, options, _ = MODELS[name]
    model, (xc, yc, xt, yt) = build(nps, kind, **options), task(rng)
    yt[0, 0, 1], shift = np.nan, np.reshape(offsets, (2, 1, 1)).astype(float)
    expected = core.ar_loglik(twin(model, kind, **options), xc, yc, xt, yt, order="left-to-right")
    close(nps.ar_loglik(model, xc + shift, yc, xt + shift, yt, order="left-to-right"), expected)


@pytest.mark.parametrize("kind", ["convgnp", "tnp"])
def test_padded_targets_are_not_sampled_into_the_context(rng, kind):
    model, (xc, yc, xt, yt) = build(TORCH.nps, kind), task(rng)
    yt[..., :4] = np.nan
    mean = core.ar_predict(model, xc, yc, xt, yt=yt, order="given", num_samples=2)[0]
    close(mean[..., 4:], model(xc, yc, xt[..., 4:]).mean)


def test_a_frameworks_own_layers_get_one_batch_axis(rng):
    nps, layer = TORCH.nps, TORCH.framework.nn.Conv1d
    model = nps.Model(
        nps.Parallel(nps.InputsCoder(), nps.DeepSet(layer(2, 3, 1))),
        nps.Chain(nps.Concatenate(), layer(4, 2, 1), nps.HeterogeneousGaussianLikelihood()),
    )
    xc, yc, xt, _ = task(rng)
    mean = nps.ar_predict(model, xc, yc, xt, num_samples=3, order="given")[0]
    close(mean[..., :1], model(xc, yc, xt[..., :1]).mean)


def test_no_graph_is_kept_unless_asked(backend, nps, rng):
    model, data = build(nps, "gnp"), task(rng)
    copy = twin(model, "gnp")
    assert not any(result.requires_grad for result in core.ar_predict(copy, *data[:3]))
    assert not core.ar_loglik(copy, *data).requires_grad

    def plain(model):
        return sum(p.logpdf(y) for p, y in plain_loop(model, [data[:2]], *data[2:])).sum()

    expected = TORCH.gradients(plain, copy)
    found = backend.gradients(
        lambda m: B.sum(nps.ar_loglik(m, *data, order="given", gradients=True)), model
    )
    for name, gradient in expected.items():
        close(found[name], gradient)


@pytest.mark.parametrize("name", ["torch", "tensorflow"])
def test_a_box_follows_each_step_as_in_the_chain_rule(rng, name):
    nps, (xc, yc, xt, yt) = BACKENDS[name].nps, task(rng)
    model, xt = build(nps, "convgnp", boundary="box"), 3 * xt
    expected = chain_rule(twin(model, "convgnp", boundary="box"), [(xc, yc)], xt, yt)
    close(nps.ar_loglik(model, xc, yc, xt, yt, order="given"), expected)
    assert numpy(nps.ar_predict(model, xc, yc, xt, num_samples=2)[2]).shape == (2, *yt.shape)
