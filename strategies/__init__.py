"""Strategies, and the causal building blocks to write your own."""

from strategies.contract import strategy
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
from strategies.selection import above, below, between, rank, rebalance, top_k
from strategies.simple import crossover, hold, rise_fall

__all__ = [
    "above",
    "atr",
    "below",
    "between",
    "bollinger",
    "crossover",
    "ema",
    "hold",
    "lag",
    "macd",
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
    "volatility",
]
