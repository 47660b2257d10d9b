"""Plotly figures as plain dicts of arrays, which are far quicker to build than its validated objects."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.report.html.blocks import Chart
from bot.report.html.downsampling import downsample, note_on_thinning
from bot.report.html.palette import SeriesStyle, Styles

DAY = 86_400_000  # in Plotly's milliseconds
YEARS = {"type": "category", "tickangle": 0}  # level labels, thinned to those that fit

Trace = dict[str, Any]
Curves = Mapping[str, "pd.Series[float]"]


def label(text: object) -> str:
    """Plotly reads tags and placeholders in its labels, so a user's text is escaped for both."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def points(values: Any) -> NDArray[Any]:
    """Times, labels or numbers. A number keeps seven digits and its cents; one that is not finite leaves a gap."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return array
    if array.dtype.kind not in "fiu":
        labels = {value: label(value) for value in set(array.tolist())}  # reasons repeat
        return np.array([labels[value] for value in array.tolist()], object)
    array = np.where(np.isfinite(array), array, np.nan)
    with np.errstate(divide="ignore"):
        scale = 10 ** np.clip(6 - np.floor(np.log10(np.abs(array))), 2, 20)
    return np.asarray(np.rint(array * scale) / scale)


def trace(name: str, x: Any, y: Any, **options: Any) -> Trace:
    """The legend's button for `name` shows and hides it."""
    return {"name": label(name), "legendgroup": label(name), "x": points(x), "y": points(y), **options}


def line(name: str, curve: "pd.Series[float]", style: SeriesStyle, **options: Any) -> Trace:
    look = {
        "mode": "lines" if len(curve) > 12 else "lines+markers",
        "line": {"color": style.colour, "dash": style.dash, "width": 1.5},
    }
    return trace(name, curve.index, curve, **look | options)


def interval(name: str, x: Any, y: Any, style: SeriesStyle, marker: dict[str, Any], **options: Any) -> Trace:
    """Draw a thick line through three points, with a marker on the middle one."""
    marker = marker | {"size": [0, 11, 0], "opacity": 1}
    return trace(name, x, y, mode="lines+markers", line={"color": style.colour, "width": 3}, marker=marker, **options)


def candles(name: str, prices: pd.DataFrame) -> Trace:
    """`prices` has open, high, low and close, by time."""
    return {
        "type": "candlestick",
        "name": label(name),
        "x": points(prices.index),
        **{field: points(prices[field]) for field in ("open", "high", "low", "close")},
        "increasing": {"line": {"color": "--grey", "width": 1}, "fillcolor": "--paper"},
        "decreasing": {"line": {"color": "--grey", "width": 1}, "fillcolor": "--grey"},
    }


def marks(name: str, fills: pd.DataFrame, style: SeriesStyle) -> list[Trace]:
    """Purchases and sales. `fills` has shares, price and reason, by time."""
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
    pattern = {"solid": "", "dash": "/", "dot": "."}[style.dash]
    return trace(name, x, y, type="bar", marker={"color": style.colour, "pattern": {"shape": pattern}}, **options)


def axis(form: str, **details: Any) -> dict[str, Any]:
    """`form` is a d3 format for the value under the pointer; ticks drop its trailing zeros."""
    return {"hoverformat": form, "tickformat": f"{form[:-1]}~{form[-1]}", **details}


def log_axis(*curves: "pd.Series[float]") -> dict[str, Any]:
    """Ticks at 1, 2 and 5 over a wide range, where Plotly would mark every digit."""
    values = np.concatenate(curves)
    logs = np.log10(values[values > 0])
    decades = float(np.ptp(logs)) if len(logs) else 0.0
    ticks: dict[str, Any] = {"dtick": "D2"} if 1.1 < decades < 4 else {}
    if len(logs) and not decades:  # Plotly would give a flat line two decades
        ticks["range"] = [logs[0] - 0.01, logs[0] + 0.01]
    return {"type": "log", "hoverformat": ",.2f", "tickformat": ",.6~r" if decades < 8 else ".0e", **ticks}


def price_axis(close: "pd.Series[float]") -> dict[str, Any]:
    return log_axis(close) | {"hoverformat": ",.2f" if close.min() >= 10 else ",.5~r"}


def figure(traces: list[Trace], **layout: Any) -> dict[str, Any]:
    return {"data": traces, "layout": layout}


def lines(title: str, curves: Curves, styles: Styles, yaxis: dict[str, Any], note: str = "", **details: Any) -> Chart:
    whole = pd.DataFrame(dict(curves))
    shown = downsample(whole)
    note += note_on_thinning(len(shown), len(whole))
    traces = [line(name, shown[name], styles[name]) for name in reversed(list(curves))]  # the first on top
    times = shown.index
    days_only = isinstance(times, pd.DatetimeIndex) and times.is_normalized
    xaxis = {"dtick": DAY} if days_only and len(times) and (times[-1] - times[0]).days < 7 else {}  # no ticks at noon
    legend = {name: styles[name] for name in curves}
    return Chart(title, figure(traces, xaxis=xaxis, yaxis=yaxis), note, legend, **details)


def columns(title: str, table: pd.DataFrame, styles: Styles, yaxis: dict[str, Any], **details: Any) -> Chart:
    """A group of bars for each row."""
    traces = [bar(name, table.index.astype(str), table[name], styles[name]) for name in table.columns]
    layout = figure(
        traces, xaxis=YEARS if table.index.name == "year" else {"type": "category"}, yaxis=yaxis, bargap=0.25
    )
    return Chart(title, layout, legend={name: styles[name] for name in table.columns}, **details)
