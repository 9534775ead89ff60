"""Conditioning once equals the ordinary call, without its work."""

import copy
import pickle

import lab as B
import numpy as np
import pytest
import torch

from neuralprocesses import Masked

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, same_prediction, weights

EVERYWHERE = {
    "convgnp": ("convgnp", {}),
    "agnp": ("agnp", {}),
    "tnp": ("tnp", {}),
}
MODELS = EVERYWHERE | {
    "convgnp-2d": ("convgnp", {"dim_x": 2, "dim_yc": (1, 2), "dim_aux_t": 1}),
    "convnp": ("convgnp", {"dim_lv": 2}),
    "box": ("convgnp", {"boundary": "box"}),
    "fullconvgnp": ("fullconvgnp", {}),
    "gnp": ("gnp", {"dim_yc": (1, 1), "enc_same": True, "agg": "mean"}),
    "cnp": ("cnp", {"agg": "max"}),
    "anp": ("agnp", {"dim_lv": 2}),
    "tnp-equivariant": ("tnp", {"equivariant": True, "num_latents": 3}),
    "climate": ("climate_convgnp_multires", {}),
}
CASES = [("torch", name) for name in MODELS]
CASES += [(backend, name) for backend in ("tensorflow", "jax") for name in EVERYWHERE]


@pytest.fixture
def torch_nps():
    return BACKENDS["torch"].nps


def joined(*sets):
    return tuple(np.concatenate(arrays, -1) for arrays in zip(*sets, strict=True))


@pytest.mark.parametrize(("name", "case"), CASES)
def test_a_posterior_equals_the_ordinary_call(rng, name, case):
    backend, (kind, options) = BACKENDS[name], MODELS[case]
    model = build(backend.nps, kind, **options)
    dims = model.dims
    if case == "convnp":  # The draws of a latent function depend on the window. Silence them.
        model.encoder.coder[-1].epsilon = 1e-14
        model.encoder.coder[-2].final_linear.bias.data[2:] = -40
    contexts = [points(rng, 6, dims.x, width) for width in dims.yc]
    contexts[0][1][0, 0, 2] = np.nan
    posterior = model.condition(contexts)

    def check(shift):
        xt = points(rng, 5, dims.x)[0] + shift
        aux = {"aux_t": points(rng, 5, 1, dims.aux_t)[1]} if dims.aux_t else {}
        _, expected = model(backend.state(0), contexts, xt, **aux)
        same_prediction(posterior(backend.state(0), xt, **aux)[1], expected)

    # Eager JAX compiles every operation for every shape.
    shifts = (0, 0.25, 9, -1) if name == "torch" else (0,)
    for shift in shifts:
        check(shift)
    for shift in shifts[::2]:
        x, y = points(rng, 2, dims.x, dims.yc[0])
        contexts[0] = joined(contexts[0], (x - shift, y))
        assert posterior.update(x - shift, y) is posterior
        check(0)
        check(-shift)


def test_grids_batches_and_later_sets(rng, torch_nps):
    model = build(torch_nps, "convgnp", dim_x=2, dim_yc=(1, 1))
    contexts = [gridded(rng, (3, 4), batch=(1,)), points(rng, 3, 2, batch=(1,))]
    posterior, xt = model.condition(contexts), gridded(rng, (2, 5), batch=(3,))[0]
    same_prediction(posterior(xt), model(contexts, xt))

    x, y = points(rng, 2, 2, batch=(3,))
    branch = posterior.copy().update([None, (x, Masked(y, y > 0))])
    repeated = [np.repeat(array, 3, 0) for array in contexts[1]]
    later = [contexts[0], joined(repeated, (x, np.where(y > 0, y, np.nan)))]
    same_prediction(branch(xt), model(later, xt))
    same_prediction(model(branch.contexts, xt), model(later, xt))
    same_prediction(posterior(xt), model(contexts, xt))


@pytest.mark.parametrize("kind", ["convgnp", "gnp", "agnp", "tnp"])
def test_a_stream_of_time_stamps_from_an_empty_context(rng, torch_nps, kind):
    model = build(torch_nps, kind, **({"equivariant": True} if kind == "tnp" else {}))
    x, y = points(rng, 4)
    x = x.astype(float) + (1.7e9 if kind in ("convgnp", "tnp") else 0)
    posterior = model.condition(x[..., :0], y[..., :0])
    for n in range(4):
        same_prediction(posterior(x), model(x[..., :n], y[..., :n], x))
        posterior.update(x[..., n : n + 1], y[..., n : n + 1])


def test_entry_points_take_a_posterior(rng, torch_nps):
    nps, state = torch_nps, BACKENDS["torch"].state
    model, context, (xt, yt) = build(nps, "convgnp", dim_lv=2), points(rng, 6), points(rng, 4)
    posterior = model.condition(*context)
    for entry, data in [
        (nps.predict, [xt]),
        (nps.ar_predict, [xt]),
        (nps.loglik, [xt, yt]),
        (nps.elbo, [xt, yt]),
    ]:
        ours = entry(state(0), posterior, *data, num_samples=3)[1:]
        expected = entry(state(0), model, *context, *data, num_samples=3)[1:]
        for pair in zip(ours, expected, strict=True):
            close(*pair)


@pytest.mark.parametrize(
    ("kind", "layer"),
    [
        ("gnp", lambda model: model.encoder[1][1][0].phi),
        ("agnp", lambda model: model.encoder[1][1][0].encoder_xy),
    ],
)
def test_no_point_is_encoded_twice(rng, torch_nps, kind, layer):
    model, seen = build(torch_nps, kind), []
    layer(model).register_forward_hook(lambda _, args, z: seen.append(z.shape[-1]))
    posterior = model.condition(*points(rng, 6))
    posterior(points(rng, 5)[0])
    posterior.update(*points(rng, 2))(points(rng, 5)[0])
    assert sum(seen) == 6 + 2


@pytest.mark.parametrize(
    ("kind", "network", "runs"),
    [
        ("convgnp", lambda model: model.decoder[0], 2),
        ("tnp", lambda model: model.encoder.layers[0].key_value, 1),
    ],
)
def test_networks_over_the_context_stop_running(rng, torch_nps, kind, network, runs):
    model, calls, (xc, yc) = build(torch_nps, kind), [], points(rng, 30)
    network(model).register_forward_hook(lambda *args: calls.append(None))
    posterior = model.condition(xc, yc)
    for i in range(6):
        posterior(xc[..., 5 * i : 5 * i + 5])
    assert len(calls) == runs


def test_gradients(backend, nps, rng):
    model, context = build(nps, "convgnp"), points(rng, 6)
    posterior, xt = model.condition(*context), backend.array(points(rng, 5)[0])
    expected = backend.gradient(lambda x: B.sum(model(*context, x).mean), xt)
    for _ in range(3):
        close(backend.gradient(lambda x: B.sum(posterior(x).mean), xt), expected)

    expected = backend.gradients(lambda m: B.sum(m(*context, xt).var), model)
    ours = backend.gradients(lambda m: B.sum(m.condition(*context, gradients=True)(xt).var), model)
    for name in expected:
        close(ours[name], expected[name])


@pytest.mark.parametrize("name", ["tensorflow", "jax"])
@pytest.mark.parametrize("options", [{"bounds": (-1, 4)}, {"span": 5}])
def test_compiled_targets(rng, name, options):
    backend, context = BACKENDS[name], points(rng, 7)
    model, xt = build(backend.nps, "convgnp"), points(rng, 5)[0] + 2
    posterior, expected = model.condition(*context), model(*context, xt)
    for _ in range(2):
        compiled = backend.compile(lambda x: posterior(x, **options).mean)
        close(compiled(backend.array(xt)), expected.mean)
    same_prediction(posterior(xt), expected)


def test_new_weights_are_refused(nps, rng):
    model, (x, y) = build(nps, "gnp"), points(rng, 3)
    posterior = model.condition(x, y)
    name, value = weights(model).popitem()
    nps.set_parameters(model, weights(model) | {name: value + 1})
    with pytest.raises(ValueError, match="weights of the model have changed"):
        posterior(x)


@pytest.mark.parametrize("optimiser", [{}, {"foreach": True}, {"fused": True}])
def test_a_step_of_training_is_noticed(rng, torch_nps, optimiser):
    model, (x, y) = build(torch_nps, "gnp"), points(rng, 3)
    adam = BACKENDS["torch"].framework.optim.Adam(model.parameters(), **optimiser)
    torch_nps.loglik(model, x, y, x, y).sum().backward()
    posterior = model.condition(x, y)
    adam.step()
    with pytest.raises(ValueError, match="weights of the model have changed"):
        posterior.update(x, y)


def test_a_bad_update_changes_nothing(rng, torch_nps):
    model, (x, y) = build(torch_nps, "convgnp"), points(rng, 3)
    posterior = model.condition(x, y)
    for data, message in [
        ((x + 1e7, y), "cannot be told apart"),
        (points(rng, 3, batch=(3,)), "Batch sizes differ"),
        (points(rng, 3, dim_y=2), "takes 1 channels"),
        ((x,), "update takes x and y"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            posterior.update(*data)
    with pytest.raises(ValueError, match="cannot be told apart"):
        posterior(x + 1e7)
    with pytest.raises(TypeError, match="takes only xt"):
        posterior(x, y, x)
    same_prediction(posterior(x), model(x, y, x))
    assert not posterior(x).mean.requires_grad
    assert numpy(posterior.contexts[0][0]).shape == x.shape


@pytest.mark.parametrize("options", [{"span": 12}, {"bounds": (-5, 6)}])
def test_static_sizes_change_nothing_in_an_eager_call(rng, torch_nps, options):
    model, (x, y) = build(torch_nps, "fullconvgnp"), points(rng, 5)
    xt = np.concatenate([x, x + 4], -1)
    same_prediction(model.condition(x, y)(xt, **options), model(x, y, xt))


@pytest.mark.parametrize("kind", ["tnp", "convgnp"])
def test_buffers_can_be_reused_and_posteriors_copied(rng, torch_nps, kind):
    model, sets = build(torch_nps, kind), [points(rng, 3) for _ in range(3)]
    buffers = list(map(torch.tensor, sets[0]))
    posterior = model.condition(*buffers)
    for new in sets[1:]:
        for buffer, array in zip(buffers, new, strict=True):
            buffer.copy_(torch.tensor(array))
        posterior.update(*buffers)
    for own in (posterior, copy.deepcopy(posterior), pickle.loads(pickle.dumps(posterior))):
        same_prediction(own(sets[0][0]), model(*joined(*sets), sets[0][0]))


@pytest.mark.parametrize("link", [torch.nn.SiLU(inplace=True), lambda z: z.mul_(2)])
@pytest.mark.parametrize("place", [0, 1])
def test_a_link_that_writes_in_place_spoils_nothing(rng, torch_nps, link, place):
    built, (x, y) = build(torch_nps, "convgnp"), points(rng, 9)
    links = list(built.decoder)
    model = torch_nps.Model(built.encoder, torch_nps.Chain(*links[:place], link, *links[place:]))
    posterior = model.condition(x, y)
    for _ in range(4):
        same_prediction(posterior(x), model(x, y, x))


def test_an_encoder_that_looks_at_all_points_at_once(rng, torch_nps):
    nps, sets = torch_nps, [points(rng, 4), points(rng, 3)]
    pooled = nps.Chain(
        lambda y: y - y.mean(-1, keepdim=True), nps.DeepSet(torch.nn.Conv1d(2, 4, 1), "max")
    )
    decoder = nps.Chain(nps.Concatenate(), nps.Linear(5, 2), nps.HeterogeneousGaussianLikelihood())
    model = nps.Model(nps.Parallel(nps.InputsCoder(), pooled), decoder)
    posterior = model.condition(*sets[0]).update(*sets[1])
    same_prediction(posterior(sets[0][0]), model(*joined(*sets), sets[0][0]))


@pytest.mark.parametrize(
    "change",
    [lambda m: m.eval(), lambda m: m.double(), lambda m: next(m.parameters()).data.mul_(2)],
)
def test_other_changes_of_the_model_are_noticed(rng, torch_nps, change):
    model, (x, y) = build(torch_nps, "gnp", nonlinearity=torch.nn.Dropout()), points(rng, 3)
    posterior = model.condition(x, y)
    change(model)
    with pytest.raises(ValueError, match="since it was conditioned"):
        posterior(x)


def test_gradients_of_the_weights_are_whole_or_absent(rng):
    (x, y), tensorflow = points(rng, 9), BACKENDS["tensorflow"]
    model = build(tensorflow.nps, "gnp")
    posterior = model.condition(x, y)
    expected = tensorflow.gradients(lambda m: B.sum(m(x, y, x).mean), model)
    for name, gradient in tensorflow.gradients(lambda _: B.sum(posterior(x).mean), model).items():
        close(gradient, expected[name])

    model, xt = build(BACKENDS["torch"].nps, "convgnp"), torch.tensor(x, requires_grad=True)
    posterior = model.condition(x, y)
    with torch.inference_mode():
        posterior(x), posterior(x)
    posterior(xt).mean.sum().backward()
    assert xt.grad.abs().max() > 0
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


def test_moving_targets_cost_no_more_than_twice_the_ordinary_calls(rng, torch_nps):
    model, (x, y), cells = build(torch_nps, "convgnp"), points(rng, 9), []
    model.decoder[0].register_forward_hook(lambda _, args, field: cells.append(field.z.numel()))
    posterior, totals = model.condition(x, y), []
    for predict in (posterior, lambda xt: model(x, y, xt)):
        for shift in range(40):
            predict(x + shift)
        totals.append(sum(cells))
        cells.clear()
    assert totals[0] <= 2 * totals[1]
