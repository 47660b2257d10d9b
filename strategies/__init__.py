"""This package holds the built-in strategies, and the indicators and other building blocks to write your own.

Every building block is causal: the value on a row depends only on the bars up to that row.
"""

from strategies.builtin.neural import long_only, long_short, neural, neural_neutral
from strategies.builtin.passive import equal_weight, hold
from strategies.builtin.trend import crossover, rise_fall
from strategies.builtin.vol_target import vol_target
from strategies.contract import strategy
from strategies.eligibility import equal_share
from strategies.forecasting.forecaster import forecast
from strategies.indicators.events import bars_since, bars_until, crosses_above, crosses_below, latest
from strategies.indicators.ranges import adx, directional, donchian, keltner, obv, stochastic, vwap
from strategies.indicators.ranking import rank, top_k
from strategies.indicators.rebalancing import rebalance
from strategies.indicators.selection import above, below, between
from strategies.indicators.sizing import hrp, inverse_volatility, min_variance, risk_parity, target_volatility
from strategies.indicators.statistics import rolling_beta, rolling_correlation, zscore
from strategies.indicators.technical import (
    atr,
    bollinger,
    ema,
    lag,
    macd,
    returns,
    rolling_high,
    rolling_low,
    rolling_std,
    rsi,
    sma,
    volatility,
)
from strategies.indicators.timeframes import timeframe
from strategies.stepping.orders import buy, flatten, move_stops, sell
from strategies.stepping.signals import per_bar

__all__ = [
    "above",
    "adx",
    "atr",
    "bars_since",
    "bars_until",
    "below",
    "between",
    "bollinger",
    "buy",
    "crosses_above",
    "crosses_below",
    "crossover",
    "directional",
    "donchian",
    "ema",
    "equal_share",
    "equal_weight",
    "flatten",
    "forecast",
    "hold",
    "hrp",
    "inverse_volatility",
    "keltner",
    "lag",
    "latest",
    "long_only",
    "long_short",
    "macd",
    "min_variance",
    "move_stops",
    "neural",
    "neural_neutral",
    "obv",
    "per_bar",
    "rank",
    "rebalance",
    "returns",
    "rise_fall",
    "risk_parity",
    "rolling_beta",
    "rolling_correlation",
    "rolling_high",
    "rolling_low",
    "rolling_std",
    "rsi",
    "sell",
    "sma",
    "stochastic",
    "strategy",
    "target_volatility",
    "timeframe",
    "top_k",
    "vol_target",
    "volatility",
    "vwap",
    "zscore",
]
