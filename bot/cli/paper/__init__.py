"""`sinnbot paper` has the daemon, and the commands that look into it and steer it."""

import typer

from bot.cli.command import GroupedHelpCommand, with_flags
from bot.cli.paper import audit, backup, control, correct, init, replay, run, serve, status, trades, why

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Trade on paper, day by day, into a trade log.\n\n\b\nExample:\n  sinnbot paper init AAPL MSFT",
)

for command in (
    *(init.init, run.run, run.once, serve.serve),
    *(status.status, trades.trades, why.why, audit.audit),
    *(control.pause, control.resume, control.flatten, control.deposit, correct.correct, backup.backup),
    replay.replay,
):
    app.command(cls=GroupedHelpCommand)(with_flags(command))
