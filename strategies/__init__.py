"""Strategies, and the causal building blocks to write your own."""

from strategies.builtin.neural import neural
from strategies.builtin.passive import equal_weight, hold
from strategies.builtin.trend import crossover, rise_fall
from strategies.builtin.vol_target import vol_target
from strategies.contract import strategy
from strategies.eligibility import equal_share
from strategies.forecasting.forecaster import forecast
from strategies.indicators.ranking import rank, top_k
from strategies.indicators.rebalancing import rebalance
from strategies.indicators.selection import above, below, between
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
from strategies.stepping.orders import buy, flatten, move_stops, sell
from strategies.stepping.signals import per_bar

__all__ = [
    "above",
    "atr",
    "below",
    "between",
    "bollinger",
    "buy",
    "crossover",
    "ema",
    "equal_share",
    "equal_weight",
    "flatten",
    "forecast",
    "hold",
    "lag",
    "macd",
    "move_stops",
    "neural",
    "per_bar",
    "rank",
    "rebalance",
    "returns",
    "rise_fall",
    "rolling_high",
    "rolling_low",
    "rolling_std",
    "rsi",
    "sell",
    "sma",
    "strategy",
    "top_k",
    "vol_target",
    "volatility",
]
