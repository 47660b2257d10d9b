"""`sinnbot monte-carlo`: backtest a strategy, and simulate the years that follow from its returns."""

from typing import Annotated

import typer

from bot.cli.backtest import Exports, result_as_json, run_backtest, write_tables
from bot.cli.options import (
    BenchmarkName,
    Check,
    FactorsFile,
    GivenRules,
    Json,
    Prices,
    Seed,
    Set,
    Sources,
    Start,
    StrategyName,
)
from bot.cli.output import report, show, show_block, show_json, show_notes


def monte_carlo(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    years: Annotated[float, typer.Option(metavar="N", help="How many years to simulate.")] = 5,
    drawdown: Annotated[
        list[float] | None,
        typer.Option(metavar="N", help="Give the chance of a fall this deep (0.25 is 25%). Repeatable."),
    ] = None,
    benchmark: BenchmarkName = None,
    factors: FactorsFile = None,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    exports: Exports,
    check: Check = True,
    prices: Prices,
    rules: GivenRules,
) -> None:
    """Show the range of what a strategy might do next.

    \b
    Example:
      sinnbot monte-carlo hold prices/ --years 20 --cash 500000 --deposit -2000
    """
    from bot.report.sections.outcomes import outcome_tables
    from bot.report.sections.provenance import subtitle
    from bot.research import monte_carlo as simulation

    simulation.checked_years(years)  # a mistake shows before a long backtest
    result = run_backtest(strategy, sources, benchmark, factors, start, values, seed, check, prices, rules)
    outcomes = simulation.monte_carlo(result, years, seed=seed)
    drawdowns = {depth: outcomes.chance_of_drawdown(depth) for depth in drawdown or (0.1, 0.2, 0.3, 0.5)}
    write_tables(result, exports)
    if as_json:
        show_json(
            {
                "years": years,
                "starting_equity": result.cents[0] / 100,
                "deposited": outcomes.deposited,
                "final_equity": outcomes.final_equity,
                "chance_of_drawdown": drawdowns,
                "chance_of_running_out": outcomes.chance_of_running_out,
                "notes": [simulation.SELECTION_WARNING],
                "backtest": result_as_json(result),
            }
        )
    else:
        show(f"{result.strategy.name}, from its backtest on {subtitle(result.bars, result.first)}")
        show()
        show(outcomes.sentence)
        for table in outcome_tables(outcomes, drawdowns):
            show_block(table)
        findings = [f"In the backtest: {each.sentence}" for each in (result.benchmark, result.factors) if each]
        show_notes([simulation.SELECTION_WARNING, *findings, *result.caveats])
    report("monte_carlo", exports.out, outcomes, drawdowns, seed=seed)
