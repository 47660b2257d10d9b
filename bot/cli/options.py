"""The arguments and flags that commands share."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.output import progress, say
from data.options import Options, flag
from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    from data.bars import Bars

MOST_WARNINGS = 8

StrategyName = Annotated[
    str,
    typer.Argument(
        metavar="STRATEGY",
        help="neural, neural-neutral, rise-fall, hold, equal-weight, vol-target, crossover, or your own, "
        "as file.py:function.",
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="SOURCE", help="Price files, folders or tickers. By default, the built-in sample."),
]
Start = Annotated[str | None, typer.Option(metavar="DATE", help="Open the account here; earlier bars are history.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the strategy. Repeatable.")
]
Seed = Annotated[int | None, typer.Option(min=0, metavar="N", help="Seed for everything random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Check = Annotated[bool, typer.Option("--check/--no-check", help="Check your own strategy for look-ahead first.")]
GrossLimit = Annotated[
    float, typer.Option(metavar="N", help="Refuse a strategy whose weights, ignoring their signs, add up to more.")
]
BenchmarkName = Annotated[
    str | None, typer.Option(metavar="SOURCE", help="Also compare with holding this: a symbol, a file or a ticker.")
]
FactorsFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="Regress the returns on a table of factor returns, such as French's.")
]
GivenRules = dict[str, Any]
"""The trading rules that the user set. `with_flags` fills an argument named `rules` from one flag for each rule."""
Out = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML report.")]


@dataclass(frozen=True)
class Prices(Options):
    """The flags that say which bars a command works on, and how their files are to be read."""

    members: str | None = flag("Who may be traded when: a table of symbol,start,end.", "FILE")
    series: list[str] | None = field(
        default=None, metadata={"help": "Dated numbers or events that a strategy may read.", "metavar": "NAME=FILE"}
    )
    watch: list[str] | None = field(
        default=None, metadata={"help": "Bars that a strategy may read but not trade.", "metavar": "SOURCE"}
    )
    end: str | None = flag("The last date to use.", "DATE")
    trade: str | None = flag("Trade only these; the network still learns from all.", "SYMBOL,...")
    other_tables: tuple[Path, ...] = ()  # the files of deposits and factors. This is no flag: `with_flags` fills it

    def load(self, sources: list[str] | None) -> "Bars":
        """Load the sources as the flags say, with a progress bar, and print the notes about them on standard error."""
        import data

        with progress("Reading prices") as update:
            bars = data.load(
                *sources or (),
                members=self.members,
                series=self.series,
                watch=self.watch or None,
                passing_over=self.other_tables,
                progress=update,
                **self.keywords(),
            )
        for warning in bars.warnings[:MOST_WARNINGS]:
            say(f"Note: {warning}")
        if len(bars.warnings) > MOST_WARNINGS:
            say(f"Note: {len(bars.warnings) - MOST_WARNINGS} more; `sinnbot data show` lists them.")
        bars = bars.until(self.end)
        return bars.trading(symbol.strip() for symbol in self.trade.split(",")) if self.trade else bars

    def load_benchmark(self, name: str | None, bars: "Bars") -> "Bars | None":
        """Return the bars of `--benchmark`, or None without it.

        A source is read with the same flags as the other prices, but whole: `--members` and `--trade` do not apply to
        it.
        """
        from bot.research.benchmark import benchmark_bars

        if name is None:
            return None
        whole = replace(self, members=None, series=None, watch=None, trade=None, end=None)
        return benchmark_bars(name, bars, lambda source: whole.load([source]))


def pairs(items: list[str] | None, form: str = "--set NAME=VALUE") -> dict[str, str]:
    """Turn repeated `NAME=VALUE` flags into a dict of texts. `form` is the right spelling, for the error message."""
    for item in items or ():
        if "=" not in item:
            raise InputError(f"Write {form}, not {item!r}.")
    return {
        name.strip().replace("-", "_"): value.strip()
        for name, _, value in (item.partition("=") for item in items or ())
    }
