"""`sinnbot compare`: backtest several strategies side by side, and print the verdicts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.backtest import factors_as_json, show_factors
from bot.cli.options import BenchmarkName, Check, FactorsFile, GivenRules, Json, Prices, Seed, Sources, Start, pairs
from bot.cli.output import report, show, show_answer, show_json, show_list, show_notes, show_table
from bot.report.formatting import (
    FUNDING,
    format_statistic,
    labelled,
    number,
    performance_statistics_for,
    symbols,
    trust_sentence,
)
from bot.research.wording import rate_name

if TYPE_CHECKING:
    from bot.research.compare.comparison import Comparison

# The statistics in the terminal's table. The report has them all.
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
    factors: FactorsFile = None,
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
    compared = comparison.compare(
        strategies or None,
        bars,
        start=start,
        set=pairs(values),
        seed=seed,
        check=check,
        benchmark=held,
        factors=factors,
        **rules,
    )
    if as_json:
        show_json(_as_json(compared))
    else:
        _show(compared)
    report("comparison", out, compared)


def _as_json(compared: "Comparison") -> dict[str, Any]:
    """Return what `--json` prints of a comparison."""
    figures = {
        name: {"parameters": dict(result.strategy.parameters), **compared.statistics[name]}
        for name, result in compared.all_results.items()
    }
    benchmark = compared.against(compared.benchmark)
    return {
        "headline": compared.headline,
        "answer": compared.answer,
        "liquidity_notes": compared.liquidity_notes,
        "benchmark": benchmark.statistics if benchmark else None,
        "verdicts": [verdict._asdict() for verdict in compared.verdicts],
        "yardstick_verdicts": [verdict._asdict() for verdict in compared.yardstick_verdicts],
        "strategies": {
            name: figures[name] | {"factors": factors_as_json(compared.factors.get(name))} for name in compared.results
        },
        "yardsticks": {name: figures[name] for name in compared.yardsticks},
        "forecasts": {
            name: {**skill.scores, "verdict": skill.sentence, **skill.by_liquidity}
            for name, skill in compared.skills.items()
        },
        "trials": compared.trials,
        "seed": compared.seed,
        "notes": [*compared.first_result.bars.warnings, *compared.notes],
    }


def _show(compared: "Comparison") -> None:
    """Print a comparison for a person to read: the answer, the table of statistics and each pair's verdict."""
    bars = compared.first_result.bars
    figures = compared.statistics
    show(f"{symbols(bars.symbols)}, {bars.label(compared.first_result.first)} to {bars.label(-1)}")
    show()
    show_answer(compared.headline, [*compared.liquidity_notes, *compared.answer])
    rules = compared.first_result.rules
    funding = [key for key in performance_statistics_for(rules, *figures.values()) if key in FUNDING]
    rows = [
        [statistic.label, *(format_statistic(key, each.get(key)) for each in figures.values())]
        for key, statistic in labelled([*SHOWN, *funding], rate_name(rules.risk_free)).items()
    ]
    show_table(["", *figures], rows)
    show()
    for skill in compared.skills.values():
        show(skill.sentence)
        show(trust_sentence(skill.trust))
    show(f"Configurations tried on these prices: {number(compared.trials, ',d')}. The deflated Sharpe allows for them.")
    if len(compared.all_verdicts) > 1:
        show()
        show("Every pair, with intervals in the report and in --json:")
        show_list(f"{verdict.headline}." for verdict in compared.all_verdicts)
    for name, regression in compared.factors.items():
        show_factors(name, regression)
    show_notes(compared.notes)
