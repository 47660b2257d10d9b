import numpy as np
import pandas as pd
import pytest

from data import Bars, History


def sessions(*clock):
    days = pd.bdate_range("2024-06-03", periods=9)
    return pd.DatetimeIndex([day + pd.Timedelta(f"{time}:00") for day in days for time in clock])


WEEKDAYS = pd.bdate_range("2023-01-02", periods=240)
THIN = WEEKDAYS[np.cumsum(np.tile([1, 2, 3, 2, 4], 15))]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (sessions("09:30", "09:35", "09:40"), "5-minute"),
        (sessions("09:30", "09:31", "09:32", "09:35", "09:39", "09:44"), "1-minute"),
        (sessions("09:30", "13:30")[1:-1], "240-minute"),
        (WEEKDAYS, "daily"),
        (WEEKDAYS[4:6], "daily"),
        (WEEKDAYS[:1], "daily"),
        (THIN, "daily"),
        (pd.date_range("2023-01-02", periods=50, freq="3D"), "3-day"),
        (WEEKDAYS[::5], "weekly"),
        (WEEKDAYS[::10], "14-day"),
        (pd.date_range("2023-01-02", periods=20, freq="BME"), "monthly or slower"),
    ],
)
def test_the_length_of_a_bar(times, words):
    assert History.of(times, 1.0).interval == words


def test_a_quiet_stocks_bars_have_one_length_everywhere():
    times = sessions("09:30", "09:31", "09:32", "09:35", "09:39", "09:44").tz_localize("America/New_York")
    bars = Bars.from_frames({"A": pd.Series(10.0, times)})
    assert (bars.hours.minutes, bars.history("A").interval) == (1, "1-minute")
