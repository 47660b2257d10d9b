"""The trade log's file: SQLite, in which whatever was committed survives, and nothing else does.

It uses the rollback journal, not WAL, which can corrupt a file that two processes write on older
SQLite, or on a mount that crosses a virtual machine. A reader then blocks commits, so reads are short.
"""

import contextlib
import itertools
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
import sqlalchemy as sa
from sqlalchemy import Table, func, select

from bot.paper.store import migrations
from bot.paper.store.queries import Query, compiled, insertion
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError

BUSY_SECONDS = 10.0
PAGES_AT_ONCE = 1000
log = logging.getLogger(__name__)

Row = TypeVar("Row", bound=NamedTuple)
LogError = sqlite3.Error  # the file is locked, full, damaged or replaced

_OLDEST_SQLITE = (3, 37)  # for STRICT tables
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class ReplacedError(sqlite3.Error):
    """The file at the log's path is not the one that was opened."""


class Database:
    """One connection."""

    def __init__(self, path: Path, driver: sqlite3.Connection) -> None:
        self.path, self.driver = path, driver
        driver.isolation_level = None  # the driver's own transactions begin too late, and leave out DDL
        self._writing = False

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """One durable commit, or nothing. Inside another, it is part of that one."""
        if self._writing:
            yield
            return
        self._writing = True
        try:
            self.driver.execute("BEGIN IMMEDIATE")
            yield
            self.commit()
        except BaseException:
            self.driver.rollback()  # SQLite keeps a transaction whose commit failed
            raise
        finally:
            self._writing = False

    def commit(self) -> None:
        self.driver.commit()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """A few quick queries that all see the same commit."""
        self.driver.execute("BEGIN")
        try:
            yield
        finally:
            self.driver.rollback()

    def cursor(self, query: Query, **values: Any) -> sqlite3.Cursor:
        """For a result that is too large to hold at once. Its values are as stored, and not decoded."""
        return self.driver.execute(compiled(query).sql, values)

    def rows(self, query: Query, /, *fields: str, **values: Any) -> list[Any]:
        """The result as tuples of the columns that `fields` names, or else of all its columns."""
        sql, readers = compiled(query, fields)
        rows = self.driver.execute(sql, values).fetchall()
        if not (rows and readers):
            return rows
        columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
        for position, read in readers.items():
            columns[position] = map(read, columns[position])
        return list(zip(*columns, strict=True))

    def read(self, row_type: type[Row], query: Query, **values: Any) -> list[Row]:
        """The result as named tuples. Each field is filled from the column of the same name."""
        return list(map(row_type._make, self.rows(query, *row_type._fields, **values)))

    def read_beside(self, column: str, row_type: type[Row], query: Query, **values: Any) -> list[tuple[Any, Row]]:
        """Like `read`, with the value of one more column before each row."""
        return [(row[0], row_type._make(row[1:])) for row in self.rows(query, column, *row_type._fields, **values)]

    def value(self, query: Query, /, *fields: str, **values: Any) -> Any:
        """The first value of the first row, or None."""
        rows = self.rows(query, *fields, **values)
        return rows[0][0] if rows else None

    def last_id(self, table: Table) -> int:
        """The highest id in a table, or 0 if it is empty."""
        return self.value(lambda: select(func.max(table.c.id))) or 0

    def inserted_id(self) -> int:
        """The id of the row that this connection added last."""
        return int(self.value(lambda: select(func.last_insert_rowid())))

    def change(self, query: Query, **values: Any) -> None:
        """Run an update or a delete."""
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

        def encoded(record: dict[str, Any]) -> dict[str, Any]:
            for key, write in writers.items():
                if record[key] is not None:
                    record[key] = write(record[key])
            return record

        with self.writing():
            self.driver.executemany(sql, map(encoded, itertools.chain([first], records)))

    @contextlib.contextmanager
    def snapshot(self, place: Path | str = ":memory:") -> Iterator["Database"]:
        with contextlib.closing(sqlite3.connect(place)) as driver:
            self.driver.backup(driver, pages=PAGES_AT_ONCE)  # a commit can come between steps, and then it starts over
            copy = Database(self.path, driver)
            copy.refuse_damage("integrity_check")
            yield copy

    def back_up(self, destination: Path) -> None:
        with replacing(destination) as draft, self.snapshot(draft):
            pass

    def refuse_damage(self, check: str) -> None:
        (verdict,) = self.driver.execute(f"PRAGMA {check}(1)").fetchall()[0]
        if verdict != "ok":
            raise _damaged(self.path, verdict.splitlines()[-1])

    def format(self) -> str | None:
        """None for an empty file."""
        tables = {
            name for (name,) in self.rows(lambda: select(sa.column("name")).select_from(sa.table("sqlite_schema")))
        }
        if not tables:
            return None
        if not {"alembic_version", "order_events"} <= tables:
            raise InputError(f"{self.path} is not a sinnbot trade log. It was left as it is.")
        found = str(self.value(lambda: select(sa.column("version_num")).select_from(sa.table("alembic_version"))))
        if found not in migrations.formats():
            raise InputError(f"{self.path} was written by a newer sinnbot (format {found}). Upgrade sinnbot.")
        return found

    def is_current(self) -> bool:
        return self.format() == migrations.formats()[-1]

    def upgrade(self) -> None:
        self.driver.execute("PRAGMA foreign_keys = OFF")
        migrations.upgrade(self.driver)
        self.driver.execute("PRAGMA foreign_keys = ON")


@contextlib.contextmanager
def owning(path: Path, admit: Callable[[Database], object]) -> Iterator[Database]:
    """Locked against other owners, and created, or backed up and upgraded, if need be. `admit` sees it before that."""
    lock = _lock(path)
    try:
        lock.acquire(timeout=0.3)  # `has_owner` holds it for an instant
    except filelock.Timeout:
        raise InputError(f"Another sinnbot is already trading on {path}. Stop it first.") from None
    try:
        with _opened(path) as database:
            found = database.format()
            database.refuse_damage("quick_check")
            if found:
                admit(database)
            if not database.is_current():
                if found:
                    backup = path.with_name(f"{path.stem}-format-{found}.db")
                    _back_up_as_owner(database, backup)
                    log.info("Upgrading %s. A copy of it as it was is in %s", path, backup)
                database.upgrade()
            yield database
    finally:
        lock.release()


@contextlib.contextmanager
def existing(path: Path) -> Iterator[Database]:
    """In whatever format it has."""
    nothing = InputError(f"There is no trade log at {path} yet. Run: sinnbot paper once")
    if not path.is_file():
        raise nothing
    with _opened(path) as database:  # not read-only, which could not roll back a killed writer's commit
        if database.format() is None:
            raise nothing
        yield database


def has_owner(path: Path) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except OSError:  # which includes finding it locked
        return True


def explained(path: Path, error: Exception) -> InputError:
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
        return _damaged(path, str(error))
    return InputError(f"Cannot use the trade log {path}: {error}.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Database]:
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
    """Only the owner writes this draft, so it has a fixed name, and the next attempt reuses one that a kill left."""
    draft = backup.with_suffix(".draft")
    try:
        with database.snapshot(draft):
            pass
        draft.replace(backup)
    finally:
        draft.unlink(missing_ok=True)


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path.resolve()}.lock")


def _damaged(path: Path, detail: str) -> InputError:
    return InputError(f"{path} is damaged or is not a trade log ({detail}). It was left as it is; restore a backup.")
