"""The distributions, under the module name and the names of ``neuralprocesses`` 0.2.7."""

from .data import TruncatedGeometric, UniformContinuous, UniformDiscrete
from .distributions.base import Distribution
from .distributions.beta import Beta
from .distributions.gamma import Gamma
from .distributions.normal import MultiOutputNormal
from .distributions.spikes import SpikesSlab

__all__ = [
    "AbstractDistribution",
    "AbstractMultiOutputDistribution",
    "Beta",
    "Gamma",
    "MultiOutputNormal",
    "SpikesSlab",
    "TruncatedGeometric",
    "UniformContinuous",
    "UniformDiscrete",
]

AbstractDistribution = AbstractMultiOutputDistribution = Distribution
