"""What the accounts earned, and at what risk."""

import calendar
import itertools
import math
from collections.abc import Mapping

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import FIGURES, LUCK, YARDSTICKS, Figure, number, written
from bot.report.html import charts
from bot.report.html.blocks import Cell, Chart, Choice, Section, Table
from bot.report.html.palette import Ink
from bot.research import breakdown
from bot.research.compare.comparison import Comparison

FULL_TINT = 0.1  # the monthly return that gets the deepest colour


def equity_chart(results: Mapping[str, Result], inks: Mapping[str, Ink]) -> Chart:
    curves = {name: result.equity.where(result.equity > 0) for name, result in results.items()}
    note = "On a log scale: equal steps are equal percentages."
    if any(curve.hasnans for curve in curves.values()):
        note += " A line ends where its account is bankrupt."
    for (a, one), (b, other) in itertools.combinations(curves.items(), 2):
        note += f" {a} lies exactly on {b}." * one.equals(other)
    return charts.lines("Equity", curves, inks, charts.log_axis(curves), note=note, height=320)


def statistics_section(comparison: Comparison, inks: Mapping[str, Ink]) -> Section:
    def table(title: str, figures: Mapping[str, Figure], note: str = "") -> Table:
        columns = comparison.statistics
        header = [Cell(name, "yardstick" * (name in comparison.yardsticks), inks[name]) for name in columns]
        rows = [
            [Cell(figure.label, figure.meaning), *(Cell(written(key, each.get(key))) for each in columns.values())]
            for key, figure in figures.items()
        ]
        values = pd.DataFrame([{key: each.get(key) for key in figures} for each in columns.values()])
        values.insert(0, "strategy", list(columns))
        return Table(title, [Cell(""), *header], rows, values, note)

    tried = f"Configurations tried on these prices: {number(comparison.trials, ',d')}. `sinnbot trials` lists them."
    return Section(
        "Statistics", [table("Performance", FIGURES), table("Luck and yardsticks", LUCK | YARDSTICKS, tried)]
    )


def returns_section(comparison: Comparison, inks: Mapping[str, Ink]) -> Section | None:
    results = comparison.everything
    if len(comparison.lead.cents) < 2:
        return None
    drawdowns = {name: result.drawdown for name, result in results.items()}
    rolling = {name: breakdown.rolling_sharpe(result) for name, result in results.items()}
    yearly = pd.DataFrame({name: breakdown.yearly_returns(result) for name, result in results.items()})
    window = f"Over the last {breakdown.rolling_window(comparison.lead):,} bars. A gap is a stretch with no moves."
    return Section(
        "Returns",
        [
            charts.lines(
                "Drawdown", drawdowns, inks, charts.axis(".2%"), note="The fall from the highest peak so far."
            ),
            charts.lines("Rolling Sharpe", rolling, inks, charts.axis(".2f"), note=window),
            charts.columns(
                "Yearly returns", yearly, inks, charts.axis(".2%"), note="The first and last year may be partial."
            ),
            Choice("Strategy", {name: _monthly(name, result, yearly[name]) for name, result in results.items()}),
        ],
    )


def _monthly(name: str, result: Result, yearly: "pd.Series[float]") -> Table:
    values = breakdown.monthly_returns(result).set_axis(list(calendar.month_abbr)[1:], axis=1).assign(total=yearly)

    def month(value: float) -> Cell:
        return Cell("") if math.isnan(value) else Cell(number(value, ",.1%"), heat=max(-1, min(value / FULL_TINT, 1)))

    rows = [
        [Cell(str(year)), *map(month, months), Cell(number(total, ",.1%"))]
        for year, (*months, total) in zip(values.index, values.to_numpy().tolist(), strict=True)
    ]
    return Table(
        f"Monthly returns of {name}",
        [Cell(""), *map(Cell, calendar.month_abbr[1:]), Cell("Year")],
        rows,
        values.reset_index(),
    )
