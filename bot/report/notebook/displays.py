"""A few lines and a small table for each kind of result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from bot.engine.result import Result
from bot.report.formatting import PERFORMANCE, PRICE, format_statistic, settings
from bot.report.html.blocks import TableBlock, table_of
from bot.report.html.document import render
from bot.report.sections import forecasts, sweeps
from bot.report.sections.provenance import subtitle
from bot.research.backtest import Backtest
from bot.research.compare.comparison import Comparison
from bot.research.compare.headline import worst_fall
from bot.research.forecast.skill import Skill
from bot.research.sweep.result import Sweep
from bot.research.wording import counted
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.forecasting.forecaster import Forecast

MOST_ROWS = 10
MOST_NOTES = 4
FIGURES = ("final_equity", "total_return", "cagr", "sharpe", "max_drawdown", "closed_trades")


@singledispatch
def display(result: Any) -> str:
    """As HTML."""
    raise TypeError(f"A {type(result).__name__} has no display.")


@display.register
def _bars(bars: Bars) -> str:
    rows = []
    for symbol, close in zip(bars.symbols[:MOST_ROWS], bars.traded.close.T, strict=False):
        own = np.flatnonzero(~np.isnan(close))
        ends = (bars.label(own[0]), bars.label(own[-1]), close[own[-1]]) if len(own) else (None, None, np.nan)
        rows.append((symbol, len(own), *ends))
    listed = pd.DataFrame(rows, columns=["symbol", "bars", "first", "last", "last close"])
    table = table_of("", listed, {"bars": ",d", "last close": PRICE})
    title = f"{counted(len(bars), 'bar')} of {counted(len(bars.symbols), 'symbol')}"
    return _html(title, subtitle(bars, 0), [], table, bars.warnings, len(bars.symbols))


@display.register
def _result(result: Result) -> str:
    name = result.strategy.name
    lines = [result.liquidity_note]
    notes = [*result.bars.warnings, *result.notes]
    if isinstance(result, Backtest):
        lines.append(result.benchmark.sentence if result.benchmark else None)
        notes = [*result.caveats, *notes]
    return _html(
        f"{name} {settings(result.strategy.parameters)}",
        subtitle(result.bars, result.first, result.rules),
        [*filter(None, lines), worst_fall(name, result)],
        _summaries({name: result}),
        notes,
    )


@display.register
def _comparison(comparison: Comparison) -> str:
    first = comparison.first_result
    return _html(
        comparison.headline,
        subtitle(first.bars, first.first, first.rules),
        [*comparison.liquidity_notes, *comparison.answer],
        _summaries(comparison.all_results),
        [*comparison.notes, *first.bars.warnings],
    )


@display.register
def _sweep(sweep: Sweep) -> str:
    job = sweep.job
    return _html(
        sweep.headline,
        f"{sweeps.title_of(sweep)} · {subtitle(job.bars, job.first or 0)}",
        [*sweeps.warnings_of(sweep), *sweep.answer],
        sweeps.ranking(sweep, MOST_ROWS),
        [*sweep.comparison.notes, *job.bars.warnings],
        len(sweep.scores),
    )


@display.register
def _forecast(forecast: Forecast) -> str:
    skill = skill_of(forecast)
    table = forecasts.latest_table(skill)
    lines, bars = [skill.sentence, *skill.caveats], skill.bars
    return _html("Forecasts", subtitle(bars, skill.first), lines, table, bars.warnings, len(table.rows))


def skill_of(forecast: Forecast) -> Skill:
    if forecast.bars is None:
        raise InputError("This forecast does not know its bars, so it cannot be shown.")
    return Skill.of_forecast(forecast.bars, forecast)


def _summaries(results: Mapping[str, Result]) -> TableBlock:
    header = ["", *(PERFORMANCE[key].label for key in FIGURES)]
    rows = [
        [name, *(format_statistic(key, getattr(result.summary, key)) for key in FIGURES)]
        for name, result in results.items()
    ]
    return TableBlock("", header, rows, pd.DataFrame())


def _html(
    title: str, subtitle: str, lines: Sequence[str], table: TableBlock, notes: Sequence[str], count: int = 0
) -> str:
    """`count` is how many rows the table would have in full."""
    shown = list(notes[:MOST_NOTES])
    if len(notes) > MOST_NOTES:
        shown.append(f"Notes left out: {len(notes) - MOST_NOTES:,}. See `notes` and the bars' `warnings`.")
    if count > MOST_ROWS:
        table = replace(table, rows=table.rows[:MOST_ROWS])
        shown.insert(0, f"The first {MOST_ROWS} of {count:,} rows.")
    return render("display.html", title=title, subtitle=subtitle, lines=lines, table=table, notes=shown)
