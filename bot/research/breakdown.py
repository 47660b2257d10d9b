"""Results by period, by symbol and by setting, in the shapes that charts take."""

from typing import Any

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind, Reason
from bot.engine.result import Result
from bot.engine.statistics.metrics import simple_returns
from bot.engine.statistics.summary import Floats, rate_per_period, sharpe_ratio
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from data.bars import Bars

MOST_STEPS = 100  # along one setting


def yearly_returns(result: Result) -> "pd.Series[float]":
    return _compounded(result, "Y").rename(lambda years: 1970 + years).rename_axis("year")


def monthly_returns(result: Result) -> pd.DataFrame:
    """`year × month`, with months from 1."""
    months = _compounded(result, "M")
    table = pd.DataFrame({"year": 1970 + months.index // 12, "month": 1 + months.index % 12, "return": months})
    return table.pivot(index="year", columns="month", values="return").reindex(columns=range(1, 13))


def yearly_turnover(result: Result) -> "pd.Series[float]":
    years, last = _periods(result, "Y")
    return pd.Series(np.diff(np.cumsum(result.turnover.to_numpy())[last], prepend=0), 1970 + years).rename_axis("year")


def rolling_window(result: Result) -> int:
    """A year of bars, or a quarter of the span if that is less."""
    return max(2, min(round(result.bars.periods_per_year), len(result.cents) // 4))


def rolling_sharpe(result: Result, window: int) -> "pd.Series[float]":
    returns = result.returns - rate_per_period(result.risk_free, result.bars.periods_per_year)
    moments = np.array(
        [np.full(len(returns), window), *(each.rolling(window).sum() for each in (returns, returns * returns))]
    )
    ratios = sharpe_ratio(moments, result.bars.periods_per_year)
    return pd.Series(ratios, returns.index).iloc[window - 1 :]


def profit_by_symbol(result: Result) -> "pd.Series[float]":
    """After costs and with dividends. Open positions count at the last close."""
    return result.trades.groupby("symbol")["profit"].sum().reindex(list(result.bars.symbols), fill_value=0.0).round(2)


def prices(result: Result, symbol: str) -> "pd.Series[float]":
    """Closes over the result's span, adjusted for later splits and dividends."""
    column = result.bars.symbols.index(symbol)
    close = result.bars.traded.close[:, column] * _adjustment(result.bars, column)
    return pd.Series(close[result.first :], result.times).dropna()


def adjusted_fills(result: Result, symbol: str) -> pd.DataFrame:
    """The symbol's fills by time, but for reinvested dividends: `shares`, and `price` adjusted as in `prices`."""
    bars, entries, column = result.bars, result.entries, result.bars.symbols.index(symbol)
    entries = entries[entries["symbol"] == column]
    fills = entries[(entries["kind"] == Kind.FILL) & (entries["reason"] != Reason.REINVESTMENT)]
    price = fills["price"] * _adjustment(bars, column)[fills["row"]]
    return pd.DataFrame({"price": price, "shares": fills["shares"]}, bars.times[fills["row"]])


def forecasts_and_outcomes(skill: Skill, symbol: str) -> pd.DataFrame:
    """Each `close` beside what was forecast for it one bar earlier, adjusted as in `prices`, by time."""
    made = skill.history(symbol).drop(columns="symbol").set_index("time")
    rows = skill.bars.times.searchsorted(made.index)
    made = made.mul(_adjustment(skill.bars, skill.bars.symbols.index(symbol))[rows], axis=0)
    return made.shift().assign(close=made["close"]).iloc[1:]


def sharpe_by_setting(sweep: Sweep) -> pd.DataFrame:
    """The best Sharpe ratio at each value of the setting with most values (columns) and of the next (rows).

    With one setting there is one row. A long axis is cut into stretches, each named by its first value.
    """
    sizes = [len(values) for values in sweep.job.axes.values()]
    places, labels = [np.zeros(len(sweep.sharpes), np.int64)] * 2, [pd.Index([""])] * 2
    for side, axis in enumerate(np.argsort(np.negative(sizes), kind="stable")[:2]):
        name, values = list(sweep.job.axes.items())[axis]
        step = -(-len(values) // MOST_STEPS)
        places[side], labels[side] = sweep.choices[:, axis] // step, pd.Index(values[::step], name=name)
    best = np.full((len(labels[1]), len(labels[0])), np.nan)
    np.fmax.at(best, (places[1], places[0]), sweep.sharpes)
    return pd.DataFrame(best, labels[1], labels[0])


def _adjustment(bars: Bars, column: int) -> Floats:
    growth = np.asarray(pd.Series(bars.close[:, column] / bars.traded.close[:, column]).ffill(), np.float64)
    return growth / float(growth[-1])


def _periods(result: Result, unit: str) -> tuple[Any, Any]:
    """Each year or month in which there is a return, counted from 1970, and its last row."""
    periods = result.times.to_numpy()[1:].astype(f"datetime64[{unit}]").view(np.int64)
    last = np.flatnonzero(np.diff(periods, append=np.iinfo(np.int32).max))
    return periods[last], last + 1


def _compounded(result: Result, unit: str) -> "pd.Series[float]":
    periods, last = _periods(result, unit)
    return pd.Series(simple_returns(result.growth[np.append(0, last)]), periods)
