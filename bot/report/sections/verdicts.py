"""The top of a comparison: the answer, and the evidence for it."""

from collections.abc import Mapping

import pandas as pd

from bot.report.html import charts
from bot.report.html.blocks import Cell, Chart, Headline, Notes, Section, TableBlock
from bot.report.html.palette import SeriesStyle
from bot.report.sections.performance import equity_chart
from bot.research.compare.comparison import Comparison
from bot.research.significance.verdict import CANNOT_TELL, Verdict


def verdict_section(comparison: Comparison, styles: Mapping[str, SeriesStyle]) -> Section:
    question = comparison.subject
    if comparison.all_verdicts:
        primary = comparison.all_verdicts[0]
        question = f"Is {primary.a} better than {primary.b}?"
    return Section(
        "Verdict",
        [
            Notes(comparison.liquidity_notes, urgent=True),
            Headline(question, comparison.headline, comparison.answer),
            equity_chart(comparison, styles),
        ],
    )


def pairs_section(comparison: Comparison, styles: Mapping[str, SeriesStyle]) -> Section:
    verdicts = comparison.all_verdicts
    deflated = [
        f"{name}: {comparison.significance[name].sentence(result.summary)}"
        for name, result in comparison.results.items()
    ]
    return Section("Tests", [_intervals(verdicts, styles), _pairs(verdicts) if verdicts else None, Notes(deflated)])


def _intervals(verdicts: list[Verdict], styles: Mapping[str, SeriesStyle]) -> Chart | None:
    tested = [verdict for verdict in verdicts if verdict.difference is not None]
    if not tested:
        return None
    traces = []
    for row, each in enumerate(tested):
        colour = styles[each.a].colour
        fill = "--paper" if each.verdict == CANNOT_TELL or each.tuned else colour
        marker = {"size": [0, 11, 0], "color": fill, "opacity": 1, "line": {"color": colour, "width": 2}}
        look = {"mode": "lines+markers", "line": {"color": colour, "width": 3}, "marker": marker}
        span = [each.low, each.difference, each.high]
        traces.append(charts.trace(each.headline, span, [row] * 3, hoverinfo="x+name", **look))
    names = [charts.label(f"{each.a} − {each.b}") for each in tested]
    figure = charts.figure(
        traces,
        hovermode="closest",
        xaxis=charts.axis(".2f", showgrid=True, zeroline=True, zerolinewidth=2, rangemode="tozero"),
        yaxis={
            "tickvals": list(range(len(tested))),
            "ticktext": [f"<b>{name}</b>" if each.primary else name for name, each in zip(names, tested, strict=True)],
            "range": [len(tested) - 0.5, -0.5],
            "showgrid": False,
            "zeroline": False,
        },
    )
    note = "With 95% intervals from a paired block bootstrap. A gap counts only if its interval clears zero."
    return Chart("Gap in Sharpe ratio", figure, note, height=44 + 26 * len(tested))


def _pairs(verdicts: list[Verdict]) -> TableBlock:
    rows = [[Cell(each.sentence)] for each in verdicts]
    note = "The first pair is the one primary test. The others are corrected for their number."
    return TableBlock("Every pair", [], rows, pd.DataFrame(verdicts), note)
