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
    bars = bars_of(A={"close": [10, 14, 14], "high": [11, 15, 15], "low": [9, 13, 13]})
    np.testing.assert_allclose(s.atr(bars, 2)[:, 0], [nan, (2 + 5) / 2, (3.5 + 2) / 2])


def test_above_keeps_nan_and_ignores_float_noise():
    np.testing.assert_array_equal(s.above([0.1 + 0.2, 1, nan, -1, 1], [0.3, 0, 0, 0, -np.inf]), [0, 1, nan, 0, 1])
    np.testing.assert_array_equal(s.below([[1, 3], [nan, 0]], 2), [[1, 0], [nan, 1]])


def test_between_holds_from_entry_to_exit():
    np.testing.assert_array_equal(s.between([nan, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 1]), [nan, 0, 1, 1, 0, 0])


def test_rank_and_top_k():
    scores = [[3, 1, 2, nan], [1, 1, 5, 0], [nan] * 4, [nan, 4, nan, nan]]
    np.testing.assert_allclose(s.rank(scores), [[1, 0, 0.5, nan], [0.5, 0.5, 1, 0], [nan] * 4, [nan, 0.5, nan, nan]])
    np.testing.assert_array_equal(s.top_k(scores, 2), [[1, 0, 1, 0], [0.5, 0.5, 1, 0], [nan] * 4, [0, 1, 0, 0]])


def test_rebalance_takes_the_first_bar_of_each_period():
    bars = bars_of("2024-01-30", A=[1] * 5)
    assert s.rebalance(np.arange(5.0)[:, None], bars)[:, 0].tolist() == [0, 0, 2, 2, 2]
    assert s.rebalance(np.arange(5.0)[:, None], bars, "week")[:, 0].tolist() == [0, 0, 0, 0, 4]


def test_rebalance_waits_for_a_symbol_on_holiday_but_not_for_one_that_is_gone():
    counts = np.arange(8.0)[:, None] + [0, 0]
    holiday = bars_of("2024-01-30", A=[1] * 8, B=[1, 1, nan, 1, 1, 1, 1, 1])
    assert s.rebalance(counts, holiday).T.tolist() == [[0, 0, 0, 3, 3, 3, 3, 3]] * 2
    gone = bars_of("2024-01-30", A=[1] * 8, B=[1, 1] + [nan] * 6)
    assert s.rebalance(counts, gone).T.tolist() == [[0, 0, 0, 0, 4, 4, 4, 4], [0] * 8]


@pytest.mark.parametrize("every", ["day", "week", "month"])
def test_rebalance_is_causal_through_gaps(every):
    whole = s.rebalance(BARS.close, BARS, every)
    for rows in range(1, 120):
        np.testing.assert_array_equal(s.rebalance(BARS.close[:rows], BARS.head(rows), every), whole[:rows])


@pytest.mark.parametrize("window", [0, -1, 2.5, nan])
def test_a_bad_window_is_refused(window):
    with pytest.raises(InputError, match="whole number of bars"):
        s.sma(BARS.close, window)


def test_a_negative_lag_is_refused():
    with pytest.raises(InputError):
        s.returns(BARS.close, -1)
