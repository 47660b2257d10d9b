"""The trade log's formats. Each is a file in `versions`, named after its number, and never edited once released."""

from pathlib import Path

from sqlalchemy import Connection

from sinnbot_runtime.errors import InputError

FOLDER = Path(__file__).parent


def formats() -> list[str]:
    """Oldest first. Read from the file names, so that a log that is up to date need not import Alembic."""
    return sorted(path.name.partition("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def upgrade(connection: Connection) -> None:
    """Inside the caller's transaction, with foreign keys off, because rebuilding a table would trip them."""
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")
    if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise InputError(f"The upgrade would break a reference in the table {broken[0]}, so it was undone.")
