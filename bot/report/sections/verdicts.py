"""These sections give a comparison's answer, and the statistical evidence for it."""

import pandas as pd

from bot.engine.result import Result
from bot.engine.statistics.metrics import deepest_drawdown
from bot.report.formatting import number
from bot.report.html import charts
from bot.report.html.blocks import Chart, Headline, Notes, Section, TableBlock, Tile, Tiles
from bot.report.html.palette import Styles
from bot.report.sections.performance import equity_chart
from bot.research.compare.comparison import Comparison
from bot.research.significance.verdict import CANNOT_TELL, Verdict
from bot.research.wording import flow, money, rate_name


def sharpe_note(rate: str) -> str:
    """Return the small print that explains the Sharpe ratio under a verdict. `rate` is the risk-free rate in words."""
    return (
        f"The Sharpe ratio is yearly return over the risk-free rate ({rate}), divided by how much the account swings, "
        "so higher is better. A gap in it could be luck unless its whole interval is on one side of zero."
    )


def verdict_section(comparison: Comparison, styles: Styles) -> Section:
    """Return the top section of a comparison's report: which strategy did better, and the equity curves."""
    question = comparison.subject
    if comparison.all_verdicts:
        primary = comparison.all_verdicts[0]
        question = f"Is {primary.a} better than {primary.b}?"
    note = sharpe_note(rate_name(comparison.first_result.rules.risk_free))
    return Section(
        "Verdict",
        [
            Notes(comparison.liquidity_notes, urgent=True),
            Headline(question, comparison.headline, comparison.answer, outcome_tiles(comparison), note),
            equity_chart(comparison, styles),
        ],
    )


def outcome_tiles(comparison: Comparison) -> Tiles:
    """Return tiles of the profit of the main strategies and the yardstick, and of the subject's worst fall."""
    results = comparison.all_results
    subject = comparison.subject
    names = dict.fromkeys([subject, *list(comparison.results)[:2], comparison.passive])
    tiles = {
        f"Profit of {name}{', the yardstick' if name == comparison.passive else ''}": _profit_tile(results[name])
        for name in names
    }
    return Tiles(tiles | {f"Worst fall of {subject}": _fall_tile(results[subject])})


def _profit_tile(result: Result) -> Tile:
    """Return a tile of an account's profit in money, over the cash that was put in and the yearly growth."""
    cash = result.cents[0] / 100
    summary = result.summary
    profit = summary.final_equity - cash - result.deposited
    base = f"{money(cash)} and {flow(result.deposited)}" if result.deposited else money(cash)
    yearly = "" if summary.cagr is None else f", {number(summary.cagr, ',.1%')} a year"
    return Tile(number(profit, "+,.0f" if abs(profit) >= 1000 else "+,.2f"), f"on {base}{yearly}")


def _fall_tile(result: Result) -> Tile:
    """Return a tile of an account's worst drawdown, over the dates of its peak and trough."""
    if not (rows := deepest_drawdown(result.growth)):  # The peak's row comes first, and then the trough's.
        return Tile("0%", "it never fell")
    peak, trough = (result.bars.label(result.first + row) for row in rows[:2])
    return Tile(number(result.summary.max_drawdown, ".1%"), f"{peak} to {trough}")


def pairs_section(comparison: Comparison, styles: Styles) -> Section:
    """Return the section of significance tests: the gap between each pair, and each strategy's deflated Sharpe."""
    verdicts = comparison.all_verdicts
    deflated = [
        f"{name}: {comparison.significance[name].sentence(result)}" for name, result in comparison.results.items()
    ]
    return Section(
        "Tests", [_intervals_chart(verdicts, styles), _pairs_table(verdicts) if verdicts else None, Notes(deflated)]
    )


def _intervals_chart(verdicts: list[Verdict], styles: Styles) -> Chart | None:
    """Return a chart of each pair's gap in Sharpe ratio with its 95% interval, or None if no pair was tested.

    The marker is hollow if the gap could be luck or the pair was tuned. The primary pair's name is in bold.
    """
    tested = [verdict for verdict in verdicts if verdict.difference is not None]
    if not tested:
        return None
    traces = []
    for row, each in enumerate(tested):
        colour = styles[each.a].colour
        fill = "--paper" if each.verdict == CANNOT_TELL or each.tuned else colour
        marker = {"color": fill, "line": {"color": colour, "width": 2}}
        span = [each.low, each.difference, each.high]
        traces.append(charts.interval(each.headline, span, [row] * 3, styles[each.a], marker, hoverinfo="x+name"))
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


def _pairs_table(verdicts: list[Verdict]) -> TableBlock:
    """Return a table with one sentence for each pair's verdict. The table's CSV has the numbers."""
    rows = [[each.sentence] for each in verdicts]
    note = "The first pair is the one primary test. The others are corrected for their number."
    return TableBlock("Every pair", [], rows, pd.DataFrame(verdicts), note)
