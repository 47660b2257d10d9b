"""`neural` and `neural-neutral`: the network's forecasts as target weights. Any other `Forecast` can be traded so."""

from typing import Any

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.builtin.costs import COST_BPS, IMPACT_CASH, trading_cost
from strategies.builtin.recent import on_all_rows, rows_needed
from strategies.builtin.vol_target import BAND, DAYS_IN_SUM, RISK, recent_volatility, risk_of_a_bar, sides, size_by_risk
from strategies.contract import strategy
from strategies.eligibility import equal_share
from strategies.forecasting.forecaster import NEEDS, Forecast, forecast_with
from strategies.forecasting.training import Hyperparameters

THRESHOLD = 0.002
BUFFER = 1.0
NEUTRAL_THRESHOLD = 0.0005
MOST_SHARES = 5.0  # times an equal share, for one symbol of a neutral account
FADING = 0.5 ** (1 / 20)  # what is left of a tilt after a bar, as far as the outlook does not hold it up
FADED = 1e-15  # an outlook that has faded to less is none
MEMORY = 1200  # bars, after which that and the averages have forgotten to the last bit


def _forecasts(bars: Bars, **parameters: Any) -> dict[str, Matrix]:
    made, close = forecast_with(bars, Hyperparameters.among(parameters)).part(slice(-1, None)), bars.traded.close[-1]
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
    recent, shares = _recent_outlook(bars, made)
    volatility = recent_volatility(recent)
    _make_tilts(recent, shares, volatility, threshold, buffer, cost_bps, impact_cash)
    shares += 1
    shares /= volatility
    # No weight can go below zero. The others give up as much, or strong opinions would be a bet on the market.
    long, short, _ = sides(recent, shares)
    np.maximum(shares, 0, out=shares)
    shares *= np.maximum(long - short, 0) / np.where(long > 0, long, 1)
    return on_all_rows(size_by_risk(recent, shares, risk_of_a_bar(bars, risk)[-len(recent) :]), bars)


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
    recent, shares = _recent_outlook(bars, made)
    volatility = recent_volatility(recent)
    long, short, count = sides(recent, shares)
    shares -= (long - short) / np.maximum(count, 1)
    _make_tilts(recent, shares, volatility, threshold, buffer, cost_bps, impact_cash)
    shares *= risk_of_a_bar(bars, risk)[-len(recent) :]
    shares /= volatility
    np.clip(shares, -MOST_SHARES, MOST_SHARES, out=shares)
    long, short, count = sides(recent, shares)
    side = np.minimum(np.minimum(long, short) / np.maximum(count, 1), 0.5)
    for total, own in ((long, shares > 0), (short, shares < 0)):
        np.multiply(shares, side / np.where(total > 0, total, 1), out=shares, where=own)
    return on_all_rows(shares, bars)


def _recent_outlook(bars: Bars, made: Forecast) -> tuple[Bars, Matrix]:
    """The rows to work on, which in a backtest are all of them, and a copy of their hedged outlook."""
    recent = rows_needed(bars, MEMORY, DAYS_IN_SUM)
    return recent, np.array(made.stored.hedged[len(bars) - len(recent) :], np.float64, order="F")


def _make_tilts(
    bars: Bars,
    outlook: Matrix,
    volatility: Matrix,
    threshold: float,
    buffer: float,
    cost_bps: float,
    impact_cash: float,
) -> None:
    """In place: the outlook in units of `threshold`, without the changes that are under `buffer` times their cost."""
    if not (threshold > 0 and buffer >= 0 and cost_bps >= 0 and impact_cash >= 0):
        raise InputError("threshold must be above 0, and buffer, cost_bps and impact_cash must not be negative.")
    share = np.broadcast_to(equal_share(bars), outlook.shape)
    for columns, group in bars.in_groups():
        cost = trading_cost(group, volatility[:, columns], cost_bps, np.asfortranarray(impact_cash * share[:, columns]))
        _follow(outlook[:, columns].T, by_symbol(buffer * cost), FADING)
    outlook /= threshold


@compiled(nogil=True, allocates=False)
def _follow(series: Matrix, slack: Matrix, fading: float) -> None:
    """Replace each series with a level that fades, and follows it only as far as is needed to stay within its slack."""
    for symbol in range(series.shape[0]):
        level = 0.0
        for row in range(series.shape[1]):
            value = series[symbol, row]
            if not np.isnan(value):
                faded = level * fading if abs(level) > FADED else 0.0
                level = min(max(faded, value - slack[symbol, row]), value + slack[symbol, row])
                series[symbol, row] = level
