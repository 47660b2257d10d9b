"""The flags that the `paper` commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sinnbot_runtime.errors import InputError

if TYPE_CHECKING:
    from bot.paper.store.journal import Journal

CONFIG = Path("sinnbot.toml")

ConfigFile = Annotated[Path, typer.Option("--config", metavar="FILE", dir_okay=False, help="The config file.")]
Db = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="A trade log other than the one beside the config.")
]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="Only this account.")]


def visiting(config: Path, db: Path | None) -> AbstractContextManager["Journal"]:
    """The config is not read, so that a mistake in it cannot keep anyone from their log."""
    from bot.paper.store.journal import Journal, log_beside

    return Journal.visiting(db or log_beside(config))


def refuse_overwriting(log: Path, *outputs: Path | None) -> None:
    if any(output and output.resolve() == log.resolve() for output in outputs):
        raise InputError(f"{log} is the trade log. Name another file to write.")
