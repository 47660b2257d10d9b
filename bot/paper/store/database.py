"""The trade log's file: SQLite, in which whatever was committed survives, and nothing else does.

It uses the rollback journal, not WAL, which can corrupt a file that two processes write on older
SQLite, or on a mount that crosses a virtual machine. A reader then blocks commits, so reads are short.
"""

import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from bot.paper.store import migrations
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError

BUSY_SECONDS = 10.0
PAGES_AT_ONCE = 1000
log = logging.getLogger(__name__)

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
            self.run("BEGIN IMMEDIATE")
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
        self.run("BEGIN")
        try:
            yield
        finally:
            self.driver.rollback()

    def run(self, sql: str, **values: Any) -> sqlite3.Cursor:
        return self.driver.execute(sql, values)

    def rows(self, sql: str, **values: Any) -> list[Any]:
        return self.run(sql, **values).fetchall()

    def value(self, sql: str, **values: Any) -> Any:
        """The first of the first row, or None."""
        rows = self.rows(sql, **values)
        return rows[0][0] if rows else None

    def add(self, table: str, rows: Sequence[Mapping[str, Any]], conflict: str = "ABORT") -> int:
        """Insert rows that have the same keys in the same order. Returns the id of the last."""
        if not rows:
            return 0
        self.insert(table, list(rows[0]), (tuple(row.values()) for row in rows), conflict)
        return int(self.value("SELECT last_insert_rowid()"))

    def insert(
        self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], conflict: str = "ABORT"
    ) -> None:
        sql = f"INSERT OR {conflict} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        with self.writing():
            self.driver.executemany(sql, rows)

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
        if (verdict := self.value(f"PRAGMA {check}(1)")) != "ok":
            raise _damaged(self.path, verdict.splitlines()[-1])

    def format(self) -> str | None:
        """None for an empty file."""
        tables = {name for (name,) in self.rows("SELECT name FROM sqlite_schema")}
        if not tables:
            return None
        if not {"alembic_version", "order_events"} <= tables:
            raise InputError(f"{self.path} is not a sinnbot trade log. It was left as it is.")
        found = str(self.value("SELECT version_num FROM alembic_version"))
        if found not in migrations.formats():
            raise InputError(f"{self.path} was written by a newer sinnbot (format {found}). Upgrade sinnbot.")
        return found

    def is_current(self) -> bool:
        return self.format() == migrations.formats()[-1]

    def upgrade(self) -> None:
        self.run("PRAGMA foreign_keys = OFF")
        migrations.upgrade(self.driver)
        self.run("PRAGMA foreign_keys = ON")


@contextlib.contextmanager
def owning(path: Path, admit: Callable[[Database], object]) -> Iterator[Database]:
    """Locked against other owners, and created, or backed up and upgraded, if need be. `admit` sees it before that."""
    lock = _lock(path)
    try:
        lock.acquire(timeout=0.3)  # `has_owner` holds it for an instant
    except filelock.Timeout:
        raise InputError(f"Another sinnbot is already trading on {path}. Stop it first.") from None
    try:
        with _opened(path, "rwc") as database:
            found = database.format()
            database.refuse_damage("quick_check")
            if found:
                admit(database)
            if not database.is_current():
                if found:
                    backup = path.with_name(f"{path.stem}-format-{found}.db")
                    database.back_up(backup)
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
    with _opened(path, "rw") as database:  # not "ro", which could not roll back a killed writer's commit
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
def _opened(path: Path, mode: str) -> Iterator[Database]:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(f"The trade log needs SQLite 3.37 or later; this Python has {sqlite3.sqlite_version}.")
    address = f"{path.resolve().as_uri()}?mode={mode}"
    try:
        with contextlib.closing(
            sqlite3.connect(address, timeout=BUSY_SECONDS, check_same_thread=False, uri=True)
        ) as driver:
            driver.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")
            yield Database(path, driver)
    except LogError as error:
        raise explained(path, error) from error


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path.resolve()}.lock")


def _damaged(path: Path, detail: str) -> InputError:
    return InputError(f"{path} is damaged or is not a trade log ({detail}). It was left as it is; restore a backup.")
