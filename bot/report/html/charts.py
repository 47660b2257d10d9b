"""These functions build Plotly figures as plain dicts, which is far quicker than using Plotly's validated objects."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.report.html.blocks import Chart
from bot.report.html.downsampling import downsample, downsampling_note
from bot.report.html.palette import SeriesStyle, Styles

DAY = 86_400_000  # in milliseconds, Plotly's unit of time
YEARS = {"type": "category", "tickangle": 0}  # an axis of years, whose labels stay horizontal

Trace = dict[str, Any]
Curves = Mapping[str, "pd.Series[float]"]


def label(text: object) -> str:
    """Escape text for use in a Plotly label, where HTML tags and `%{...}` placeholders would be interpreted."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def points(values: Any) -> NDArray[Any]:
    """Return times, labels or numbers as an array that is ready to go into a Plotly trace.

    Labels are escaped. Numbers are rounded to seven significant digits, but never to less than cents, to keep the page
    small. A number that is not finite becomes NaN, which leaves a gap in the chart.
    """
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return array
    if array.dtype.kind not in "fiu":
        labels = {value: label(value) for value in set(array.tolist())}  # Escape each distinct text once.
        return np.array([labels[value] for value in array.tolist()], object)
    array = np.where(np.isfinite(array), array, np.nan)
    with np.errstate(divide="ignore"):
        scale = 10 ** np.clip(6 - np.floor(np.log10(np.abs(array))), 2, 20)
    return np.asarray(np.rint(array * scale) / scale)


def trace(name: str, x: Any, y: Any, **options: Any) -> Trace:
    """Return a Plotly trace of `y` against `x`, which the legend's button for `name` shows and hides."""
    return {"name": label(name), "legendgroup": label(name), "x": points(x), "y": points(y), **options}


def line(name: str, curve: "pd.Series[float]", style: SeriesStyle, **options: Any) -> Trace:
    """Return a Plotly trace that draws a series against its index. A short series also gets a marker at each point."""
    look = {
        "mode": "lines" if len(curve) > 12 else "lines+markers",
        "line": {"color": style.colour, "dash": style.dash, "width": 1.5},
    }
    return trace(name, curve.index, curve, **look | options)


def interval(name: str, x: Any, y: Any, style: SeriesStyle, marker: dict[str, Any], **options: Any) -> Trace:
    """Return a Plotly trace of an estimate in its range: a thick line through three points, the middle one marked."""
    marker = marker | {"size": [0, 11, 0], "opacity": 1}
    return trace(name, x, y, mode="lines+markers", line={"color": style.colour, "width": 3}, marker=marker, **options)


def candles(name: str, prices: pd.DataFrame) -> Trace:
    """Return a Plotly candlestick trace of `prices`, a table of open, high, low and close indexed by time."""
    return {
        "type": "candlestick",
        "name": label(name),
        "x": points(prices.index),
        **{field: points(prices[field]) for field in ("open", "high", "low", "close")},
        "increasing": {"line": {"color": "--grey", "width": 1}, "fillcolor": "--paper"},
        "decreasing": {"line": {"color": "--grey", "width": 1}, "fillcolor": "--grey"},
    }


def marks(name: str, fills: pd.DataFrame, style: SeriesStyle) -> list[Trace]:
    """Return two Plotly traces that mark fills on a price chart: purchases as ▲, and sales as ▽.

    `fills` has the columns shares, price and reason, and is indexed by time. The reason shows under the pointer.
    """
    times = fills.index.to_numpy()
    shares, price, reason = (fills[column].to_numpy() for column in ("shares", "price", "reason"))
    traces = []
    bought = {"symbol": "triangle-up", "color": style.colour}
    sold = {"symbol": "triangle-down", "color": "--paper", "line": {"color": style.colour, "width": 1.5}}
    for marker, word, chosen in ((bought, "Bought", shares > 0), (sold, "Sold", shares < 0)):
        hover = f"{word} on %{{x}} at %{{y}}:<br>%{{text}}"
        look = {"mode": "markers", "marker": marker | {"size": 9}, "text": points(reason[chosen])}
        traces.append(trace(name, times[chosen], price[chosen], hovertemplate=hover, **look))
    return traces


def bar(name: str, x: Any, y: Any, style: SeriesStyle, **options: Any) -> Trace:
    """Return a Plotly bar trace in a series' colour. The bars are hatched if the series' lines are dashed or dotted."""
    pattern = {"solid": "", "dash": "/", "dot": "."}[style.dash]
    return trace(name, x, y, type="bar", marker={"color": style.colour, "pattern": {"shape": pattern}}, **options)


def axis(form: str, **details: Any) -> dict[str, Any]:
    """Return the layout of a Plotly axis whose values are written in the d3 format `form`.

    The value under the pointer is written in full, and the ticks drop trailing zeros.
    """
    return {"hoverformat": form, "tickformat": f"{form[:-1]}~{form[-1]}", **details}


def log_axis(*curves: "pd.Series[float]") -> dict[str, Any]:
    """Return the layout of a logarithmic Plotly axis, with ticks that suit the range of `curves`.

    Over a few powers of ten the ticks are at 1, 2 and 5, where Plotly would mark every digit.
    """
    values = np.concatenate(curves)
    logs = np.log10(values[values > 0])
    decades = float(np.ptp(logs)) if len(logs) else 0.0
    ticks: dict[str, Any] = {"dtick": "D2"} if 1.1 < decades < 4 else {}
    if len(logs) and not decades:  # Plotly would give a flat line a range of two powers of ten.
        ticks["range"] = [logs[0] - 0.01, logs[0] + 0.01]
    return {"type": "log", "hoverformat": ",.2f", "tickformat": ",.6~r" if decades < 8 else ".0e", **ticks}


def price_axis(close: "pd.Series[float]") -> dict[str, Any]:
    """Return the layout of a logarithmic axis for a symbol's prices, with more decimals if they go below 10."""
    return log_axis(close) | {"hoverformat": ",.2f" if close.min() >= 10 else ",.5~r"}


def figure(traces: list[Trace], **layout: Any) -> dict[str, Any]:
    return {"data": traces, "layout": layout}


def lines(title: str, curves: Curves, styles: Styles, yaxis: dict[str, Any], note: str = "", **details: Any) -> Chart:
    """Return a line chart of named curves, downsampled if they are very long.

    `details` are further fields of `Chart`.
    """
    whole = pd.DataFrame(dict(curves))
    shown = downsample(whole)
    note += downsampling_note(len(shown), len(whole))
    traces = [line(name, shown[name], styles[name]) for name in reversed(list(curves))]  # The first is on top.
    times = shown.index
    days_only = isinstance(times, pd.DatetimeIndex) and times.is_normalized
    # Over less than a week of daily bars, Plotly would put ticks at noon.
    xaxis = {"dtick": DAY} if days_only and len(times) and (times[-1] - times[0]).days < 7 else {}
    legend = {name: styles[name] for name in curves}
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=yaxis), note, legend, **details)


def columns(title: str, table: pd.DataFrame, styles: Styles, yaxis: dict[str, Any], **details: Any) -> Chart:
    """Return a bar chart with a group of bars for each row of `table`, and a colour for each of its columns."""
    traces = [bar(name, table.index.astype(str), table[name], styles[name]) for name in table.columns]
    xaxis = YEARS if table.index.name == "year" else {"type": "category"}
    legend = {name: styles[name] for name in table.columns}
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=yaxis, bargap=0.25), legend=legend, **details)
