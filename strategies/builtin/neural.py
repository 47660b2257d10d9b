"""This module turns forecasts into target weights, and defines the strategies `neural` and `neural-neutral` with that.

A symbol's "outlook" is its forecast return above the usual. Its "tilt" is that outlook in units of `threshold`. Tilts
are traded only as far as they are trusted, which follows their own recent result.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from data.bars import Bars, Matrix
from sinnbot_runtime.compiling import compiled
from sinnbot_runtime.errors import InputError
from strategies.builtin.recent import pad_to_all_rows, recent_bars, targets_needed_from
from strategies.builtin.trust import RECORD_BARS, recent_sharpe, trust
from strategies.builtin.vol_target import (
    BAND,
    DAYS_COUNTED,
    RISK,
    recent_volatility,
    risk_per_bar,
    side_totals,
    size_by_risk,
)
from strategies.constants import IMPACT
from strategies.contract import strategy
from strategies.eligibility import as_of_last_bar, equal_share
from strategies.forecasting.forecaster import HISTORY_NEEDED, Forecast, forecast_with, is_forecast_of
from strategies.forecasting.training import Hyperparameters
from strategies.indicators.technical import ema

THRESHOLD = 0.002
BUFFER = 1.0
NEUTRAL_THRESHOLD = 0.0005
COST_BPS = 5.0
IMPACT_CASH = 100_000.0
SIZING = {"risk": RISK, "threshold": THRESHOLD, "buffer": BUFFER, "cost_bps": COST_BPS, "impact_cash": IMPACT_CASH}
VOLUME_BARS = 20  # the window over which a symbol's liquidity is averaged
MAX_EQUAL_SHARES = 5.0  # no symbol of a neutral account gets more than this many times an equal share
DECAY = 0.5 ** (1 / 20)  # a tilt that the outlook no longer supports halves in 20 bars
NEGLIGIBLE = 1e-15  # an outlook that has decayed below this is set to 0
MEMORY = 1200  # after this many bars, older data no longer changes any bit of the tilts or the averages


class Targets(NamedTuple):
    """A neural strategy's target weights, and the record behind those of the last row."""

    weights: Matrix
    sharpe: float  # the recent Sharpe ratio, after costs, that the full tilts would have had


def trust_figures(bars: Bars, made: Forecast, parameters: Mapping[str, Any], neutral: bool) -> dict[str, float]:
    """Return the share of its tilts that a neural strategy trades after the last bar, and the record that decides it.

    The strategy is `neural-neutral` if `neutral` is True, and otherwise `neural`. Missing parameters are `neural`'s.
    """
    sizing = {name: parameters.get(name, default) for name, default in SIZING.items()}
    with targets_needed_from(len(bars) - 1):
        sharpe = (_long_short if neutral else _long_only)(bars, made, **sizing).sharpe
    return {"recent Sharpe": sharpe, "trust": float(trust(sharpe))}


def _figures(bars: Bars, *, neutral: bool = False, **parameters: Any) -> dict[str, Matrix]:
    """Return what `signals` shows for the neural strategies: each symbol's forecast, and the trust in its tilts.

    Prices are as traded, and the outlook is in basis points. `neutral` is True for `neural-neutral`.
    """
    made = forecast_with(bars, Hyperparameters.among(parameters))
    last = made.part(slice(-1, None))
    close = bars.traded.close[-1]
    return {
        "next close": close * (1 + last.expected[-1]),
        "90% from": close * (1 + last.quantile(0.05)[-1]),
        "90% to": close * (1 + last.quantile(0.95)[-1]),
        "outlook bp": last.hedged[-1] * 1e4,
        **{name: np.full(len(close), each) for name, each in trust_figures(bars, made, parameters, neutral).items()},
    }


@strategy(band=BAND, explain=_figures, needs=HISTORY_NEEDED)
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
    """Size each stock by risk, and tilt toward those whose outlook is worth the cost of trading.

    `window`, `layers`, `horizon`, `members`, `seed` and `networks` configure the network, as for `forecast`. The other
    parameters turn its forecasts into weights, as for `long_only`.
    """
    forecast = forecast_with(bars, Hyperparameters(window, layers, horizon, members, seed, networks))
    return long_only(bars, forecast, risk, threshold, buffer, cost_bps, impact_cash)


@strategy(band=BAND, explain=functools.partial(_figures, neutral=True), needs=HISTORY_NEEDED, short=True)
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
    """Buy the stocks with the better outlook and sell the others short, in equal amounts.

    `window`, `layers`, `horizon`, `members`, `seed` and `networks` configure the network, as for `forecast`. The other
    parameters turn its forecasts into weights, as for `long_short`.
    """
    forecast = forecast_with(bars, Hyperparameters(window, layers, horizon, members, seed, networks))
    return long_short(bars, forecast, risk, threshold, buffer, cost_bps, impact_cash)


def long_only(
    bars: Bars,
    made: Forecast,
    risk: float = RISK,
    threshold: float = THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
) -> Matrix:
    """Turn the forecast `made` into long-only target weights: those of `vol_target`, tilted by each symbol's outlook.

    An outlook of `threshold` doubles a symbol's weight, and an outlook of minus `threshold` takes it to 0. A symbol
    whose yearly volatility is `risk` gets an equal share before the tilt.

    A change of outlook is ignored while it is under `buffer` times the cost of a trade. That cost is `cost_bps`, or if
    it is more, the market impact of trading an equal share of `impact_cash`.

    The tilts are scaled by their own recent result after those costs, so with no recent edge this is `vol_target`.
    """
    return _long_only(bars, made, risk, threshold, buffer, cost_bps, impact_cash).weights


def long_short(
    bars: Bars,
    made: Forecast,
    risk: float = RISK,
    threshold: float = NEUTRAL_THRESHOLD,
    buffer: float = BUFFER,
    cost_bps: float = COST_BPS,
    impact_cash: float = IMPACT_CASH,
) -> Matrix:
    """Turn the forecast `made` into target weights that sum to 0, and whose absolute values sum to at most 1.

    A symbol whose yearly volatility is `risk`, and whose outlook is `threshold` above the average, gets an equal share.
    `buffer`, `cost_bps` and `impact_cash` hold back trades that are not worth their cost, as for `long_only`. The
    weights are scaled by their own recent result after those costs, so with no recent edge they are all 0.
    """
    return _long_short(bars, made, risk, threshold, buffer, cost_bps, impact_cash).weights


def _long_only(
    bars: Bars, made: Forecast, risk: float, threshold: float, buffer: float, cost_bps: float, impact_cash: float
) -> Targets:
    """Return the weights of `long_only`, with the record on which its tilts are trusted."""
    recent, weights, cost = _tilts(bars, made, threshold, buffer, cost_bps, impact_cash, neutral=False)
    volatility = recent_volatility(recent)
    sharpe = recent_sharpe(recent, weights / volatility * equal_share(recent), cost)
    weights *= trust(sharpe)
    weights += 1  # a tilt of 0 leaves a weight as `vol_target` has it
    weights /= volatility
    # A negative weight is raised to 0, and the positive weights give up as much. Otherwise strong opinions would raise
    # the total weight, which is a bet on the market.
    long, short, _ = side_totals(recent, weights)
    np.maximum(weights, 0, out=weights)
    weights *= np.maximum(long - short, 0) / np.where(long > 0, long, 1)
    weights = size_by_risk(recent, weights, risk_per_bar(bars, risk)[-len(recent) :])
    return Targets(pad_to_all_rows(weights, bars), sharpe[-1, 0])


def _long_short(
    bars: Bars, made: Forecast, risk: float, threshold: float, buffer: float, cost_bps: float, impact_cash: float
) -> Targets:
    """Return the weights of `long_short`, with the record on which they are trusted."""
    if len(bars.symbols) < 2:
        raise InputError("It takes two symbols or more to be long and short in equal amounts.")
    recent, weights, cost = _tilts(bars, made, threshold, buffer, cost_bps, impact_cash, neutral=True)
    weights *= risk_per_bar(bars, risk)[-len(recent) :]
    weights /= recent_volatility(recent)
    np.clip(weights, -MAX_EQUAL_SHARES, MAX_EQUAL_SHARES, out=weights)
    long, short, count = side_totals(recent, weights)
    # Scale the long side and the short side to the same total: that of the smaller side, and at most half the account.
    side_weight = np.minimum(np.minimum(long, short) / np.maximum(count, 1), 0.5)
    for total, is_on_side in ((long, weights > 0), (short, weights < 0)):
        np.multiply(weights, side_weight / np.where(total > 0, total, 1), out=weights, where=is_on_side)
    sharpe = recent_sharpe(recent, weights, cost)
    weights *= trust(sharpe)
    return Targets(pad_to_all_rows(weights, bars), sharpe[-1, 0])


def _tilts(
    bars: Bars, made: Forecast, threshold: float, buffer: float, cost_bps: float, impact_cash: float, neutral: bool
) -> tuple[Bars, Matrix, Matrix]:
    """Return the bars to compute weights on, and for those rows each symbol's tilt and its cost of trading.

    A backtest needs all the bars, and the daemon only the recent ones. If `neutral` is True, each outlook is measured
    against the row's average. Changes of outlook that are smaller than `buffer` times the cost are smoothed away.
    """
    if not (threshold > 0 and buffer >= 0 and cost_bps >= 0 and impact_cash >= 0):
        raise InputError("threshold must be above 0, and buffer, cost_bps and impact_cash must not be negative.")
    if not is_forecast_of(made, bars):
        raise InputError("long_only and long_short take the bars, and then what `forecast` gives for those same bars.")
    recent = recent_bars(bars, MEMORY, DAYS_COUNTED, RECORD_BARS)
    outlook = np.array(made.stored.hedged[len(bars) - len(recent) :], np.float64, order="F")
    if neutral:
        long, short, count = side_totals(recent, outlook)
        outlook -= (long - short) / np.maximum(count, 1)
    volatility = recent_volatility(recent)
    share = np.broadcast_to(equal_share(recent), outlook.shape)
    cost = np.empty_like(outlook)
    for columns, group in recent.in_groups():
        order_value = np.asfortranarray(impact_cash * share[:, columns])
        cost[:, columns] = _trading_cost(group, volatility[:, columns], cost_bps, order_value)
    _follow_with_buffer(outlook.T, cost.T, buffer)
    outlook /= threshold
    return recent, outlook, cost


def _trading_cost(bars: Bars, volatility: Matrix, cost_bps: float, order_value: Matrix) -> Matrix:
    """Estimate the cost of one purchase or sale as a fraction of its value, for each row and symbol.

    The cost is `cost_bps`, or if it is more, the market impact of an order worth `order_value`.
    """
    minimum = np.full(bars.traded.shape, cost_bps * 1e-4, order="F")
    if not order_value.any():
        return minimum
    value_traded = bars.traded.close * bars.traded.volume
    # Averaging 1/√value, and not the value itself, gives quiet bars their due: trading costs the most on those.
    illiquidity = ema(1 / np.sqrt(np.where(value_traded > 0, value_traded, np.nan)), VOLUME_BARS)
    impact = IMPACT * volatility * np.sqrt(order_value) * as_of_last_bar(illiquidity, illiquidity)
    return np.asarray(np.fmax(minimum, impact))


@compiled(nogil=True, allocates=False)
def _follow_with_buffer(outlook: Matrix, cost: Matrix, buffer: float) -> None:
    """Smooth each symbol's outlook in place, so that small changes cause no trades. The arrays are `symbol × time`.

    The smoothed level shrinks toward 0 by the factor DECAY on each bar. Apart from that, it moves only as far as it
    must to stay within `buffer` times `cost` of the outlook.
    """
    for symbol in range(outlook.shape[0]):
        level = 0.0
        for row in range(outlook.shape[1]):
            value = outlook[symbol, row]
            if not np.isnan(value):
                decayed = level * DECAY if abs(level) > NEGLIGIBLE else 0.0
                slack = buffer * cost[symbol, row]
                level = min(max(decayed, value - slack), value + slack)
                outlook[symbol, row] = level
