"""Each building block against pandas, applied to one symbol's own bars at a time."""

import numpy as np
import pandas as pd
import pytest

import strategies as s
from data import InputError
from tests.markets import bars_of, rough_market

nan = np.nan
BARS = rough_market(3, rows=300)


def seeded_average(x, window, alpha):
    x = x.dropna()
    start = x.rolling(window).mean().where(np.arange(len(x)) < window, x)
    return start.ewm(alpha=alpha, adjust=False).mean()


def ema(x, window):
    return seeded_average(x, window, 2 / (window + 1))


def rsi(x):
    gain, loss = (seeded_average((x.diff() * side).clip(lower=0), 14, 1 / 14) for side in (1, -1))
    return 100 - 100 / (1 + gain / loss)


CASES = {
    "sma": (lambda x: s.sma(x, 7), lambda x: x.rolling(7).mean()),
    "ema": (lambda x: s.ema(x, 7), lambda x: ema(x, 7)),
    "lag": (lambda x: s.lag(x, 3), lambda x: x.shift(3)),
    "returns": (lambda x: s.returns(x, 5), lambda x: x.pct_change(5)),
    "high": (lambda x: s.rolling_high(x, 9), lambda x: x.rolling(9).max()),
    "low": (lambda x: s.rolling_low(x, 9), lambda x: x.rolling(9).min()),
    "volatility": (lambda x: s.volatility(x, 10), lambda x: x.pct_change().rolling(10).std()),
    "rsi": (s.rsi, rsi),
    "macd": (lambda x: s.macd(x).signal, lambda x: ema(ema(x, 12) - ema(x, 26), 9)),
    "bollinger": (lambda x: s.bollinger(x).upper, lambda x: x.rolling(20).mean() + 2 * x.rolling(20).std(ddof=0)),
    "too long": (lambda x: s.sma(x, 999) + s.rolling_high(x, 999), lambda x: x * nan),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pandas_through_gaps_and_late_listings(name):
    ours, theirs = CASES[name]
    closes = BARS.frame(BARS.close)
    expected = pd.DataFrame({symbol: theirs(closes[symbol].dropna()) for symbol in closes}).reindex(BARS.times)
    np.testing.assert_allclose(ours(BARS.close), expected, rtol=1e-8)
    np.testing.assert_array_equal(ours(BARS.close[:150]), ours(BARS.close)[:150])
    np.testing.assert_array_equal(ours(BARS.close[:, 1]), ours(BARS.close)[:, 1])


def test_atr_counts_a_gap():
    bars = bars_of(A={"close": [10, 14, 14, 14], "high": [11, 15, 15, 15], "low": [9, 13, 13, 13]})
    np.testing.assert_allclose(s.atr(bars, 2)[:, 0], [nan, nan, (5 + 2) / 2, (3.5 + 2) / 2])


def test_atr_leaves_out_the_range_of_a_symbols_first_bar():
    prices = {"close": [100.0] * 5, "high": [105] + [100.75] * 4, "low": [95] + [99.25] * 4}
    late = {name: [nan, *values[:-1]] for name, values in prices.items()}
    expected = [[nan, nan, nan, 1.5, 1.5], [nan, nan, nan, nan, 1.5]]
    np.testing.assert_allclose(s.atr(bars_of(A=prices, B=late), 3).T, expected)


def test_a_zero_volume_spoils_an_average_of_its_returns_for_one_window():
    volume = np.random.default_rng(0).uniform(1000, 2000, 60)
    volume[20] = 0
    average = s.sma(s.returns(volume), 10)
    assert np.flatnonzero(~np.isfinite(average)).tolist() == [*range(10), *range(21, 31)]
    np.testing.assert_allclose(average, pd.Series(volume).pct_change().rolling(10).mean())


WINDOWED = {
    "sma": (lambda x: s.sma(x, 6), np.mean),
    "deviation": (lambda x: s.rolling_std(x, 6), lambda x: np.std(x, ddof=1)),
    "bollinger": (lambda x: s.bollinger(x, 6).lower, lambda x: np.mean(x) - 2 * np.std(x)),
    "volatility": (lambda x: s.volatility(x, 5), lambda x: np.std(x[1:] / x[:-1] - 1, ddof=1)),
    "high": (lambda x: s.rolling_high(x, 6), np.max),
    "low": (lambda x: s.rolling_low(x, 6), np.min),
    "returns": (lambda x: s.returns(x, 5), lambda x: x[-1] / x[0] - 1),
}


@pytest.mark.parametrize("name", WINDOWED)
@pytest.mark.parametrize("wild", [[np.inf], [-np.inf], [np.inf, -np.inf], [1e30], [1.7e308, 1.7e308], [np.inf, nan]])
def test_a_wild_value_is_forgotten_once_it_has_left_the_window(name, wild):
    indicator, of_window = WINDOWED[name]
    for start in range(14):
        values = np.random.default_rng(start).uniform(1, 2, 40)
        clear = start + len(wild)
        values[start:clear] = wild
        with np.errstate(over="ignore"):
            found = indicator(values)
            np.testing.assert_array_equal([indicator(values[: row + 1])[-1] for row in range(40)], found)
        expected = [of_window(values[first : first + 6]) for first in range(clear, 35)]
        np.testing.assert_allclose(found[clear + 5 :], expected, rtol=1e-7)


@pytest.mark.parametrize("indicator", [lambda x: s.ema(x, 5), lambda x: s.macd(x, 3, 6, 2).signal])
@pytest.mark.parametrize("rows", [[0], [3, 4], [20]])
def test_an_exponential_average_passes_over_an_infinity(indicator, rows):
    values = np.random.default_rng(0).uniform(1, 2, 40)
    values[rows] = np.inf
    found = indicator(values)
    assert np.isnan(found[rows]).all()
    np.testing.assert_array_equal(np.delete(found, rows), indicator(np.delete(values, rows)))


@pytest.mark.parametrize("wild", [np.inf, -np.inf])
def test_rsi_passes_over_the_changes_to_and_from_an_infinity(wild):
    values = np.arange(30.0)
    values[20] = wild
    np.testing.assert_array_equal(s.rsi(values)[19:23], [100, nan, nan, 100])


def test_infinities_can_be_compared():
    np.testing.assert_array_equal(s.above([np.inf, np.inf, -np.inf, 1], [np.inf, 1, -np.inf, np.inf]), [0, 1, 0, 0])
    np.testing.assert_array_equal(s.between([np.inf, 0], [-np.inf, 0]), [1, 1])


@pytest.mark.parametrize("values", [BARS.close + 1j, BARS.close.astype(str)], ids=["complex", "text"])
@pytest.mark.parametrize(
    "block", [s.returns, s.rsi, s.rank, lambda x: s.sma(x, 2), lambda x: s.above(x, 0), lambda x: s.rebalance(x, BARS)]
)
def test_only_real_numbers_are_taken(block, values):
    with pytest.raises(InputError, match="real numbers"):
        block(values)


def test_above_keeps_nan_and_ignores_float_noise():
    np.testing.assert_array_equal(s.above([0.1 + 0.2, 1, nan, -1, 1], [0.3, 0, 0, 0, -np.inf]), [0, 1, nan, 0, 1])
    np.testing.assert_array_equal(s.below([[1, 3], [nan, 0]], 2), [[1, 0], [nan, 1]])


def test_between_holds_from_entry_to_exit():
    np.testing.assert_array_equal(s.between([nan, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 1]), [nan, 0, 1, 1, 0, 0])


@pytest.mark.parametrize("window", [0, -1, 2.5, nan])
def test_a_bad_window_is_refused(window):
    with pytest.raises(InputError, match="whole number of bars"):
        s.sma(BARS.close, window)


def test_a_negative_lag_is_refused():
    with pytest.raises(InputError):
        s.returns(BARS.close, -1)


@pytest.mark.parametrize("window", [7, 10_000])
def test_a_long_average_is_right_and_does_not_depend_on_later_bars(window):
    values = pd.Series(np.random.default_rng(0).uniform(1, 2, 30_001))
    average = s.sma(values, window)
    np.testing.assert_allclose(average, values.rolling(window).mean(), rtol=1e-11)
    assert s.sma(values[:20_000], window).equals(average[:20_000])
