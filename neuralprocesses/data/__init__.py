"""Sources of tasks: seeded, batched, and in NumPy."""

from .gp import GPGenerator, MixtureGPGenerator
from .kernels import EQ, Kernel, Matern, Periodic, WeaklyPeriodic
from .mixture import MixtureGenerator
from .predefined import construct_predefined_gens
from .samplers import Sampler, TruncatedGeometric, UniformContinuous, UniformDiscrete
from .sawtooth import SawtoothGenerator
from .synthetic import SyntheticGenerator
from .tasks import Tasks

__all__ = [
    "EQ",
    "GPGenerator",
    "Kernel",
    "Matern",
    "MixtureGPGenerator",
    "MixtureGenerator",
    "Periodic",
    "Sampler",
    "SawtoothGenerator",
    "SyntheticGenerator",
    "Tasks",
    "TruncatedGeometric",
    "UniformContinuous",
    "UniformDiscrete",
    "WeaklyPeriodic",
    "construct_predefined_gens",
]
