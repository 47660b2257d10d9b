"""These charts show one symbol up close: its candles, the levels that a strategy watched, and the trades."""

from collections.abc import Mapping

import pandas as pd

from bot.engine.result import Result
from bot.report.html import charts
from bot.report.html.blocks import Chart
from bot.report.html.palette import Styles, series_styles
from bot.research import breakdown
from data.bars import Bars


def candle_chart(
    symbol: str,
    prices: pd.DataFrame,
    levels: pd.DataFrame,
    fills: Mapping[str, pd.DataFrame],
    styles: Styles,
    note: str = "",
) -> Chart:
    """Return a chart of a symbol's candles, with a line for each column of `levels` and a mark for each fill.

    `levels` are in the units of `prices`, and `fills` has a table for each strategy. `styles` must name every level and
    every strategy.
    """
    traces = [charts.candles(symbol, prices)]
    traces += [charts.line(name, levels[name], styles[name], mode="lines") for name in levels.columns]
    for name, strategy_fills in fills.items():
        traces += charts.marks(name, strategy_fills, styles[name])
    xaxis = {"rangeslider": {"visible": False}}
    figure = charts.figure(traces, xaxis=xaxis, yaxis=charts.price_axis(prices["close"]))
    legend = {name: styles[name] for name in (*fills, *levels.columns)}
    return Chart(f"Price of {symbol}", figure, note, legend, height=400)


def symbol_charts(bars: Bars, symbol: str, results: Mapping[str, Result]) -> list[Chart]:
    """Return a symbol's candle chart with every result's fills, and then a small chart for each other signal.

    The signals are those of the first result. Signals that are price levels are drawn over the candles instead.
    """
    first = next(iter(results.values()), None)
    prices = breakdown.adjusted_prices(bars, symbol, first.first if first else 0)
    levels = others = prices[[]]  # no columns, unless there is a result
    if first:
        levels, others = breakdown.named_signals(first, symbol)
    styles = series_styles([*results, *levels.columns, *others.columns])
    fills = {name: breakdown.adjusted_fills(result, [symbol])[symbol] for name, result in results.items()}
    return [
        candle_chart(symbol, prices, levels, fills, styles),
        *(charts.lines(name, {name: others[name]}, styles, charts.axis(",.5r"), height=120) for name in others.columns),
    ]
