"""Plotly figures as plain dicts, which are far quicker to build than its validated objects."""

import html
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bot.report.html.blocks import Chart
from bot.report.html.downsampling import downsample
from bot.report.html.palette import SeriesStyle

DAY = 86_400_000  # in Plotly's milliseconds
YEARS = {"type": "category", "tickangle": 0}  # level labels, thinned to those that fit

Trace = dict[str, Any]
Curves = Mapping[str, "pd.Series[float]"]


def label(text: object) -> str:
    """Plotly reads tags and placeholders in its labels, so a user's text is escaped for both."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def points(values: Any) -> list[Any]:
    """Times, labels or numbers for JSON. What is not a finite number leaves a gap."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        unit: Any = "D" if (array == array.astype("datetime64[D]")).all() else "s"
        return list(np.datetime_as_string(array, unit).tolist())
    if array.dtype.kind in "fiu":
        return [float(f"{value:.7g}") if math.isfinite(value) else None for value in array.tolist()]
    return [label(value) for value in array.tolist()]


def trace(name: str, x: Any, y: Any, **options: Any) -> Trace:
    """The legend's button for `name` shows and hides it."""
    return {"name": label(name), "legendgroup": label(name), "x": points(x), "y": points(y), **options}


def line(name: str, curve: "pd.Series[float]", style: SeriesStyle, **options: Any) -> Trace:
    shown = curve.iloc[downsample(np.asarray(curve, np.float64))]
    look = {
        "mode": "lines" if len(shown) > 12 else "lines+markers",
        "line": {"color": style.colour, "dash": style.dash, "width": 1.5},
    }
    return trace(name, shown.index, shown, **look | options)


def bar(name: str, x: Any, y: Any, style: SeriesStyle, **options: Any) -> Trace:
    pattern = {"solid": "", "dash": "/", "dot": "."}[style.dash]
    return trace(name, x, y, type="bar", marker={"color": style.colour, "pattern": {"shape": pattern}}, **options)


def axis(form: str, **details: Any) -> dict[str, Any]:
    """`form` is a d3 format for the value under the pointer; ticks drop its trailing zeros."""
    return {"hoverformat": form, "tickformat": f"{form[:-1]}~{form[-1]}", **details}


def log_axis(curves: Curves) -> dict[str, Any]:
    """Ticks at 1, 2 and 5 over a wide range, where Plotly would mark every digit."""
    values = np.concatenate([curve.to_numpy() for curve in curves.values()])
    logs = np.log10(values[values > 0])
    decades = float(np.ptp(logs)) if len(logs) else 0.0
    ticks: dict[str, Any] = {"dtick": "D2"} if 0.7 < decades < 4 else {}
    if len(logs) and not decades:  # Plotly would give a flat line two decades
        ticks["range"] = [logs[0] - 0.01, logs[0] + 0.01]
    return {"type": "log", "hoverformat": ",.2f", "tickformat": ",.6~r" if decades < 8 else ".0e", **ticks}


def figure(traces: list[Trace], **layout: Any) -> dict[str, Any]:
    return {"data": traces, "layout": layout}


def lines(
    title: str, curves: Curves, styles: Mapping[str, SeriesStyle], yaxis: dict[str, Any], **details: Any
) -> Chart:
    traces = [line(name, curve, styles[name]) for name, curve in reversed(list(curves.items()))]  # the first on top
    times = next(iter(curves.values())).index
    days_only = isinstance(times, pd.DatetimeIndex) and times.is_normalized
    xaxis = {"dtick": DAY} if days_only and len(times) and (times[-1] - times[0]).days < 7 else {}  # no ticks at noon
    return Chart(
        title, figure(traces, xaxis=xaxis, yaxis=yaxis), legend={name: styles[name] for name in curves}, **details
    )


def columns(
    title: str, table: pd.DataFrame, styles: Mapping[str, SeriesStyle], yaxis: dict[str, Any], **details: Any
) -> Chart:
    """A group of bars for each row."""
    traces = [bar(name, table.index.astype(str), table[name], styles[name]) for name in table.columns]
    layout = figure(
        traces, xaxis=YEARS if table.index.name == "year" else {"type": "category"}, yaxis=yaxis, bargap=0.25
    )
    return Chart(title, layout, legend={name: styles[name] for name in table.columns}, **details)
