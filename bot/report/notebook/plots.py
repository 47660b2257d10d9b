"""In a notebook, `plot()` gives the report's charts as one Plotly figure, stacked on a shared time axis."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import pandas as pd

from bot.engine.result import Result
from bot.report.html import charts
from bot.report.html.blocks import Chart
from bot.report.html.palette import light_colour, series_styles, style_of
from bot.report.notebook.displays import skill_of
from bot.report.pages import beside_yardsticks
from bot.report.sections import forecasts, performance, sweeps
from bot.report.sections.symbols import symbol_charts
from bot.research import breakdown
from bot.research.compare.comparison import Comparison
from bot.research.sweep.result import Sweep
from data.bars import Bars
from sinnbot_runtime.errors import unknown_name_error
from strategies.forecasting.forecaster import Forecast

MOST_LINES = 12
GAP = 40  # pixels between charts


def plot(result: Any, symbol: str | None) -> Any:
    """Return a Plotly figure of a result, or of one symbol in that result."""
    return _stacked([chart for chart in _charts(result, symbol) if chart.figure["data"]])


@singledispatch
def _charts(result: Any, symbol: str | None) -> list[Chart]:
    """Return the charts that `plot` stacks for a result. Each kind of result registers its own function."""
    raise TypeError(f"A {type(result).__name__} has no plot.")


@_charts.register
def _bars_charts(bars: Bars, symbol: str | None) -> list[Chart]:
    """Return the charts of some prices: one symbol's candles, or else the growth of the first few symbols."""
    if symbol or len(bars.symbols) == 1:
        return symbol_charts(bars, _chosen_symbol(symbol, bars.symbols), {})
    closes = pd.DataFrame(bars.close[:, :MOST_LINES], bars.times, list(bars.symbols[:MOST_LINES]))
    growth = breakdown.on_clock(bars, closes / closes.bfill().iloc[0])
    curves = {name: growth[name] for name in growth.columns}
    subset = f" in the first {MOST_LINES} of {len(bars.symbols):,} symbols" if len(bars.symbols) > MOST_LINES else ""
    return [
        charts.lines(
            f"Growth of 1{subset}", curves, series_styles(curves), charts.log_axis(*curves.values()), height=400
        )
    ]


@_charts.register
def _result_charts(result: Result, symbol: str | None) -> list[Chart]:
    """Return the charts of a backtest: one symbol's candles and trades, or else equity and drawdown.

    If no symbol is asked for and the backtest has only one, both sets of charts are returned.
    """
    symbols = result.bars.symbols
    drawn = []
    if symbol or len(symbols) == 1:
        drawn = symbol_charts(result.bars, _chosen_symbol(symbol, symbols), {result.strategy.name: result})
    return drawn if symbol else drawn + _comparison_charts(beside_yardsticks(result), None)


@_charts.register
def _comparison_charts(comparison: Comparison, symbol: str | None) -> list[Chart]:
    """Return the charts of a comparison: one symbol's candles and trades, or else equity and drawdown."""
    bars = comparison.first_result.bars
    styles = series_styles(comparison.all_results)
    if symbol:
        return symbol_charts(bars, _chosen_symbol(symbol, bars.symbols), comparison.results)
    return [performance.equity_chart(comparison, styles), performance.drawdown_chart(comparison.all_results, styles)]


@_charts.register
def _sweep_charts(sweep: Sweep, symbol: str | None) -> list[Chart]:
    """Return the charts of a sweep: the best candidate's trades in one symbol, or else Sharpe by setting."""
    return _result_charts(sweep.best_result, symbol) if symbol else [sweeps.sharpe_chart(sweep)]


@_charts.register
def _forecast_charts(forecast: Forecast, symbol: str | None) -> list[Chart]:
    """Return the chart of a symbol's recent closes inside their forecast ranges. The default is the first symbol."""
    skill = skill_of(forecast)
    return [forecasts.bands_chart(skill, _chosen_symbol(symbol, skill.symbols), style_of("neural"))]


def _chosen_symbol(symbol: str | None, symbols: Sequence[str]) -> str:
    """Return the symbol that the user asked for, or else the first."""
    if symbol and symbol not in symbols:
        raise unknown_name_error("symbol", symbol, symbols)
    return symbol or symbols[0]


def _stacked(panels: Sequence[Chart]) -> Any:
    """Combine charts into one Plotly figure, from top to bottom, each with its own y axis over a shared x axis."""
    import plotly.graph_objects as go

    height = sum(chart.height for chart in panels) + GAP * (len(panels) - 1)
    layout = {"hovermode": "x unified", **panels[0].figure["layout"]}
    traces = []
    in_legend = set()
    top = height
    for number, chart in enumerate(panels, 1):
        axis = "" if number == 1 else str(number)
        place = {"domain": [(top - chart.height) / height, top / height], "title": {"text": charts.label(chart.title)}}
        layout[f"yaxis{axis}"] = place | chart.figure["layout"].get("yaxis", {})
        top -= chart.height + GAP
        for trace in chart.figure["data"]:
            traces.append(trace | {"yaxis": f"y{axis}", "showlegend": trace["name"] not in in_legend})
            in_legend.add(trace["name"])
    layout["xaxis"] = layout.get("xaxis", {}) | {"anchor": f"y{axis}"}
    layout |= {"height": height + 80, "margin": {"t": 40, "b": 40}, "template": "plotly_white"}
    return go.Figure(_resolve_colours({"data": traces, "layout": layout}))


def _resolve_colours(value: Any, key: str = "") -> Any:
    """Return a copy of a figure, or of a part of one under `key`, with CSS variables replaced by real colours.

    The report's charts name their colours by CSS variable, and a notebook does not have the style sheet.
    """
    if key == "colorscale":
        return [[at, light_colour(name)] for at, name in value]
    if key.endswith("color") and value.startswith("--"):
        return light_colour(value)
    if isinstance(value, dict):
        return {name: _resolve_colours(each, name) for name, each in value.items()}
    return [_resolve_colours(each) for each in value] if isinstance(value, list) else value
