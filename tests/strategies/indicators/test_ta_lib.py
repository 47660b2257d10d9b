"""Against TA-Lib, on each symbol's own bars, in a market with gaps, late listings and splits."""

import numpy as np
import pandas as pd
import pytest
import talib

import strategies as s
from data import Bars, InputError
from tests.markets import bars_of, rough_market

BARS = rough_market(3, rows=300)
MARKET = BARS.close[:, [0]]


def typical_mean(high, low, close, volume, _):
    return talib.SUM(talib.TYPPRICE(high, low, close) * volume, 10) / talib.SUM(volume, 10)


CASES = {
    "adx": (lambda b: s.adx(b, 9), lambda h, lo, c, v, m: talib.ADX(h, lo, c, 9)),
    "+di": (lambda b: s.directional(b).plus, lambda h, lo, c, v, m: talib.PLUS_DI(h, lo, c)),
    "-di": (lambda b: s.directional(b).minus, lambda h, lo, c, v, m: talib.MINUS_DI(h, lo, c)),
    "slow k": (
        lambda b: s.stochastic(b).k + 0 * s.stochastic(b).d,
        lambda h, lo, c, v, m: talib.STOCH(h, lo, c, 14, 3, 0, 3, 0)[0],
    ),
    "slow d": (lambda b: s.stochastic(b).d, lambda h, lo, c, v, m: talib.STOCH(h, lo, c, 14, 3, 0, 3, 0)[1]),
    "fast d": (lambda b: s.stochastic(b, 5, 1).d, lambda h, lo, c, v, m: talib.STOCHF(h, lo, c, 5, 3, 0)[1]),
    "donchian upper": (lambda b: s.donchian(b).upper, lambda h, lo, c, v, m: talib.MAX(h, 20)),
    "donchian middle": (lambda b: s.donchian(b).middle, lambda h, lo, c, v, m: talib.MIDPRICE(h, lo, 20)),
    "keltner": (lambda b: s.keltner(b).lower, lambda h, lo, c, v, m: talib.EMA(c, 20) - 2 * talib.ATR(h, lo, c, 10)),
    "obv": (s.obv, lambda h, lo, c, v, m: talib.OBV(c, v)),
    "vwap": (lambda b: s.vwap(b, 10), typical_mean),
    "zscore": (
        lambda b: s.zscore(b.close),
        lambda h, lo, c, v, m: (c - talib.SMA(c, 20)) / talib.STDDEV(c, 20) * (19 / 20) ** 0.5,
    ),
    "beta": (
        lambda b: s.rolling_beta(s.returns(b.close), s.returns(MARKET + 0 * b.close), 30),
        lambda h, lo, c, v, m: talib.BETA(m, c, 30),
    ),
    "correlation": (
        lambda b: s.rolling_correlation(b.close, MARKET, 30),
        lambda h, lo, c, v, m: talib.CORREL(c, m, 30),
    ),
    "crossing": (
        lambda b: s.crosses_above(b.close, s.sma(b.close, 5)) - s.crosses_below(b.close, s.sma(b.close, 5)),
        lambda h, lo, c, v, m: talib.MOM(np.sign(c - talib.SMA(c, 5)), 1) / 2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_indicator_agrees_with_ta_lib(name):
    ours, theirs = CASES[name]
    result = ours(BARS)
    for j in range(len(BARS.symbols)):
        own = ~np.isnan(BARS.close[:, j])
        fields = (values[own, j] for values in (BARS.high, BARS.low, BARS.close, BARS.volume))
        np.testing.assert_allclose(result[own, j], theirs(*fields, MARKET[own, 0]), rtol=1e-8, atol=1e-9)
        assert np.isnan(result[~own, j]).all() and np.isfinite(result[own, j]).sum() > 30


def test_prices_that_do_not_move():
    flat = bars_of(A=[5.0] * 40)
    assert (s.stochastic(flat).k[-1], s.adx(flat)[-1], s.zscore(flat.close)[-1]) == (50, 0, 0)
    assert np.isnan(s.rolling_correlation(flat.close, np.arange(40), 5)).all()


def test_vwap_starts_afresh_each_session():
    times = pd.to_datetime(["2024-01-02 10:00", "2024-01-02 11:00", "2024-01-03 10:00", "2024-01-03 11:00"])
    frame = pd.DataFrame({"close": [10, 11, 12, 13], "volume": [1e4, 3e4, 1e4, 1e4]}, times)
    assert s.vwap(Bars.from_frames({"A": frame}))[:, 0] == pytest.approx([10, 10.75, 12, 12.5])
    with pytest.raises(InputError, match="window"):
        s.vwap(BARS)


@pytest.mark.parametrize(
    "indicator",
    [
        *(s.rsi, s.zscore, s.lag, s.returns, s.volatility, s.latest),
        lambda x: s.sma(x, 5),
        lambda x: s.macd(x).signal,
        lambda x: s.bollinger(prices=x).upper,
        lambda x: s.below(50, x),
        lambda x: s.between(s.crosses_above(x, s.ema(x, 5)), s.below(x, s.rolling_low(s.lag(x), 3))),
    ],
)
def test_pandas_in_gives_pandas_out(indicator):
    expected = BARS.frame(indicator(BARS.close))
    pd.testing.assert_frame_equal(indicator(BARS.frame(BARS.close)), expected)
    pd.testing.assert_series_equal(indicator(BARS["S1"].close), expected["S1"], check_names=False)


def test_pandas_is_matched_by_its_labels():
    close = BARS.frame(BARS.close)
    pd.testing.assert_series_equal(s.adx(BARS["S1"]), BARS.frame(s.adx(BARS))["S1"], check_names=False)
    pd.testing.assert_frame_equal(s.above(close, close["S0"]), BARS.frame(s.above(BARS.close, MARKET)))
    assert not s.above(close, close.iloc[:, ::-1]).any(axis=None)
    assert list(s.rank(close).columns) == list(s.top_k(close, 2).columns) == list(BARS.symbols)
    with pytest.raises(InputError, match="different rows"):
        s.above(close[1:], close[:-1])


def test_rows_that_run_backwards_are_refused():
    for indicator in s.atr, lambda frame: s.sma(frame.close, 5):
        with pytest.raises(InputError, match="sort_index"):
            indicator(BARS["S0"][::-1])
