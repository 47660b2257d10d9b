"""The `sinnbot` command. Each module parses, calls and prints, and imports heavy libraries only when it runs."""

import atexit
import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from bot.cli.command import GroupedHelpCommand, with_flags
from bot.cli.output import narrating, say
from sinnbot_runtime.errors import InputError

COMMANDS = ("compare", "backtest", "sweep", "analyze", "monte_carlo", "forecast", "train", "signals", "check", "trials")
GROUPS = ("data", "paper")


def main() -> None:
    """Run the `sinnbot` command. Bad input ends in one line on standard error and exit code 2, with no traceback."""
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    atexit.register(gc.freeze)  # and none is worth looking for on the way out
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own takes 1 GiB of address space at once
    try:
        with narrating():
            build()()
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:  # an estimate is not exact, and knows nothing of what a user's strategy takes
        from sinnbot_runtime.memory import ADVICE

        say(f"Error: This job ran out of memory. {ADVICE}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
        sys.exit(2)


def build() -> typer.Typer:
    """Assemble the command line from the modules of this package, each of which has a function of its own name."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(sinnbot)
    for name in COMMANDS:
        app.command(cls=GroupedHelpCommand)(with_flags(getattr(importlib.import_module(f"bot.cli.{name}"), name)))
    for name in GROUPS:
        app.add_typer(importlib.import_module(f"bot.cli.{name}").app, name=name)
    return app


def _print_version(wanted: bool) -> None:
    """Print the version and exit, if `--version` was given."""
    if wanted:
        from importlib.metadata import version

        print("sinnbot", version("sinnbot"))
        raise typer.Exit


def sinnbot(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A neural network against a simple rule: backtests, a verdict on luck, and paper trading.

    \b
    Example, on the built-in sample and then on prices of your own:
      sinnbot compare
      sinnbot compare prices/
    """
