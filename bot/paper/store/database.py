"""This module opens the trade log's SQLite file, in which whatever was committed survives, and nothing else does.

The file uses the rollback journal and not WAL, which can corrupt a file that two processes write on older SQLite, or on
a mount that crosses a virtual machine. A reader therefore blocks commits, so reads must be short.
"""

import contextlib
import itertools
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
from sqlalchemy import Table, func, select

from bot.paper.store import migrations, tables
from bot.paper.store.queries import Query, Source, compiled, insertion
from bot.paper.store.rows import JsonObject
from sinnbot_runtime.errors import InputError

BUSY_SECONDS = 10.0  # how long to wait while another process has the file locked
PAGES_AT_ONCE = 1000  # A copy takes this many pages in each step, and lets the daemon commit between steps.
log = logging.getLogger(__name__)

Row = TypeVar("Row", bound=NamedTuple)
LogError = sqlite3.Error  # This is raised when the file is locked, full, damaged or replaced.

_OLDEST_SQLITE = (3, 37)  # for STRICT tables
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class ReplacedError(sqlite3.Error):
    """The file at the log's path is not the one that was opened."""


class Database:
    """A connection to the trade log's file, which runs statements of SQLAlchemy Core and converts their values."""

    def __init__(self, path: Path, driver: sqlite3.Connection) -> None:
        self.path = path
        self.driver = driver
        driver.isolation_level = None  # The driver's own transactions begin too late, and leave out DDL.
        self._writing = False

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Make the writes in a `with` block one durable commit, or undo them all if it raises.

        A block inside another is a part of the outer block's commit.
        """
        if self._writing:
            yield
            return
        self._writing = True
        try:
            self.driver.execute("BEGIN IMMEDIATE")
            yield
            self.commit()
        except BaseException:
            self.driver.rollback()  # SQLite keeps a transaction open if its commit failed.
            raise
        finally:
            self._writing = False

    def commit(self) -> None:
        """Commit the open transaction. Every write ends here, so this is where tests simulate a crash."""
        self.driver.commit()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Let a few quick queries in a `with` block all see the log as of the same commit."""
        self.driver.execute("BEGIN")
        try:
            yield
        finally:
            self.driver.rollback()

    def cursor(self, source: Source, **values: Any) -> sqlite3.Cursor:
        """Run a query and return its cursor, for a result too large to hold at once. Its values are not decoded."""
        return self.driver.execute(compiled(source, (), tuple(values)).sql, values)

    def rows(self, source: Source, /, *fields: str, **values: Any) -> list[Any]:
        """Return the decoded result of a query, as tuples of the columns that `fields` names, or else of all.

        `values` are the query's parameters. If `source` is a table, they are what the columns so named must equal.
        """
        sql, readers = compiled(source, fields, tuple(values))
        rows = self.driver.execute(sql, values).fetchall()
        if not (rows and readers):
            return rows
        columns: list[Any] = list(zip(*rows, strict=True))
        for position, read in readers.items():
            columns[position] = map(read, columns[position])
        return list(zip(*columns, strict=True))

    def read(self, row_type: type[Row], source: Source, **values: Any) -> list[Row]:
        """Return the result of a query as named tuples. Each field is filled from the column of the same name."""
        return list(map(row_type._make, self.rows(source, *row_type._fields, **values)))

    def first(self, row_type: type[Row], source: Source, **values: Any) -> Row | None:
        """Return the first row of a query's result as a named tuple, or None if there are no rows."""
        return next(iter(self.read(row_type, source, **values)), None)

    def read_beside(self, column: str, row_type: type[Row], source: Source, **values: Any) -> list[tuple[Any, Row]]:
        """Return the result of a query as pairs: the value of `column`, and a named tuple that has no such field."""
        return [(extra, row_type._make(row)) for extra, *row in self.rows(source, column, *row_type._fields, **values)]

    def column(self, source: Source, /, *field: str, **values: Any) -> list[Any]:
        """Return the values of the column that `field` names in a query's result, or else of its only column."""
        return [value for (value,) in self.rows(source, *field, **values)]

    def value(self, source: Source, /, *field: str, **values: Any) -> Any:
        """Return one column's value in the first row of a query's result, or None if there are no rows."""
        return next(iter(self.column(source, *field, **values)), None)

    def last_id(self, table: Table) -> int:
        """Return the highest id in a table, or 0 if the table is empty."""
        return self.value(lambda: select(func.max(table.c.id))) or 0

    def inserted_id(self) -> int:
        """Return the id of the row that this connection added last."""
        return int(self.value(lambda: select(func.last_insert_rowid())))

    def change(self, query: Query, **values: Any) -> None:
        """Run an update or a delete, and commit it unless a larger transaction is open."""
        with self.writing():
            self.cursor(query, **values)

    def add(self, table: Table, rows: Iterable[Any], /, conflict: str = "ABORT", **shared: Any) -> None:
        """Insert named tuples, or dictionaries with the same keys. The `shared` values go into every row.

        A field for which the table has no column is left out. An `id` of None lets SQLite number the rows.
        """
        records = ((row if isinstance(row, dict) else row._asdict()) | shared for row in rows)
        if (first := next(records, None)) is None:
            return
        sql, writers = insertion(table, tuple(first), conflict)

        def encoded(record: JsonObject) -> JsonObject:
            """Turn the values of a row that are stored as text into that text."""
            for key, write in writers.items():
                if record[key] is not None:
                    record[key] = write(record[key])
            return record

        with self.writing():
            self.driver.executemany(sql, map(encoded, itertools.chain([first], records)))

    @contextlib.contextmanager
    def snapshot(self, place: Path | str = ":memory:") -> Iterator["Database"]:
        """Copy the whole log to a file or to memory, check the copy for damage, and yield a connection to it."""
        with contextlib.closing(sqlite3.connect(place)) as driver:
            self.driver.backup(driver, pages=PAGES_AT_ONCE)  # If a commit comes between two steps, this starts over.
            copy = Database(self.path, driver)
            copy.refuse_damage("integrity_check")
            yield copy

    def refuse_damage(self, check: str) -> None:
        """Raise InputError if SQLite finds the file damaged. `check` is "quick_check" or "integrity_check"."""
        (verdict,) = self.driver.execute(f"PRAGMA {check}(1)").fetchall()[0]
        if verdict != "ok":
            raise _damaged(self.path, verdict.splitlines()[-1])

    def format(self) -> str | None:
        """Return the log's format, such as "0002", or None if the file is empty.

        Raise InputError if the file is some other database, or was written by a newer sinnbot.
        """
        names = set(self.column(tables.sqlite_master))
        if not names:
            return None
        if not {"alembic_version", "order_events"} <= names:
            raise InputError(f"{self.path} is not a sinnbot trade log. It was left as it is.")
        stored = str(self.value(tables.alembic_version))
        if stored not in migrations.formats():
            raise InputError(f"{self.path} was written by a newer sinnbot (format {stored}). Upgrade sinnbot.")
        return stored

    def is_current(self) -> bool:
        """Return whether the log has the newest format, and so needs no upgrade."""
        return self.format() == migrations.formats()[-1]

    def upgrade(self) -> None:
        """Bring the log to the newest format in one transaction, or create its tables if it is empty."""
        self.driver.execute("PRAGMA foreign_keys = OFF")
        migrations.upgrade(self.driver)
        self.driver.execute("PRAGMA foreign_keys = ON")


@contextlib.contextmanager
def owning(path: Path, admit: Callable[[Database], object]) -> Iterator[Database]:
    """Open the trade log for the one process that may trade on it, and hold its lock file meanwhile.

    A missing log is created, and one of an older format is backed up and upgraded. Before that, `admit` is shown a log
    that already exists, and may raise to leave it as it is.
    """
    try:
        lock = _lock(path).acquire(timeout=0.3)  # `has_owner` may be holding the lock for an instant.
    except filelock.Timeout:
        raise InputError(f"Another sinnbot is already trading on {path}. Stop it first.") from None
    with lock, _opened(path) as database:
        old_format = database.format()
        database.refuse_damage("quick_check")
        if old_format:
            admit(database)
        if not database.is_current():
            if old_format:
                _back_up_as_owner(database, path.with_name(f"{path.stem}-format-{old_format}.db"))
            database.upgrade()
        yield database


@contextlib.contextmanager
def existing(path: Path) -> Iterator[Database]:
    """Open a trade log that must already exist, in whatever format it has, without taking its lock file."""
    nothing = InputError(f"There is no trade log at {path} yet. Run: sinnbot paper once")
    if not path.is_file():
        raise nothing
    with _opened(path) as database:  # A read-only connection could not roll back a killed writer's commit.
        if database.format() is None:
            raise nothing
        yield database


def has_owner(path: Path) -> bool:
    """Return whether some process holds the log's lock file, which means that it is trading on the log now."""
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except OSError:  # This includes finding the lock taken.
        return True


def explained(path: Path, error: Exception) -> InputError:
    """Turn an error of SQLite about the log at `path` into an error for the user, which says if it is damaged."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
        return _damaged(path, str(error))
    return InputError(f"Cannot use the trade log {path}: {error}.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Database]:
    """Connect to the SQLite file with durable commits. Any error of SQLite inside the block becomes InputError."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(f"The trade log needs SQLite 3.37 or later; this Python has {sqlite3.sqlite_version}.")
    try:
        # The path is not given as a URI, because SQLite refuses one that names a server, as a Windows share does.
        with contextlib.closing(
            sqlite3.connect(path.resolve(), timeout=BUSY_SECONDS, check_same_thread=False)
        ) as driver:
            driver.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")
            yield Database(path, driver)
    except LogError as error:
        raise explained(path, error) from error


def _back_up_as_owner(database: Database, backup: Path) -> None:
    """Copy the log to `backup` before an upgrade. The copy appears whole or not at all.

    Only the log's owner writes the draft, so it has a fixed name, and the next attempt reuses one that a kill left.
    """
    draft = backup.with_suffix(".draft")
    try:
        with database.snapshot(draft):
            pass
        draft.replace(backup)
    finally:
        draft.unlink(missing_ok=True)
    log.info("Upgrading %s. A copy of it as it was is in %s", database.path, backup)


def _lock(path: Path) -> filelock.BaseFileLock:
    """Return the lock, on a file beside the log, that a process holds for as long as it trades on the log."""
    return filelock.FileLock(f"{path.resolve()}.lock")


def _damaged(path: Path, detail: str) -> InputError:
    """Return the error that tells the user that the log is damaged. `detail` is what SQLite said."""
    return InputError(f"{path} is damaged or is not a trade log ({detail}). It was left as it is; restore a backup.")
