"""A sweep: what the best candidate is worth, and how the rest lie around it."""

from typing import Any

import pandas as pd

from bot.report.formatting import PERFORMANCE, format_statistic, number, settings
from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Notes, Section, TableBlock, Tiles, table_of
from bot.report.html.palette import Styles, style_of
from bot.report.sections.performance import drawdown_chart, equity_chart, statistics_table
from bot.report.sections.verdicts import SHARPE, outcome_tiles
from bot.research import breakdown
from bot.research.significance.deflated_sharpe import significance_of
from bot.research.sweep.result import Sweep
from bot.research.wording import counted

MOST_ROWS = 10_000
SHOWN = ("sharpe", "cagr", "total_return", "max_drawdown", "closed_trades")


def verdict_section(sweep: Sweep, styles: Styles) -> Section:
    comparison, walk = sweep.comparison, sweep.walk_forward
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
                "Did choosing the best setting pay?", sweep.headline, sweep.answer, outcome_tiles(comparison), SHARPE
            ),
            Tiles(tiles),
            equity_chart(comparison, styles),
        ],
    )


def title_of(sweep: Sweep) -> str:
    return f"{counted(len(sweep.scores), 'setting')} of {sweep.job.strategy.name}"


def warnings_of(sweep: Sweep) -> list[str]:
    if not sweep.interrupted:
        return sweep.liquidity_notes
    return [f"Interrupted: {len(sweep.scores):,} of {sweep.planned:,} candidates finished.", *sweep.liquidity_notes]


def candidates_section(sweep: Sweep) -> Section:
    best = sweep.best_result
    lead = f"The best in hindsight is {settings(sweep.best)}. {significance_of(best).sentence(best.summary)}"
    return Section("Candidates", [landscape(sweep), ranking(sweep, MOST_ROWS)], lead)


def ranking(sweep: Sweep, most: int) -> TableBlock:
    top = sweep.table.head(most)
    varied = list(top.columns[: len(sweep.job.axes)])
    rows = [
        [*(str(row[name]) for name in varied), *(format_statistic(name, row[name]) for name in SHOWN)]
        for row in top.to_dict("records")
    ]
    header = [*varied, *(PERFORMANCE[name].label for name in SHOWN)]
    note = ""
    if len(sweep.table) > most:
        note = f"The best {most:,} of {len(sweep.table):,}; --csv FILE writes all."
    return TableBlock("Ranking", header, rows, top, note, left=len(varied), long=True)


def landscape(sweep: Sweep) -> Chart:
    """The Sharpe ratio over one setting or two, with the best candidate marked."""
    best, place = breakdown.sharpe_by_setting(sweep)
    style = style_of(sweep.job.strategy.name)
    down, across = (charts.label(each.name or "") for each in best.axes)
    note = "A broad rise is more believable than a lone peak."
    if best.size < len(sweep.table):
        note += " Each point is the best of the candidates that fall on it."
    x, xaxis = best.columns.astype(str), {"type": "category", "title": {"text": across}}
    if len(best) == 1:
        hover = f"{across}=%{{x}}<br>Sharpe %{{y:.2f}}<extra></extra>"
        drawn, yaxis = charts.bar("Sharpe", x, best.iloc[0], style, hovertemplate=hover), charts.axis(".2f")
    else:
        drawn = charts.trace(
            "Sharpe",
            x,
            best.index.astype(str),
            type="heatmap",
            z=charts.points(best),
            hovertemplate=f"{across}=%{{x}}<br>{down}=%{{y}}<br>Sharpe %{{z:.2f}}<extra></extra>",
            hoverongaps=False,
            colorscale=[[0, "--panel"], [1, style.colour]],
            colorbar={"thickness": 10, "outlinewidth": 0, "title": {"text": "Sharpe"}},
        )
        yaxis = {"type": "category", "title": {"text": down}, "showgrid": False}
    figure = charts.figure([drawn], xaxis=xaxis, yaxis=yaxis, hovermode="closest")
    if place:
        row, column = place
        figure["layout"]["annotations"] = [_star(column, row if len(best) > 1 else float(best.to_numpy()[place]))]
        note = f"★ marks the best: {settings(sweep.best)}. {note}"
    return Chart("Sharpe ratio by setting", figure, note, height=300 if len(best) == 1 else 400)


def _star(x: float, y: float) -> dict[str, Any]:
    look = {"bgcolor": "--paper", "bordercolor": "--text", "font": {"color": "--text", "size": 13}}
    return {"x": x, "y": y, "text": "<b>★ best</b>", "showarrow": False, **look}


def walk_section(sweep: Sweep, styles: Styles) -> Section | None:
    if not (walk := sweep.walk_forward):
        return None
    picks = pd.DataFrame([{"from": pick["from"], "settings": settings(pick["settings"])} for pick in walk["picks"]])
    lead = (
        "Each stretch is traded with the candidate that was best on all the history before it, "
        "in one account that pays for every change of setting."
    )
    results = sweep.comparison.all_results
    figures = {name: result.summary._asdict() for name, result in results.items()}
    return Section(
        "Walk-forward",
        [
            statistics_table(
                "Performance", {name: PERFORMANCE[name] for name in SHOWN}, figures, sweep.comparison, styles
            ),
            drawdown_chart(results, styles),
            table_of("Settings picked", picks, left=2),
        ],
        lead,
    )
