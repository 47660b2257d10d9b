from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.options import BenchmarkName, Check, GivenRules, Json, Prices, Seed, Sources, Start, pairs
from bot.cli.output import report, show, show_answer, show_json, show_list, show_notes, show_table
from bot.report.formatting import FUNDING, STATISTICS, format_statistic, number, performance_of, symbols

if TYPE_CHECKING:
    from bot.research.compare.comparison import Comparison

SHOWN = (
    "final_equity", "cagr", "sharpe", "max_drawdown", "exposure", "turnover", "fill_count",
    "same_exposure_cagr", "break_even_bps", "deflated_sharpe",
)  # fmt: skip


def compare(
    sources: Sources = None,
    *,
    strategies: Annotated[
        list[str] | None,
        typer.Option(
            "--strategy",
            metavar="STRATEGY",
            help="A built-in name or file.py:function. Repeatable; the verdict is on the first two. "
            "By default neural, rise-fall, hold and vol-target.",
        ),
    ] = None,
    benchmark: BenchmarkName = None,
    start: Start = None,
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="[STRATEGY.]NAME=VALUE", help="A parameter, of one strategy or all that have it."
        ),
    ] = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="Where to write the HTML report.")] = Path(
        "report.html"
    ),
    check: Check = True,
    prices: Prices,
    rules: GivenRules,
) -> None:
    """Compare strategies, and say whether the gap is more than luck.

    \b
    Example:
      sinnbot compare prices/ --strategy neural --strategy crossover
    """
    from bot.research.compare import comparison

    bars = prices.load(sources)
    held = prices.load_benchmark(benchmark, bars)
    found = comparison.compare(
        strategies or None, bars, start=start, set=pairs(values), seed=seed, check=check, benchmark=held, **rules
    )
    if as_json:
        show_json(_described(found))
    else:
        _show(found)
    report("comparison", out, found)


def _described(found: "Comparison") -> dict[str, Any]:
    figures = {
        name: {"parameters": dict(result.strategy.parameters), **found.statistics[name]}
        for name, result in found.all_results.items()
    }
    benchmark = found.against(found.benchmark)
    return {
        "headline": found.headline,
        "answer": found.answer,
        "liquidity_notes": found.liquidity_notes,
        "benchmark": benchmark.statistics if benchmark else None,
        "verdicts": [verdict._asdict() for verdict in found.verdicts],
        "yardstick_verdicts": [verdict._asdict() for verdict in found.yardstick_verdicts],
        "strategies": {name: figures[name] for name in found.results},
        "yardsticks": {name: figures[name] for name in found.yardsticks},
        "forecasts": {
            name: {**skill.scores, "verdict": skill.sentence, **skill.by_liquidity}
            for name, skill in found.skills.items()
        },
        "trials": found.trials,
        "seed": found.seed,
        "notes": [*found.first_result.bars.warnings, *found.notes],
    }


def _show(found: "Comparison") -> None:
    bars, figures = found.first_result.bars, found.statistics
    show(f"{symbols(bars.symbols)}, {bars.label(found.first_result.first)} to {bars.label(-1)}")
    show()
    show_answer(found.headline, [*found.liquidity_notes, *found.answer])
    funding = [key for key in performance_of(*figures.values()) if key in FUNDING]
    rows = [
        [STATISTICS[key].label, *(format_statistic(key, each.get(key)) for each in figures.values())]
        for key in (*SHOWN, *funding)
    ]
    show_table(["", *figures], rows)
    show()
    for skill in found.skills.values():
        show(skill.sentence)
    show(f"Configurations tried on these prices: {number(found.trials, ',d')}. The deflated Sharpe allows for them.")
    if len(found.all_verdicts) > 1:
        show()
        show("Every pair, with intervals in the report and in --json:")
        show_list(f"{verdict.headline}." for verdict in found.all_verdicts)
    show_notes(found.notes)
