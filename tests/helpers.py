import lab as B
import numpy as np

import neuralprocesses as core

SMALL = {
    "gnp": {"dim_embedding": 8, "width": 8, "num_enc_layers": 1, "num_dec_layers": 2},
    "convgnp": {"points_per_unit": 8, "unet_channels": (4, 6, 4), "aux_t_mlp_layers": (5,)},
}
KINDS = list(SMALL)
SMALL |= {
    "agnp": {**SMALL["gnp"], "num_heads": 2},
    "cnp": {
        "dim_embedding": 6,
        "global_layers": (8,),
        "num_frequencies": 2,
        "encoder_layers": (8,),
        "decoder_layers": (8, 8),
    },
    "tnp": {"width": 8, "num_layers": 2, "num_heads": 2},
    "fullconvgnp": {"points_per_unit": 8, "unet_channels": (6, 6), "bandwidth": 4},
    "climate_convgnp_mlp": {"width_lr": 4, "lr_deg": 0.5},
    "climate_convgnp_multires": dict.fromkeys(
        ["width_lr", "width_mr", "width_hr", "width_bridge"], 3
    )
    | {"lr_deg": 1, "mr_deg": 0.5, "hr_deg": 0.2},
}


def numpy(x):
    x = x.detach().cpu() if hasattr(x, "detach") else x
    return np.asarray(x.numpy() if hasattr(x, "numpy") else x)


def close(a, b, tolerance=1e-4):
    """Asserts equal shapes, and equal values relative to the largest of them."""
    a, b = numpy(a), numpy(b)
    assert a.shape == b.shape
    assert np.isfinite(b).all()
    np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=0) + 1e-9)


def same_prediction(a, b, index=..., tolerance=1e-4):
    """Asserts that a part of the prediction ``a`` has the marginals of ``b``."""
    close(numpy(a.mean)[index], b.mean, tolerance)
    close(numpy(a.var)[index], b.var, tolerance)


def weights(model):
    return {name: numpy(p) for name, p in core.named_parameters(model).items()}


def roughen(model, seed=0):
    """Gives a model the same weights on every backend, with which each input matters."""
    rng, values = np.random.default_rng(seed), weights(model)
    for name, value in sorted(values.items()):
        if value.ndim == 0:
            values[name] = value + rng.uniform(0, 0.2)
        elif not any(word in name for word in ("norm", "profiles", "log_rate")):
            fan_in = value[0].size if value.ndim > 1 else 20
            values[name] = rng.standard_normal(value.shape) * (1.5 / fan_in) ** 0.5
    core.set_parameters(model, values)
    return model


def build(nps, kind, **options):
    rank = {"num_basis_functions": 3} if kind in ("gnp", "agnp", "convgnp", "tnp") else {}
    options = {**rank, **SMALL[kind], **options}
    return roughen(getattr(nps, f"construct_{kind}")(**options))


def points(rng, n, dim_x=1, dim_y=1, batch=(2,)):
    """Draws a set whose inputs are exact in float32, also after a shift."""
    x = rng.integers(-1024, 1024, (*batch, dim_x, n)) / 1024
    return x.astype("float32"), rng.standard_normal((*batch, dim_y, n)).astype("float32")


def task(rng, dim_x=1, dim_y=1, batch=(2,)):
    return [*points(rng, 7, dim_x, dim_y, batch), *points(rng, 5, dim_x, dim_y, batch)]


def gridded(rng, sizes, dim_y=1, batch=(2,)):
    axes = tuple(points(rng, n, batch=batch)[0] for n in sizes)
    return axes, rng.standard_normal((*batch, dim_y, *sizes)).astype("float32")


def scatter(axes):
    """Lists the points of a grid of one batch axis."""
    meshes = [np.meshgrid(*(a[b, 0] for a in axes), indexing="ij") for b in range(len(axes[0]))]
    return np.reshape(meshes, (len(axes[0]), len(axes), -1))


def total_loglik(model, *data, **options):
    return B.sum(core.loglik(model, *data, **options))
