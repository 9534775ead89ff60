"""Neural processes, composed from small coders.

Import a backend: ``neuralprocesses.torch``, ``.tensorflow`` or ``.jax``. The names here
belong to none. Use them to write coders and builders that run on all three.
"""

from . import ops
from .architectures.convgnp import construct_convgnp
from .architectures.gnp import construct_gnp
from .coders.augment import Augment
from .coders.chain import Chain, Identity
from .coders.deepset import DeepSet, InputsCoder
from .coders.density import (
    DivideByFirstChannel,
    DivideByFirstHalf,
    PrependDensityChannel,
    PrependMultiDensityChannel,
)
from .coders.discretisation import Discretisation
from .coders.functional import FunctionalCoder
from .coders.lattice import Lattice
from .coders.likelihoods import (
    DenseGaussianLikelihood,
    DeterministicLikelihood,
    HeterogeneousGaussianLikelihood,
    Likelihood,
    LowRankGaussianLikelihood,
)
from .coders.parallel import Concatenate, Copy, Parallel, Splitter, Sum
from .coders.setconv import SetConv
from .distributions.base import Distribution
from .distributions.normal import MultiOutputNormal
from .inference.loglik import loglik
from .inference.predict import predict
from .inputs.masked import Masked
from .inputs.merge import mask_context, merge_contexts
from .inputs.task import Dims
from .model import Model
from .module import Module, Parameter, code, named_parameters, num_params, set_parameters
from .networks.activation import Activation
from .networks.blocks import Conv, ResidualBlock
from .networks.convnet import ConvNet
from .networks.linear import MLP, Linear
from .networks.unet import UNet

__version__ = "0.3.0"

__all__ = [
    "MLP",
    "Activation",
    "Augment",
    "Chain",
    "Concatenate",
    "Conv",
    "ConvNet",
    "Copy",
    "DeepSet",
    "DenseGaussianLikelihood",
    "DeterministicLikelihood",
    "Dims",
    "Discretisation",
    "Distribution",
    "DivideByFirstChannel",
    "DivideByFirstHalf",
    "FunctionalCoder",
    "HeterogeneousGaussianLikelihood",
    "Identity",
    "InputsCoder",
    "Lattice",
    "Likelihood",
    "Linear",
    "LowRankGaussianLikelihood",
    "Masked",
    "Model",
    "Module",
    "MultiOutputNormal",
    "Parallel",
    "Parameter",
    "PrependDensityChannel",
    "PrependMultiDensityChannel",
    "ResidualBlock",
    "SetConv",
    "Splitter",
    "Sum",
    "UNet",
    "code",
    "construct_convgnp",
    "construct_gnp",
    "loglik",
    "mask_context",
    "merge_contexts",
    "named_parameters",
    "num_params",
    "ops",
    "predict",
    "set_parameters",
]
