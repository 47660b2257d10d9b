from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import Check, Json, Out, Prices, Seed, Set, Sources, Start, StrategyName, pairs
from bot.cli.output import progress, report, say, show, show_json, show_table
from bot.engine.rules import Rules
from bot.report.formatting import PERFORMANCE, format_statistic, sweep_notes

if TYPE_CHECKING:
    from bot.research.sweep.search import Sweep

GRID = "NAME=FIRST:LAST:STEP"


def sweep(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    grid: Annotated[list[str], typer.Option(metavar=GRID, help="Values of a parameter or rule; also NAME=A,B,C.")],
    random: Annotated[int | None, typer.Option(metavar="N", help="Try only this many, drawn from the grid.")] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of the table to print.")] = 10,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write every candidate as CSV.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes; by default one a core.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Out = None,
    check: Check = True,
    prices: Prices,
    rules: Rules,
) -> None:
    """Try many settings, and see what picking the best is worth.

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
    with progress("Sweeping") as update:
        result = search.sweep(
            strategy, bars, wanted, random=random, start=start, set=pairs(values), seed=seed, check=check,
            workers=workers, cluster=cluster, progress=update, **vars(rules),
        )  # fmt: skip
    if csv:
        write_csv(result.table, csv)
    significance = significance_of(result.best_result)
    if as_json:
        found = {"best": result.best, "walk_forward": result.walk_forward, "overfitting": result.overfitting}
        show_json(
            {
                "strategy": result.job.strategy.name,
                **found,
                **significance._asdict(),
                "interrupted": result.interrupted,
                "candidates": result.table.to_dict("records"),
            }
        )
    else:
        _show(result, top)
        show(significance.sentence)
    report("sweep", out, result, seed=seed)
    if result.interrupted:
        say(f"Interrupted: these are the {len(result.table):,} of {result.planned:,} candidates that had finished.")
        raise typer.Exit(130)


def _show(result: "Sweep", top: int) -> None:
    show(f"{result.job.strategy.name}: the best of {len(result.table):,} candidates, in hindsight\n")
    settings = list(result.table.columns[: len(result.job.axes)])
    figures = ["sharpe", "cagr", "max_drawdown", "closed_trades"]
    rows = [
        [row[name] for name in settings] + [format_statistic(name, row[name]) for name in figures]
        for row in result.table.head(top).to_dict("records")
    ]
    show_table(settings + [PERFORMANCE[name].label for name in figures], rows, left=0)
    show()
    for note in sweep_notes(result):
        show(note)
    if result.table["start"].nunique() > 1:
        latest = result.job.bars.label(result.scores["first"].max())
        show(f"Each candidate starts when its warm-up ends. To rank them on the same dates, add --start {latest}.")
