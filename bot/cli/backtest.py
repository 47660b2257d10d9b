from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.cli.options import Check, Json, Prices, Seed, Set, Sources, Start, StrategyName, pairs
from bot.cli.output import report, show, show_json, show_table
from bot.engine.rules import Rules
from bot.report.formatting import PERFORMANCE, format_statistic, settings, symbols

if TYPE_CHECKING:
    from bot.engine.result import Result
    from bot.research.significance.deflated_sharpe import Significance


def _file(meaning: str) -> dict[str, str]:
    return {"help": meaning, "metavar": "FILE"}


@dataclass(frozen=True)
class Exports:
    """The files to write of one result."""

    out: Path | None = field(default=None, metadata=_file("Write an HTML report."))
    fills: Path | None = field(default=None, metadata=_file("Write the fills as CSV."))
    equity: Path | None = field(default=None, metadata=_file("Write each bar's equity and exposure as CSV."))
    trades: Path | None = field(default=None, metadata=_file("Write the trades as CSV."))
    ledger: Path | None = field(default=None, metadata=_file("Write every movement of cash or shares as CSV."))


def backtest(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    exports: Exports,
    check: Check = True,
    prices: Prices,
    rules: Rules,
) -> None:
    """Trade one strategy over past prices.

    \b
    Example:
      sinnbot backtest rise-fall prices/ --set rise=0.03 --fills fills.csv
    """
    from bot.research.backtest import backtest, configure
    from bot.research.significance.deflated_sharpe import significance_of

    chosen = configure(strategy, rules, pairs(values), seed)
    result = backtest(chosen, prices.load(sources), start=start, set=pairs(values), check=check, **vars(rules))
    present(result, exports, as_json, seed, significance_of(result))


def present(
    result: "Result", exports: Exports, as_json: bool, seed: int | None, significance: "Significance | None" = None
) -> None:
    """Print a result, and write the files that were asked for."""
    from bot.report.csv_export import write_csv

    for name in "fills", "trades", "ledger":
        if path := getattr(exports, name):
            write_csv(getattr(result, name), path)
    if exports.equity:
        curves = result.exposure.assign(equity=result.equity)
        write_csv(curves[["equity", "wanted", "held"]].reset_index(), exports.equity)
    if as_json:
        show_json((significance._asdict() if significance else {}) | _described(result))
    else:
        _show_result(result)
        if significance:
            show(significance.sentence)
    report("backtest", exports.out, result, seed=seed)


def _described(result: "Result") -> dict[str, Any]:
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


def _show_result(result: "Result") -> None:
    figures = result.statistics
    show(f"{result.strategy.name} on {symbols(result.bars.symbols)}, {figures['start']} to {figures['end']}")
    show(settings({**result.strategy.parameters, **result.rules.changed()}))
    cells = [(statistic.label, format_statistic(name, figures[name])) for name, statistic in PERFORMANCE.items()]
    show_table(["", ""], cells)
    for note in result.notes:
        show(note)
