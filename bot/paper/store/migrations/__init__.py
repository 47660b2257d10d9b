"""This package holds the trade log's formats. Each is a numbered file in `versions`, never edited once released."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from sinnbot_runtime.errors import InputError

FOLDER = Path(__file__).parent


def formats() -> list[str]:
    """Return the numbers of the trade log's formats, oldest first.

    They are read from the file names, so that opening a log that is up to date need not import Alembic.
    """
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def upgrade(driver: sqlite3.Connection) -> None:
    """Run the Alembic migrations that this trade log has not had yet, in one transaction.

    The caller must turn foreign keys off, because rebuilding a table would trip them. They are checked at the end.
    """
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
