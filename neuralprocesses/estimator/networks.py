"""The model that suits a table."""

import importlib
import importlib.util
import math
from typing import Any

import numpy as np

from ..architectures.convgnp import construct_convgnp
from ..architectures.tnp import construct_tnp
from ..inputs import arguments
from ..model import Model
from ..parameters import named_parameters, set_parameters
from .scaling import Rows
from .windows import Tiles, Windows

BACKENDS = ("torch", "jax", "tensorflow")
WIDTH = 32
SCALE = 0.6
"""The least length scale, in cells, at which a set convolution shows no ripple between them."""


def import_backend(name: str | None) -> Any:
    """Imports a backend, by default the first that is installed."""
    name = name or next(filter(importlib.util.find_spec, BACKENDS), None)
    if name is None:
        raise ImportError("No framework is installed. Install torch, jax or tensorflow.")
    return importlib.import_module(f"neuralprocesses.{arguments.choice('backend', name, BACKENDS)}")


def design(rows: Rows, hints: int, windows: Windows, likelihood: str) -> Model:
    """Makes the blueprint of a model that sees a whole window. Each output is a context set."""
    dim, features, outputs = (part.shape[1] for part in rows)
    shared: dict[str, Any] = {"dim_yt": outputs, "dim_aux_t": features + hints}
    shared |= {"likelihood": likelihood, "num_basis_functions": 16}
    if not isinstance(windows, Tiles):
        return construct_tnp(dim + features, dim_yc=(1,) * outputs, num_layers=3, **shared)
    halvings = max(math.ceil(math.log2(windows.span / (8 if dim == 1 else 3))), 2)
    # Only on a line is a wide level at the full resolution affordable.
    strides = (1,) * (dim == 1) + (2,) * halvings
    return construct_convgnp(
        dim,
        dim_yc=(1,) * outputs + (features,) * bool(features),
        points_per_unit=1,
        unet_channels=(WIDTH if dim == 1 else WIDTH // 2,) + (WIDTH,) * (len(strides) - 1),
        unet_kernels=5 if dim == 1 else 3,
        unet_strides=strides,
        encoder_scales=SCALE,
        encoder_scales_learnable=False,
        decoder_scale=SCALE,
        decoder_scale_learnable=False,
        aux_t_mlp_layers=(64, 64),
        epsilon=1e-2,
        **shared,
    )


def realise(blueprint: Model, backend: Any, rng: np.random.Generator) -> Model:
    """Gives a blueprint weights that depend on ``rng`` alone."""
    values = {
        name: np.asarray(p.centre + p.bound * rng.uniform(-1, 1, p.shape))
        for name, p in named_parameters(blueprint).items()
    }
    model = backend.Model._adopt(blueprint)
    set_parameters(model, values)
    return model
