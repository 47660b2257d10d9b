"""`sinnbot paper correct` records a correction to past prices or symbols, and has the accounts rebuilt on it."""

from typing import Annotated, Any

import typer

from bot.cli.output import show
from bot.cli.paper.options import CONFIG, ConfigFile, Symbol, iso_time, log_path
from bot.cli.paper.run import once
from sinnbot_runtime.errors import InputError


def correct(
    symbol: Symbol = None,
    split: Annotated[
        float | None, typer.Option(metavar="RATIO", help="A split: new shares per old one. 1 means none.")
    ] = None,
    dividend: Annotated[
        float | None, typer.Option(metavar="AMOUNT", help="A dividend, per share. 0 means none.")
    ] = None,
    date: Annotated[
        str | None, typer.Option("--date", metavar="DATE", help="The first day of trading after the split or dividend.")
    ] = None,
    rename: Annotated[
        str | None, typer.Option(metavar="SYMBOL", help="The name that the symbol now trades under.")
    ] = None,
    buyout: Annotated[
        float | None, typer.Option(metavar="PRICE", help="A buyout: the cash paid for each share.")
    ] = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Make the books hold what Alpaca holds.")] = False,
    config: ConfigFile = CONFIG,
) -> None:
    """Correct the books: compare all past bars with the sources again, or apply an event that you state.

    \b
    Example:
      sinnbot paper correct
      sinnbot paper correct --symbol AAPL --split 4 --date 2020-08-31
    """
    from bot.paper.clock import Clock
    from bot.paper.commands import leave_adjustment, leave_command
    from bot.paper.store.journal import Journal
    from bot.paper.store.rows import ManualAdjustment

    values = {"split": split, "dividend": dividend, "buyout": buyout}
    kinds = [kind for kind, value in {**values, "rename": rename, "adopt": adopt or None}.items() if value is not None]
    if len(kinds) > 1:
        raise InputError(f"State one thing at a time, not both --{kinds[0]} and --{kinds[1]}.")
    kind = kinds[0] if kinds else "source"
    with Journal.amending(log_path(config, None)) as journal:
        if adopt:
            leave_command(journal, "adopt", Clock().now(), symbol=symbol)
        else:
            adjustment = ManualAdjustment(0, kind, symbol, values.get(kind), iso_time(date, journal), rename)
            leave_adjustment(journal, adjustment, Clock().now())
        has_owner = journal.has_owner()
        before = _corrections(journal)
    if has_owner:
        show("Recorded. The daemon acts on it now, and `paper audit` lists what it changed.")
    else:
        once(config)
        with Journal.visiting(log_path(config, None)) as journal:
            changes = [each for each in _corrections(journal) if each not in before]
        if kind in ("source", "split", "dividend"):
            show("\n".join(changes) or "No account's wealth changed.")


def _corrections(journal: Any) -> list[str]:
    """Return a sentence for each correction in the trade log that changed an account's equity."""
    return [f"{log.name}: {each}." for log in journal.accounts() for each in log.corrections() if each.changed_equity]
