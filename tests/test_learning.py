"""A short run makes each model predict clearly better with its context than without."""

import numpy as np
import pytest
import torch

import neuralprocesses.torch as nps

DEEP = {"dim_embedding": 32, "width": 32, "num_enc_layers": 2, "num_dec_layers": 2}
CONV = {"points_per_unit": 8, "unet_channels": (16, 16)}
TNP = {"width": 16, "num_layers": 2, "num_heads": 2}
MODELS = {
    "cnp": ("cnp", {"encoder_layers": (32, 32), "decoder_layers": (32, 32), "dim_embedding": 32}),
    "gnp": ("gnp", {**DEEP, "num_basis_functions": 4}),
    "np": ("gnp", {**DEEP, "likelihood": "het", "dim_lv": 4}),
    "agnp": ("agnp", {**DEEP, "num_basis_functions": 4, "num_heads": 2}),
    "anp": ("agnp", {**DEEP, "likelihood": "het", "dim_lv": 4, "num_heads": 2}),
    "convgnp": ("convgnp", {**CONV, "num_basis_functions": 4}),
    "convnp": ("convgnp", {**CONV, "likelihood": "het", "dim_lv": 4}),
    "fullconvgnp": ("fullconvgnp", {**CONV, "bandwidth": 4}),
    "tnp": ("tnp", TNP),
    "tnp-equivariant": ("tnp", {**TNP, "equivariant": True}),
    "tnp-bottleneck": ("tnp", {**TNP, "num_latents": 4}),
    "climate-mlp": ("climate_convgnp_mlp", {"width_lr": 8, "lr_deg": 0.5}),
    "climate-multires": (
        "climate_convgnp_multires",
        dict.fromkeys(["width_lr", "width_mr", "width_hr", "width_bridge"], 6)
        | {"lr_deg": 4, "mr_deg": 4, "hr_deg": 0.5},
    ),
}


def lines(model, rng, size):
    """Draws noisy straight lines, of which every context set sees a few points."""
    dims = model.dims
    level, slope = rng.standard_normal((2, size, 1, 1)) * [[[[1]]], [[[0.5]]]]

    def observe(n, width):
        x = rng.uniform(-1, 1, (size, dims.x, n))
        return x, level + slope * x[:, :1] + 0.1 * rng.standard_normal((size, width, n))

    xt, yt = observe(3, 1)
    return [observe(10, width) for width in dims.yc], xt, yt, 0 * yt if dims.aux_t else None


def train(model, loss, steps, rate=1e-2):
    optimiser = torch.optim.Adam(model.parameters())
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 - 2 * step / steps)
        optimiser.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_from_its_context(rng, name):
    torch.manual_seed(0)
    kind, options = MODELS[name]
    model, slow = getattr(nps, f"construct_{kind}")(**options), name == "climate-multires"
    objective = nps.elbo if name in ("np", "anp") else nps.loglik

    def loss():
        *data, aux_t = lines(model, rng, 4 if slow else 16)
        return -objective(model, *data, aux_t=aux_t, num_samples=2, normalise=True).mean()

    train(model, loss, 300 if name == "np" else 120, 3e-3 if slow else 1e-2)
    *data, aux_t = lines(model, rng, 32 if slow else 256)
    with torch.no_grad():
        score = nps.loglik(model, *data, aux_t=aux_t, num_samples=16, normalise=True).mean()

    # The best that any model can do without a context: the true joint prior of the targets.
    x, y = torch.tensor(data[1][:, :1]), torch.tensor(data[2][:, 0])
    prior = torch.distributions.MultivariateNormal(0 * y, 1 + 0.25 * x.mT * x + 0.01 * torch.eye(3))
    assert score > prior.log_prob(y).mean() / 3 + 0.2


def test_a_model_learns_to_classify_whole_sets(rng):
    torch.manual_seed(0)
    model = nps.construct_gnp(dim_yt=2, likelihood="categorical", **DEEP)

    def score(size):
        x, rising = rng.uniform(-1, 1, (size, 1, 6)), rng.integers(2, size=size)
        return nps.loglik(model, x, x * (2 * rising - 1)[:, None, None], None, np.eye(2)[rising])

    train(model, lambda: -score(16).mean(), 60)
    assert (score(200).exp() > 0.5).double().mean() > 0.95
