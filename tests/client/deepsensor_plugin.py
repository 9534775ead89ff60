"""A pytest plugin under which DeepSensor's tests run offline, all on one backend."""

import importlib
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

BACKENDS = ("torch", "tensorflow")


def pytest_addoption(parser):
    parser.addoption("--backend", choices=BACKENDS, default="torch")
    parser.addoption("--peer", help="a Python that has DeepSensor and neuralprocesses 0.2.7")


def pytest_configure(config):
    matplotlib.use("agg")
    # Each of DeepSensor's test files names a backend, and the last import would decide for all.
    chosen = importlib.import_module(f"deepsensor.{config.getoption('--backend')}")
    for name in BACKENDS:
        sys.modules[f"deepsensor.{name}"] = chosen
        setattr(sys.modules["deepsensor"], name, chosen)


def air_temperature():
    """Makes up data with the names, coordinates and range of xarray's tutorial data."""
    time = pd.date_range("2013-01-01", periods=2920, freq="6h")
    lat, lon = np.linspace(75, 15, 25, dtype="float32"), np.linspace(200, 330, 53, dtype="float32")
    days, north, east = np.ix_(np.arange(len(time)) / 4, lat, lon)
    air = 312 - 0.7 * north - 0.2 * north * np.cos(2 * np.pi * days / 365)
    air = air + 4 * np.sin(east / 12 - days / 2) * np.cos(north / 9 + days / 5)
    air += np.random.default_rng(0).normal(0, 0.3, air.shape)
    coords = {"lat": lat, "lon": lon, "time": time}
    return xr.Dataset({"air": (("time", "lat", "lon"), air)}, coords)


@pytest.fixture(autouse=True, scope="session")
def _offline():
    data = {"air_temperature": air_temperature()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xr.tutorial, "open_dataset", lambda name: data[name].copy(deep=True))
        yield
