"""These functions break results down by period, by symbol and by setting, into the tables that charts draw."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind, Reason
from bot.engine.result import Result
from bot.engine.statistics.metrics import simple_returns
from bot.engine.statistics.summary import Floats, sharpe_ratio
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from data.bars import Bars
from data.times import TIME, bar_length

MOST_STEPS = 100  # the most values drawn along one axis of a sweep's chart
PRICES = pd.Index(["open", "high", "low", "close"])
Table = TypeVar("Table", pd.DataFrame, "pd.Series[float]")


def yearly_returns(result: Result) -> "pd.Series[float]":
    """Return the account's return in each calendar year, as a fraction. Deposits do not count as gains."""
    return _period_returns(result, "Y").rename(lambda years: 1970 + years).rename_axis("year")


def monthly_returns(result: Result) -> pd.DataFrame:
    """Return the account's return in each month, with a row for each year and columns 1 to 12 for the months."""
    months = _period_returns(result, "M")
    table = pd.DataFrame({"year": 1970 + months.index // 12, "month": 1 + months.index % 12, "return": months})
    return table.pivot(index="year", columns="month", values="return").reindex(columns=range(1, 13))


def yearly_turnover(result: Result) -> "pd.Series[float]":
    """Return the value bought and sold in each calendar year, in multiples of equity."""
    years, last_rows = _periods(result, "Y")
    running_total = np.cumsum(result.turnover.to_numpy())[last_rows]
    return pd.Series(np.diff(running_total, prepend=0), 1970 + years).rename_axis("year")


def rolling_window(result: Result) -> int:
    """Return how many bars a rolling statistic should span: a year, or a quarter of the run if that is less."""
    return max(2, round((len(result.cents) - 1) / max(result.basis.years, 4)))


def rolling_sharpe(result: Result, window: int) -> "pd.Series[float]":
    """Return the annualised Sharpe ratio of the last `window` returns at each bar, indexed by exchange time.

    The ratio is NaN where the account was in cash for the whole window.
    """
    returns = pd.Series(result.excess_returns(), result.times[1:])
    sums = returns.rolling(window).sum()
    sums_of_squares = (returns * returns).rolling(window).sum()
    moments = np.array([np.full(len(returns), window), sums, sums_of_squares])
    ratios = sharpe_ratio(moments, result.bars.periods_per_year)
    ratios[pd.Series(result.is_invested).rolling(window).sum() == 0] = np.nan
    return on_clock(result.bars, pd.Series(ratios, returns.index).iloc[window - 1 :])


def adjusted_prices(bars: Bars, symbol: str, first: int = 0) -> pd.DataFrame:
    """Return a symbol's open, high, low and close from row `first` on, adjusted for later splits and dividends.

    The table is indexed by exchange time, and leaves out the rows on which the symbol has no bar.
    """
    column = bars.symbols.index(symbol)
    prices = np.column_stack([getattr(bars.traded, name)[first:, column] for name in PRICES])
    prices *= _adjustment_factors(bars, column)[first:, None]
    has_bar = ~np.isnan(prices[:, -1])
    return pd.DataFrame(prices[has_bar], bars.local_times[first:][has_bar], PRICES)


def adjusted_fills(result: Result, symbols: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Return a table of each symbol's fills, indexed by exchange time, for marking them on a price chart.

    The columns are `price`, `shares` and `reason`. The price is adjusted for later splits and dividends, as the chart's
    prices are. Purchases that only reinvest a dividend are left out.
    """
    bars = result.bars
    entries = result.entries
    columns = [bars.symbols.index(symbol) for symbol in symbols]
    is_trade = (entries["kind"] == Kind.FILL) & (entries["reason"] != Reason.REINVESTMENT)
    fills = entries[is_trade & np.isin(entries["symbol"], columns)]
    fills = fills[np.argsort(fills["symbol"], kind="stable")]
    reasons = result.reasons(fills)
    starts = np.searchsorted(fills["symbol"], np.arange(len(bars.symbols) + 1))
    tables = {}
    for column, symbol in zip(columns, symbols, strict=True):
        span = slice(starts[column], starts[column + 1])
        rows = fills["row"][span]
        price = fills["price"][span] * _adjustment_factors(bars, column)[rows]
        tables[symbol] = pd.DataFrame(
            {"price": price, "shares": fills["shares"][span], "reason": reasons[span]}, bars.local_times[rows]
        )
    return tables


def named_signals(result: Result, symbol: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return two tables of the signals that a strategy named for a symbol: price levels, and other signals.

    A signal is an array that the strategy gave to `per_bar`, or else one from its `explain` function. Price levels,
    such as averages, are adjusted like `adjusted_prices` so that they can be drawn over the candles. Both tables are
    indexed by exchange time.
    """
    bars = result.bars
    column = bars.symbols.index(symbol)
    signals = result.plan.signals
    close = pd.Series(bars.close[:, column], bars.times).dropna()
    adjusted = adjusted_prices(bars, symbol)["close"]
    if signals:  # The arrays given to `per_bar` are in the units of `bars.close`.
        named = {name: values[column] for (name, _), values in zip(signals.fields, signals.arrays, strict=False)}
        scale = adjusted.iloc[-1] / close.iloc[-1] if len(close) else 1.0
    else:  # The arrays from `explain` are already in the units of the last traded price.
        named = {name: values[:, column] for name, values in result.strategy.figures(bars).items() if values.ndim == 2}
        scale = 1.0
    table = on_clock(bars, pd.DataFrame(named, bars.times).loc[close.index])
    levels = [name for name in table if is_price(table[name] * scale, adjusted)]
    table = table[close.index >= bars.times[result.first]]
    return table[levels] * scale, table.drop(columns=levels)


def is_price(signal: "pd.Series[float]", close: "pd.Series[float]") -> bool:
    """Return whether a signal looks like a price level, such as an average, and so belongs on the price chart.

    A level is nearly always between half and twice the close, and moves at most three times as much from bar to bar.
    """
    ratios = (signal / close).dropna()
    steps = signal.diff().abs() / close
    is_jumpy = steps.mean() > 3 * (close.diff().abs() / close).mean()
    return bool(ratios.between(0.5, 2).mean() > 0.9 and not is_jumpy)


def on_clock(bars: Bars, values: Table) -> Table:
    """Return `values` with its index moved from UTC to exchange time, if the bars are intraday and have a zone."""
    return values.set_axis(bars.hours.local(values.index.to_numpy())) if bars.hours else values


def columns_on_clock(bars: Bars, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its time columns moved from UTC to exchange time, if the bars are intraday with a zone."""
    if not bars.hours:
        return table
    return table.assign(
        **{name: bars.hours.local(table[name].to_numpy()) for name in table.select_dtypes("datetime").columns}
    )


def forecasts_and_outcomes(skill: Skill, symbol: str) -> pd.DataFrame:
    """Return each close of a symbol beside the forecast that was made for it, indexed by the time of the close.

    All prices are adjusted for later splits and dividends. The last row is the future bar that the newest forecast is
    for, so its `close` is NaN.
    """
    forecasts = skill.history(symbol).drop(columns="symbol").set_index("time")
    rows = skill.bars.times.searchsorted(forecasts.index)
    forecasts = forecasts.mul(_adjustment_factors(skill.bars, skill.bars.symbols.index(symbol))[rows], axis=0)
    ahead = skill.forecast.closes
    times = skill.bars.local_times
    future = times[: rows[-1] + 1]
    for _ in range(ahead):
        future = pd.DatetimeIndex(future.append(_next_time(future)))
    shown = pd.concat([forecasts.iloc[:-ahead], forecasts.iloc[-1:]])
    closes = np.append(forecasts["close"].to_numpy()[ahead:], np.nan)
    return shown.assign(close=closes).set_axis(times[rows[ahead:]].append(future[-1:]))


def sharpe_by_setting(sweep: Sweep) -> tuple[pd.DataFrame, tuple[int, int] | None]:
    """Return a table of the best Sharpe ratio by setting, and the row and column of the best candidate, if any.

    The columns are the values of the setting with most values, and the rows are the values of the setting with
    second most. With one setting there is one row. A long axis is cut into stretches, each named by its first value.
    """
    axes = list(sweep.job.axes.items())
    longest_first = sorted(range(len(axes)), key=lambda axis: -len(axes[axis][1]))
    places = np.zeros((2, len(sweep.sharpes)), np.int64)  # each candidate's column and row in the table
    labels = [pd.Index([""])] * 2
    for side, axis in enumerate(longest_first[:2]):
        name, values = axes[axis]
        step = math.ceil(len(values) / MOST_STEPS)
        places[side] = sweep.choices[:, axis] // step
        labels[side] = pd.Index(values[::step], name=name)
    columns, rows = places
    column_labels, row_labels = labels
    sharpes = np.full((len(row_labels), len(column_labels)), np.nan)
    np.fmax.at(sharpes, (rows, columns), sweep.sharpes)
    table = pd.DataFrame(sharpes, row_labels, column_labels)
    if np.isnan(sweep.sharpes).all():
        return table, None
    best = np.nanargmax(sweep.sharpes)
    return table, (int(rows[best]), int(columns[best]))


def _next_time(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return an index that holds only the time of the bar expected after `times`, for drawing a forecast.

    That time is one bar after the last, moved on to a day of the week that has recently had bars. Holidays are ignored.
    """
    recent = times[-100:]
    step = pd.Timedelta(microseconds=bar_length(recent.to_numpy(TIME)))
    future = pd.date_range(times[-1] + step, periods=7, freq="D")
    return future[future.day_of_week.isin(recent.day_of_week)][:1]


def _adjustment_factors(bars: Bars, column: int) -> Floats:
    """Return, for each row, the factor that adjusts a traded price for later splits and dividends."""
    growth = bars.close[:, column] / bars.traded.close[:, column]
    known = growth[~np.isnan(growth)]
    return growth / float(known[-1]) if len(known) else growth


def _periods(result: Result, unit: str) -> tuple[Any, Any]:
    """Return the calendar periods in which a result has returns, and the result's last row in each period.

    `unit` is "Y" for years or "M" for months, and periods are counted from the start of 1970.
    """
    periods = result.bars.timeline.days[result.first + 1 :].astype(f"datetime64[{unit}]").view(np.int64)
    last_rows = np.flatnonzero(np.diff(periods, append=np.iinfo(np.int32).max))
    return periods[last_rows], last_rows + 1


def _period_returns(result: Result, unit: str) -> "pd.Series[float]":
    """Return the account's return over each year (`unit` "Y") or month ("M"), indexed by periods since 1970."""
    periods, last_rows = _periods(result, unit)
    return pd.Series(simple_returns(result.growth[np.append(0, last_rows)]), periods)
