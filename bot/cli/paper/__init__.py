"""`sinnbot paper`: the daemon, and the commands that look into it and steer it."""

import typer

from bot.cli.options import with_flags
from bot.cli.paper import looking, running, steering

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Trade on paper, day by day, into a trade log.\n\n\b\nExample:\n  sinnbot paper init AAPL MSFT",
)

for command in (
    *(running.init, running.run, running.once),
    *(looking.status, looking.trades, looking.why, looking.audit),
    *(steering.pause, steering.resume, steering.flatten, steering.backup),
    running.replay,
):
    app.command()(with_flags(command))
