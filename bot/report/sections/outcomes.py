"""These parts of a page show the range of outcomes that a Monte Carlo simulation gives."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Section, TableBlock, table_of
from bot.report.html.palette import GREY, SeriesStyle, style_of
from bot.research.monte_carlo import PATHS, SELECTION_WARNING, MonteCarlo


def outcomes_section(outcomes: MonteCarlo, drawdowns: Mapping[float, float]) -> Section:
    """Return the section of a simulation's answer, fan chart and tables. `drawdowns` has the chance of each depth."""
    name = outcomes.result.strategy.name
    final = outcomes.final_equity
    headline = Headline(
        f"What might {name} do next?",
        f"Likely between {final[5]:,.0f} and {final[95]:,.0f}" if final[95] else "Likely to end with nothing",
        [outcomes.sentence, SELECTION_WARNING],
        note=f"From {PATHS:,} paths, each of random blocks of the backtest's returns, with doubt about their mean.",
    )
    fan = outcomes.fan
    # A logarithmic axis cannot show an account that has run out.
    axis = charts.axis(",.0f") if outcomes.chance_of_running_out else charts.log_axis(fan[5], fan[95])
    chart = fan_chart("Equity", fan, style_of(name), axis)
    return Section("Range of outcomes", [headline, chart, *outcome_tables(outcomes, drawdowns)])


def outcome_tables(outcomes: MonteCarlo, drawdowns: Mapping[float, float]) -> list[TableBlock]:
    """Return the tables of final equity by percentile, and of the chance of each depth in `drawdowns`."""
    final = pd.DataFrame(outcomes.final_equity.items(), columns=["percentile", "final equity"])
    falls = pd.DataFrame(drawdowns.items(), columns=["drawdown of at least", "chance"])
    forms = {"final equity": ",.0f", "drawdown of at least": ".1%", "chance": ".1%"}
    return [table_of("Final equity", final, forms), table_of("Drawdowns", falls, forms)]


def fan_chart(
    title: str, fan: pd.DataFrame, style: SeriesStyle, yaxis: dict[str, Any], note: str = "", **lines: SeriesStyle
) -> Chart:
    """Return a chart of a median inside two shaded bands, given a `fan` with a column for each percentile.

    `lines` gives the style of each further column of the fan that is to be drawn, by its name.
    """
    curves = {name: fan[name] for name in lines} | {"median": fan[50]}
    note = f"At each date the dark band holds half of the simulated paths, and the light band nine in ten. {note}"
    chart = charts.lines(title, curves, {"median": GREY._replace(dash="dash"), **lines}, yaxis, note, height=340)
    edge = {"mode": "lines", "line": {"width": 0}, "fillcolor": f"{style.colour}/0.16"}
    chart.figure["data"][:0] = [
        charts.line(f"{percentile}th percentile", fan[percentile], style, fill=fill, **edge)
        for percentile, fill in ((5, "none"), (95, "tonexty"), (25, "none"), (75, "tonexty"))
    ]
    return chart
