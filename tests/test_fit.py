import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import neuralprocesses as core
from neuralprocesses.inputs.batch import read_batch
from neuralprocesses.training.soap import Soap
from neuralprocesses.training.static import common_sizes, make_static

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, task, weights

TORCH = BACKENDS["torch"]
QUIET = {"progress": False, "seed": 0}


def ragged(seed, count=6):
    """Makes batches of tasks that are constant, with contexts of several sizes."""
    rng = np.random.default_rng(seed)
    batches = []
    for _ in range(count):
        (xc, yc), (xt, yt) = points(rng, rng.integers(3, 9), batch=(8,)), points(rng, 5, batch=(8,))
        level = rng.standard_normal((8, 1, 1)).astype("float32")
        batches.append((xc, level + 0.1 * yc, xt, level + 0.1 * yt))
    return batches


def copies(model):
    return {name: w.copy() for name, w in weights(model).items()}


def assert_same_weights(model, expected, tolerance=0):
    for name, value in weights(model).items():
        close(value, expected[name], tolerance)


def test_a_model_learns_with_few_compilations(backend, nps):
    model, traces = nps.construct_convgnp(points_per_unit=4, unet_channels=(8, 8)), []

    def objective(*args, **options):
        traces.append(None)
        return nps.loglik(*args, **options)

    result = nps.fit(model, ragged(0, 40), steps=120, rate=1e-2, objective=objective, **QUIET)
    history = pd.DataFrame(result.history)
    assert (result.stopped, list(history.step)) == ("finished", list(range(10, 121, 10)))
    assert history.rate.is_monotonic_decreasing
    assert numpy(nps.loglik(result.model, *ragged(1)[0], normalise=True)).mean() > -0.3
    assert backend.name == "torch" or len(traces) <= 2


def test_a_step_follows_the_clipped_gradient(backend, nps):
    model, (batch,) = build(nps, "gnp"), ragged(0, 1)
    twin = build(TORCH.nps, "gnp")
    gradients = TORCH.gradients(lambda m: core.loglik(m, *batch, normalise=True).mean(), twin)
    norm = np.linalg.norm([numpy(g.norm()) for g in gradients.values()])
    expected = {
        name: w + 0.5 * 0.1 / norm * numpy(gradients[name]) for name, w in weights(twin).items()
    }
    options = {"optimiser": "sgd", "rate": 0.5, "clip": 0.1, "warmup": 0}
    assert norm > 0.1
    assert_same_weights(nps.fit(model, [batch], steps=1, **options, **QUIET).model, expected, 1e-5)


def test_rare_hard_batches_count_in_full():
    nps, x, sds = TORCH.nps, np.zeros((4, 1, 1)), np.array([0.1] * 7 + [1])
    torch.manual_seed(0)
    model = nps.construct_gnp(
        likelihood="het", width=16, dim_embedding=4, num_enc_layers=1, num_dec_layers=1
    )
    batches = [(x, x, x, sd * np.reshape([1, -1, 1, -1], x.shape)) for sd in sds]
    var = nps.fit(model, batches, steps=400, **QUIET).model(x, x, x).var
    assert var[0].item() == pytest.approx(np.mean(sds**2), rel=0.25)


def test_the_frameworks_own_optimiser_and_loader(backend, nps):
    batches, model = [task(np.random.default_rng(0), batch=(4,))], build(nps, "gnp")
    expected = nps.fit(
        build(nps, "gnp"), batches, steps=3, optimiser="sgd", rate=0.1, **QUIET
    ).model
    if backend.name == "torch":
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        batches = torch.utils.data.DataLoader(list(zip(*batches[0], strict=True)), batch_size=4)
    elif backend.name == "jax":
        optimiser = pytest.importorskip("optax").sgd(0.1)
    else:
        optimiser = backend.framework.keras.optimizers.SGD(0.1)
        batches = backend.framework.data.Dataset.from_tensor_slices(tuple(batches[0])).batch(4)
    result = nps.fit(model, batches, steps=3, optimiser=optimiser, **QUIET)
    assert_same_weights(result.model, weights(expected), 1e-5)


class CrashError(Exception):
    pass


def crash_at(step):
    def callback(so_far):
        if so_far.history[-1]["step"] == step:
            raise CrashError

    return callback


def test_soap_equals_adam_in_the_eigenbases(backend, rng):
    shapes = [(3, 4, 2), (3, 4, 2), (5,), ()]
    steps = [[rng.standard_normal(shape) for shape in shapes] for _ in range(3)]
    soap = Soap(list(map(backend.array, steps[0])), lambda f: f)
    for gradients in steps:
        directions = soap(list(map(backend.array, gradients)))

    for i, direction in enumerate(directions):
        history = np.array([gradients[i] for gradients in steps])
        axes = range(history.ndim - 1) if history.ndim > 2 else []
        bases = [
            np.linalg.svd(np.moveaxis(history[0], a, 0).reshape(shapes[i][a], -1))[0] for a in axes
        ]
        rotated = np.einsum("tabc,ai,bj,ck->tijk", history, *bases) if bases else history
        mean = np.average(rotated, axis=0, weights=[0.8**2, 0.8, 1])
        expected = mean / np.average(rotated**2, axis=0, weights=[0.93**2, 0.93, 1]) ** 0.5
        expected = expected if shapes[i] else 10 * expected
        close(direction, np.einsum("ijk,ai,bj,ck->abc", expected, *bases) if bases else expected)


def test_soap_takes_no_leap_when_its_bases_change(rng):
    gradient, soap = np.zeros((6, 6)), Soap([TORCH.array(np.zeros((6, 6)))], lambda f: f)
    for step in range(45):
        # The first bases see one direction, and then the gradients turn to others.
        gradient[:2, :2] = [[1, 0], [0, 0]] if step < 4 else [[0, 0], [0, 9]]
        gradient[2, 3] = rng.normal(3) * (step > 8)
        assert soap([TORCH.array(gradient)])[0].norm() < 1.5 * 6


@pytest.mark.parametrize("optimiser", ["soap", "adam"])
def test_a_resumed_run_ends_with_the_same_weights(nps, tmp_path, optimiser):
    def run(**options):
        options["optimiser"] = optimiser
        model = build(nps, "gnp", dim_lv=2 * (optimiser == "soap"), likelihood="het")
        return nps.fit(
            model,
            ragged(0, 7),
            steps=30,
            valid=ragged(1, 1),
            valid_every=20,
            progress=False,
            **options,
        )

    whole, path = run(seed=5), tmp_path / "run.safetensors"
    with pytest.raises(CrashError):
        run(seed=5, checkpoint=path, callbacks=[crash_at(20)])
    resumed = run(checkpoint=path)
    assert_same_weights(resumed.model, weights(whole.model))
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in whole.history]
    assert_same_weights(nps.load(path), weights(whole.model))


KILLED = """
import os, signal, sys, torch
import neuralprocesses.torch as nps
from neuralprocesses.data import construct_predefined_gens

torch.manual_seed(0)
base = nps.construct_convgnp(unet_channels=(4,), points_per_unit=4)
model = nps.Model(base.encoder, nps.Chain(torch.nn.Dropout(0.2), base.decoder))

def kill(so_far):
    if so_far.history[-1]["step"] == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

tasks = construct_predefined_gens()["eq"]
nps.fit(model, tasks, steps=30, checkpoint=sys.argv[1], checkpoint_every=0, callbacks=[kill])
"""


def test_a_killed_process_resumes(tmp_path):
    def run(name, step):
        command = [sys.executable, "-c", KILLED, tmp_path / name, str(step)]
        return subprocess.run(command, capture_output=True).returncode

    assert [run("whole", 0), run("parts", 20), run("parts", 10)] == [0, -signal.SIGKILL, 0]
    whole, parts = (
        core.checkpoint.files.read(tmp_path / name).weights for name in ("whole", "parts")
    )
    assert all((whole[name] == parts[name]).all() for name in whole)


def test_ctrl_c_keeps_the_work(tmp_path):
    def interrupt(*args, **options):
        calls.append(None)
        if len(calls) == 13:
            os.kill(os.getpid(), signal.SIGINT)
        return core.loglik(*args, **options)

    calls, path, model = [], tmp_path / "run", build(TORCH.nps, "gnp")
    handler = signal.getsignal(signal.SIGINT)
    result = core.fit(model, ragged(0), steps=20, objective=interrupt, checkpoint=path, **QUIET)
    assert (result.stopped, len(calls)) == ("interrupted", 13)
    assert_same_weights(TORCH.nps.load(path), weights(result.model))
    assert signal.getsignal(signal.SIGINT) is handler
    whole = core.fit(build(TORCH.nps, "gnp"), ragged(0), steps=20, **QUIET)
    assert_same_weights(
        core.fit(model, ragged(0), steps=20, checkpoint=path, **QUIET).model, weights(whole.model)
    )


def test_a_loss_that_is_not_finite_never_reaches_the_weights(nps, tmp_path):
    good, path = ragged(0, 1)[0], tmp_path / "run"
    bad = (*good[:3], good[3] * 1e30)
    options = {"optimiser": "adam", "warmup": 0, "steps": 10**9, **QUIET}
    expected = nps.fit(build(nps, "gnp"), iter([good] * 2), **options)
    assert expected.stopped == "out of tasks"
    with pytest.raises(FloatingPointError, match="not finite for 10 steps"):
        nps.fit(build(nps, "gnp"), iter([good, bad, good] + [bad] * 10), checkpoint=path, **options)
    assert_same_weights(nps.load(path), weights(expected.model), 1e-6)


def test_bad_data_is_named_also_when_the_step_is_compiled(nps):
    xc, yc, xt, yt = ragged(0, 1)[0]
    with pytest.raises(ValueError, match="xt holds NaN"):
        nps.fit(
            build(nps, "convgnp"), [(xc, yc, np.where(xt > 0, np.nan, xt), yt)], steps=3, **QUIET
        )
    with pytest.raises(ValueError, match="yt"):
        nps.fit(build(nps, "gnp", likelihood="poisson"), [(xc, yc, xt, yt)], steps=3, **QUIET)


def test_early_stopping_keeps_the_best_model(nps):
    (batch,), seen = ragged(0, 1), []
    opposite = (*batch[:3], -batch[3])
    options = {"valid": [opposite], "valid_every": 10, "patience": 2, "rate": 3e-2, **QUIET}
    result = nps.fit(
        build(nps, "gnp"),
        [batch],
        steps=300,
        callbacks=[lambda f: seen.append(copies(f.model))],
        **options,
    )
    losses = [row["valid"] for row in result.history]
    assert (result.stopped, np.argmin(losses)) == ("no improvement", len(losses) - 3)
    assert_same_weights(result.model, seen[-3])
    close(-numpy(nps.loglik(result.model, *opposite, normalise=True)).mean(), min(losses))


def test_a_time_limit_a_callback_and_the_progress_bar(capsys):
    model = build(TORCH.nps, "gnp").eval()
    result = core.fit(model, ragged(0), seconds=0.2, valid=ragged(1, 1))
    assert result.history[-1]["seconds"] >= 0.2
    assert "valid" in result.history[-1]
    assert "100%" in capsys.readouterr().err
    assert not model.training
    assert (
        core.fit(model, ragged(0), steps=99, callbacks=[lambda _: True], **QUIET).history[-1][
            "step"
        ]
        == 10
    )


def test_bfloat16_is_close_and_keeps_the_parameters(nps):
    def first_loss(precision):
        model = build(nps, "convgnp", unet_channels=(16, 16), likelihood="het")
        result = nps.fit(model, ragged(0, 1), steps=1, precision=precision, **QUIET)
        assert {w.dtype.name for w in weights(result.model).values()} == {"float32"}
        return result.history[0]["loss"]

    assert 1e-6 < abs(first_loss("bfloat16") / first_loss(None) - 1) < 3e-2


def test_batches_of_many_sizes_compile_once_unless_that_wastes_much(rng):
    def batch(n, stretch=1):
        xc, yc = points(rng, n)
        return stretch * xc, yc, *points(rng, 5)

    nps, traced = BACKENDS["jax"].nps, []

    def objective(*args, **options):
        traced.append(options["span"])
        return nps.loglik(*args, **options)

    batches = [batch(20 + 30 * i, 1 + i) for i in range(5)]
    model = build(nps, "convgnp", unet_channels=(2,), likelihood="het")
    nps.fit(model, batches, steps=5, objective=objective, optimiser="sgd", **QUIET)
    assert len(traced) == 1
    assert common_sizes(model, map(read_batch, [batch(5000), *batches])) is None
    assert common_sizes(model, map(read_batch, batches[::4])) is None


def test_padding_for_compilation_changes_no_score(rng):
    model = build(TORCH.nps, "convgnp", dim_x=2, dim_yc=(1, 1, 2), dim_yt=2, dim_aux_t=1)
    (axes, field), (x1, y1), (x2, y2) = (
        gridded(rng, (3, 4), 2),
        points(rng, 33, 2),
        gridded(rng, (2, 2)),
    )
    contexts = [points(rng, 0, 2), points(rng, 5, 2), (axes, core.Masked(field, field[:, :1] > 0))]
    xt, yt = core.AggregateInput((x1, 1), (x2, 0)), core.Aggregate(y1, y2)
    batch = read_batch({"contexts": contexts, "xt": xt, "yt": yt, "aux_t": yt})
    (padded,), options = make_static(model, [batch])
    assert [x.shape[-1] for x, _ in padded.contexts[:2]] + [padded.yt[0].shape[-1]] == [32, 32, 64]
    assert all(2 <= span < 3 for span in options["span"])
    close(*(core.loglik(model, *b[:3], aux_t=b.aux_t) for b in (padded, batch)))


def test_the_static_grid_grows_with_the_length_scales():
    nps = BACKENDS["jax"].nps
    model = build(nps, "convgnp")
    nps.set_parameters(model, {name: w + 3 * (w.ndim == 0) for name, w in weights(model).items()})
    loss = nps.fit(model, ragged(0, 1), steps=1, **QUIET).history[0]["loss"]
    close(loss, -numpy(nps.loglik(model, *ragged(0, 1)[0], normalise=True)).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": None}, "give steps, seconds or both"),
        ({"steps": 1.5}, "steps must be an integer"),
        ({"patience": 2}, "need valid"),
        ({"optimiser": "Adam"}, "Did you mean 'adam'"),
        ({"objective": "kl"}, "objective must be one of"),
        ({"precision": "float8"}, "precision must be one of"),
        ({"tasks": []}, "no batches"),
        ({"tasks": [{"x": 1}]}, r"has the keys \['x'\]"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        core.fit(build(TORCH.nps, "gnp"), **{"tasks": ragged(0), "steps": 1, **QUIET, **options})


@pytest.mark.parametrize("valid", [False, True])
def test_a_resumed_run_is_not_held_to_a_best_on_other_tasks(tmp_path, valid):
    old, options = ragged(0, 1), {"checkpoint": tmp_path / "run", **QUIET}
    new = [(xc, yc + 5, xt, yt + 5) for xc, yc, xt, yt in old]
    first = core.fit(build(TORCH.nps, "gnp"), old, steps=20, valid=old, **options).model
    second = core.fit(
        build(TORCH.nps, "gnp"), new, steps=40, valid=new if valid else None, **options
    )
    assert core.loglik(second.model, *new[0]).mean() > core.loglik(first, *new[0]).mean() + 1


def test_a_run_that_stops_early_saves_the_model_that_it_returns(tmp_path):
    options = {"valid": ragged(0, 1), "valid_every": 7, "checkpoint": tmp_path / "run", **QUIET}
    result = core.fit(build(TORCH.nps, "gnp"), iter(ragged(0, 1) * 12), steps=99, **options)
    assert_same_weights(TORCH.nps.load(tmp_path / "run"), weights(result.model))


def test_a_call_that_takes_no_step_leaves_the_checkpoint_alone(tmp_path):
    path, model = tmp_path / "run", build(TORCH.nps, "gnp")
    with pytest.raises(TypeError, match="tasks must be"):
        core.fit(model, 5, steps=2, checkpoint=path, **QUIET)
    assert not path.exists()
    core.fit(model, ragged(0), steps=2, checkpoint=path, **QUIET)
    before = path.read_bytes()
    with pytest.warns(UserWarning, match="already finished"):
        core.fit(model, ragged(0), steps=2, checkpoint=path, **QUIET)
    with pytest.raises(ValueError, match="another optimiser"):
        core.fit(model, ragged(0), steps=4, optimiser="sgd", checkpoint=path, **QUIET)
    with pytest.raises(FileExistsError):
        core.fit(model, None, steps=4, checkpoint=path / "inside a file", **QUIET)
    model.encoder.requires_grad_(False)
    with pytest.raises(ValueError, match="another set of trainable parameters"):
        core.fit(model, ragged(0), steps=4, checkpoint=path, **QUIET)
    assert path.read_bytes() == before


def test_only_true_from_a_callback_stops_the_run():
    result = core.fit(build(TORCH.nps, "gnp"), ragged(0), steps=11, callbacks=[repr], **QUIET)
    assert result.stopped == "finished"


def test_a_file_that_is_no_checkpoint_is_not_overwritten(tmp_path):
    model, path = build(TORCH.nps, "gnp"), tmp_path / "model"
    core.save(model, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="no checkpoint"):
        core.fit(model, ragged(0), steps=1, checkpoint=path, **QUIET)
    assert path.read_bytes() == before


def test_two_workers_take_one_workers_step_on_the_joined_batch(backend, tmp_path):
    launcher = [sys.executable]
    if backend.name == "torch":
        launcher += ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
        launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = subprocess.run(
        [*launcher, "-m", "tests.two_workers", backend.name, tmp_path],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr

    from .two_workers import OPTIONS, Numbered

    first = min(int(file.stem) for file in tmp_path.glob("*.drawn"))
    assert sorted(int(file.stem) for file in tmp_path.glob("*.drawn")) == list(
        range(first, first + 4)
    )
    batches = [Numbered().batch(index) for index in range(first, first + 4)]
    joined = [
        (*core.merge_contexts(a[:2], b[:2]), *core.merge_contexts(a[2:], b[2:]))
        for a, b in (batches[:2], batches[2:])
    ]
    expected = core.fit(build(TORCH.nps, "convgnp"), joined, **OPTIONS).model
    assert_same_weights(TORCH.nps.load(tmp_path / "run"), weights(expected), 1e-4)
    assert not np.allclose(
        *(weights(m)["decoder.links.2.bias"] for m in (expected, build(TORCH.nps, "convgnp")))
    )
