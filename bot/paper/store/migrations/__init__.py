"""The trade log's formats. Each is a file in `versions`, named after its number, and never edited once released."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from sinnbot_runtime.errors import InputError

FOLDER = Path(__file__).parent


def formats() -> list[str]:
    """Oldest first. Read from the file names, so that a log that is up to date need not import Alembic."""
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def upgrade(driver: sqlite3.Connection) -> None:
    """In one transaction. Foreign keys must be off, because rebuilding a table would trip them."""
    from alembic import command, config

    engine = sa.create_engine("sqlite://", creator=lambda: driver, poolclass=sa.StaticPool)
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
            command.upgrade(settings, "head")
            if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                raise InputError(f"The upgrade would break a reference in the table {broken[0]}, so it was undone.")
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None
