"""These are the flags and the small helpers that the `paper` commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.protection import CONFIG as CONFIG

if TYPE_CHECKING:
    from bot.paper.store.journal import Journal

SAMPLE_NOTE = (
    "Note: using the built-in sample, which never grows. To trade on, list tickers or files under `sources` in {}."
)

ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", dir_okay=False, help="The config file.")]
Db = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="A trade log other than the one beside the config.")
]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="Only this account.")]
Symbol = Annotated[str | None, typer.Option("--symbol", metavar="SYMBOL", help="Only this symbol.")]


def log_path(config: Path, db: Path | None) -> Path:
    """Return the path of the trade log: the one that `--db` names, or else the one beside the config.

    The config is not read, so that a mistake in it cannot keep anyone from their log.
    """
    from bot.paper.store.journal import log_beside

    return db or log_beside(config)


def visiting(config: Path, db: Path | None) -> AbstractContextManager["Journal"]:
    """Open the trade log that `--config` or `--db` leads to, for reading in a `with` block."""
    from bot.paper.store.journal import Journal

    return Journal.visiting(log_path(config, db))


def iso_time(text: str | None, journal: "Journal") -> str | None:
    """Convert a date or time that a user typed to the form in which the log writes it, which intraday is in UTC."""
    if text is None:
        return None
    from bot.paper.clock import stamp
    from data.timeline import parse_time

    return stamp(parse_time(text, "UTC" if journal.hours() else None).to_datetime64())


def iso_end(text: str | None, journal: "Journal") -> str | None:
    """Convert a date or time that a user typed as the end of a range to the form in which the log writes it.

    A bare date stands for the whole day, so a time that falls on midnight must keep its time of day.
    """
    time = iso_time(text, journal)
    if time and "T" not in time and ":" in str(text):
        return f"{time}T00:00:00"
    return time
