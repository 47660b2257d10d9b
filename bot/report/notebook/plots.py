"""The report's charts as Plotly figures, one above another on the same time axis."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import pandas as pd

from bot.engine.result import Result
from bot.report.html import charts
from bot.report.html.blocks import Chart
from bot.report.html.palette import light_colour, series_styles
from bot.report.notebook.displays import skill_of
from bot.report.pages import beside_yardsticks
from bot.report.sections import forecasts, performance, sweeps
from bot.report.sections.symbols import symbol_charts
from bot.research import breakdown
from bot.research.compare.comparison import Comparison
from bot.research.sweep.result import Sweep
from data.bars import Bars
from sinnbot_runtime.errors import unknown
from strategies.forecasting.forecaster import Forecast

MOST_LINES = 12
GAP = 40  # pixels between charts


def plot(result: Any, symbol: str | None) -> Any:
    return _stacked([chart for chart in _charts(result, symbol) if chart.figure["data"]])


@singledispatch
def _charts(result: Any, symbol: str | None) -> list[Chart]:
    raise TypeError(f"A {type(result).__name__} has no plot.")


@_charts.register
def _bars(bars: Bars, symbol: str | None) -> list[Chart]:
    if symbol or len(bars.symbols) == 1:
        return symbol_charts(bars, _known(symbol or bars.symbols[0], bars.symbols), {})
    closes = pd.DataFrame(bars.close[:, :MOST_LINES], bars.times, list(bars.symbols[:MOST_LINES]))
    growth = breakdown.on_clock(bars, closes / closes.bfill().iloc[0])
    curves = {symbol: growth[symbol] for symbol in bars.symbols[:MOST_LINES]}
    some = f" in the first {MOST_LINES} of {len(bars.symbols):,} symbols" if len(bars.symbols) > MOST_LINES else ""
    return [charts.lines(f"Growth of 1{some}", curves, series_styles(curves), charts.log_axis(curves), height=400)]


@_charts.register
def _result(result: Result, symbol: str | None) -> list[Chart]:
    results, symbols = {result.strategy.name: result}, result.bars.symbols
    if symbol:
        return symbol_charts(result.bars, _known(symbol, symbols), results)
    accounts = _comparison(beside_yardsticks(result), None)
    return [*symbol_charts(result.bars, symbols[0], results), *accounts] if len(symbols) == 1 else accounts


@_charts.register
def _comparison(comparison: Comparison, symbol: str | None) -> list[Chart]:
    bars, styles = comparison.first_result.bars, series_styles(comparison.all_results)
    if symbol:
        return symbol_charts(bars, _known(symbol, bars.symbols), comparison.results)
    return [performance.equity_chart(comparison, styles), performance.drawdown_chart(comparison.all_results, styles)]


@_charts.register
def _sweep(sweep: Sweep, symbol: str | None) -> list[Chart]:
    if symbol:
        return _result(sweep.best_result, symbol)
    name = sweep.job.strategy.name
    return [sweeps.landscape(sweep, series_styles([name])[name])]


@_charts.register
def _forecast(forecast: Forecast, symbol: str | None) -> list[Chart]:
    skill = skill_of(forecast)
    chosen = _known(symbol or skill.symbols[0], skill.symbols)
    return [forecasts.bands_chart(skill, chosen, series_styles(["neural"])["neural"])]


def _known(symbol: str, symbols: Sequence[str]) -> str:
    if symbol not in symbols:
        raise unknown("symbol", symbol, symbols)
    return symbol


def _stacked(some: Sequence[Chart]) -> Any:
    import plotly.graph_objects as go

    height = sum(chart.height for chart in some) + GAP * (len(some) - 1)
    layout = {"hovermode": "x unified", **some[0].figure["layout"]}
    traces, listed, top = [], set(), height
    for number, chart in enumerate(some, 1):
        axis = "" if number == 1 else str(number)
        place = {"domain": [(top - chart.height) / height, top / height], "title": {"text": charts.label(chart.title)}}
        layout[f"yaxis{axis}"] = place | chart.figure["layout"].get("yaxis", {})
        top -= chart.height + GAP
        for trace in chart.figure["data"]:
            traces.append(trace | {"yaxis": f"y{axis}", "showlegend": trace["name"] not in listed})
            listed.add(trace["name"])
    layout["xaxis"] = layout.get("xaxis", {}) | {"anchor": f"y{axis}"}
    layout |= {"height": height + 80, "margin": {"t": 40, "b": 40}, "template": "plotly_white"}
    return go.Figure(_coloured({"data": traces, "layout": layout}))


def _coloured(value: Any, key: str = "") -> Any:
    """Charts name their colours by CSS variable, and a notebook does not have the style sheet."""
    if key == "colorscale":
        return [[at, light_colour(name)] for at, name in value]
    if key.endswith("color") and value.startswith("--"):
        return light_colour(value)
    if isinstance(value, dict):
        return {name: _coloured(each, name) for name, each in value.items()}
    return [_coloured(each) for each in value] if isinstance(value, list) else value
