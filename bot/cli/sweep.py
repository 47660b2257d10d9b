"""`sinnbot sweep`: backtest a grid of settings, and print the ranking and what picking the best is worth."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.backtest import write_equity
from bot.cli.options import (
    BenchmarkName,
    Check,
    GivenRules,
    Json,
    Out,
    Prices,
    Seed,
    Set,
    Sources,
    Start,
    StrategyName,
    pairs,
)
from bot.cli.output import progress, report, say, show, show_answer, show_json_with_rows, show_notes, show_table
from bot.report.formatting import format_statistic, labelled
from bot.research.wording import counted

if TYPE_CHECKING:
    from bot.research.significance.deflated_sharpe import Significance
    from bot.research.sweep.result import Sweep

GRID = "NAME=FIRST:LAST:STEP"


def sweep(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    grid: Annotated[
        list[str],
        typer.Option(metavar=GRID, help="Values to try of a parameter or trading rule; or NAME=A,B,C. Repeatable."),
    ],
    random: Annotated[
        int | None, typer.Option(metavar="N", help="Try only this many settings, drawn at random from the grid.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of the table to print.")] = 10,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the figures of every setting as CSV.")
    ] = None,
    equity: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the walk-forward account's equity as CSV."),
    ] = None,
    benchmark: BenchmarkName = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes; by default one a core.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Out = None,
    check: Check = True,
    prices: Prices,
    rules: GivenRules,
) -> None:
    """Try many settings, and see what picking the best is worth.

    The verdict is on a walk-forward account: one that always traded the setting that had been best so far.

    \b
    Example:
      sinnbot sweep crossover --grid fast=5:50:5 --grid slow=60:200:10
    """
    from bot.report.csv_export import write_csv
    from bot.research.significance.deflated_sharpe import significance_of
    from bot.research.sweep import search
    from bot.research.sweep.grid import axes, parse_values

    wanted = axes({name: parse_values(name, text) for name, text in pairs(grid, f"--grid {GRID}").items()}, random)
    bars = prices.load(sources)
    held = prices.load_benchmark(benchmark, bars)
    with progress("Sweeping") as update:
        result = search.sweep(
            strategy, bars, wanted, random=random, start=start, set=pairs(values), seed=seed, check=check,
            benchmark=held, workers=workers, cluster=cluster, progress=update, **rules,
        )  # fmt: skip
    if csv:
        write_csv(result.table, csv)
    if equity and result.walk_forward_result:
        write_equity(result.walk_forward_result, equity)
    elif equity:
        say(f"Note: {equity} was not written: there is too little history for a walk-forward account.")
    significance = significance_of(result.best_result)
    if as_json:
        show_json_with_rows(_as_json(result) | significance._asdict(), "candidates", result.table)
    else:
        _show(result, top, significance)
    report("sweep", out, result)
    if result.interrupted:
        say(f"Interrupted: these are the {len(result.table):,} of {result.planned:,} candidates that had finished.")
        raise typer.Exit(130)


def _as_json(result: "Sweep") -> dict[str, Any]:
    """Return what `--json` prints of a sweep, apart from its table of candidates."""
    return {
        "strategy": result.job.strategy.name,
        "headline": result.headline,
        "answer": result.answer,
        "liquidity_notes": result.liquidity_notes,
        "best": result.best,
        "risk_free": result.best_result.risk_free,
        "walk_forward": result.walk_forward,
        "overfitting": result.overfitting,
        "edges": result.edges,
        "interrupted": result.interrupted,
        "notes": [*result.job.bars.warnings, *result.comparison.notes],
    }


def _show(result: "Sweep", top: int, significance: "Significance") -> None:
    """Print a sweep for a person to read: the walk-forward verdict, and then the `top` candidates."""
    show_answer(result.headline, [*result.liquidity_notes, *result.answer])
    show(f"{result.job.strategy.name}: the best of {counted(len(result.table), 'candidate')}, in hindsight")
    settings = list(result.table.columns[: len(result.job.axes)])
    figures = labelled(["sharpe", "cagr", "max_drawdown", "closed_trades"], result.risk_free_name)
    rows = [
        [row[name] for name in settings] + [format_statistic(name, row[name]) for name in figures]
        for row in result.table.head(top).to_dict("records")
    ]
    show_table(settings + [each.label for each in figures.values()], rows, left=0)
    show()
    show(f"The top row: {significance.sentence(result.best_result)}")
    if result.table["start"].nunique() > 1:
        latest = result.job.bars.label(result.scores["first"].max())
        show(f"Each candidate starts when its warm-up ends. To rank them on the same dates, add --start {latest}.")
    show_notes(result.comparison.notes)
