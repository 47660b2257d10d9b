import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from data import Bars, Calendar, InputError
from strategies import atr, bars_since, bars_until, macd, sma, timeframe
from strategies.loading import find
from tests.markets import bars_of, random_walks, rough_market

NAN, INF = np.nan, np.inf


def counting(times):
    """The close is the number of the row, from 100."""
    return Bars.from_frames({"A": pd.Series(100.0 + np.arange(len(times)), pd.DatetimeIndex(times))})


def new_york(first, last):
    return counting(Calendar().sessions(pd.Timestamp(first).date(), pd.Timestamp(last).date()))


def half_hours(zone):
    days = [("2024-07-02", "15:30"), ("2024-07-03", "12:30"), ("2024-07-05", "15:30")]  # the second closes early
    times = [time for day, last in days for time in pd.date_range(f"{day} 09:30", f"{day} {last}", freq="30min")]
    return counting(pd.DatetimeIndex(times).tz_localize(zone))


def closes(bars, every):
    return timeframe(bars, every, lambda slower: slower.close)[:, 0] - 100


def test_a_week_appears_at_its_last_close_also_before_a_holiday():
    bars = new_york("2024-03-20", "2024-04-02")  # Good Friday was the 29th
    assert_array_equal(closes(bars, "week"), [NAN, NAN, 2, 2, 2, 2, 6, 6, 6])
    assert_array_equal(closes(bars, "month"), [NAN] * 6 + [6, 6, 6])


def test_a_week_that_ends_unannounced_appears_on_the_next_bar():
    bars = counting(["2024-03-06", "2024-03-07", "2024-03-11", "2024-03-12"])
    assert_array_equal(closes(bars, "week"), [NAN, NAN, 1, 1])


def test_a_market_that_trades_all_week_closes_its_week_on_sunday():
    assert_array_equal(closes(counting(pd.date_range("2024-03-03", periods=9)), "week"), [0] * 7 + [7, 7])


def test_days_and_hours_among_intraday_bars():
    assert_array_equal(closes(half_hours("America/New_York"), "day"), [NAN] * 12 + [12] * 7 + [19] * 13 + [32])
    assert_array_equal(closes(half_hours(None), "day"), [NAN] * 13 + [12] * 7 + [19] * 13)  # the close is not known
    assert_array_equal(closes(half_hours(None), "hour")[:5], [NAN, 0, 2, 2, 4])


def test_slower_bars_are_those_of_pandas():
    bars = rough_market(4, rows=120).rows(slice(1, None))  # from a Tuesday
    for name, how in {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}.items():
        ours = bars.frame(timeframe(bars, "month", lambda monthly, name=name: getattr(monthly, name)))
        expected = bars.frame(getattr(bars, name)).resample("BME").agg(how)[:-1]
        assert_allclose(ours.loc[expected.index, "S0"], expected["S0"])


@pytest.mark.parametrize(
    ("bars", "every"),
    [
        (rough_market(5, rows=70), "week"),
        (random_walks(1, rows=70, freq="D"), "week"),
        (new_york("2012-10-01", "2013-01-10"), "month"),
        (half_hours("America/New_York"), "day"),
        (half_hours(None), "90min"),
    ],
)
def test_the_last_row_of_every_shorter_history_is_that_of_the_whole(bars, every):
    def signal(shown):
        return timeframe(shown, every, lambda slower: sma(slower.close, 2) + atr(slower, 1))

    whole = signal(bars)
    assert np.isfinite(whole).any()
    for rows in range(1, len(bars)):
        assert_array_equal(signal(bars.head(rows)), whole[:rows])


def test_tuples_and_pandas_come_back_as_they_are():
    bars = random_walks(2, rows=300)
    line = timeframe(bars, "week", lambda weekly: macd(weekly.close)).line
    series = timeframe(bars, "week", lambda weekly: macd(weekly["S01"].close).line)
    pd.testing.assert_series_equal(series, bars.frame(line)["S01"], check_names=False)
    with pytest.raises(InputError, match="Did you mean 'week'"):
        timeframe(bars, "weekly", lambda weekly: weekly.close)


def test_bars_until_an_event_skips_a_holiday_and_sees_only_so_far():
    dates = pd.to_datetime(["2024-01-16", "2024-01-20"])  # after a holiday, and on a Saturday
    bars = new_york("2024-01-08", "2024-01-23").with_series({"e": {"source": dates, "ahead": 6}})
    assert bars_until(bars, "e")[:, 0].tolist() == [INF, INF, 3, 2, 1, 0, 3, 2, 1, INF, INF]
    with pytest.raises(InputError, match="ahead="):
        bars_until(bars.with_series({"e": dates}), "e")


def test_bars_since_an_event_counts_a_symbols_own_bars():
    bars = bars_of(A=[1.0] * 5, B=[1, NAN, NAN, 1, 1]).with_series({"e": pd.to_datetime(["2024-01-01"])})
    since = find(lambda bars: bars_since(bars.series["e"])).plan(bars).targets
    assert_array_equal(since.T, [[INF, 0, 1, 2, 3], [INF, NAN, NAN, 0, 1]])
