"""Strategies, and the causal building blocks to write your own."""

from strategies.contract import strategy
from strategies.forecaster import forecast
from strategies.indicators import (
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
from strategies.network import neural
from strategies.selection import above, below, between, rank, rebalance, top_k
from strategies.simple import crossover, hold, rise_fall
from strategies.sizing import vol_target

__all__ = [
    "above",
    "atr",
    "below",
    "between",
    "bollinger",
    "crossover",
    "ema",
    "forecast",
    "hold",
    "lag",
    "macd",
    "neural",
    "rank",
    "rebalance",
    "returns",
    "rise_fall",
    "rolling_high",
    "rolling_low",
    "rolling_std",
    "rsi",
    "sma",
    "strategy",
    "top_k",
    "vol_target",
    "volatility",
]
