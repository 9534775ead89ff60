"""Sources of tasks: seeded, batched, and in NumPy."""

from ..distributions.kernels import EQ, Kernel, Matern, Periodic, WeaklyPeriodic
from ..distributions.samplers import Sampler, TruncatedGeometric, UniformContinuous, UniformDiscrete
from .arrays import ArrayTasks
from .collation import collate
from .gp import DeepGPGenerator, GPGenerator, MixtureGPGenerator
from .images import ShiftedImages
from .minibatches import Minibatches
from .mixture import MixtureGenerator
from .pairs import Pairs
from .predefined import construct_predefined_gens
from .predprey import PredPreyGenerator
from .protocols import npf_gp_tasks, npf_image_tasks, tnp_gp_tasks
from .sawtooth import SawtoothGenerator
from .simulations import Simulations
from .splits import Forecast, Gaps, Half, HideChannels, OneOf, Random, Split, Subsample
from .synthetic import SyntheticGenerator
from .tasks import Tasks
from .windows import WindowTasks

__all__ = [
    "EQ",
    "ArrayTasks",
    "DeepGPGenerator",
    "Forecast",
    "GPGenerator",
    "Gaps",
    "Half",
    "HideChannels",
    "Kernel",
    "Matern",
    "Minibatches",
    "MixtureGPGenerator",
    "MixtureGenerator",
    "OneOf",
    "Pairs",
    "Periodic",
    "PredPreyGenerator",
    "Random",
    "Sampler",
    "SawtoothGenerator",
    "ShiftedImages",
    "Simulations",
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
