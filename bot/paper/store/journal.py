"""The trade log, as the rest of the daemon sees it: named methods that take and give typed rows."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bot.paper.store import database
from bot.paper.store.accounts import AccountLog
from bot.paper.store.database import Database
from bot.paper.store.outbox import Outbox
from bot.paper.store.rows import LoggedFill, Lull, Statement
from data.history import FIELDS
from sinnbot_runtime.errors import InputError, unknown

if TYPE_CHECKING:
    from data.sessions import TradingHours

Label = Callable[[str], str]

_FILTERS = {
    "account": "account = :account",
    "symbol": "symbol = :symbol",
    "start": "time >= :start",
    "end": "time < :end || 'z'",  # which sorts after any time of that day
}


class Journal:
    """Open it with `owning`, `visiting` or `amending`. Only this folder may use its `database`."""

    def __init__(self, opened: Database) -> None:
        self.database, self.path, self.outbox = opened, opened.path, Outbox(opened)
        self.writing, self.reading = opened.writing, opened.reading

    @classmethod
    @contextlib.contextmanager
    def owning(cls, path: Path, admit: Callable[["Journal"], object] = lambda journal: None) -> Iterator["Journal"]:
        """For the one process that trades on this file. Creates or upgrades it.

        `admit` may refuse a log that is there, which is then left as it was. It must read only what every format has.
        """
        with database.owning(path, lambda found: admit(cls(found))) as opened:
            yield cls(opened)

    @classmethod
    @contextlib.contextmanager
    def visiting(cls, path: Path) -> Iterator["Journal"]:
        """To read, also beside a daemon. A file of an older format is read through an upgraded copy in memory."""
        with database.existing(path) as opened, contextlib.ExitStack() as stack:
            if not opened.is_current():
                opened = stack.enter_context(opened.snapshot())
                opened.upgrade()
            yield cls(opened)

    @classmethod
    @contextlib.contextmanager
    def amending(cls, path: Path) -> Iterator["Journal"]:
        """To leave a command, also beside a daemon. One of an older format is upgraded, if it has no owner."""
        with database.existing(path) as opened:
            if cls(opened).is_replay():
                raise InputError(f"{path} holds a replay, which takes no commands.")
            if opened.is_current():
                yield cls(opened)
                return
        if database.has_owner(path):
            raise InputError(f"An older sinnbot is trading on {path}. Stop it first, and start this version instead.")
        with cls.owning(path):
            pass
        with database.existing(path) as opened:
            yield cls(opened)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator["Journal"]:
        """A checked copy, for long reads that must neither block the daemon nor see it half-way."""
        with self.database.snapshot() as copy:
            yield Journal(copy)

    def has_owner(self) -> bool:
        """Whether some process is trading on the file now."""
        return database.has_owner(self.path)

    def is_replay(self) -> bool:
        return (self.recall("id") or "").startswith("replay")

    def remember(self, key: str, value: str) -> str:
        """The value first given for this key."""
        if (known := self.recall(key)) is not None:
            return known
        self.database.add("meta", [{"key": key, "value": value}])
        return value

    def recall(self, key: str) -> str | None:
        known: str | None = self.database.value("SELECT value FROM meta WHERE key = :key", key=key)
        return known

    def recall_all(self, prefix: str) -> dict[str, str]:
        """By the rest of each key that begins so."""
        query = "SELECT key, value FROM meta WHERE key >= :prefix AND key < :prefix || char(1114111)"
        return {key.removeprefix(prefix): value for key, value in self.database.rows(query, prefix=prefix)}

    def lull(self) -> Lull | None:
        """The last that began."""
        rows = self.database.rows(f"SELECT {', '.join(Lull._fields)} FROM lull")
        return Lull._make((*rows[0][:-1], json.loads(rows[0][-1]))) if rows else None

    def save_lull(self, lull: Lull) -> None:
        self.database.add("lull", [{"id": 1, **lull._asdict(), "problems": json.dumps(lull.problems)}], "REPLACE")

    def dropped_sources(self) -> list[str | None]:
        """Those of the symbols that have ever been dropped."""
        return [source for (source,) in self.database.rows("SELECT DISTINCT source FROM origins WHERE dropped")]

    def hours(self) -> "TradingHours | None":
        """Those of its bars, if they are intraday and in UTC."""
        if not (known := self.recall("hours")):
            return None
        from data.sessions import TradingHours  # with pandas, which most commands can do without

        return TradingHours(**json.loads(known))

    def remember_hours(self, hours: "TradingHours") -> None:
        self.remember("hours", json.dumps(vars(hours)))

    def labels(self) -> Label:
        """Gives a bar's time for people to read, also once the log is closed."""
        hours = self.hours()
        return functools.cache(lambda time: hours.label(np.datetime64(time)) if hours else time)

    def account(self, name: str) -> AccountLog:
        return AccountLog(self.database, name)

    def accounts(self, only: str | None = None) -> list[AccountLog]:
        """In the order in which they opened."""
        names = [
            name for (name,) in self.database.rows("SELECT account FROM settings GROUP BY account ORDER BY min(id)")
        ]
        if only is None:
            return [self.account(name) for name in names]
        if only not in names:
            raise unknown("account", only, names)
        return [self.account(only)]

    def progress(self) -> list[tuple[Any, ...]]:
        """Each account's last bar, decision and edition. It differs whenever one has moved on."""
        return self.database.rows("SELECT time, decision_id, edition FROM states")

    def last_word(self) -> tuple[int | None, ...]:
        """It differs whenever a user has left a command or a statement."""
        return tuple(self.database.value(f"SELECT max(id) FROM {table}") for table in ("commands", "statements"))

    def statements(self) -> list[tuple[Statement, str | None]]:
        """Oldest first, each with the time of the newest bar when it was applied, if it has been."""
        query = f"""
            SELECT {", ".join(f"s.{name}" for name in Statement._fields)}, m.value
            FROM statements s LEFT JOIN meta m ON m.key = 'statement ' || s.id ORDER BY s.id"""
        return [(Statement(*row[:-1]), row[-1]) for row in self.database.rows(query)]

    def add_statement(self, statement: Statement, at: str) -> None:
        self.database.add("statements", [statement._asdict() | {"id": None, "at": at}])

    def mark_applied(self, statement: Statement, time: str) -> None:
        self.remember(f"statement {statement.id}", time)

    def held_symbols(self) -> set[str]:
        """By any account."""
        return {symbol for log in self.accounts() if (saved := log.checkpoint()) for symbol in saved.holdings}

    def was_held(self, symbol: str, time: str) -> bool:
        """By any account, as that bar began."""
        query = """
            SELECT 1 FROM ledger WHERE symbol = :symbol AND time < :time AND kind IN ('fill', 'split', 'correction')
            GROUP BY account HAVING round(sum(shares), 6) != 0"""
        return bool(self.database.rows(query, symbol=symbol, time=time))

    def symbols_in_ledger(self, since: str) -> set[str]:
        """Those that any account has bought, sold or otherwise booked from that time on."""
        query = "SELECT DISTINCT symbol FROM ledger WHERE time >= :since"
        return {symbol for (symbol,) in self.database.rows(query, since=since)}

    def symbols(self) -> list[str]:
        return [symbol for (symbol,) in self.database.rows("SELECT symbol FROM symbols")]

    def inherited_symbols(self) -> set[str]:
        """Those whose first bars were stored by 1.0.0."""
        return set(self.recall_all("inherited "))

    def bar(self, symbol: str, time: str, edition: int | None = None) -> dict[str, float | None] | None:
        """A bar's values by name, in some edition or else the newest."""
        columns = ", ".join(FIELDS)
        query = f"""
            SELECT {columns} FROM (
                SELECT {columns}, symbol, time, edition, id FROM corrected_bars UNION ALL
                SELECT {columns}, symbol, time, edition, NULL FROM bars)
            WHERE symbol = :symbol AND time = :time AND edition <= coalesce(:edition, edition)
            ORDER BY edition, id NULLS LAST"""
        rows = self.database.rows(query, symbol=symbol, time=time, edition=edition)
        bar = dict(zip(FIELDS, rows[-1], strict=True)) if rows else {}
        return bar if bar.get("close") else None

    def fills(
        self,
        account: str | None = None,
        symbol: str | None = None,
        start: str | None = None,
        end: str | None = None,
        as_booked: bool = False,
    ) -> list[LoggedFill]:
        """`start` and `end` are dates or times in ISO form, and are included."""
        values = {"account": account, "symbol": symbol, "start": start, "end": end}
        where = " AND ".join(["true", *(_FILTERS[name] for name, value in values.items() if value)])
        table = "fills" if as_booked else "corrected_fills"
        query = f"SELECT {', '.join(LoggedFill._fields)} FROM {table} WHERE {where} ORDER BY time, id"
        return [LoggedFill(*row) for row in self.database.rows(query, **values)]


def relabelled(text: str, label: Label) -> str:
    """With each bar's time in it as people read it. The log keeps its sentences in UTC."""
    return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?![Z.+-]\S|Z)", lambda time: label(time[0]), text)


def back_up(log: Path, destination: Path) -> None:
    """A checked copy, in the format that the log has. It appears whole or not at all."""
    with database.existing(log) as opened:
        destination.parent.mkdir(parents=True, exist_ok=True)
        opened.back_up(destination)


def log_beside(config: Path) -> Path:
    return config.with_suffix(".db")
