import numpy as np
import pytest
import scipy.special

from neuralprocesses import Masked
from neuralprocesses.networks import attention

from .backends import BACKENDS
from .helpers import build, close, gridded, numpy, points, roughen, same_prediction, scatter, task


@pytest.mark.parametrize("relative", [False, True])
def test_attention_equals_its_formula_in_chunks(backend, rng, monkeypatch, relative):
    monkeypatch.setattr(attention, "PAIRS", 1)
    queries, x = rng.standard_normal((2, 131, 6)), rng.standard_normal((2, 131, 2))
    (keys, values), xc = rng.standard_normal((2, 2, 5, 6)), rng.standard_normal((2, 5, 2))
    mask = np.array([[1, 0, 1, 1, 0], [0] * 5], bool)

    expected = []
    for head, own in enumerate([slice(0, 3), slice(3, 6)]):
        logits = queries[..., own] @ keys[..., own].swapaxes(1, 2) / 3**0.5
        logits += relative * (x[:, :, None, head] - xc[:, None, :, head])
        logits = np.pad(np.where(mask[:, None], logits, -np.inf), [(0, 0), (0, 0), (0, 1)])
        expected.append(scipy.special.softmax(logits, axis=-1)[..., :-1] @ values[..., own])

    both = backend.array(np.concatenate([keys, values], -1))
    memory = attention.Memory.of(both, 2, backend.array(mask, "bool"), backend.array(xc))
    positions = (backend.array(x), lambda difference: difference) if relative else ()
    close(
        attention.attend(backend.array(queries), memory, *positions),
        np.concatenate(expected, -1),
    )


def test_layer_norm_equals_its_formula(backend, nps, rng):
    z = 100 + rng.standard_normal((3, 5))
    norm = nps.Chain(attention.LayerNorm(5))
    close(norm(backend.array(z)), (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True))


def test_self_attention_stays_at_the_observed_context(nps, rng):
    encoder = nps.Chain(nps.SelfAttention(2, 1, 4, 2, 1), nps.DeepSet(nps.Identity()))
    model, (axes, y) = roughen(nps.Model(encoder, nps.Identity())), gridded(rng, (2, 3))
    keep = np.array([1, 0, 1, 1, 0, 1], bool)
    expected = model(scatter(axes)[..., keep], y.reshape(2, 1, 6)[..., keep], None)
    close(model(axes, Masked(y, keep.reshape(1, 1, 2, 3)), None), expected)


@pytest.mark.parametrize("options", [{}, {"num_latents": 3}], ids=["full", "bottleneck"])
def test_the_equivariant_transformer_ignores_any_shift(nps, rng, options):
    model, (xc, yc, xt, _) = build(nps, "tnp", equivariant=True, **options), task(rng)
    expected = model(xc, yc, xt)
    same_prediction(
        model(xc[..., ::-1] + np.float64(0.37), yc[..., ::-1], xt + np.float64(0.37)), expected
    )
    same_prediction(model(xc + np.float64(1.7e9), yc, xt + np.float64(1.7e9)), expected)
    assert np.ptp(numpy(expected.mean), axis=-1).min() > 1e-3


def test_the_bottleneck_costs_in_proportion_to_the_context(rng):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    def growth(**options):
        model, counts = build(BACKENDS["torch"].nps, "tnp", **options), []
        for n in (200, 800):
            with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
                model(*points(rng, n), points(rng, 1)[0])
            counts.append(counter.get_total_flops())
        return counts[1] / counts[0]

    assert growth(num_latents=4) <= 4 < 8 < growth()
