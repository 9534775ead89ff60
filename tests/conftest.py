import importlib
import os

# Tests run side by side, and spend their time compiling small programs.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("AUTOGRAPH_STRICT_CONVERSION", "1")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # The tolerances are those of float32.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("JAX_NUMPY_DTYPE_PROMOTION", "strict")

import lab as B
import numpy as np
import pytest

from .backends import BACKENDS


def pytest_addoption(parser):
    parser.addoption("--device", help="where torch makes its models and arrays, such as cuda")


@pytest.fixture(autouse=True)
def _on_device(request, monkeypatch):
    # Unlike a default device, this does not hide an array that is made in the wrong place.
    if device := request.config.getoption("--device"):
        torch, module = BACKENDS["torch"].framework, BACKENDS["torch"].nps.Module
        create = module._create

        def create_there(parameter):
            return torch.nn.Parameter(create(parameter).to(device))

        monkeypatch.setattr(module, "_create", staticmethod(create_there))
        monkeypatch.setattr(
            module, "_default_array", staticmethod(lambda: torch.zeros((), device=device))
        )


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
