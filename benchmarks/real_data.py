"""Five problems with real data, each split into training and a test that training never sees.

Every problem is a table for ``fit``, and cases: tables of observations with the rows to predict.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.datasets import co2


class Problem(NamedTuple):
    """Tables with the columns ``x``, then ``y``, and ``group``.

    Attributes:
        context: The observations for the test. A group is one case.
        test: The rows to predict, with the true values of the first of ``y``.
        coordinates: The columns of ``x`` that interpolation uses.
        grouped: Whether ``train`` has groups too, or is one record.
    """

    unit: str
    x: list[str]
    y: list[str]
    coordinates: list[str]
    train: pd.DataFrame
    context: pd.DataFrame
    test: pd.DataFrame
    grouped: bool


def _with_gaps(unit, table, x, y, length, every, offset):
    """Cuts gaps out of the first output of one record. All else is for training and context."""
    hidden = (np.arange(len(table)) - offset) % every < length
    hidden[:length] = hidden[-length:] = False
    table = table.assign(group=0)
    seen = table.assign(**{y[0]: table[y[0]].mask(hidden)})
    return Problem(unit, [x], y, [x], seen, seen, table[hidden].dropna(subset=y[0]), False)


def carbon(data, rng):
    """Weekly CO2 at Mauna Loa, with a gap of 20 weeks in every 113."""
    table = co2.load_pandas().data.rename_axis("date").reset_index()
    return _with_gaps("ppm", table, "date", ["co2"], 20, 113, rng.integers(113))


def airports(data, rng):
    """Hourly temperature at three airports, with a gap of a day at JFK in every 173 hours."""
    table = pd.read_csv(data / "nyc_airports_weather_2013.csv", parse_dates=["time_hour"])
    table = table.pivot(index="time_hour", columns="origin", values="temp").reset_index()
    return _with_gaps("°F", table, "time_hour", ["JFK", "EWR", "LGA"], 24, 173, rng.integers(173))


def _months(dates, rng):
    """Chooses every fourth month."""
    return dates.dt.month % 4 == rng.integers(4)


def pm10(data, rng):
    """Daily PM10 in Germany. The test is a fifth of the stations, in every fourth month."""
    table = pd.read_csv(data / "germany_pm10_2005.csv", parse_dates=["date"])
    table = table.rename(columns={"date": "group"}).dropna()
    stations = np.sort(table.station.unique())
    new = table.station.isin(rng.choice(stations, len(stations) // 5, replace=False))
    later, x = _months(table.group, rng), ["utm32_x", "utm32_y", "altitude"]
    parts = table[~later & ~new], table[later & ~new], table[later & new]
    return Problem("µg/m³", x, ["PM10"], x[:2], *parts, True)


def era5(data, rng):
    """Hourly temperature over the UK. The test is every third hour of 8 days, from 50 points."""
    with np.load(data / "era5_t2m_uk_2019_03.npz") as file:
        axes = {"group": file["time"].astype("M8[s]"), "lat": file["lat"], "lon": file["lon"]}
        index = pd.MultiIndex.from_product(axes.values(), names=list(axes))
        table = pd.DataFrame({"t2m": file["t2m_centi_celsius"].ravel() / 100}, index).reset_index()
    later = (table.group.dt.day - rng.integers(1, 25)).between(0, 7)
    test = table[later & (table.group.dt.hour % 3 == 0)]
    context = test.groupby("group").sample(50, random_state=rng)
    x = ["lat", "lon"]
    return Problem("K", x, ["t2m"], x, table[~later], context, test.drop(context.index), True)


def eeg(data, rng):
    """Seven frontal electrodes. The test is all of FZ, for a quarter of the subjects."""
    with np.load(data / "eeg_7ch.npz") as file:
        values, subjects, y = file["microvolts"], file["subject"], file["channels"].tolist()
    trial, step = np.divmod(np.arange(values[:, 0].size), values.shape[-1])
    table = pd.DataFrame(values.swapaxes(1, 2).reshape(-1, len(y)).astype(float), columns=y)
    table = table.assign(group=trial, seconds=step / 256)
    people = np.unique(subjects)
    new = np.isin(subjects, rng.choice(people, len(people) // 4, replace=False))[trial]
    context = table[new].assign(FZ=np.nan)
    return Problem("µV", ["seconds"], y, ["seconds"], table[~new], context, table[new], True)


PROBLEMS = {load.__name__: load for load in (carbon, airports, pm10, era5, eeg)}


def load(name, data, seed):
    return PROBLEMS[name](Path(data), np.random.default_rng(seed))
