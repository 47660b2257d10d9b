"""Under a notebook's cell, each kind of result is shown as a few sentences and a small table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import PRICE, format_statistic, labelled, settings
from bot.report.html.blocks import TableBlock, table_of
from bot.report.html.document import render
from bot.report.sections import forecasts, sweeps
from bot.report.sections.provenance import subtitle
from bot.research.backtest import Backtest
from bot.research.compare.comparison import Comparison
from bot.research.compare.headline import worst_fall
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from bot.research.wording import counted, rate_name
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.forecasting.forecaster import Forecast

MOST_ROWS = 10
MOST_NOTES = 4
FIGURES = ("final_equity", "total_return", "cagr", "sharpe", "max_drawdown", "closed_trades")


@singledispatch
def display(result: Any) -> str:
    """Return the HTML that a notebook shows for a result. Each kind of result registers its own function."""
    raise TypeError(f"A {type(result).__name__} has no display.")


@display.register
def _display_bars(bars: Bars) -> str:
    """Return a notebook's HTML for prices: each symbol's number of bars, first and last bar, and last close."""
    rows = []
    for symbol, close in zip(bars.symbols[:MOST_ROWS], bars.traded.close.T, strict=False):
        priced = np.flatnonzero(~np.isnan(close))
        ends = (
            (bars.label(priced[0]), bars.label(priced[-1]), close[priced[-1]]) if len(priced) else (None, None, np.nan)
        )
        rows.append((symbol, len(priced), *ends))
    listed = pd.DataFrame(rows, columns=["symbol", "bars", "first", "last", "last close"])
    table = table_of("", listed, {"bars": ",d", "last close": PRICE})
    title = f"{counted(len(bars), 'bar')} of {counted(len(bars.symbols), 'symbol')}"
    return _render_display(title, subtitle(bars, 0), [], table, bars.warnings, len(bars.symbols))


@display.register
def _display_result(result: Result) -> str:
    """Return a notebook's HTML for a backtest: its main statistics, its worst fall and its warnings."""
    name = result.strategy.name
    lines = [result.liquidity_note]
    notes = [*result.bars.warnings, *result.notes]
    if isinstance(result, Backtest):
        lines.append(result.benchmark.sentence if result.benchmark else None)
        notes = [*result.caveats, *notes]
    return _render_display(
        f"{name} {settings(result.strategy.parameters)}",
        subtitle(result.bars, result.first, result.rules),
        [*filter(None, lines), worst_fall(name, result)],
        _summary_table({name: result}),
        notes,
    )


@display.register
def _display_comparison(comparison: Comparison) -> str:
    """Return a notebook's HTML for a comparison: the verdict, and the main statistics of each account."""
    first = comparison.first_result
    return _render_display(
        comparison.headline,
        subtitle(first.bars, first.first, first.rules),
        [*comparison.liquidity_notes, *comparison.answer],
        _summary_table(comparison.all_results),
        [*comparison.notes, *first.bars.warnings],
    )


@display.register
def _display_sweep(sweep: Sweep) -> str:
    """Return a notebook's HTML for a sweep: the verdict, and the best candidates."""
    job = sweep.job
    return _render_display(
        sweep.headline,
        f"{sweeps.title_of(sweep)} · {subtitle(job.bars, job.first or 0)}",
        [*sweeps.warnings_of(sweep), *sweep.answer],
        sweeps.ranking(sweep, MOST_ROWS),
        [*sweep.comparison.notes, *job.bars.warnings],
        len(sweep.scores),
    )


@display.register
def _display_forecast(forecast: Forecast) -> str:
    """Return a notebook's HTML for a forecast: how accurate it has been, and each symbol's latest forecast."""
    skill = skill_of(forecast)
    table = forecasts.latest_table(skill)
    lines = [skill.sentence, *skill.caveats]
    bars = skill.bars
    return _render_display("Forecasts", subtitle(bars, skill.first), lines, table, bars.warnings, len(table.rows))


def skill_of(forecast: Forecast) -> Skill:
    """Score a forecast against the bars that it was made from. Raise InputError if it does not have them."""
    if forecast.bars is None:
        raise InputError("This forecast does not know its bars, so it cannot be shown.")
    return Skill.of_forecast(forecast.bars, forecast)


def _summary_table(results: Mapping[str, Result]) -> TableBlock:
    """Return a table of the main statistics, with a row for each named result."""
    rate = rate_name(next(iter(results.values())).rules.risk_free)
    header = ["", *(each.label for each in labelled(FIGURES, rate).values())]
    rows = [
        [name, *(format_statistic(key, getattr(result.summary, key)) for key in FIGURES)]
        for name, result in results.items()
    ]
    return TableBlock("", header, rows, pd.DataFrame())


def _render_display(
    title: str, subtitle: str, lines: Sequence[str], table: TableBlock, notes: Sequence[str], total_rows: int = 0
) -> str:
    """Render a notebook's display: a title, a list of `lines`, a table, and `notes` in small print.

    Long tables and lists of notes are cut short, with a note that says so. `total_rows` is the table's full length.
    """
    shown = list(notes[:MOST_NOTES])
    if len(notes) > MOST_NOTES:
        shown.append(f"Notes left out: {len(notes) - MOST_NOTES:,}. See `notes` and the bars' `warnings`.")
    if total_rows > MOST_ROWS:
        table = replace(table, rows=table.rows[:MOST_ROWS])
        shown.insert(0, f"The first {MOST_ROWS} of {total_rows:,} rows.")
    return render("display.html", title=title, subtitle=subtitle, lines=lines, table=table, notes=shown)
