"""`neural`: the network's forecasts as target weights."""

from typing import Any

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.builtin.vol_target import BAND, RISK, size_by_risk
from strategies.contract import strategy
from strategies.forecasting.forecaster import NEEDS, forecast
from strategies.forecasting.training import Hyperparameters
from strategies.indicators.windows import each_symbol


def _forecasts(bars: Bars, **parameters: Any) -> dict[str, Matrix]:
    hyperparameters = Hyperparameters.among(parameters)
    made, close = forecast(bars, **hyperparameters).last(), bars.traded.close[-1]
    return {
        "next close": close * (1 + made.expected[-1]),
        "90% from": close * (1 + made.quantile(0.05)[-1]),
        "90% to": close * (1 + made.quantile(0.95)[-1]),
        "outlook bp": made.outlook[-1] * 1e4,
    }


@strategy(band=BAND, explain=_forecasts, needs=NEEDS)
def neural(
    bars: Bars,
    window: int = Hyperparameters.window,
    layers: str = Hyperparameters.layers,
    horizon: int = Hyperparameters.horizon,
    members: int = Hyperparameters.members,
    seed: int = Hyperparameters.seed,
    risk: float = RISK,
    threshold: float = 0.002,
    buffer: float = 1.0,
    cost_bps: float = 5.0,
) -> Matrix:
    """Size each stock by risk, and tilt toward those whose outlook is worth the cost of trading.

    An outlook of `threshold` doubles a weight, and minus that empties it. A change in outlook smaller than
    `buffer` times the cost of trading is ignored.
    """
    if not (threshold > 0 and buffer >= 0 and cost_bps >= 0):
        raise InputError("threshold must be above 0, and buffer and cost_bps must not be negative.")
    made = forecast(bars, window=window, layers=layers, horizon=horizon, members=members, seed=seed)
    outlook = each_symbol(_with_slack, made.outlook, buffer * cost_bps * 1e-4)
    return size_by_risk(bars, np.maximum(1 + outlook / threshold, 0), risk)


@compiled(nogil=True, allocates=False)
def _with_slack(series: Matrix, out: Matrix, slack: float) -> bool:
    """Follow the series only as far as is needed to stay within `slack` of it."""
    level = 0.0
    for i in range(len(series)):
        if not np.isnan(series[i]):
            level = min(max(level, series[i] - slack), series[i] + slack)
        out[i] = np.nan if np.isnan(series[i]) else level
    return True
