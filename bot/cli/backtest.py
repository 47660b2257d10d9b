from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.options import Check, Json, Out, Prices, Seed, Set, Sources, Start, StrategyName, pairs
from bot.cli.output import report, show, show_json, show_table
from bot.engine.rules import Rules
from bot.report.figures import FIGURES, settings, symbols, written

if TYPE_CHECKING:
    from bot.engine.result import Result

Csv = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write this table as CSV.")]


def backtest(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    out: Out = None,
    fills: Csv = None,
    equity: Csv = None,
    trades: Csv = None,
    ledger: Csv = None,
    check: Check = True,
    prices: Prices,
    rules: Rules,
) -> None:
    """Trade one strategy over past prices.

    \b
    Example:
      sinnbot backtest rise-fall prices/ --set rise=0.03 --fills fills.csv
    """
    from bot.report.tables import write_csv
    from bot.research import runs
    from bot.research.luck import luck_of

    chosen = runs.configure(strategy, rules, pairs(values), seed)
    result = runs.backtest(chosen, prices.load(sources), start=start, set=pairs(values), check=check, **vars(rules))
    for name, path in {"fills": fills, "trades": trades, "ledger": ledger}.items():
        if path:
            write_csv(getattr(result, name), path)
    if equity:
        write_csv(result.exposure.assign(equity=result.equity)[["equity", "wanted", "held"]].reset_index(), equity)
    luck = luck_of(result)
    if as_json:
        show_json(luck._asdict() | described(result))
    else:
        show_result(result)
        show(luck.sentence)
    report("backtest", out, result, seed=seed)


def described(result: "Result") -> dict[str, Any]:
    fills = result.fills.assign(
        time=result.fills["time"].dt.strftime("%Y-%m-%dT%H:%M:%S" if result.bars.intraday else "%Y-%m-%d")
    )
    return {
        "strategy": result.strategy.name,
        "parameters": dict(result.strategy.parameters),
        **result.statistics,
        "notes": [*result.bars.warnings, *result.notes],
        "fills": fills.to_dict("records"),
    }


def show_result(result: "Result") -> None:
    figures = result.statistics
    show(f"{result.strategy.name} on {symbols(result.bars.symbols)}, {figures['start']} to {figures['end']}")
    show(settings({**result.strategy.parameters, **result.rules.changed()}))
    cells = [(figure.label, written(name, figures[name])) for name, figure in FIGURES.items()]
    show_table(["", ""], cells)
    for note in result.notes:
        show(note)
