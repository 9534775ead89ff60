"""Sources of tasks: seeded, batched, and in NumPy."""

from .arrays import ArrayTasks
from .collation import collate
from .gp import GPGenerator, MixtureGPGenerator
from .images import ShiftedImages
from .kernels import EQ, Kernel, Matern, Periodic, WeaklyPeriodic
from .mixture import MixtureGenerator
from .predefined import construct_predefined_gens
from .predprey import PredPreyGenerator
from .protocols import npf_gp_tasks, npf_image_tasks, tnp_gp_tasks
from .samplers import Sampler, TruncatedGeometric, UniformContinuous, UniformDiscrete
from .sawtooth import SawtoothGenerator
from .splits import Forecast, Gaps, Half, HideChannels, OneOf, Random, Split, Subsample
from .synthetic import SyntheticGenerator
from .tasks import Tasks
from .windows import WindowTasks

__all__ = [
    "EQ",
    "ArrayTasks",
    "Forecast",
    "GPGenerator",
    "Gaps",
    "Half",
    "HideChannels",
    "Kernel",
    "Matern",
    "MixtureGPGenerator",
    "MixtureGenerator",
    "OneOf",
    "Periodic",
    "PredPreyGenerator",
    "Random",
    "Sampler",
    "SawtoothGenerator",
    "ShiftedImages",
    "Split",
    "Subsample",
    "SyntheticGenerator",
    "Tasks",
    "TruncatedGeometric",
    "UniformContinuous",
    "UniformDiscrete",
    "WeaklyPeriodic",
    "WindowTasks",
    "collate",
    "construct_predefined_gens",
    "npf_gp_tasks",
    "npf_image_tasks",
    "tnp_gp_tasks",
]
