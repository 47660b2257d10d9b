"""`sinnbot backtest`, and the printing of one result, which `paper replay` shares."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    pairs,
)
from bot.cli.output import report, show, show_block, show_json_with_rows, show_notes, show_table
from bot.report.formatting import format_statistic, performance_statistics_for, settings, symbols

if TYPE_CHECKING:
    from bot.engine.result import Result
    from bot.research.backtest import Backtest
    from bot.research.factors import Regression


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
    """Trade one strategy over past prices.

    \b
    Example:
      sinnbot backtest rise-fall prices/ --set rise=0.03 --fills fills.csv
    """
    result = run_backtest(strategy, sources, benchmark, factors, start, values, seed, check, prices, rules)
    present(result, exports, as_json, seed)


def run_backtest(
    strategy: str,
    sources: list[str] | None,
    benchmark: str | None,
    factors: str | None,
    start: str | None,
    values: list[str] | None,
    seed: int | None,
    check: bool,
    prices: Prices,
    rules: GivenRules,
) -> "Backtest":
    """Load the prices and backtest a strategy, as the flags of `backtest` or `monte-carlo` say."""
    from bot.research.backtest import backtest
    from bot.research.run import define_run

    chosen = define_run(strategy, pairs(values), rules, seed).strategy  # a mistake shows before a long load
    bars = prices.load(sources)
    held = prices.load_benchmark(benchmark, bars)
    return backtest(
        chosen, bars, start=start, set=pairs(values), seed=seed, check=check, benchmark=held, factors=factors, **rules
    )


def write_tables(result: "Result", exports: Exports) -> None:
    """Write the CSV files of a result that were asked for."""
    from bot.report.csv_export import write_csv

    for name in "fills", "trades", "ledger":
        if path := getattr(exports, name):
            write_csv(getattr(result, name), path)
    if exports.equity:
        write_equity(result, exports.equity)


def present(result: "Result", exports: Exports, as_json: bool, seed: int | None) -> None:
    """Print a result, and write the files that were asked for."""
    write_tables(result, exports)
    if as_json:
        form = "%Y-%m-%dT%H:%M:%S" if result.bars.intraday else "%Y-%m-%d"
        fills = result.fills.assign(time=result.fills["time"].dt.strftime(form))
        show_json_with_rows(result_as_json(result), "fills", fills)
    else:
        _show_result(result)
    report("backtest", exports.out, result, seed=seed)


def write_equity(result: "Result", path: Path) -> None:
    """Write a result's equity, and the exposure that it wanted and held, as CSV with a row for each bar."""
    from bot.report.csv_export import write_csv

    curves = result.exposure.assign(equity=result.equity)
    write_csv(curves[["equity", "wanted", "held"]].reset_index(), path)


def result_as_json(result: "Result") -> dict[str, Any]:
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
        described["factors"] = factors_as_json(result.factors)
    return described


def factors_as_json(regression: "Regression | None") -> dict[str, Any] | None:
    """Return what `--json` prints of a regression on factors, or None without `--factors`."""
    return {**regression._asdict(), "sentence": regression.sentence} if regression else None


def show_factors(name: str, regression: "Regression") -> None:
    """Print the sentence and the table of the strategy `name`'s regression on factors."""
    from bot.report.sections.factors import factors_table

    show()
    show(f"{name}: {regression.sentence}")
    show_block(factors_table(name, regression))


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
        if result.factors:
            show_factors(result.strategy.name, result.factors)
    show_notes([*caveats, *(note for note in result.notes if note not in opening)])
