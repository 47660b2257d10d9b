"""These parts of a page show whether a signal predicts returns. The command line prints the same tables."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bot.report.formatting import number
from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Section, TableBlock, table_of
from bot.report.html.palette import series_styles
from bot.research.analysis import HORIZONS, Analysis
from bot.research.wording import counted

_NAMES = {held: counted(held, "bar") for held in HORIZONS}


def analysis_sections(analysis: Analysis) -> list[Section]:
    """Return the report's sections: the verdict with its figures, and then each table under its chart."""
    answer = "Unlikely to be luck" if analysis.has_edge else "It could be luck"
    headline = Headline(f"Does {analysis.signal.name} predict returns?", answer, [analysis.sentence])
    summary, quantiles, decay, years = analysis_tables(analysis)
    return [
        Section("Verdict", [headline, summary]),
        Section("Quantiles", [_chart(quantiles, ".2%"), quantiles]),
        Section("Decay", [_chart(decay, ".3f"), decay]),
        Section("Years", [_chart(years, ".3f"), years]),
    ]


def analysis_tables(analysis: Analysis) -> list[TableBlock]:
    """Return the tables of the main figures, the returns by quantile, the decay and the record by year."""
    quantiles, years = (each.rename(columns=_NAMES).reset_index() for each in (analysis.by_quantile, analysis.by_year))
    decay = pd.DataFrame(analysis.decay.items(), columns=["later bar", "rank correlation"])
    return [
        _summary_table(analysis),
        table_of(
            "Returns by quantile",
            quantiles,
            dict.fromkeys(_NAMES.values(), "+.3%"),
            note="Mean returns above those of all the symbols. Quantile 1 has the lowest scores.",
        ),
        table_of(
            "Decay", decay, {"rank correlation": "+.4f"}, note="Each is for the return of that one bar after the score."
        ),
        table_of(
            "Rank correlation by year",
            years.astype({"year": str}),
            dict.fromkeys(_NAMES.values(), "+.4f"),
            note="These are the mean rank correlations of each year.",
        ),
    ]


def _summary_table(analysis: Analysis) -> TableBlock:
    """Return the table of the rank correlation, the spread, the turnover and the break-even cost at each horizon."""
    intervals = {held: each or (None, None) for held, each in analysis.ic_intervals.items()}
    figures: dict[str, tuple[Mapping[Any, Any], str]] = {
        "Rank correlation": (analysis.ic, "+.4f"),
        "95% interval from": ({held: low for held, (low, _) in intervals.items()}, "+.4f"),
        "95% interval to": ({held: high for held, (_, high) in intervals.items()}, "+.4f"),
        "Top less bottom quantile": (analysis.spread, "+.3%"),
        "Turnover of the top": (analysis.turnover.loc["top"].to_dict(), ".1%"),
        "Turnover of the bottom": (analysis.turnover.loc["bottom"].to_dict(), ".1%"),
        "Break-even cost, bp": (analysis.break_even_bps, ".1f"),
    }
    rows = [[label, *(number(values[held], form) for held in HORIZONS)] for label, (values, form) in figures.items()]
    header = ["From the next open", *_NAMES.values()]
    table = pd.DataFrame([[label, *values.values()] for label, (values, _) in figures.items()], columns=header)
    return TableBlock("Main figures", header, rows, table)


def _chart(table: TableBlock, form: str) -> Chart:
    """Return a bar chart of a table, with a group of bars for each value in its first column."""
    values = table.values.set_index(table.values.columns[0])
    return charts.columns(table.title, values, series_styles(values.columns), charts.axis(form))
