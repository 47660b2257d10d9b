"""`sinnbot backtest`, and the printing of one result, which `paper replay` shares."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.cli.options import (
    BenchmarkName,
    Check,
    GivenRules,
    Json,
    Prices,
    Seed,
    Set,
    Sources,
    Start,
    StrategyName,
    pairs,
)
from bot.cli.output import report, show, show_json_with_rows, show_notes, show_table
from bot.report.formatting import format_statistic, performance_statistics_for, settings, symbols

if TYPE_CHECKING:
    from bot.engine.result import Result


def _file_flag(meaning: str) -> dict[str, str]:
    """Return the metadata of a dataclass field that becomes a flag for an output file."""
    return {"help": meaning, "metavar": "FILE"}


@dataclass(frozen=True)
class Exports:
    """The flags that write parts of one result to files."""

    out: Path | None = field(default=None, metadata=_file_flag("Write an HTML report."))
    fills: Path | None = field(default=None, metadata=_file_flag("Write the fills as CSV."))
    equity: Path | None = field(default=None, metadata=_file_flag("Write each bar's equity and exposure as CSV."))
    trades: Path | None = field(default=None, metadata=_file_flag("Write the trades as CSV."))
    ledger: Path | None = field(default=None, metadata=_file_flag("Write every movement of cash or shares as CSV."))


def backtest(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    benchmark: BenchmarkName = None,
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    exports: Exports,
    check: Check = True,
    prices: Prices,
    rules: GivenRules,
) -> None:
    """Trade one strategy over past prices.

    \b
    Example:
      sinnbot backtest rise-fall prices/ --set rise=0.03 --fills fills.csv
    """
    from bot.research.backtest import backtest
    from bot.research.run import define_run

    chosen = define_run(strategy, pairs(values), rules, seed).strategy  # a mistake shows before a long load
    bars = prices.load(sources)
    held = prices.load_benchmark(benchmark, bars)
    result = backtest(chosen, bars, start=start, set=pairs(values), seed=seed, check=check, benchmark=held, **rules)
    present(result, exports, as_json, seed)


def present(result: "Result", exports: Exports, as_json: bool, seed: int | None) -> None:
    """Print a result, and write the files that were asked for."""
    from bot.report.csv_export import write_csv

    for name in "fills", "trades", "ledger":
        if path := getattr(exports, name):
            write_csv(getattr(result, name), path)
    if exports.equity:
        write_equity(result, exports.equity)
    if as_json:
        form = "%Y-%m-%dT%H:%M:%S" if result.bars.intraday else "%Y-%m-%d"
        fills = result.fills.assign(time=result.fills["time"].dt.strftime(form))
        show_json_with_rows(_as_json(result), "fills", fills)
    else:
        _show_result(result)
    report("backtest", exports.out, result, seed=seed)


def write_equity(result: "Result", path: Path) -> None:
    """Write a result's equity, and the exposure that it wanted and held, as CSV with a row for each bar."""
    from bot.report.csv_export import write_csv

    curves = result.exposure.assign(equity=result.equity)
    write_csv(curves[["equity", "wanted", "held"]].reset_index(), path)


def _as_json(result: "Result") -> dict[str, Any]:
    """Return what `--json` prints of a result, apart from its fills."""
    from bot.research.backtest import Backtest
    from bot.research.significance.deflated_sharpe import significance_of

    described: dict[str, Any] = {
        "strategy": result.strategy.name,
        "parameters": dict(result.strategy.parameters),
        **result.statistics,
        "liquidity_note": result.liquidity_note,
        "notes": [*result.bars.warnings, *result.notes],
    }
    if isinstance(result, Backtest):
        described |= significance_of(result)._asdict()
        described["notes"] += result.caveats
        described["benchmark"] = result.benchmark.statistics if result.benchmark else None
    return described


def _show_result(result: "Result") -> None:
    """Print a result for a person to read: its settings, its table of statistics, and its notes."""
    from bot.research.backtest import Backtest
    from bot.research.significance.deflated_sharpe import significance_of

    figures = result.statistics | {"fill_count": result.fill_count}
    bars = result.bars
    show(f"{result.strategy.name} on {symbols(bars.symbols)}, {bars.label(result.first)} to {bars.label(-1)}")
    if chosen := {**result.strategy.parameters, **result.rules.changed()}:
        show(settings(chosen))
    opening = [result.emptied_note, result.liquidity_note]
    caveats = []
    if isinstance(result, Backtest):  # a replay is no trial, and has no benchmark
        opening.append(result.benchmark.sentence if result.benchmark else None)
        caveats = result.caveats
    for line in filter(None, opening):
        show()
        show(line)
    show()
    cells = [
        (each.label, format_statistic(name, figures[name]))
        for name, each in performance_statistics_for(result.rules, figures).items()
    ]
    show_table(["", ""], cells)
    if isinstance(result, Backtest):
        show()
        show(significance_of(result).sentence(result))
    show_notes([*caveats, *(note for note in result.notes if note not in opening)])
