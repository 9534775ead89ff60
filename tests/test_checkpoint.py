import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import neuralprocesses as core

from .backends import BACKENDS
from .helpers import build, close, numpy, roughen, same_prediction, task, weights
from .test_contract import CASES, example

TORCH = BACKENDS["torch"]
FORMAT_1 = Path(__file__).parent / "files" / "format1.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "model.safetensors"


@pytest.mark.parametrize("name", CASES)
def test_every_builder_round_trips(path, name):
    model, contexts, xt, _, aux_t = example(TORCH.nps, *CASES[name])
    core.save(model, path)
    loaded = TORCH.nps.load(path)
    assert repr(loaded) == repr(model)
    assert (loaded.dims, loaded.receptive_field) == (model.dims, model.receptive_field)
    same_prediction(
        *(m(TORCH.state(0), contexts, xt, aux_t=aux_t)[1] for m in (loaded, model)), tolerance=0
    )


def test_a_file_from_one_backend_loads_on_the_others(nps, path, rng):
    model, data = build(nps, "convgnp"), task(rng)[:3]
    nps.save(model, path)
    for other in BACKENDS.values():
        loaded = other.nps.load(path)
        assert isinstance(loaded, other.nps.Model)
        same_prediction(loaded(*data), model(*data))


def test_format_1_still_loads(nps):
    case = json.loads(FORMAT_1.with_suffix(".json").read_text())
    prediction = nps.load(FORMAT_1)(case["xc"], case["yc"], case["xt"], aux_t=case["aux_t"])
    close(prediction.mean, case["mean"])
    close(prediction.var, case["var"])


def test_a_model_composed_by_hand_keeps_shared_weights_its_type_and_later_changes(path, rng):
    nps, float64 = TORCH.nps, torch.float64
    shared = nps.ResidualBlock(
        nps.Identity(), nps.Conv(1, 2, 2, 3, activation="tanh"), nps.Activation("ELU")
    )
    encoder = nps.Chain(nps.PrependDensityChannel(), nps.SetConv(0.2, learnable=False))
    model = nps.Model(nps.FunctionalCoder(nps.Discretisation((8,)), encoder), nps.Identity())
    model.decoder = nps.Chain(shared, shared, nps.SetConv(0.1), nps.StudentTLikelihood())[:3]
    model.encoder.disc.points_per_unit = 5.0
    model = roughen(model.to(float64))
    nps.save(model, path)
    loaded, data = nps.load(path), task(rng)[:3]
    assert loaded.decoder[0] is loaded.decoder[1]
    assert loaded(*data).dtype == float64
    close(loaded(*data), model(*data), 0)


def test_foreign_layers_load_into_a_given_model_with_their_buffers(path, rng):
    nps = TORCH.nps

    def make():
        base = build(nps, "convgnp")
        norm = torch.nn.BatchNorm1d(2).to(TORCH.array(0).device)
        return nps.Model(base.encoder, nps.Chain(norm, abs, base.decoder))

    model, data = make(), task(rng)[:3]
    model(*data)
    nps.save(model.eval(), path)
    with pytest.raises(ValueError, match=r"load\(path, model\)"):
        nps.load(path)
    other = make()
    other.decoder.links[1].f = torch.tanh
    with pytest.raises(ValueError, match=r"another architecture.*abs.*tanh"):
        nps.load(path, other)
    same_prediction(nps.load(path, make()).eval()(*data), model(*data), tolerance=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points_per_unit": 16}, r"points_per_unit is 8\.0 in the file, but 16\.0"),
        ({"boundary": "box"}, "boundary is lattice in the file, but box"),
        ({"unet_channels": (4, 4, 4)}, "channels"),
        ({"transform": "positive"}, "Transform"),
    ],
)
def test_another_architecture_is_refused_and_left_as_it_was(nps, path, options, message):
    nps.save(
        nps.construct_convgnp(points_per_unit=8, unet_channels=(4, 6, 4), num_basis_functions=3),
        path,
    )
    nps.load(path, build(nps, "convgnp", span=3))
    model = build(nps, "convgnp", **options)
    before = {name: w.copy() for name, w in weights(model).items()}
    with pytest.raises(ValueError, match=f"another architecture.*{message}"):
        nps.load(path, model)
    assert all((before[name] == w).all() for name, w in weights(model).items())


def rewrite(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        header = file.metadata()["neuralprocesses"]
    arrays = safetensors.numpy.load(path.read_bytes())
    safetensors.numpy.save_file(arrays, path, {"neuralprocesses": header.replace(*change)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: torch.save({}, path), "no safetensors file"),
        (lambda path: safetensors.numpy.save_file({"a": np.ones(1)}, path), "not written by"),
        (lambda path: rewrite(path, ('"format": 1', '"format": 2')), "format 2.*Upgrade"),
        (lambda path: rewrite(path, ('"UNet"', '"os.system"')), "unknown coder"),
        (lambda path: rewrite(path, ("[4, 6, 4]", "[4, 7, 4]")), "do not fit"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(path, damage, message):
    core.save(build(TORCH.nps, "convgnp"), path)
    damage(path)
    with pytest.raises(ValueError, match=message):
        TORCH.nps.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    model = build(TORCH.nps, "gnp")
    core.save(model, path)
    before = path.read_bytes()

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        core.save(roughen(model, 1), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_bfloat16_weights_survive(path):
    model = build(TORCH.nps, "gnp").to(torch.bfloat16)
    core.save(model, path)
    for a, b in zip(TORCH.nps.load(path).parameters(), model.parameters(), strict=True):
        assert a.dtype == b.dtype
        close(numpy(a.float()), b.float(), 0)


def test_one_activation_for_all_levels_loads(nps, rng, tmp_path):
    model = nps.construct_convgnp(unet_channels=(4, 4), unet_activations=nps.Activation("gelu"))
    nps.save(model, tmp_path / "model")
    x = rng.standard_normal((1, 1, 3))
    close(nps.load(tmp_path / "model")(x, x, x).mean, model(x, x, x).mean)
