"""`sinnbot paper why` explains each account's decision about one symbol on one bar."""

from typing import Annotated

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, iso_end, visiting


def why(
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL", help="The symbol to explain.")],
    day: Annotated[str | None, typer.Argument(metavar="[DATE]", help="The bar decided on; the newest if none.")] = None,
    account: Account = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Explain a decision: the prices seen, the forecast or trigger, the target, and what became of the order.

    \b
    Example:
      sinnbot paper why AAPL 2026-03-09
    """
    from bot.paper.views import decisions
    from bot.report.decisions import decision_lines

    with visiting(config, db) as journal:
        explanation = decisions.why(journal, symbol, iso_end(day, journal), account)
        label = journal.labels()
    if as_json:
        show_json(explanation)
        return
    for name, each in explanation["accounts"].items():
        show(f"{name}: {explanation['symbol']} after the close of {label(each['time'])}")
        show_table(["", ""], decision_lines(each, label), left=2)
        show()
