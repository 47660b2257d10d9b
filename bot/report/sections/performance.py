"""These sections and charts show what the accounts earned, and at what risk."""

import calendar
import itertools
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import (
    SIGNIFICANCE,
    YARDSTICKS,
    Statistic,
    format_statistic,
    number,
    performance_statistics_for,
)
from bot.report.html import charts
from bot.report.html.blocks import Cell, Chart, Section, Selector, TableBlock
from bot.report.html.palette import Styles
from bot.research import breakdown
from bot.research.compare.comparison import Comparison
from bot.research.wording import rate_name

FULL_TINT = 0.1  # the monthly return that gets the deepest colour


def equity_chart(comparison: Comparison, styles: Styles) -> Chart:
    """Return a chart of every account's equity on a log scale, with notes on whatever could mislead.

    A benchmark that begins late is scaled to start from the equity that the comparison's subject had at that time.
    """
    curves = {
        name: breakdown.on_clock(result.bars, result.equity.where(result.equity > 0))
        for name, result in comparison.all_results.items()
    }
    note = "On a log scale: equal steps are equal percentages."
    if comparison.first_result.deposited:
        note += " Deposits and withdrawals are included."
    subject = curves[comparison.subject]
    if benchmark := comparison.benchmark:
        start = curves[benchmark].index[0]
        if start > subject.index[0] and subject[start] > 0:
            curves[benchmark] *= subject[start] / curves[benchmark][start]
            note += f" {benchmark} begins later, and is drawn from where {comparison.subject} then stood."
    if any(curve.hasnans for curve in curves.values()):
        note += " A line ends where its account is bankrupt."
    for (a, one), (b, other) in itertools.combinations(curves.items(), 2):
        if one.equals(other):
            note += f" {a} lies exactly on {b}."
    return charts.lines("Equity", curves, styles, charts.log_axis(*curves.values()), note=note, height=320)


def drawdown_chart(results: Mapping[str, Result], styles: Styles) -> Chart:
    """Return a chart of how far each account was below its highest peak so far."""
    curves = {name: breakdown.on_clock(result.bars, result.drawdown) for name, result in results.items()}
    return charts.lines("Drawdown", curves, styles, charts.axis(".2%"), note="The fall from the highest peak so far.")


def statistics_table(
    title: str,
    shown: Mapping[str, Statistic],
    figures: Mapping[str, Mapping[str, Any]],
    comparison: Comparison,
    styles: Styles,
    note: str = "",
) -> TableBlock:
    """Return a table with a row for each statistic in `shown`, and a column for each account in `figures`.

    `figures` holds the values by account, and then by statistic. The table's CSV has a row for each account instead.
    """
    header = [Cell(name, _yardstick_caption(name, comparison), styles[name]) for name in figures]
    rows: list[list[Cell | str]] = [
        [
            Cell(statistic.label, statistic.meaning),
            *(format_statistic(key, each.get(key)) for each in figures.values()),
        ]
        for key, statistic in shown.items()
    ]
    values = pd.DataFrame([{key: each.get(key) for key in shown} for each in figures.values()])
    values.insert(0, "strategy", list(figures))
    return TableBlock(title, ["", *header], rows, values, note)


def _yardstick_caption(name: str, comparison: Comparison) -> str:
    """Return the small print under an account's name in a table's header, which only yardsticks have."""
    if name not in comparison.yardsticks:
        return ""
    shorter = len(comparison.yardsticks[name].cents) < len(comparison.first_result.cents)
    return "on fewer dates" if shorter else "yardstick"


def statistics_section(comparison: Comparison, styles: Styles) -> Section:
    """Return the section with the tables of performance, and of the statistics that allow for luck."""
    trials_note = (
        f"Configurations tried on these prices: {number(comparison.trials, ',d')}. `sinnbot trials` lists them."
    )
    figures = comparison.statistics
    performance = performance_statistics_for(comparison.first_result.rules, *figures.values())
    return Section(
        "Statistics",
        [
            statistics_table("Performance", performance, figures, comparison, styles),
            statistics_table(
                "Luck and yardsticks", SIGNIFICANCE | YARDSTICKS, figures, comparison, styles, trials_note
            ),
        ],
    )


def returns_section(comparison: Comparison, styles: Styles) -> Section | None:
    """Return the section of drawdown, rolling Sharpe, and yearly and monthly returns, or None for a run of one bar."""
    results = comparison.all_results
    if len(comparison.first_result.cents) < 2:
        return None
    window = breakdown.rolling_window(comparison.first_result)
    rolling = {name: breakdown.rolling_sharpe(result, window) for name, result in results.items()}
    yearly = pd.DataFrame({name: breakdown.yearly_returns(result) for name, result in results.items()})
    rate = rate_name(comparison.first_result.rules.risk_free)
    window_note = f"Of the last {window:,} bars, over the risk-free rate ({rate}). A gap is a stretch with no risk."
    return Section(
        "Returns",
        [
            drawdown_chart(results, styles),
            charts.lines("Rolling Sharpe", rolling, styles, charts.axis(".2f"), note=window_note),
            charts.columns(
                "Yearly returns", yearly, styles, charts.axis(".2%"), note="The first and last year may be partial."
            ),
            Selector(
                "Strategy", {name: _monthly_table(name, result, yearly[name]) for name, result in results.items()}
            ),
        ],
    )


def _monthly_table(name: str, result: Result, yearly: "pd.Series[float]") -> TableBlock:
    """Return a table of an account's monthly returns, tinted by size, with each year's total from `yearly`."""
    values = breakdown.monthly_returns(result).set_axis(calendar.month_abbr[1:], axis=1).assign(total=yearly)

    def month_cell(value: float) -> Cell:
        """Return the cell for one month's return, tinted by its size, or an empty cell for NaN."""
        return Cell("") if math.isnan(value) else Cell(number(value, ",.1%"), heat=max(-1, min(value / FULL_TINT, 1)))

    rows: list[list[Cell | str]] = [
        [str(year), *map(month_cell, months), number(total, ",.1%")]
        for year, (*months, total) in zip(values.index, values.to_numpy().tolist(), strict=True)
    ]
    return TableBlock(
        f"Monthly returns of {name}",
        [*calendar.month_abbr, "Year"],
        rows,
        values.reset_index(),
    )
