"""On torch, a loop that is replayed does what its Python does."""

import numpy as np
import pytest
import torch

import neuralprocesses.torch as nps
from neuralprocesses import ops
from neuralprocesses.torch import replay

from .helpers import build, close, points


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("convgnp", {}),
        ("convgnp", {"dim_x": 2, "dim_lv": 1, "likelihood": "het"}),
        ("fullconvgnp", {}),
        ("gnp", {"likelihood": "student-t"}),
        ("agnp", {"dim_yc": (1, 2)}),
        ("tnp", {"likelihood": "mixture"}),
    ],
)
def test_replayed_samples_are_those_of_the_plain_loop(rng, monkeypatch, kind, options):
    model = build(nps, kind, **options)
    contexts = [points(rng, 5, model.dims.x, width) for width in model.dims.yc]
    xt, passes = 3 * points(rng, 12, model.dims.x)[0], []
    encode = type(model).encode
    monkeypatch.setattr(type(model), "encode", lambda *args: passes.append(0) or encode(*args))

    def sample():
        return nps.ar_predict(torch.Generator().manual_seed(0), model, contexts, xt, num_samples=3)

    replayed = sample()
    assert len(passes) < 6
    monkeypatch.setattr(replay, "SHORT", 100)
    for pair in zip(replayed[1:], sample()[1:], strict=True):
        close(*pair)


def unseen(x):
    with torch._C.DisableTorchFunction():
        return x + 1


@pytest.mark.parametrize(
    "step",
    [
        lambda i, x: x + torch.randn(3),
        lambda i, x: x + torch.normal(0, 1, (3,)),
        lambda i, x: x + torch.tensor(np.float32(torch.rand(()).item())),
        lambda i, x: x + 1 if i < 5 else 2 * x,
        lambda i, x: x + len(x[x > 4]) + 1,
        lambda i, x: torch.zeros(3).add_(x).add_(1),
        lambda i, x: unseen(x),
    ],
)
def test_any_python_in_a_loop_keeps_its_meaning(step):
    torch.manual_seed(0)
    expected = start = torch.arange(3.0)
    for i in range(10):
        expected = step(i, expected)
    torch.manual_seed(0)
    with torch.no_grad():
        _, result = ops.loop(start, 10, lambda i, state, x: (state, step(i, x)), None, start)
    close(result, expected)


@pytest.mark.parametrize("where", ["network", "layer", "function"])
def test_hooks_and_functions_run_in_every_step(rng, where):
    calls, layer = [], torch.nn.Tanh()
    activation = (lambda z: calls.append(0) or z) if where == "function" else layer
    model = build(nps, "convgnp", unet_channels=(4,), unet_activations=activation)
    if where != "function":
        (layer if where == "layer" else model.decoder[0]).register_forward_hook(
            lambda *args: calls.append(0)
        )
    nps.ar_predict(model, *points(rng, 5), points(rng, 12)[0], num_samples=2)
    assert len(calls) == (12 + 1) * (1 if where == "network" else 2)
