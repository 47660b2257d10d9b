"""A sweep: what the best candidate is worth, and how the rest lie around it."""

from collections.abc import Mapping

import pandas as pd

from bot.report.formatting import PERFORMANCE, format_statistic, number, settings, sweep_notes
from bot.report.html import charts
from bot.report.html.blocks import Cell, Chart, Headline, Notes, Section, TableBlock, Tiles, table_of
from bot.report.html.palette import SeriesStyle
from bot.report.sections.performance import equity_chart
from bot.research import breakdown
from bot.research.compare.comparison import Comparison
from bot.research.sweep.search import Sweep

MOST_ROWS = 200
SHOWN = ("sharpe", "cagr", "total_return", "max_drawdown", "closed_trades")


def best_section(sweep: Sweep, best: Comparison, styles: Mapping[str, SeriesStyle]) -> Section:
    (significance,) = best.significance.values()
    headline = (
        "The best setting very likely beats cash" if significance.convincing else "The best setting could be luck"
    )
    tiles = {
        "Best Sharpe, in hindsight": format_statistic("sharpe", best.first_result.summary.sharpe),
        "Walk-forward Sharpe": format_statistic("sharpe", (sweep.walk_forward or {}).get("sharpe")),
        "Probability of overfitting": number(sweep.overfitting, ".0%"),
        "Deflated Sharpe": format_statistic("deflated_sharpe", significance.deflated_sharpe),
    }
    cut = [f"Interrupted: {len(sweep.scores):,} of {sweep.planned:,} candidates finished."] if sweep.interrupted else []
    against = "Whether it beats holding is another question: in a rising market, most settings beat cash."
    return Section(
        "Verdict",
        [
            Notes(cut, urgent=True),
            Headline(settings(sweep.best), headline, [significance.sentence, against]),
            Tiles(tiles),
            Notes(sweep_notes(sweep)),
            equity_chart(best.all_results, styles),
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
    return Section(
        "Candidates",
        [_landscape(sweep, style), TableBlock("Ranking", header, rows, top, note, left=len(varied), long=True)],
    )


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


def walk_section(sweep: Sweep) -> Section | None:
    if not (walk := sweep.walk_forward):
        return None
    picks = pd.DataFrame([{"from": pick["from"], "settings": settings(pick["settings"])} for pick in walk["picks"]])
    lead = "Each stretch is traded with the candidate that was best on all the history before it."
    return Section("Walk-forward", [table_of("Settings picked", picks, left=2)], lead)
