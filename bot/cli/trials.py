"""`sinnbot trials`: list or clear the trial log."""

from typing import Annotated

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.report.formatting import number


def trials(
    clear: Annotated[bool, typer.Option("--clear", help="Forget them all.")] = False, as_json: Json = False
) -> None:
    """List the strategies and settings that you have tried.

    The more you try on the same prices, the better the best looks by luck. The deflated Sharpe ratio allows for that.

    \b
    Example:
      sinnbot trials
    """
    from bot.research.significance import trials as log

    if clear:
        log.clear()
    runs = log.listing()
    if as_json:
        show_json({"runs": runs})
    elif not runs:
        show("The trial log is empty.")
    else:
        rows = [
            (
                run["time"][:10],
                run["symbols"],
                f"{run['strategy']} {run['settings']}",
                f"{run['configurations']:,}",
                number(run["best_sharpe"], ".2f"),
            )
            for run in runs
        ]
        show_table(["Date", "Symbols", "Strategy", "Tried", "Best Sharpe"], rows, left=3)
        show()
        show("Each Sharpe ratio is over its run's risk_free, or else its interest, or else 0%.")
