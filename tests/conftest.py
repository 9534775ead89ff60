import importlib
import os

# Tests run side by side, and spend their time compiling small programs.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("AUTOGRAPH_STRICT_CONVERSION", "1")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_NUMPY_DTYPE_PROMOTION", "strict")

import lab as B
import numpy as np
import pytest

from .backends import BACKENDS


@pytest.fixture(params=list(BACKENDS))
def backend(request):
    return BACKENDS[request.param]


@pytest.fixture
def nps(backend):
    module = importlib.import_module(f"neuralprocesses.{backend.name}")
    B.set_random_seed(0)
    return module


@pytest.fixture
def rng():
    return np.random.default_rng(0)
