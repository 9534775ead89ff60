"""The synthetic tasks of Bruinsma et al. (2023)."""

import math
from typing import Any

from ..distributions import samplers
from ..distributions.kernels import EQ, Matern, WeaklyPeriodic
from ..inputs import arguments
from .gp import GPGenerator, MixtureGPGenerator
from .mixture import MixtureGenerator
from .sawtooth import SawtoothGenerator


def construct_predefined_gens(
    dtype: Any = None,
    seed: int = 0,
    batch_size: int = 16,
    num_tasks: int = 2**14,
    dim_x: int = 1,
    dim_y: int = 1,
    x_range_context: tuple[float, float] = (-2, 2),
    x_range_target: tuple[float, float] = (-2, 2),
    mean_diff: float = 0.0,
    pred_logpdf: bool = True,
    pred_logpdf_diag: bool = True,
    device: Any = "cpu",
) -> dict[str, Any]:
    """Makes the generators of a standard benchmark, by name.

    ``eq``, ``matern`` and ``weakly-periodic`` are GPs with a noise variance of 0.05, up to
    ``30 dim_x`` context points and ``50 dim_x`` targets. ``sawtooth`` has no noise and
    ``100 dim_x`` targets. ``mixture`` mixes those four, with the sawtooth's counts. ``mix-eq``,
    ``mix-matern`` and ``mix-weakly-periodic`` are :class:`MixtureGPGenerator`. Lengths grow
    with the root of ``dim_x``. The ranges hold for each coordinate.

    References:
        Bruinsma et al. (2023), Autoregressive Conditional Neural Processes.
    """
    stretch = math.sqrt(arguments.count("dim_x", dim_x))
    samplers.reals("x_range_context", x_range_context)
    samplers.reals("x_range_target", x_range_target)
    common: dict[str, Any] = {
        "dtype": dtype,
        "seed": seed,
        "batch_size": batch_size,
        "num_tasks": num_tasks,
        "device": device,
        "dim_y": dim_y,
        "dist_x_context": [x_range_context] * dim_x,
        "dist_x_target": [x_range_target] * dim_x,
    }
    kernels = {
        "eq": EQ(0.25 * stretch),
        "matern": Matern(0.25 * stretch),
        "weakly-periodic": WeaklyPeriodic(stretch, 0.25 * stretch, 0.5 * stretch),
    }
    gp: dict[str, Any] = common | {
        "noise": 0.05,
        "pred_logpdf": pred_logpdf,
        "pred_logpdf_diag": pred_logpdf_diag,
    }
    few: dict[str, Any] = {"num_context": (0, 30 * dim_x), "num_target": 50 * dim_x}
    many: dict[str, Any] = {
        "num_context": (0, 30 if dim_x == 1 else 75 * dim_x),
        "num_target": 100 * dim_x,
    }
    sawtooth = SawtoothGenerator(dist_freq=(2 / stretch, 4 / stretch), noise=0, **common, **many)
    parts = [GPGenerator(kernel=kernel, **gp, **many) for kernel in kernels.values()]
    return {
        **{name: GPGenerator(kernel=kernel, **gp, **few) for name, kernel in kernels.items()},
        "sawtooth": sawtooth,
        "mixture": MixtureGenerator(*parts, sawtooth, seed=seed),
        **{
            f"mix-{name}": MixtureGPGenerator(kernel=kernel, mean_diff=mean_diff, **gp, **few)
            for name, kernel in kernels.items()
        },
    }
