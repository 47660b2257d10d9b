"""`sinnbot paper replay`: run the daemon over past prices, and print the result as `backtest` does."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.backtest import Exports, present
from bot.cli.options import Check, GivenRules, Json, Prices, Seed, Set, Sources, Start, StrategyName, pairs
from bot.cli.output import progress


def replay(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    db: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The trade log to write, or to resume.")],
    start: Start = None,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    exports: Exports,
    check: Check = True,
    prices: Prices,
    rules: GivenRules,
) -> None:
    """Run the daemon over past prices, bar by bar. It equals `backtest` to the cent.

    \b
    Example:
      sinnbot paper replay rise-fall --start 2012-01-01 --db replay.db
    """
    from bot.paper.replay import replay
    from bot.paper.settings import Settings
    from bot.research.run import define_run
    from bot.research.setup import refuse_look_ahead, span

    run = define_run(strategy, pairs(values), rules, seed)
    bars, first = span(prices.load(sources), start, None)
    if check:
        refuse_look_ahead(run.strategy, bars)
    settings = Settings(strategy, run.rules, pairs(values), seed).seen_from(db.parent)
    with progress("Replaying") as update:
        result = replay(replace(settings, trade=bars.symbols if prices.trade else ()), bars.universe, db, first, update)
    present(result, exports, as_json, seed)
