"""Nothing is made on the wrong device, and a call waits for the device once.

The tests that need a GPU skip without one. To run all others there too, use ``--device cuda``.
"""

import warnings

import jax
import numpy as np
import pytest
import torch

import neuralprocesses.jax
import neuralprocesses.torch as nps
from neuralprocesses import ops
from neuralprocesses.coders import readout
from neuralprocesses.networks import cost
from neuralprocesses.networks.patches import Split

from .helpers import build, close, gridded, points, same_prediction, task
from .test_contract import CASES, example

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def on(device, value):
    return ops.map_arrays(lambda array: torch.tensor(array).to(device), value)


@pytest.mark.parametrize("name", CASES)
def test_no_array_is_made_on_another_device(name):
    model, contexts, xt, yt, aux_t = example(nps, *CASES[name])
    options = {"aux_t": aux_t, "span": 2}
    score = nps.loglik(model.to("meta"), contexts, xt, yt, **options)
    score.sum().backward()
    try:
        results = [score, *nps.predict(model, contexts, xt, num_samples=2, **options)]
    except NotImplementedError as error:
        if torch.__version__ < "2.13" and "Meta kernel" in str(error):
            pytest.skip("This torch cannot draw from a gamma or a Poisson on the meta device.")
        raise
    assert all(array.is_meta for array in (*results, *(p.grad for p in model.parameters())))


def test_nor_by_grids_patches_posteriors_or_autoregression(rng, monkeypatch):
    monkeypatch.setattr(readout, "SPARSE", 0)
    monkeypatch.setattr(cost, "choose", lambda *args: Split(int(args[-1] is not None), 1))
    model = build(nps, "convgnp", dim_x=2, dim_yc=(1, 2), span=2).to("meta")
    for second in (gridded(rng, (3, 4), 2), points(rng, 4, 2, 2)):
        contexts, (xt, yt) = [points(rng, 7, 2), second], points(rng, 3, 2)
        results = [
            model.condition(contexts).update(xt, yt)(xt).sample(),
            nps.ar_loglik(model, contexts, xt, yt),
            *nps.ar_predict(model, contexts, xt, num_samples=2),
        ]
        assert all(result.is_meta for result in results)


@pytest.fixture
def waits(monkeypatch):
    """Treats the CPU as a device, and lists the times that values are fetched from it."""
    waits, fetch = [], ops.fetch

    def counting(like, arrays):
        waits.extend([None] * any(isinstance(array, torch.Tensor) for array in arrays))
        return fetch(like, arrays)

    monkeypatch.setattr(ops, "peek", lambda x: None if isinstance(x, torch.Tensor) else x)
    monkeypatch.setattr(ops, "fetch", counting)
    monkeypatch.setattr(ops.arrays, "fetch", counting)
    return waits


@pytest.mark.parametrize("name", CASES)
def test_a_call_waits_for_the_device_once(waits, name):
    model, *data, aux_t = example(nps, *CASES[name])
    data[0][0][1][0, 0, 0] = np.nan
    nps.loglik(model, *on("cpu", data), aux_t=aux_t)
    assert len(waits) == 1


@pytest.mark.parametrize("likelihood", ["poisson", "categorical"])
def test_that_one_wait_checks_the_support_too(waits, likelihood):
    model, contexts, xt, yt, _ = example(nps, *CASES[likelihood])
    yt[0, 0, 0], yt[1, :, 0] = 0.5, np.nan
    with pytest.raises(ValueError, match="outside the support"):
        nps.loglik(model, contexts, xt, yt)
    assert len(waits) == 1


def test_that_wait_copes_with_no_targets(waits):
    model, contexts, xt, yt, _ = example(nps, *CASES["poisson"])
    assert not nps.loglik(model, contexts, xt[..., :0], yt[..., :0]).any()


@needs_cuda
@pytest.mark.parametrize("name", CASES)
def test_a_step_on_a_gpu_gives_the_same_and_synchronises_once(name):
    model, *data = example(nps, *CASES[name])

    def step(contexts, xt, yt, aux_t):
        model.zero_grad()
        prediction = model(torch.Generator().manual_seed(0), contexts, xt, aux_t=aux_t)[1]
        return prediction.logpdf(yt)

    model.cpu()
    expected, data = step(*data), on("cuda", data)
    model.cuda()
    close(step(*data), expected, 1e-3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            nps.loglik(model, *data[:3], aux_t=data[3]).sum().backward()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1


@needs_cuda
@pytest.mark.parametrize("kind", ["agnp", "tnp"])
def test_attention_on_a_gpu_is_fused(rng, kind):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    model, data = getattr(nps, f"construct_{kind}")().cuda(), task(rng)
    data[1][0, 0, 0] = np.nan
    expected = nps.loglik(model, *data)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):  # It raises if it cannot be used.
        close(nps.loglik(model, *data), expected)


@pytest.mark.parametrize("kind", ["convgnp", "agnp", "tnp"])
def test_jax_on_a_gpu_gives_the_same(rng, kind):
    if jax.default_backend() == "cpu":
        pytest.skip("needs a GPU")
    model, data = build(neuralprocesses.jax, kind, dim_x=2), task(rng, 2)[:3]
    prediction = jax.jit(lambda model, *data: model(*data, span=2))(model, *data)
    assert {device.platform for device in prediction.mean.devices()} == {"gpu"}
    same_prediction(prediction, build(nps, kind, dim_x=2)(*data))
