"""The trade log: a SQLite file in which whatever was committed survives, and nothing else does.

It uses the rollback journal, not WAL, which can corrupt a file that two processes write on older
SQLite, or on a mount that crosses a virtual machine. A reader then blocks commits, so reads are short.
"""

import contextlib
import functools
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import sqlalchemy as sa

from bot.paper.store import migrations
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError

BUSY_SECONDS = 10.0
_OLDEST_SQLITE = (3, 37)  # for STRICT tables
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

Row = Any
_statement = functools.cache(sa.text)


class Journal:
    """One connection. Open it with `owning` or `visiting`."""

    def __init__(self, path: Path, driver: sqlite3.Connection) -> None:
        self.path, self.driver = path, driver
        driver.isolation_level = None  # the driver's own transactions begin too late, and leave out DDL
        engine = sa.create_engine("sqlite://", creator=lambda: driver, poolclass=sa.StaticPool)
        self.connection = engine.connect()
        self._writing = False

    @classmethod
    @contextlib.contextmanager
    def owning(cls, path: Path) -> Iterator[Self]:
        """For the one process that trades on this file. Creates or upgrades it."""
        lock = _lock(path)
        try:
            lock.acquire(timeout=0.3)  # `has_owner` holds it for an instant
        except filelock.Timeout:
            raise InputError(f"Another sinnbot is already trading on {path}.") from None
        try:
            with cls._opened(path, "rwc") as journal:
                found = journal._format()
                journal._refuse_damage("quick_check")
                if found != migrations.formats()[-1]:
                    journal._upgrade(found)
                yield journal
        finally:
            lock.release()

    @classmethod
    @contextlib.contextmanager
    def visiting(cls, path: Path) -> Iterator[Self]:
        """For commands that work beside a daemon. Never creates or upgrades the file."""
        nothing = InputError(f"There is no trade log at {path} yet. Run: sinnbot paper once")
        if not path.is_file():
            raise nothing
        with cls._opened(path, "rw") as journal:  # not "ro", which could not roll back a killed writer's commit
            if (found := journal._format()) is None:
                raise nothing
            if found != migrations.formats()[-1]:
                raise InputError(f"{path} is in an older format. Upgrade it with: sinnbot paper once")
            yield journal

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
            self.connection.commit()
        except BaseException:
            self.connection.rollback()
            with contextlib.suppress(sqlite3.ProgrammingError):  # Ctrl-C makes SQLAlchemy close it
                self.driver.rollback()  # SQLite, unlike SQLAlchemy, keeps a transaction whose commit failed
            raise
        finally:
            self._writing = False

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """A few quick queries that all see the same commit."""
        self.run("BEGIN")
        try:
            yield
        finally:
            self.connection.rollback()

    def run(self, sql: str, **values: Any) -> sa.CursorResult[Any]:
        return self.connection.execute(_statement(sql), values)

    def rows(self, sql: str, **values: Any) -> Sequence[Row]:
        return self.run(sql, **values).all()

    def row(self, sql: str, **values: Any) -> Row:
        return self.run(sql, **values).first()

    def value(self, sql: str, **values: Any) -> Any:
        return self.run(sql, **values).scalar()

    def add(self, table: str, rows: Sequence[Mapping[str, Any]], conflict: str = "ABORT") -> int:
        """Insert rows that have the same keys in the same order. Returns the id of a single one."""
        if not rows:
            return 0
        sql = f"INSERT OR {conflict} INTO {table} ({', '.join(rows[0])}) VALUES ({', '.join('?' * len(rows[0]))})"
        with self.writing():
            return self.connection.exec_driver_sql(sql, [tuple(row.values()) for row in rows]).lastrowid

    def remember(self, key: str, value: str) -> str:
        """The value first given for this key."""
        if (known := self.recall(key)) is None:
            self.add("meta", [{"key": key, "value": value}])
        return known or value

    def recall(self, key: str) -> str | None:
        known: str | None = self.value("SELECT value FROM meta WHERE key = :key", key=key)
        return known

    def has_owner(self) -> bool:
        """Whether some process is trading on the file now."""
        try:
            with _lock(self.path).acquire(blocking=False):
                return False
        except OSError:  # which includes finding it locked
            return True

    @contextlib.contextmanager
    def snapshot(self, place: Path | str = ":memory:") -> Iterator["Journal"]:
        """A checked copy, for long reads that must neither block the daemon nor see it half-way."""
        with contextlib.closing(sqlite3.connect(place)) as driver:
            self.driver.backup(driver)
            with (copy := Journal(self.path, driver)).connection:
                copy._refuse_damage("integrity_check")
                yield copy

    def back_up(self, destination: Path) -> None:
        """The copy appears whole or not at all."""
        with replacing(destination) as draft, self.snapshot(draft):
            pass

    @classmethod
    @contextlib.contextmanager
    def _opened(cls, path: Path, mode: str) -> Iterator[Self]:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InputError(f"The trade log needs SQLite 3.37 or later; this Python has {sqlite3.sqlite_version}.")
        address = f"{path.resolve().as_uri()}?mode={mode}"
        try:
            with contextlib.closing(
                sqlite3.connect(address, timeout=BUSY_SECONDS, check_same_thread=False, uri=True)
            ) as driver:
                driver.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")
                journal = cls(path, driver)
                with journal.connection:
                    yield journal
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            raise explained(path, error) from error

    def _refuse_damage(self, check: str) -> None:
        if (verdict := self.value(f"PRAGMA {check}(1)")) != "ok":
            raise _damaged(self.path, verdict.splitlines()[-1])

    def _format(self) -> str | None:
        """None for an empty file."""
        tables = {row.name for row in self.rows("SELECT name FROM sqlite_schema")}
        if not tables:
            return None
        if not {"alembic_version", "order_events"} <= tables:
            raise InputError(f"{self.path} is not a sinnbot trade log. It was left as it is.")
        found = str(self.value("SELECT version_num FROM alembic_version"))
        if found not in migrations.formats():
            raise InputError(f"{self.path} was written by a newer sinnbot (format {found}). Upgrade sinnbot.")
        return found

    def _upgrade(self, found: str | None) -> None:
        if found:
            self.back_up(self.path.with_name(f"{self.path.stem}-format-{found}.db"))
        self.run("PRAGMA foreign_keys = OFF")
        with self.writing():
            migrations.upgrade(self.connection)
        self.run("PRAGMA foreign_keys = ON")


def log_beside(config: Path) -> Path:
    return config.with_suffix(".db")


def explained(path: Path, error: Exception) -> InputError:
    """A database error in plain words, without the statement that met it."""
    cause = getattr(error, "orig", error)
    if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
        return _damaged(path, str(cause))
    return InputError(f"Cannot use the trade log {path}: {cause}.")


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path.resolve()}.lock")


def _damaged(path: Path, detail: str) -> InputError:
    return InputError(f"{path} is damaged or is not a trade log ({detail}). It was left as it is; restore a backup.")
