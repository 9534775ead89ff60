"""Neural processes, composed from small coders.

Import a backend: ``neuralprocesses.torch``, ``.tensorflow`` or ``.jax``. The names here
belong to none. Use them to write coders and builders that run on all three.
"""

import importlib
from types import ModuleType

from . import data, dist, mask, ops
from .architectures.climate import construct_climate_convgnp_mlp, construct_climate_convgnp_multires
from .architectures.convgnp import construct_convgnp
from .architectures.deep_gp import DeepGP, construct_deep_gp
from .architectures.fullconvgnp import construct_fullconvgnp
from .architectures.gnp import construct_agnp, construct_cnp, construct_gnp
from .architectures.npe import NPE, construct_npe
from .architectures.tnp import construct_tnp
from .checkpoint.files import load, save
from .checkpoint.reference import import_reference
from .coders.attention import Attention, SelfAttention
from .coders.augment import Augment
from .coders.chain import Chain, DeterministicLikelihood, Identity
from .coders.deepset import DeepSet
from .coders.density import (
    DivideByFirstChannel,
    DivideByFirstHalf,
    PrependDensityChannel,
    PrependMultiDensityChannel,
)
from .coders.diagonal import BandedFactor, MapDiagonal
from .coders.discretisation import Discretisation
from .coders.embed import Embed
from .coders.flow import FlowLikelihood
from .coders.functional import FunctionalCoder
from .coders.fuse import Fuse
from .coders.heads import (
    BernoulliGammaLikelihood,
    BernoulliLikelihood,
    CategoricalLikelihood,
    MixtureLikelihood,
    PoissonLikelihood,
    SpikesBetaLikelihood,
    StudentTLikelihood,
)
from .coders.lattice import Lattice
from .coders.likelihoods import (
    DenseGaussianLikelihood,
    FactorGaussianLikelihood,
    HeterogeneousGaussianLikelihood,
    HomogeneousGaussianLikelihood,
    Likelihood,
    LowRankGaussianLikelihood,
)
from .coders.parallel import Concatenate, Copy, Parallel, Select, Splitter, Sum
from .coders.points import InputsCoder
from .coders.setconv import SetConv
from .coders.sparse_gp import SparseGP
from .coders.standardise import Standardise
from .coders.transform import Transform
from .coders.transformer import Transformer
from .data import (
    GPGenerator,
    MixtureGenerator,
    MixtureGPGenerator,
    PredPreyGenerator,
    SawtoothGenerator,
    TruncatedGeometric,
    UniformContinuous,
    UniformDiscrete,
    construct_predefined_gens,
)
from .distributions.base import Distribution
from .distributions.bernoulli import Bernoulli
from .distributions.beta import Beta
from .distributions.bijections import Bijection
from .distributions.categorical import Categorical
from .distributions.flow import Flow
from .distributions.gamma import Gamma
from .distributions.independent import Independent
from .distributions.mixture import GaussianMixture
from .distributions.normal import MultiOutputNormal
from .distributions.poisson import Poisson
from .distributions.spikes import SpikesSlab
from .distributions.student import StudentT
from .distributions.support import Support
from .distributions.transformed import Transformed
from .inference.autoregression import ar_loglik, ar_predict
from .inference.coverage import Coverage, expected_coverage
from .inference.elbo import elbo
from .inference.evaluate import evaluate
from .inference.exact import TwoLayerGP
from .inference.loglik import loglik
from .inference.predict import predict
from .inputs.aggregate import Aggregate, AggregateInput
from .inputs.masked import Masked
from .inputs.merge import mask_context, merge_contexts
from .inputs.task import Dims
from .model import Model
from .module import Module, Parameter, code
from .networks.activation import Activation
from .networks.blocks import Conv, ResidualBlock
from .networks.convnet import ConvNet
from .networks.linear import MLP, Linear
from .networks.resnet import ResNet
from .networks.sinusoids import Sinusoids
from .networks.unet import UNet
from .ops import precision
from .parameters import named_parameters, num_params, set_parameters
from .posterior import Posterior
from .training.fit import fit
from .training.loop import Fit

__version__ = "0.3.0"

__all__ = [
    "MLP",
    "NPE",
    "Activation",
    "Aggregate",
    "AggregateInput",
    "Attention",
    "Augment",
    "BandedFactor",
    "Bernoulli",
    "BernoulliGammaLikelihood",
    "BernoulliLikelihood",
    "Beta",
    "Bijection",
    "Categorical",
    "CategoricalLikelihood",
    "Chain",
    "Concatenate",
    "Conv",
    "ConvNet",
    "Copy",
    "Coverage",
    "DeepGP",
    "DeepSet",
    "DenseGaussianLikelihood",
    "DeterministicLikelihood",
    "Dims",
    "Discretisation",
    "Distribution",
    "DivideByFirstChannel",
    "DivideByFirstHalf",
    "Embed",
    "FactorGaussianLikelihood",
    "Fit",
    "Flow",
    "FlowLikelihood",
    "FunctionalCoder",
    "Fuse",
    "GPGenerator",
    "Gamma",
    "GaussianMixture",
    "HeterogeneousGaussianLikelihood",
    "HomogeneousGaussianLikelihood",
    "Identity",
    "Independent",
    "InputsCoder",
    "Lattice",
    "Likelihood",
    "Linear",
    "LowRankGaussianLikelihood",
    "MapDiagonal",
    "Masked",
    "MixtureGPGenerator",
    "MixtureGenerator",
    "MixtureLikelihood",
    "Model",
    "Module",
    "MultiOutputNormal",
    "Parallel",
    "Parameter",
    "Poisson",
    "PoissonLikelihood",
    "Posterior",
    "PredPreyGenerator",
    "PrependDensityChannel",
    "PrependMultiDensityChannel",
    "ResNet",
    "ResidualBlock",
    "SawtoothGenerator",
    "Select",
    "SelfAttention",
    "SetConv",
    "Sinusoids",
    "SparseGP",
    "SpikesBetaLikelihood",
    "SpikesSlab",
    "Splitter",
    "Standardise",
    "StudentT",
    "StudentTLikelihood",
    "Sum",
    "Support",
    "Transform",
    "Transformed",
    "Transformer",
    "TruncatedGeometric",
    "TwoLayerGP",
    "UNet",
    "UniformContinuous",
    "UniformDiscrete",
    "ar_loglik",
    "ar_predict",
    "code",
    "construct_agnp",
    "construct_climate_convgnp_mlp",
    "construct_climate_convgnp_multires",
    "construct_cnp",
    "construct_convgnp",
    "construct_deep_gp",
    "construct_fullconvgnp",
    "construct_gnp",
    "construct_npe",
    "construct_predefined_gens",
    "construct_tnp",
    "data",
    "dist",
    "elbo",
    "evaluate",
    "expected_coverage",
    "fit",
    "import_reference",
    "load",
    "loglik",
    "mask",
    "mask_context",
    "merge_contexts",
    "named_parameters",
    "num_params",
    "ops",
    "precision",
    "predict",
    "save",
    "set_parameters",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # It needs matplotlib, which is optional and slow to import.
        return importlib.import_module(".plot", __name__)
    raise AttributeError(f"neuralprocesses has no attribute {name!r}")
