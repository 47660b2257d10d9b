"""`neural`: the network's forecasts as target weights."""

import numpy as np

from data.bars import Bars, Matrix
from sinn.compiled import compiled
from strategies.columns import each_symbol
from strategies.contract import strategy
from strategies.fitting import Settings
from strategies.forecaster import NEEDS, forecast
from strategies.sizing import BAND, recent_volatility, size_by_risk


@strategy(band=BAND, needs=NEEDS)
def neural(
    bars: Bars,
    window: int = Settings.window,
    layers: str = Settings.layers,
    horizon: int = Settings.horizon,
    members: int = Settings.members,
    seed: int = Settings.seed,
    risk: float = 0.2,
    threshold: float = 0.003,
    buffer: float = 1.0,
    cost_bps: float = 5.0,
) -> Matrix:
    """Size each stock by risk, and lean toward those whose outlook is worth the cost of trading."""
    ahead = forecast(bars, window=window, layers=layers, horizon=horizon, members=members, seed=seed)
    outlook = each_symbol(_with_slack, ahead.outlook * horizon**0.5, buffer * cost_bps * 1e-4)
    tilt = np.maximum(1 + outlook / threshold, 0)
    return size_by_risk(bars, recent_volatility(bars), tilt, risk)


@compiled(nogil=True, _nrt=False)
def _with_slack(series: Matrix, out: Matrix, slack: float) -> bool:
    """Follow the series only as far as needed to stay within `slack` of it."""
    level = 0.0
    for i in range(len(series)):
        if not np.isnan(series[i]):
            level = min(max(level, series[i] - slack), series[i] + slack)
        out[i] = np.nan if np.isnan(series[i]) else level
    return True
