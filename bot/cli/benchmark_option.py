"""`--benchmark`, which `backtest`, `compare` and `sweep` share."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import Prices

if TYPE_CHECKING:
    from data.bars import Bars

BenchmarkName = Annotated[
    str | None, typer.Option(metavar="SOURCE", help="One more yardstick to hold: a symbol, a file or a ticker.")
]


def load_benchmark(name: str | None, bars: "Bars", prices: Prices) -> "Bars | None":
    """A source is read as the other prices were, but whole: their members and their `--trade` are not its own."""
    from bot.research.benchmark import benchmark_bars

    if name is None:
        return None
    whole = replace(prices, members=None, series=None, watch=None, trade=None, end=None)
    return benchmark_bars(name, bars, lambda source: whole.load([source]))
