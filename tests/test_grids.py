import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.distributed import Client

from neuralprocesses.estimator import fill_gaps, predict_grid

from .helpers import close
from .test_estimator import quick, rmse, sensors, stations


def fields(times=12, rows=14, columns=18):
    rng = np.random.default_rng(0)
    coords = {
        "time": pd.date_range("2024-01-01", periods=times),
        "lat": ("lat", 60 - np.arange(rows) / 4, {"units": "degrees_north"}),
        "lon": np.arange(columns) / 4,
    }
    grid = xr.Dataset({"phase": ("time", rng.uniform(0, 7, times))}, coords)
    truth = 280 + np.sin(grid.phase + grid.lat) + np.sin(2 * grid.phase + grid.lon)
    truth.attrs = {"units": "K"}
    return truth.where(rng.random(truth.shape) > 0.3), truth


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(**options, host="127.0.0.1", set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def network():
    return quick().fit(*stations(3), groups="day")


@pytest.fixture
def terrain():
    axes = {
        "north": ("north", np.linspace(5.6e6, 5.3e6, 7), {"units": "m"}),
        "day": pd.date_range("2024-01-01", periods=3),
        "east": np.linspace(4e5, 7e5, 5),
    }
    altitude = np.random.default_rng(0).uniform(0, 900, (5, 7))
    altitude[0, 0] = np.nan
    return xr.Dataset({"altitude": (("east", "north"), altitude)}, axes, {"crs": "UTM 32"})


def test_gaps_are_filled_and_labels_kept():
    array, truth = fields()
    regressor = quick(60)
    filled, gaps = fill_gaps(array, regressor), array.isnull()
    assert regressor.choices_["coordinates"] == ["lat", "lon"]
    assert rmse(filled["mean"].values[gaps], truth.values[gaps]) < 0.2
    xr.testing.assert_identical(filled["mean"].where(~gaps).rename(None), array)
    xr.testing.assert_equal(filled["sd"] > 0, gaps)

    turned = array.transpose("lon", "time", "lat").sortby("lat")
    for again in (fill_gaps(turned, regressor), fill_gaps(turned, quick(60))):
        assert again["sd"].dims == turned.dims
        xr.testing.assert_allclose(
            again.transpose(*array.dims).sel(lat=array.lat), filled, atol=1e-3
        )


def test_labels_of_text_are_outputs_in_any_order():
    X, y, _ = sensors(120)
    regressor = quick().fit(X, y)
    coords = {"time": X.time.dt.tz_convert(None).values, "sensor": list(y)}
    array = xr.DataArray(y.to_numpy(), coords).T[::-1]
    gaps = y.roof.isna().to_numpy()
    close(
        fill_gaps(array, regressor)["sd"].sel(sensor="roof")[gaps],
        regressor.predict(X[gaps], True)[1][:, 0],
    )
    assert (
        list(fill_gaps(array, own := quick()).sensor)
        == list(own.choices_["scale"])
        == ["yard", "roof"]
    )


def test_a_grid_equals_the_table_of_its_points(network, terrain):
    result = predict_grid(network, terrain)
    table = xr.merge([terrain, result], compat="equals").to_dataframe().reset_index().dropna()
    assert len(table) == 3 * 34
    close(
        table[["mean", "sd"]].T, network.predict(table[["east", "north", "altitude", "day"]], True)
    )
    assert result["mean"].dims == ("east", "north", "day")
    assert (result.attrs, result.north.attrs) == (terrain.attrs, terrain.north.attrs)
    with pytest.raises(ValueError, match=r"no coordinate or variable for \['altitude'\]"):
        predict_grid(network, terrain.coords)


def test_blocks_on_a_cluster_equal_one_process(cluster, network, terrain):
    def same(lazy, expected):
        assert lazy["mean"].data.npartitions > 3
        xr.testing.assert_allclose(cluster.compute(lazy).result(), expected, atol=1e-4)

    expected = predict_grid(network, terrain)
    same(predict_grid(network, terrain, chunks={"day": 1, "north": 4}), expected)
    same(predict_grid(network, terrain.chunk(east=2, north=4)), expected)
    for array, chunks in [
        (fields()[0], {"time": 3, "lat": 5}),
        (fields(1, 90, 160)[0], {"lat": 45, "lon": 50}),
        (fields(1500, 1, 1)[0].assign_coords(time=np.arange(1500, 0, -1, "u4")), {"time": 350}),
    ]:
        regressor = quick(1)
        same(fill_gaps(array.chunk(chunks), regressor), fill_gaps(array, regressor))


def test_any_kind_of_axis_gives_the_same():
    days = pd.date_range("2024-01-01", periods=40)
    values = np.where(np.arange(40) % 7 == 3, np.nan, np.sin(np.arange(40) / 4))
    regressor = quick()
    zoned = days.tz_localize("UTC").tz_convert("Europe/Paris")
    results = [
        fill_gaps(xr.DataArray(values, {"time": axis}), regressor)["mean"]
        for axis in (zoned, days, days.to_period(), days.date)
    ]
    close(results[1:], [results[0]] * 3, 1e-6)
    with pytest.raises(ValueError, match="already fitted along"):
        fill_gaps(fields()[0], regressor, dims="lat")
