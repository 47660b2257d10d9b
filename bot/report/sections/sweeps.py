"""These sections show what a sweep's best candidate is worth, and how the other candidates lie around it."""

from typing import Any

import pandas as pd

from bot.report.formatting import format_statistic, labelled, number, settings
from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Notes, Section, TableBlock, Tiles, table_of
from bot.report.html.palette import Styles, style_of
from bot.report.sections.performance import drawdown_chart, equity_chart, statistics_table
from bot.report.sections.verdicts import outcome_tiles, sharpe_note
from bot.research import breakdown
from bot.research.significance.deflated_sharpe import significance_of
from bot.research.sweep.result import Sweep
from bot.research.wording import counted, rate_name

MOST_ROWS = 10_000  # how many candidates the ranking lists
MAIN_STATISTICS = ("sharpe", "cagr", "total_return", "max_drawdown", "closed_trades")


def verdict_section(sweep: Sweep, styles: Styles) -> Section:
    """Return the top section of a sweep's report, which says whether choosing the best setting paid."""
    comparison = sweep.comparison
    walk = sweep.walk_forward
    tiles = {}
    if walk:
        tiles["Walk-forward Sharpe"] = format_statistic("sharpe", walk["sharpe"])
        tiles[f"Sharpe of {comparison.passive}, same dates"] = format_statistic("sharpe", walk["yardstick"]["sharpe"])
    tiles["Best Sharpe, in hindsight"] = format_statistic("sharpe", sweep.best_result.summary.sharpe)
    tiles["Probability of overfitting"] = number(sweep.overfitting, ".0%")
    return Section(
        "Verdict",
        [
            Notes(warnings_of(sweep), urgent=True),
            Headline(
                "Did choosing the best setting pay?",
                sweep.headline,
                sweep.answer,
                outcome_tiles(comparison),
                sharpe_note(sweep.risk_free_name),
            ),
            Tiles(tiles),
            equity_chart(comparison, styles),
        ],
    )


def title_of(sweep: Sweep) -> str:
    """Return a sweep's title, such as "40 settings of crossover"."""
    return f"{counted(len(sweep.scores), 'setting')} of {sweep.job.strategy.name}"


def warnings_of(sweep: Sweep) -> list[str]:
    """Return the warnings that go above a sweep's verdict: that it was interrupted, and any about liquidity."""
    if not sweep.interrupted:
        return sweep.liquidity_notes
    return [f"Interrupted: {len(sweep.scores):,} of {sweep.planned:,} candidates finished.", *sweep.liquidity_notes]


def candidates_section(sweep: Sweep) -> Section:
    """Return the section that shows all of a sweep's candidates, as a chart by setting and as a ranking."""
    best = sweep.best_result
    lead = f"The best in hindsight is {settings(sweep.best)}. {significance_of(best).sentence(best)}"
    return Section("Candidates", [sharpe_chart(sweep), ranking(sweep, MOST_ROWS)], lead)


def ranking(sweep: Sweep, most: int) -> TableBlock:
    """Return a table of the best `most` candidates of a sweep: the settings that vary, and the main statistics."""
    top = sweep.table.head(most)
    varied = list(top.columns[: len(sweep.job.axes)])
    rows = [
        [*(str(row[name]) for name in varied), *(format_statistic(name, row[name]) for name in MAIN_STATISTICS)]
        for row in top.to_dict("records")
    ]
    header = [*varied, *(each.label for each in labelled(MAIN_STATISTICS, sweep.risk_free_name).values())]
    note = ""
    if len(sweep.table) > most:
        note = f"The best {most:,} of {len(sweep.table):,}; --csv FILE writes all."
    return TableBlock("Ranking", header, rows, top, note, left_columns=len(varied), long=True)


def sharpe_chart(sweep: Sweep) -> Chart:
    """Return a chart of a sweep's Sharpe ratios, with the best candidate marked.

    The chart has bars if one setting varies, and otherwise is a heat map over the two settings with most values.
    """
    sharpes, best_cell = breakdown.sharpe_by_setting(sweep)
    style = style_of(sweep.job.strategy.name)
    y_title, x_title = (charts.label(each.name or "") for each in sharpes.axes)
    note = f"Sharpe ratios over {sweep.risk_free_name}. A broad rise is more believable than a lone peak."
    if sharpes.size < len(sweep.table):
        note += " Each point is the best of the candidates that fall on it."
    x = sharpes.columns.astype(str)
    xaxis = {"type": "category", "title": {"text": x_title}}
    if len(sharpes) == 1:
        hover = f"{x_title}=%{{x}}<br>Sharpe %{{y:.2f}}<extra></extra>"
        trace = charts.bar("Sharpe", x, sharpes.iloc[0], style, hovertemplate=hover)
        yaxis = charts.axis(".2f")
    else:
        trace = charts.trace(
            "Sharpe",
            x,
            sharpes.index.astype(str),
            type="heatmap",
            z=charts.points(sharpes),
            hovertemplate=f"{x_title}=%{{x}}<br>{y_title}=%{{y}}<br>Sharpe %{{z:.2f}}<extra></extra>",
            hoverongaps=False,
            colorscale=[[0, "--panel"], [1, style.colour]],
            colorbar={"thickness": 10, "outlinewidth": 0, "title": {"text": "Sharpe"}},
        )
        yaxis = {"type": "category", "title": {"text": y_title}, "showgrid": False}
    figure = charts.figure([trace], xaxis=xaxis, yaxis=yaxis, hovermode="closest")
    if best_cell:
        row, column = best_cell
        figure["layout"]["annotations"] = [
            _best_marker(column, row if len(sharpes) > 1 else float(sharpes.to_numpy()[best_cell]))
        ]
        note = f"★ marks the best: {settings(sweep.best)}. {note}"
    return Chart("Sharpe ratio by setting", figure, note, height=300 if len(sharpes) == 1 else 400)


def _best_marker(x: float, y: float) -> dict[str, Any]:
    """Return the Plotly annotation that marks the best candidate at a point of a sweep's chart."""
    look = {"bgcolor": "--paper", "bordercolor": "--text", "font": {"color": "--text", "size": 13}}
    return {"x": x, "y": y, "text": "<b>★ best</b>", "showarrow": False, **look}


def walk_forward_section(sweep: Sweep, styles: Styles) -> Section | None:
    """Return the section on a sweep's walk-forward test and the settings that it picked, or None if it has none."""
    if not (walk := sweep.walk_forward):
        return None
    picks = pd.DataFrame([{"from": pick["from"], "settings": settings(pick["settings"])} for pick in walk["picks"]])
    lead = (
        "Each stretch is traded with the candidate that was best on all the history before it, "
        "in one account that pays for every change of setting."
    )
    results = sweep.comparison.all_results
    figures = {name: result.summary._asdict() for name, result in results.items()}
    shown = labelled(MAIN_STATISTICS, rate_name(sweep.comparison.first_result.rules.risk_free))
    return Section(
        "Walk-forward",
        [
            statistics_table("Performance", shown, figures, sweep.comparison, styles),
            drawdown_chart(results, styles),
            table_of("Settings picked", picks, left_columns=2),
        ],
        lead,
    )
