"""Results by period, by symbol and by setting, in the shapes that charts take."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind, Reason
from bot.engine.result import Result
from bot.engine.statistics.metrics import simple_returns
from bot.engine.statistics.summary import Floats, rate_per_period, sharpe_ratio
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from data.bars import Bars
from data.times import TIME, bar_length

MOST_STEPS = 100  # along one setting
PRICES = pd.Index(["open", "high", "low", "close"])
Table = TypeVar("Table", pd.DataFrame, "pd.Series[float]")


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
    return on_clock(result.bars, pd.Series(ratios, returns.index).iloc[window - 1 :])


def adjusted_prices(bars: Bars, symbol: str, first: int = 0) -> pd.DataFrame:
    """Open, high, low and close from row `first` on, adjusted for later splits and dividends."""
    column = bars.symbols.index(symbol)
    prices = np.column_stack([getattr(bars.traded, name)[first:, column] for name in PRICES])
    prices *= _adjustment(bars, column)[first:, None]
    has_bar = ~np.isnan(prices[:, -1])
    return pd.DataFrame(prices[has_bar], bars.local_times[first:][has_bar], PRICES)


def adjusted_fills(result: Result, symbols: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Those symbols' fills by time, but for reinvested dividends: `shares`, `reason` and the adjusted `price`."""
    bars, entries = result.bars, result.entries
    columns = [bars.symbols.index(symbol) for symbol in symbols]
    is_trade = (entries["kind"] == Kind.FILL) & (entries["reason"] != Reason.REINVESTMENT)
    fills = entries[is_trade & np.isin(entries["symbol"], columns)]
    fills = fills[np.argsort(fills["symbol"], kind="stable")]
    reasons = result.reasons(fills)
    starts = np.searchsorted(fills["symbol"], np.arange(len(bars.symbols) + 1))
    tables = {}
    for column, symbol in zip(columns, symbols, strict=True):
        own = slice(starts[column], starts[column + 1])
        rows = fills["row"][own]
        price = fills["price"][own] * _adjustment(bars, column)[rows]
        tables[symbol] = pd.DataFrame(
            {"price": price, "shares": fills["shares"][own], "reason": reasons[own]}, bars.local_times[rows]
        )
    return tables


def named_signals(result: Result, symbol: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The arrays that a strategy named, by time: the price levels, adjusted as in `adjusted_prices`, and the rest."""
    bars = result.bars
    column = bars.symbols.index(symbol)
    signals = result.plan.signals
    close = pd.Series(bars.close[:, column], bars.times).dropna()
    adjusted = adjusted_prices(bars, symbol)["close"]
    if signals:  # in the units of `bars.close`
        named = {name: values[column] for (name, _), values in zip(signals.fields, signals.arrays, strict=False)}
        scale = adjusted.iloc[-1] / close.iloc[-1] if len(close) else 1.0
    else:  # in those of the last trade
        named = {name: values[:, column] for name, values in result.strategy.figures(bars).items() if values.ndim == 2}
        scale = 1.0
    table = on_clock(bars, pd.DataFrame(named, bars.times).loc[close.index])
    levels = [name for name in table if is_price(table[name] * scale, adjusted)]
    table = table[close.index >= bars.times[result.first]]
    return table[levels] * scale, table.drop(columns=levels)


def is_price(signal: "pd.Series[float]", close: "pd.Series[float]") -> bool:
    """Whether a signal is a price, such as an average or a band: it stays near the close, and jumps little more."""
    ratios = (signal / close).dropna()
    steps = signal.diff().abs() / close
    is_jumpy = steps.mean() > 3 * (close.diff().abs() / close).mean()
    return bool(ratios.between(0.5, 2).mean() > 0.9 and not is_jumpy)


def on_clock(bars: Bars, values: Table) -> Table:
    """Put the index on the exchange's clock, if the bars are intraday and that clock is known."""
    return values.set_axis(bars.hours.local(values.index.to_numpy())) if bars.hours else values


def columns_on_clock(bars: Bars, table: pd.DataFrame) -> pd.DataFrame:
    """Put the columns of times on the exchange's clock, if the bars are intraday and that clock is known."""
    if not bars.hours:
        return table
    return table.assign(
        **{name: bars.hours.local(table[name].to_numpy()) for name in table.select_dtypes("datetime").columns}
    )


def forecasts_and_outcomes(skill: Skill, symbol: str) -> pd.DataFrame:
    """Each `close` beside what was forecast for it, adjusted as in `adjusted_prices`.

    The last row is the bar that the newest forecast is for, which has no close yet.
    """
    made = skill.history(symbol).drop(columns="symbol").set_index("time")
    rows = skill.bars.times.searchsorted(made.index)
    made = made.mul(_adjustment(skill.bars, skill.bars.symbols.index(symbol))[rows], axis=0)
    ahead = skill.forecast.closes
    times = skill.bars.local_times
    coming = times[: rows[-1] + 1]
    for _ in range(ahead):
        coming = pd.DatetimeIndex(coming.append(_next_time(coming)))
    shown = pd.concat([made.iloc[:-ahead], made.iloc[-1:]])
    closes = np.append(made["close"].to_numpy()[ahead:], np.nan)
    return shown.assign(close=closes).set_axis(times[rows[ahead:]].append(coming[-1:]))


def sharpe_by_setting(sweep: Sweep) -> tuple[pd.DataFrame, tuple[int, int] | None]:
    """Return a table of the best Sharpe ratio by setting, and the row and column of the best candidate, if any.

    The columns are the values of the setting with most values, and the rows those of the next. With one setting there
    is one row. A long axis is cut into stretches, each named by its first value.
    """
    axes = list(sweep.job.axes.items())
    longest_first = sorted(range(len(axes)), key=lambda axis: -len(axes[axis][1]))
    columns, rows = places = np.zeros((2, len(sweep.sharpes)), np.int64)
    labels = [pd.Index([""])] * 2
    for side, axis in enumerate(longest_first[:2]):
        name, values = axes[axis]
        step = math.ceil(len(values) / MOST_STEPS)
        places[side] = sweep.choices[:, axis] // step
        labels[side] = pd.Index(values[::step], name=name)
    across, down = labels
    sharpes = np.full((len(down), len(across)), np.nan)
    np.fmax.at(sharpes, (rows, columns), sweep.sharpes)
    table = pd.DataFrame(sharpes, down, across)
    if np.isnan(sweep.sharpes).all():
        return table, None
    best = np.nanargmax(sweep.sharpes)
    return table, (int(rows[best]), int(columns[best]))


def _next_time(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the time one bar after the last, on a day of the week that has bars. Holidays are not known here."""
    recent = times[-100:]
    step = pd.Timedelta(microseconds=bar_length(recent.to_numpy(TIME)))
    coming = pd.date_range(times[-1] + step, periods=7, freq="D")
    return coming[coming.day_of_week.isin(recent.day_of_week)][:1]


def _adjustment(bars: Bars, column: int) -> Floats:
    """Return, for each row, the factor that adjusts a traded price for later splits and dividends."""
    growth = bars.close[:, column] / bars.traded.close[:, column]
    known = growth[~np.isnan(growth)]
    return growth / float(known[-1]) if len(known) else growth


def _periods(result: Result, unit: str) -> tuple[Any, Any]:
    """Each year or month in which there is a return, counted from 1970, and its last row."""
    periods = result.times.to_numpy()[1:].astype(f"datetime64[{unit}]").view(np.int64)
    last = np.flatnonzero(np.diff(periods, append=np.iinfo(np.int32).max))
    return periods[last], last + 1


def _compounded(result: Result, unit: str) -> "pd.Series[float]":
    periods, last = _periods(result, unit)
    return pd.Series(simple_returns(result.growth[np.append(0, last)]), periods)
