"""`sinnbot paper trades` lists the fills in the trade log, as a table, CSV or JSON."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import Json
from bot.cli.output import show_json
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, Symbol, iso_end, iso_time, visiting
from bot.cli.paper.status import shares_and_price, show_table_or


def trades(
    account: Account = None,
    symbol: Symbol = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to show.")] = None,
    end: Annotated[str | None, typer.Option(metavar="DATE", help="The last date to show.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write CSV; - is standard output.")] = None,
    as_booked: Annotated[
        bool, typer.Option("--as-booked", help="Show the fills as first booked, uncorrected.")
    ] = False,
    config: ConfigFile = CONFIG,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the fills. Negative shares are sales.

    \b
    Example:
      sinnbot paper trades --symbol AAPL --start 2026-01-01 --csv fills.csv
    """
    from bot.paper.commands import known_symbol
    from bot.paper.store.rows import LoggedFill
    from bot.paper.views.signals import signal_reason

    with visiting(config, db) as journal:
        journal.accounts(account)  # This refuses an unknown account.
        symbol = known_symbol(journal, symbol) if symbol else None
        logged = journal.fills(account, symbol, iso_time(start, journal), iso_end(end, journal), as_booked)
        fills = [fill._asdict() | {"reason": signal_reason(journal.account(fill.account), fill)} for fill in logged]
        label = journal.labels()
    if csv:
        import pandas as pd

        from bot.report.csv_export import write_csv

        write_csv(pd.DataFrame(fills, columns=LoggedFill._fields), sys.stdout if str(csv) == "-" else csv)
    if as_json:
        show_json({"fills": fills})
    elif not csv:
        rows = [
            (
                label(fill["time"]),
                *(fill[key] for key in ("account", "symbol", "reason")),
                *shares_and_price(fill),
                f"{fill['fee']:,.2f}",
            )
            for fill in fills
        ]
        show_table_or("No fills.", ["Time", "Account", "Symbol", "Reason", "Shares", "Price", "Fee"], rows, left=4)
