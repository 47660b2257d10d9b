"""`neural` and `neural-neutral`: the network's forecasts as target weights. Any other `Forecast` can be traded so."""

from typing import Any

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.builtin.costs import COST_BPS, IMPACT_CASH, trading_cost
from strategies.builtin.vol_target import BAND, DAYS_IN_SUM, RISK, bars_a_year, recent_volatility, size_by_risk
from strategies.contract import strategy
from strategies.eligibility import as_of_last_bar, eligible
from strategies.forecasting.forecaster import NEEDS, Forecast, forecast_with
from strategies.forecasting.training import Hyperparameters

THRESHOLD = 0.002
BUFFER = 1.0
NEUTRAL_THRESHOLD = 0.0005
MOST_SHARES = 5.0  # times an equal share, for one symbol of a neutral account


def _forecasts(bars: Bars, **parameters: Any) -> dict[str, Matrix]:
    made, close = forecast_with(bars, Hyperparameters.among(parameters)).last(), bars.traded.close[-1]
    return {
        "next close": close * (1 + made.expected[-1]),
        "90% from": close * (1 + made.quantile(0.05)[-1]),
        "90% to": close * (1 + made.quantile(0.95)[-1]),
        "outlook bp": made.hedged[-1] * 1e4,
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
    threshold: float = THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
    networks: str = Hyperparameters.networks,
) -> Matrix:
    """Size each stock by risk, and tilt toward those whose outlook is worth the cost of trading."""
    made = forecast_with(bars, Hyperparameters(window, layers, horizon, members, seed, networks))
    return long_only(bars, made, risk, threshold, buffer, cost_bps, impact_cash)


@strategy(band=BAND, explain=_forecasts, needs=NEEDS, short=True)
def neural_neutral(
    bars: Bars,
    window: int = Hyperparameters.window,
    layers: str = Hyperparameters.layers,
    horizon: int = Hyperparameters.horizon,
    members: int = Hyperparameters.members,
    seed: int = Hyperparameters.seed,
    risk: float = RISK,
    threshold: float = NEUTRAL_THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
    networks: str = Hyperparameters.networks,
) -> Matrix:
    """Buy the stocks with the better outlook and sell the others short, in equal amounts."""
    made = forecast_with(bars, Hyperparameters(window, layers, horizon, members, seed, networks))
    return long_short(bars, made, risk, threshold, buffer, cost_bps, impact_cash)


def long_only(
    bars: Bars,
    made: Forecast,
    risk: float = RISK,
    threshold: float = THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
) -> Matrix:
    """`vol-target`'s weights, tilted: an outlook of `threshold` doubles a weight, and minus that empties it."""
    wanted = 1 + _worth_trading(bars, made.hedged, threshold, buffer, cost_bps, impact_cash)
    # No weight can go below zero. The others give up as much, or strong opinions would be a bet on the market.
    shares = _standing(wanted / recent_volatility(bars), bars)
    net, long = _total(shares, bars), _total(np.maximum(shares, 0), bars)
    return size_by_risk(bars, np.maximum(wanted, 0) * np.maximum(net, 0) / np.where(long > 0, long, 1), risk)


def long_short(
    bars: Bars,
    made: Forecast,
    risk: float = RISK,
    threshold: float = NEUTRAL_THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
) -> Matrix:
    """Weights that sum to zero, and whose sizes sum to at most 1.

    A symbol whose yearly volatility is `risk`, and whose outlook is `threshold` above the others', gets an equal share.
    """
    if len(bars.symbols) < 2:
        raise InputError("It takes two symbols or more to be long and short in equal amounts.")
    if not risk > 0:
        raise InputError(f"risk is a yearly volatility above 0, such as 0.2, not {risk:g}.")
    outlook = made.hedged - _total(made.hedged, bars) / _count(made.hedged)
    tilt = _worth_trading(bars, outlook, threshold, buffer, cost_bps, impact_cash)
    shares = np.clip(tilt * risk / np.sqrt(bars_a_year(bars)) / recent_volatility(bars), -MOST_SHARES, MOST_SHARES)
    standing = _standing(shares, bars)
    long, short = _total(np.maximum(standing, 0), bars), _total(np.maximum(-standing, 0), bars)
    side = np.minimum(np.minimum(long, short) / _count(standing), 0.5)
    own_side = np.where(shares > 0, long, short)
    return np.asarray(shares * side / np.where(own_side > 0, own_side, 1))


def _standing(shares: Matrix, bars: Bars) -> Matrix:
    """A symbol that misses a bar keeps its place in the sums, so the others do not move for it."""
    return np.where(eligible(bars, DAYS_IN_SUM), as_of_last_bar(shares, bars.close), np.nan)


def _total(values: Matrix, bars: Bars) -> Matrix:
    """Of each row's numbers, added in order of name so that the order of the symbols changes no bit."""
    total = np.zeros(len(values))
    for column in np.argsort(bars.symbols):
        np.add(total, values[:, column], out=total, where=~np.isnan(values[:, column]))
    return total[:, None]


def _count(values: Matrix) -> Matrix:
    return np.asarray(np.maximum(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True), 1))


def _worth_trading(
    bars: Bars, outlook: Matrix, threshold: float, buffer: float, cost_bps: float, impact_cash: float
) -> Matrix:
    """The outlook in units of `threshold`, without the changes that are smaller than `buffer` times their cost."""
    if not (threshold > 0 and buffer >= 0 and cost_bps >= 0 and impact_cash >= 0):
        raise InputError("threshold must be above 0, and buffer, cost_bps and impact_cash must not be negative.")
    followed = np.empty(outlook.shape, order="F")
    _follow(by_symbol(outlook), by_symbol(buffer * trading_cost(bars, cost_bps, impact_cash)), followed.T)
    return followed / threshold


@compiled(nogil=True, allocates=False)
def _follow(series: Matrix, slack: Matrix, out: Matrix) -> None:
    """Follow each series only as far as is needed to stay within its slack."""
    for symbol in range(series.shape[0]):
        level = 0.0
        for row in range(series.shape[1]):
            value = series[symbol, row]
            if not np.isnan(value):
                level = min(max(level, value - slack[symbol, row]), value + slack[symbol, row])
            out[symbol, row] = np.nan if np.isnan(value) else level
