"""A sweep: what the best candidate is worth, and how the rest lie around it."""

from collections.abc import Mapping

import pandas as pd

from bot.report.formatting import PERFORMANCE, format_statistic, number, settings
from bot.report.html import charts
from bot.report.html.blocks import Cell, Chart, Headline, Notes, Section, TableBlock, Tiles, table_of
from bot.report.html.palette import SeriesStyle
from bot.report.sections.performance import drawdown_chart, equity_chart, statistics_table
from bot.research import breakdown
from bot.research.significance.deflated_sharpe import significance_of
from bot.research.sweep.result import Sweep

MOST_ROWS = 200
SHOWN = ("sharpe", "cagr", "total_return", "max_drawdown", "closed_trades")


def verdict_section(sweep: Sweep, styles: Mapping[str, SeriesStyle]) -> Section:
    comparison, walk = sweep.comparison, sweep.walk_forward
    tiles = {}
    if walk:
        tiles["Walk-forward Sharpe"] = format_statistic("sharpe", walk["sharpe"])
        tiles[f"Sharpe of {comparison.passive}, same dates"] = format_statistic("sharpe", walk["yardstick"]["sharpe"])
    tiles["Best Sharpe, in hindsight"] = format_statistic("sharpe", sweep.best_result.summary.sharpe)
    tiles["Probability of overfitting"] = number(sweep.overfitting, ".0%")
    urgent = sweep.liquidity_notes
    if sweep.interrupted:
        urgent = [f"Interrupted: {len(sweep.scores):,} of {sweep.planned:,} candidates finished.", *urgent]
    return Section(
        "Verdict",
        [
            Notes(urgent, urgent=True),
            Headline("Did choosing the best setting pay?", sweep.headline, sweep.answer),
            Tiles(tiles),
            equity_chart(comparison, styles),
        ],
    )


def candidates_section(sweep: Sweep, style: SeriesStyle) -> Section:
    top = sweep.table.head(MOST_ROWS)
    varied = list(top.columns[: len(sweep.job.axes)])
    rows = [
        [*(Cell(str(row[name])) for name in varied), *(Cell(format_statistic(name, row[name])) for name in SHOWN)]
        for row in top.to_dict("records")
    ]
    header = [*map(Cell, varied), *(Cell(PERFORMANCE[name].label) for name in SHOWN)]
    note = ""
    if len(sweep.table) > MOST_ROWS:
        note = f"The best {MOST_ROWS} of {len(sweep.table):,}; --csv FILE writes all."
    best = sweep.best_result
    lead = f"The best in hindsight is {settings(sweep.best)}. {significance_of(best).sentence(best.summary)}"
    ranking = TableBlock("Ranking", header, rows, top, note, left=len(varied), long=True)
    return Section("Candidates", [_landscape(sweep, style), ranking], lead)


def _landscape(sweep: Sweep, style: SeriesStyle) -> Chart:
    best = breakdown.sharpe_by_setting(sweep)
    titled = [{"type": "category", "title": {"text": charts.label(each.name or "")}} for each in best.axes]
    note = "A broad rise is more believable than a lone peak."
    if best.size < len(sweep.table):
        note += " Each point is the best of the candidates that fall on it."
    x = best.columns.astype(str)
    if len(best) == 1:
        bars = charts.bar("Sharpe", x, best.iloc[0], style)
        return Chart("Sharpe ratio by setting", charts.figure([bars], xaxis=titled[1], yaxis=charts.axis(".2f")), note)
    cells = charts.trace(
        "Sharpe",
        x,
        best.index.astype(str),
        type="heatmap",
        z=[charts.points(row) for row in best.to_numpy()],
        zhoverformat=".2f",
        hoverongaps=False,
        colorscale=[[0, "--panel"], [1, style.colour]],
        colorbar={"thickness": 10, "outlinewidth": 0},
    )
    figure = charts.figure([cells], xaxis=titled[1], yaxis=titled[0] | {"showgrid": False}, hovermode="closest")
    return Chart("Sharpe ratio by setting", figure, note, height=400)


def walk_section(sweep: Sweep, styles: Mapping[str, SeriesStyle]) -> Section | None:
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
