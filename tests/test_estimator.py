import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import neuralprocesses.torch as nps
from neuralprocesses.estimator import NeuralProcessRegressor

from .backends import BACKENDS
from .helpers import close


def quick(steps=2, **options):
    return NeuralProcessRegressor(max_steps=steps, random_state=0, verbose=False, **options)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def sensors(n=600):
    """Two thermometers, hourly, of which one has gaps."""
    rng, hours = np.random.default_rng(0), np.arange(n)
    weather = 280 + 0.05 * hours + 3 * np.sin(hours / 7) + 2 * np.sin(hours / 2.9)
    time = pd.date_range("2024-03-25", periods=n, freq="h", tz="Europe/London", unit="s")
    y = pd.DataFrame({"roof": weather, "yard": 2 * weather - 100}) + rng.normal(0, 0.1, (n, 2))
    return pd.DataFrame({"time": time}), y.assign(roof=y.roof.mask(hours % 100 > 89)), weather


def stations(days=40, count=40, seed=0):
    """A smooth field for each day, which cools with altitude."""
    rng = np.random.default_rng(seed)
    sites = rng.uniform(0, 1, (count, 3)) * [3e5, 3e5, 900] + [4e5, 5.3e6, 0]
    table = pd.DataFrame(np.tile(sites, (days, 1)), columns=["east", "north", "altitude"])
    table["day"] = pd.date_range("2024-01-01", periods=days).repeat(count)
    a, b, level = rng.uniform(0, 7, (3, days)).repeat(count, axis=1)
    field = 3 * np.sin(table.east / 6e4 + a) + 3 * np.sin(table.north / 6e4 + b)
    return table, (field + level - table.altitude / 150 + rng.normal(0, 0.1, len(table))).rename(
        "t"
    )


@pytest.fixture(scope="module")
def series():
    return quick(150).fit(*sensors()[:2])


@pytest.fixture(scope="module")
def network():
    return quick(500).fit(*stations(), groups="day")


@parametrize_with_checks([quick()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_fills_gaps_from_another_output_in_raw_units(series):
    X, y, truth = sensors()
    gaps = y.roof.isna()
    mean, sd = (a[:, 0] for a in series.predict(X[gaps], return_std=True))
    assert rmse(mean, truth[gaps]) < 0.2 * rmse(y.roof.interpolate()[gaps], truth[gaps])
    assert 0.5 < sd.mean() / rmse(mean, truth[gaps]) < 3
    assert series.score(X, y) > 0.99
    assert series.choices_["resolution"] == {"time": pd.Timedelta(1, "h")}
    assert "convgnp" in repr(series.choices_)


def test_it_predicts_new_groups_at_new_places_with_a_covariate(network):
    X, y = stations(30, 60, seed=1)
    seen = np.arange(len(X)) % 60 < 40
    mean, sd = network.condition(X[seen], y[seen]).predict(X[~seen], return_std=True)
    assert (network.choices_["coordinates"], network.choices_["covariates"]) == (
        ["east", "north"],
        ["altitude"],
    )
    assert rmse(mean, y[~seen]) < 0.4 * (y - y.groupby(X.day).transform("mean")).std()
    assert 0.85 < np.mean(abs(mean - y[~seen]) < 1.96 * sd) < 0.998


def test_many_coordinates_get_a_transformer():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4)) * [1, 10, 100, 1000]
    y = np.linalg.norm(X / X.std(axis=0), axis=1)
    regressor = quick(60).fit(X[:1200], y[:1200])
    assert regressor.choices_["model"] == "tnp"
    assert regressor.score(X[1200:], y[1200:]) > 0.6


def test_the_form_of_the_data_does_not_matter():
    X, y, _ = sensors(200)
    expected = quick().fit(X, y).predict(X, return_std=True)
    order = np.random.default_rng(0).permutation(len(X))
    other = pd.DataFrame({"time": X.time.dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")})
    regressor = quick().fit(other.iloc[order], y.convert_dtypes().iloc[order])
    for targets in (X, X.astype(object), pd.DatetimeIndex(X.time)):
        close(regressor.predict(targets, return_std=True), expected, 1e-6)
    swapped = regressor.condition(X, y[["yard", "roof"]])
    close(swapped.predict(X), expected[0], 1e-6)


def test_units_offsets_and_trends_do_not_matter():
    x = np.random.default_rng(0).uniform(0, 30, (150, 1)).repeat(2, axis=0)
    y, xt = np.sin(x[:, 0]) + np.tile([0.1, -0.1], 150), np.linspace(-5, 35, 50)[:, None]
    mean, sd = quick().fit(x, y).predict(xt, return_std=True)
    moved = quick().fit(1.7e9 + 3600 * x, 1e9 + 1e3 * y).predict(1.7e9 + 3600 * xt, True)
    assert (abs((moved[0] - 1e9) / 1e3 - mean) < 0.05 * sd).all()  # Training amplifies rounding.
    close(moved[1] / 1e3, sd, 1e-2)
    tilted = quick().fit(x, y + 1e3 * x[:, 0]).predict(xt) - 1e3 * xt[:, 0]
    assert abs(tilted - mean).max() < 0.3


def test_a_prediction_depends_on_neither_other_rows_nor_the_order_of_columns(network, series):
    X = stations()[0]
    close(network.predict(X[X.columns[::-1]].iloc[::-7]), network.predict(X)[::-7])
    day = X[X.day == "2024-01-03"]
    close(network.predict(day.drop(columns="day"), groups=day.day.iloc[0]), network.predict(day))
    far = pd.DataFrame(
        {"time": pd.to_datetime(["1900-01-01", "2024-04-01", "2200-01-01"], utc=True)}
    )
    close(series.predict(far)[1:2], series.predict(far[1:2]), 1e-6)


def test_quantiles_and_exceedance_are_those_of_the_gaussian(series):
    X = sensors()[0][80:110]
    normal = stats.norm(*series.predict(X, return_std=True))
    close(
        series.predict_quantiles(X, [0.1, 0.7]),
        np.stack([normal.ppf(0.1), normal.ppf(0.7)], -1),
        1e-6,
    )
    close(series.predict_exceedance(X, [285, 470]), normal.sf([285, 470]), 1e-3)
    close(
        series.predict_exceedance(X, series.predict_quantiles(X, 0.8)), np.full((30, 2), 0.2), 1e-3
    )


def test_samples_are_joint_and_have_the_marginals(series):
    X, y, _ = sensors()
    informed, gap = series.condition(X[:60], y[:60]), X[62:74]
    samples, (mean, sd) = informed.sample_y(gap, 100), informed.predict(gap, return_std=True)
    assert samples.shape == (12, 2, 100)
    assert np.mean(abs(samples.mean(-1) - mean) / sd) < 0.5
    assert 0.6 < np.mean(samples.std(-1) / sd) < 1.5
    assert np.corrcoef(samples[8, 0], samples[9, 0])[0, 1] > 0.5
    close(informed.sample_y(gap[:2], 2, 5), informed.sample_y(gap[:2], 2, 5), 0)


@pytest.mark.parametrize(
    "likelihood", ["lowrank", "mixture", "student-t", "bernoulli-gamma", "poisson", "spikes-beta"]
)
def test_other_likelihoods_keep_to_their_support(likelihood):
    x = np.arange(60.0)[:, None]
    y = np.clip(2 * np.sin(x[:, 0] / 4), 0, 1)
    y = np.rint(5 * y) if likelihood == "poisson" else y
    regressor = quick(likelihood=likelihood).fit(x, y)
    lower, upper = regressor.predict_quantiles(x + 0.5, [0.05, 0.95]).T
    assert (lower <= upper).all()
    assert (regressor.predict_exceedance(x + 0.5, upper) <= 0.051).all()
    if likelihood in ("bernoulli-gamma", "poisson", "spikes-beta"):
        assert regressor.sample_y(x[:5] + 0.5, 3).min() >= 0 == lower.min()
        with pytest.raises(ValueError, match="Column 'y0' of y is out of range in 1 rows"):
            regressor.condition(x[:2], [1, -1])


def test_counts_at_a_new_site_are_counts():
    X, y = stations(25, 20)
    counts = np.rint((y + 3 * np.sin(X.east)).clip(0, 9))
    regressor = quick(likelihood="poisson").fit(X, counts, groups="day")
    assert regressor.choices_["known_sites"] == 20
    quantiles = regressor.predict_quantiles(X[:5].assign(east=5e5), [0.01, 0.5, 0.99])
    close(quantiles, np.rint(abs(quantiles)), 1e-9)


def test_it_works_in_pipelines_and_cross_validation():
    X, y = stations(12, 20)
    pipeline = make_pipeline(StandardScaler(), quick())
    assert np.isfinite(cross_val_score(pipeline, X.iloc[:20, :3], y[:20], cv=2)).all()
    within = cross_val_score(quick(), X, y, cv=KFold(2, shuffle=True), params={"groups": "day"})
    assert (within > 0).all()
    with pytest.warns(UserWarning, match="6 groups, such as '2024-01-0.*no observations"):
        cross_val_score(quick(), X, y, groups=X.day, cv=GroupKFold(2), params={"groups": "day"})


def test_every_backend_trains_the_same_pickles_and_opens_a_file(backend, network, tmp_path):
    X, y = stations(2)
    network.save(tmp_path / "file")
    loaded = NeuralProcessRegressor.load(tmp_path / "file", backend.name)
    assert isinstance(loaded.model_, backend.nps.Model)
    assert repr(loaded.choices_) == repr(network.choices_)
    assert loaded.get_params() == network.get_params() | {"backend": backend.name}
    close(pickle.loads(pickle.dumps(loaded)).predict(X, True), network.predict(X, True))

    x = np.arange(12.0)[:, None]
    with BACKENDS["jax"].framework.numpy_dtype_promotion("standard"):  # For optax.
        own = quick(1, backend=backend.name).fit(x, y[:12])
    close(own.predict(x), quick(1).fit(x, y[:12]).predict(x), 1e-2)


def test_a_file_is_also_that_of_the_model(series, tmp_path):
    series.save(tmp_path / "file")
    nps.save(nps.load(tmp_path / "file"), tmp_path / "file")
    with pytest.raises(ValueError, match="without an estimator"):
        NeuralProcessRegressor.load(tmp_path / "file")


def test_a_file_of_format_1_predicts_as_when_it_was_saved():
    regressor = NeuralProcessRegressor.load(
        Path(__file__).parent / "files" / "estimator1.safetensors"
    )
    X = pd.DataFrame({"time": pd.to_datetime(["2024-03-25 03:30"], utc=True), "day": 4})
    close(
        np.ravel(regressor.predict(X, return_std=True)),
        [278.4073, 456.6185, 0.2977412, 0.339286],
        1e-5,
    )


def test_a_constant_output_is_certain():
    X, y, _ = sensors(50)
    for values in (y.assign(roof=3.5), y[["roof"]] * 0 + 3.5):
        regressor = quick().fit(X, values)
        mean, sd = (a.reshape(50, -1)[:, 0] for a in regressor.predict(X, return_std=True))
        assert (mean == 3.5).all()
        assert not sd.any()
        assert (regressor.sample_y(X[:2]).reshape(2, -1)[:, 0] == 3.5).all()
        assert not regressor.predict_exceedance(X, 3.5).reshape(50, -1)[:, 0].any()
        with pytest.raises(ValueError, match="'roof' of y is not the constant"):
            regressor.condition(X, values + 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.assign(site="roof"), y), "'site' of X holds text, such as 'roof'"),
        (lambda X, y: (X.astype(str), y), "'time' of X holds text.*to_datetime"),
        (lambda X, y: (X, y.assign(yard="n/a")), "'yard' of y holds text"),
        (lambda X, y: (X, y.assign(roof=pd.NA)), "'roof' of y has no values"),
        (lambda X, y: (X, y.replace(y.yard[3], np.inf)), "'yard' of y is infinite.*position 3"),
        (
            lambda X, y: (X.mask(y.yard == y.yard[4], axis=0), y),
            "'time' of X is missing.*position 4",
        ),
        (lambda X, y: (X[:5], y[:5]), "only 5 samples.*at least 8"),
        (lambda X, y: (X, y[:20]), "X has 50 rows, but y has 20"),
        (lambda X, y: (X.assign(time=1), y), "the same in every row"),
        (lambda X, y: (X.sample(50, random_state=0), y.sample(50, random_state=1)), "orders"),
        (lambda X, y: (X, y, y.yard[::-1] > 470), "X and groups have the same index"),
        (lambda X, y: (X, y, "day"), "groups is 'day', but X has"),
        (lambda X, y: (X, y, [1, 2]), "groups has shape"),
        (lambda X, y: (X, y, [None] + [1] * 49), "groups is missing in 1 rows"),
        (lambda X, y: (X, y, range(50)), "has one row"),
    ],
)
def test_bad_training_data_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(*change(*sensors(50)[:2]))


def test_bad_targets_are_named(series, network):
    X, time = stations()[0], sensors()[0]
    for regressor, targets, message in [
        (network, X.drop(columns="north"), r"lacks the columns \['north'\]"),
        (network, X.assign(height=1), r"unknown columns \['height'\]"),
        (network, X.drop(columns="day"), "of 40 groups. Say which"),
        (network, X.assign(altitude=np.nan), "'altitude' of X is missing"),
        (series, time.time.dt.tz_localize(None), "holds dates, but .* dates with a time zone"),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor.predict(targets)
    with pytest.raises(ValueError, match="Did you mean 'altitude'"):
        quick(covariates="altitud").fit(*stations(), groups="day")


def test_a_smooth_record_is_interpolated_far_finer_than_its_spread():
    x = np.random.default_rng(0).uniform(0, 10, (700, 1))
    y = 30 * x[:, 0] ** 2 + np.sin(5 * x[:, 0])
    order = np.argsort(x[:600, 0])
    lines = np.interp(x[600:, 0], x[order, 0], y[order])
    assert rmse(quick().fit(x[:600], y[:600]).predict(x[600:]), y[600:]) < 0.3 * rmse(
        lines, y[600:]
    )


@pytest.mark.parametrize("offsets", [(0, 1 / 3600), (0, 1e-13), np.arange(10) / 3600])
def test_rows_in_bursts_inform_the_times_between(offsets):
    hours = np.arange(100.0)
    x = np.add.outer(hours, offsets).reshape(-1, 1)
    between = quick().fit(x, np.sin(x[:, 0] / 9)).predict(hours[:-1, None] + 0.5)
    assert rmse(between, np.sin((hours[:-1] + 0.5) / 9)) < 0.05


@pytest.mark.parametrize("rare", range(0, 14, 3))
def test_an_output_of_one_group_is_learnt_beside_a_constant(rare):
    group, x = np.divmod(np.arange(420), 30)
    y = np.random.default_rng(0).normal(size=(420, 3)) * [1, 1, 0]
    y[group != rare, 1] = y[group > 10, 0] = np.nan
    regressor = quick().fit(x[:, None], y, group)
    sd = regressor.predict([[0.5], [0.5]], True, groups=[rare, 13 - rare])[1]
    assert ((sd[:, :2] > 0.4) & (sd[:, :2] < 2.5)).all()


def test_skewed_amounts_have_the_moments_of_their_quantiles():
    rng = np.random.default_rng(0)
    x = np.arange(300.0)[:, None]
    regressor = quick().fit(x, np.exp(2 * np.sin(x[:, 0] / 20) + rng.normal(0, 0.3, 300)))
    assert regressor.choices_["logarithmic"] == ["y0"]
    values = regressor.predict_quantiles(x[::50] + 0.5, (np.arange(2000) + 0.5) / 2000)
    close(regressor.predict(x[::50] + 0.5, True), [values.mean(1), values.std(1)], 1e-2)
    close(regressor.predict_exceedance(x[::50] + 0.5, values[:, 1500]), np.full(6, 0.25), 1e-2)


def test_labels_of_any_type_are_matched(series):
    X, y = stations(3)
    X = X.rename(columns={"north": 850, "east": 0}).assign(day=X.day.dt.day)
    regressor = quick(covariates=[2]).fit(X, y, groups=X.day)
    assert regressor.choices_["coordinates"] == ["0", "850"]
    close(regressor.predict(X[X.columns[::-1]].astype(float)), regressor.predict(X), 0)
    time = sensors()[0].time[:3]
    close(series.predict(list(time)), series.predict(time), 0)
    by_name = series.predict_exceedance(time, pd.Series({"yard": 460, "roof": 281}))
    close(by_name, series.predict_exceedance(time, [281, 460]), 0)


def test_dates_keep_their_meaning_over_centuries():
    years = np.arange("1500", "2000", 10, "M8[Y]")
    regressor = quick().fit(years.astype("M8[s]"), np.sin(np.arange(50) / 5))
    close(*(regressor.predict(years[-5:].astype(f"M8[{unit}]")) for unit in ("s", "ns")), 0)
