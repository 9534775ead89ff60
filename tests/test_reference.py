"""Against neuralprocesses 0.2.7. To make its outputs again:

make agreement ARGS="--options tests/files/reference.json --keep tests/files/reference.npz"
"""

import importlib
import io
import pickle
from copy import deepcopy
from pathlib import Path

import lab as B
import numpy as np
import pytest
import scipy.stats
import torch

import neuralprocesses as core
from benchmarks import agreement

from .backends import BACKENDS
from .helpers import build, close, numpy, points, same_prediction, task, weights

CASES = agreement.read(Path(__file__).parent / "files" / "reference.npz")
LEARNT, FIXED, _, _, GNP = CASES
TORCH = BACKENDS["torch"].nps


def state_dict(case):
    return {name: torch.tensor(w) for name, w in agreement.under("weights/", case[2]).items()}


def predicts_as_the_reference(model, case):
    ours = agreement.outputs(core, model, case[1], agreement.under("data/", case[2]))
    for name, theirs in agreement.under("outputs/", case[2]).items():
        close(ours[name], theirs)


def through_a_file(state):
    file = io.BytesIO()
    torch.save(dict(state), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]['likelihood']}")
def test_imported_weights_predict_the_same(nps, case, tmp_path):
    torch.save(dict(sorted(state_dict(case).items())), tmp_path / "model.pt")
    predicts_as_the_reference(nps.import_reference(tmp_path / "model.pt", case[0], **case[1]), case)


@pytest.mark.parametrize(
    ("dtype", "density", "multiple", "upper", "start", "size"),
    [
        ("float32", 100, 16, 1, -13, 128),
        ("float32", 50, 8, 1, -7, 64),
        ("float64", 50, 8, 1, -6, 64),
        ("float32", 200, 16, 0.5, -21, 144),
        ("float64", 200, 16, 0.5, -22, 144),
    ],
)
def test_a_box_breaks_ties_as_the_reference_does(dtype, density, multiple, upper, start, size):
    grid = TORCH.Discretisation(density, multiple, boundary="box")
    x = np.array([[[0, upper]]], dtype)
    axis = TORCH.Model(TORCH.FunctionalCoder(grid, TORCH.SetConv(0.1)), abs).grid(x, x, x)[0]
    close(axis[0], (start + np.arange(size)) / density)


def test_a_box_holds_masked_points_unless_they_are_not_finite(nps):
    model, xc = build(nps, "convgnp", boundary="box"), np.array([[[0, 5, np.nan, np.inf]]])
    axis = model.grid(xc, np.array([[[1, np.nan, np.nan, np.nan]]]), xc[..., :1])[0]
    close(axis, model.grid(xc[..., :2], xc[..., :2], xc[..., :1])[0])


def test_load_state_dict_takes_the_references_weights_and_keeps_their_box(tmp_path):
    first, second = (TORCH.construct_convgnp(**FIXED[1]) for _ in range(2))
    original = state_dict(FIXED)
    first.load_state_dict(original, assign=True)
    assert {p.dtype for p in first.parameters()} == {torch.float32}
    assert original.keys() == state_dict(FIXED).keys()
    second.load_state_dict(through_a_file(first.state_dict()))
    predicts_as_the_reference(first, FIXED)
    predicts_as_the_reference(second, FIXED)

    outer = torch.nn.ModuleDict({"inner": TORCH.construct_gnp(**GNP[1])})
    outer.load_state_dict({f"inner.{name}": w for name, w in state_dict(GNP).items()})
    predicts_as_the_reference(outer["inner"], GNP)


def test_the_box_follows_the_weights_to_every_backend(nps, tmp_path):
    imported = TORCH.import_reference(state_dict(FIXED), **FIXED[1])
    core.save(imported, tmp_path / "model")
    loaded, assigned = (nps.construct_convgnp(**FIXED[1]) for _ in range(2))
    nps.load(tmp_path / "model", loaded)
    nps.set_parameters(assigned, {name: w.numpy() for name, w in imported.state_dict().items()})
    assert repr(loaded) == repr(assigned) == repr(imported)
    predicts_as_the_reference(loaded, FIXED)

    other = nps.construct_convgnp(**FIXED[1] | {"points_per_unit": 20})
    with pytest.raises(ValueError, match="points_per_unit"):
        nps.load(tmp_path / "model", other)
    assert other.encoder.disc.boundary == "lattice"


@pytest.mark.parametrize(
    ("trained", "built", "message"),
    [
        ({}, {"points_per_unit": 16}, r"points_per_unit=8\.0, but the model's has .*=16\.0"),
        ({}, {"boundary": "box"}, "boundary='lattice'"),
        ({"boundary": "box"}, {"boundary": "lattice"}, "boundary='box'"),
        ({"boundary": "box"}, {"margin": 1}, "margin=0.1"),
        ({"boundary": "box", "bounds": (0, 1)}, {}, "bounds="),
        ({"unet_strides": (3, 2, 2)}, {"unet_strides": (2, 3, 2)}, "strides="),
        ({}, {"decoder_scale": 0.5}, "scale=0.125"),
    ],
)
def test_a_state_dict_is_refused_under_another_geometry(trained, built, message):
    source, model = (
        build(TORCH, "convgnp", decoder_scale_learnable=False, **o) for o in (trained, built)
    )
    state = through_a_file(source.state_dict())
    with pytest.raises(ValueError, match=message):
        TORCH.set_parameters(model, state)
    state, before = {name: w + 0.25 for name, w in state.items()}, deepcopy(weights(model))
    assert all(w.shape == model.state_dict()[n].shape for n, w in state.items() if "geometry" in n)
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state, strict=False)
    assert all((w == before[name]).all() for name, w in weights(model).items())


def test_the_geometry_is_needed_and_survives_arithmetic(rng):
    source, model = build(TORCH, "convgnp", boundary="box"), build(TORCH, "convgnp", span=3)
    with pytest.raises(RuntimeError, match=r"Missing.*encoder\.disc\.geometry"):
        model.load_state_dict(TORCH.named_parameters(source))
    average = {name: w.clone().lerp_(w, 0.1) for name, w in source.state_dict().items()}
    model.load_state_dict({name: (w + w + w) / 3 for name, w in average.items()})
    data = task(rng)[:3]
    same_prediction(model(*data), source(*data))


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        (FIXED, {"points_per_unit": 20}, "length scale of 0.1, .* another points_per_unit"),
        (FIXED, {"boundary": "lattice"}, "box"),
        (FIXED, {"unet_strides": (2, 2, 2)}, "other unet_strides"),
        (FIXED, {"unet_channels": (3, 3, 3)}, "has shape"),
        (FIXED, {"dim_aux_t": 0}, "no place for"),
        (LEARNT, {"encoder_scales_learnable": False}, "fixed at"),
        (GNP, {"attention": True, "attention_num_heads": 1}, "without attention"),
        (GNP, {"dim_lv": 2, "lv_likelihood": "dense"}, "dense latent"),
    ],
)
def test_the_references_weights_are_refused_under_other_arguments(case, options, message):
    options = case[1] | options
    with pytest.raises(ValueError, match=message):
        TORCH.import_reference(state_dict(case), case[0], **options)
    with pytest.raises(ValueError, match=message):
        getattr(TORCH, f"construct_{case[0]}")(**options).load_state_dict(state_dict(case))


def test_a_resolution_that_nothing_confirms_gets_a_warning():
    with pytest.warns(
        UserWarning, match="points_per_unit=10.0, but nothing in them confirms"
    ) as caught:
        TORCH.construct_convgnp(**LEARNT[1]).load_state_dict(state_dict(LEARNT))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="far from the initial ones") as caught:
        TORCH.import_reference(state_dict(LEARNT), **LEARNT[1] | {"points_per_unit": 20})
    assert caught[0].filename == __file__


def test_a_bad_source_is_refused_and_runs_no_code(tmp_path):
    class Program:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = tmp_path / "model.pt"
    torch.save(state_dict(LEARNT), path)
    for contents in [path.read_bytes()[:-40], b"", pickle.dumps(Program(), 2)]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="truncated, or holds more than tensors"):
            TORCH.import_reference(path)
    assert not (tmp_path / "ran").exists()
    for source in [{"weights": state_dict(LEARNT)}, build(TORCH, "convgnp").state_dict()]:
        with pytest.raises(ValueError, match="no state_dict of a ConvGNP or GNP"):
            TORCH.import_reference(source)


def test_the_modules_and_arguments_of_the_reference(nps, rng):
    from neuralprocesses.dist import AbstractMultiOutputDistribution

    xc, yc, xt, _ = task(rng)
    prediction = build(nps, "gnp")(xc, nps.mask.Masked(yc, yc > 0), xt, num_samples=0)
    assert isinstance(prediction, AbstractMultiOutputDistribution)
    assert prediction.mean.shape == (1, 2, 1, 5)

    deep_set = nps.DeepSet(nps.Identity(), agg=lambda z: B.min(z, axis=-1, squeeze=False))
    close(nps.Model(deep_set, lambda z: z)(xc, yc, xt), np.hstack([xc, yc]).min(-1)[..., None])
    with pytest.raises(ValueError, match="cannot leave out masked"):
        nps.Model(deep_set, abs)(xc, nps.Masked(yc, yc > 0), xt)

    parts = nps.Discretisation(8), nps.SetConv(0.1)
    near = nps.Model(nps.FunctionalCoder(*parts, target=lambda xc, xt: (xt,)), abs)
    assert numpy(near.grid(xc + 100, yc, xt)[0]).max() < 10
    with pytest.raises(ValueError, match="target must return"):
        nps.FunctionalCoder(*parts, target=lambda xc, xt: (xc,))


@pytest.mark.parametrize("likelihood", ["het", "lowrank"])
def test_a_gaussian_shows_its_matrices(nps, rng, likelihood):
    prediction = build(nps, "gnp", likelihood=likelihood, dim_y=2)(*task(rng, dim_y=2)[:3])
    mean, var = map(numpy, prediction.vectorised_normal)
    y = rng.standard_normal((2, 2, 5))
    normal = scipy.stats.multivariate_normal(mean[1, :, 0], var[1])
    close(numpy(prediction.logpdf(y))[1], normal.logpdf(y[1].ravel()))
    marginals = nps.MultiOutputNormal(
        prediction._mean,
        B.zeros(prediction._var),
        B.diag_extract(prediction._noise + prediction._var),
        prediction.shape,
    )
    close(marginals.entropy(), np.log(2 * np.pi * np.e * numpy(prediction.var)).sum((1, 2)) / 2)


def test_an_aggregate_shows_the_parameters_of_spikes(nps, rng):
    model = build(nps, "gnp", likelihood="bernoulli-gamma", dim_y=2)
    context, xs = points(rng, 7, dim_y=2), [points(rng, n)[0] for n in (5, 3)]
    prediction = model(*context, nps.AggregateInput((xs[0], 1), (xs[1], 0)))
    for i, output in enumerate([1, 0]):
        alone = model(*context, xs[i])
        close(prediction.slab.k[i], alone.slab.k[:, output : output + 1])
        close(prediction.logprobs[i], alone.logprobs[:, output : output + 1])


def test_the_plain_encoding_ignores_aux_t(nps, rng):
    encoder = nps.Model(build(nps, "convgnp", dim_aux_t=1).encoder, lambda z: z)
    *data, aux_t = task(rng)
    close(encoder(*data, aux_t=aux_t), encoder(*data), 0)


def test_a_generator_gives_arrays_of_the_framework_of_its_dtype(backend, nps):
    dtype = importlib.import_module(backend.name.replace("jax", "jax.numpy")).float32
    gens = nps.construct_predefined_gens(dtype, dim_y=2, num_tasks=16)
    for tasks in (gens["eq"], pickle.loads(pickle.dumps(gens["mixture"]))):
        (batch,), plain = tasks.epoch(), tasks.batch(0)
        for key in plain:
            pairs = zip(*(core.ops.list_arrays(b[key]) for b in (batch, plain)), strict=True)
            for ours, expected in pairs:
                assert isinstance(ours, type(backend.array(0)))
                close(ours, expected, 1e-6)


def test_the_plain_encoding_can_be_taken_through_the_unet_by_hand(nps, rng):
    model = build(nps, "convgnp", unet_channels=(2,) * 5)
    z, unet = nps.Model(model.encoder, lambda z: z)(*task(rng)[:3]), model.decoder[0]
    skips = [z]
    for layer, activation in zip(unet.before_turn_layers, unet.activations, strict=True):
        skips.append(activation(layer(skips[-1])))
    h = unet.activations[-1](unet.after_turn_layers[-1](skips.pop()))
    for layer in list(unet.after_turn_layers)[-2::-1]:
        h = unet.activations[0](layer(B.concat(skips.pop(), h, axis=1)))
    close(unet.final_linear(h), unet(z))
