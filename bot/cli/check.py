"""`sinnbot check`: the thorough test of a strategy for look-ahead."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from bot.cli.options import GrossLimit, Json, Prices, Seed, Set, Sources, StrategyName, pairs
from bot.cli.output import progress, say, show, show_json
from sinnbot_runtime.errors import InputError


def check(
    strategy: StrategyName,
    sources: Sources = None,
    *,
    seconds: Annotated[float, typer.Option(min=0, metavar="N", help="Stop probing after this long.")] = 20,
    values: Set = None,
    seed: Seed = None,
    as_json: Json = False,
    gross_limit: GrossLimit = 1.0,
    prices: Prices,
) -> None:
    """Find out whether a strategy uses later prices (look-ahead).

    It picks a bar, removes and then alters all that came after, and demands the same decisions up to that bar. It
    repeats this for one bar after another, and exits 1 if a decision changes.

    \b
    Example:
      sinnbot check mine.py:momentum prices/
    """
    from bot.research.run import define_run
    from bot.research.signals import refuse_bad_targets
    from data.history import some
    from strategies.forecasting.forecaster import forget
    from strategies.look_ahead.check import look_ahead
    from strategies.look_ahead.external_reads import record_external_reads

    with record_external_reads() as on_import:
        chosen = define_run(strategy, pairs(values), seed=seed).strategy
    bars = prices.load(sources)
    began = time.monotonic()
    with progress("Probing for look-ahead") as update, record_external_reads() as while_running:

        def before_each_probe() -> None:
            """Before each probe, drop the forecasts in memory and move the progress bar."""
            forget()  # remembered forecasts would agree with themselves whatever they had seen
            update(int(time.monotonic() - began), int(seconds))

        found = look_ahead(chosen, bars, seconds=seconds, before_each=before_each_probe)
    opened = list(on_import | while_running)
    if not found.leak:
        refuse_bad_targets(chosen, bars, gross_limit)
        if found.rows and not found.probed:
            raise InputError(f"{chosen.name} fails on every shorter history, so it cannot be checked.")
    if as_json:
        show_json({"strategy": chosen.name, "passed": found.leak is None, **asdict(found), "opened": opened})
    elif found.leak:
        show(f"{chosen.name} {'looks ahead' if found.repeatable else 'is not repeatable'}: {found.leak}.")
    else:
        probed = f"{found.probed:,} of {found.rows:,} rows"
        show(f"No look-ahead found in {chosen.name}: the future was cut and altered after {probed}.")
    tell = say if as_json else show
    if not found.leak:
        for doubt in bars.series.doubts():
            tell(doubt)
    if opened and not found.leak:
        tell(
            f"But it opened {some(opened, 3)} by itself, and this check cannot vouch for what it read there. "
            "Give such data with --series NAME=FILE or --watch SOURCE, which keep each value back until it was known."
        )
    raise typer.Exit(1 if found.leak else 0)
