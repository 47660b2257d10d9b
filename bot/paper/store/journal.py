"""The trade log, as the rest of the daemon sees it: named methods that take and give typed rows."""

import contextlib
import functools
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Table, func, select

from bot.paper.store import database, tables
from bot.paper.store.accounts import AccountLog, end_of
from bot.paper.store.database import Database
from bot.paper.store.outbox import Outbox
from bot.paper.store.queries import Query, given
from bot.paper.store.rows import MOVES_SHARES, LoggedFill, Lull, Statement
from bot.paper.store.tables import BAR_VALUES, ledger, meta, origins, settings
from sinnbot_runtime.errors import InputError, unknown_name_error

if TYPE_CHECKING:
    from data.sessions import TradingHours

Label = Callable[[str], str]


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
        self.database.add(meta, [{"key": key, "value": value}])
        return value

    def recall(self, key: str) -> str | None:
        known: str | None = self.database.value(lambda: select(meta.c.value).where(meta.c.key == given("key")), key=key)
        return known

    def recall_all(self, prefix: str) -> dict[str, str]:
        """The values whose keys begin with `prefix`, by the rest of each key."""
        rows = self.database.rows(
            lambda: meta.select().where(meta.c.key.between(given("first"), given("last"))),
            first=prefix,
            last=prefix + chr(sys.maxunicode),
        )
        return {key.removeprefix(prefix): value for key, value in rows}

    def lull(self) -> Lull | None:
        """The last lull that began."""
        return next(iter(self.database.read(Lull, lambda: select(tables.lull))), None)

    def save_lull(self, lull: Lull) -> None:
        self.database.add(tables.lull, [lull], "REPLACE", id=1)

    def dropped_sources(self) -> list[str | None]:
        """The sources of the symbols that have ever been dropped."""
        return self._column(lambda: select(origins.c.source).where(origins.c.dropped).distinct())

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
        if not (hours := self.hours()):
            return str
        import numpy as np  # `paper status` on daily bars does without it

        return functools.cache(lambda time: hours.label(np.datetime64(time)))

    def account(self, name: str) -> AccountLog:
        return AccountLog(self.database, name)

    def accounts(self, only: str | None = None) -> list[AccountLog]:
        """In the order in which they opened."""
        names = self._column(lambda: select(settings.c.account).group_by("account").order_by(func.min(settings.c.id)))
        if only is None:
            return [self.account(name) for name in names]
        if only not in names:
            raise unknown_name_error("account", only, names)
        return [self.account(only)]

    def progress(self) -> list[tuple[Any, ...]]:
        """Each account's last bar, decision and edition. It differs whenever one has moved on."""
        return self.database.rows(lambda: select(tables.states), "time", "decision_id", "edition")

    def last_word(self) -> tuple[int, int]:
        """It differs whenever a user has left a command or a statement."""
        return self.database.last_id(tables.commands), self.database.last_id(tables.statements)

    def statements(self) -> list[tuple[Statement, str | None]]:
        """Oldest first, each with the time of the newest bar when it was applied, if it has been."""
        found = self.database.read(Statement, lambda: tables.statements.select().order_by("id"))
        return [(each, self.recall(f"statement {each.id}")) for each in found]

    def add_statement(self, statement: Statement, at: str) -> None:
        self.database.add(tables.statements, [statement], id=None, at=at)

    def mark_applied(self, statement: Statement, time: str) -> None:
        self.remember(f"statement {statement.id}", time)

    def held_symbols(self) -> set[str]:
        """By any account."""
        return {symbol for log in self.accounts() if (saved := log.checkpoint()) for symbol in saved.holdings}

    def was_held(self, symbol: str, time: str) -> bool:
        """By any account, as that bar began."""
        held = self._column(
            lambda: (
                select(func.round(func.sum(ledger.c.shares), 6))
                .where(
                    ledger.c.symbol == given("symbol"), ledger.c.time < given("time"), ledger.c.kind.in_(MOVES_SHARES)
                )
                .group_by(ledger.c.account)
            ),
            symbol=symbol,
            time=time,
        )
        return any(held)

    def symbols_in_ledger(self, since: str) -> set[str]:
        """The symbols that any account has bought, sold or otherwise booked from that time on."""
        return set(
            self._column(lambda: select(ledger.c.symbol).where(ledger.c.time >= given("since")).distinct(), since=since)
        )

    def symbols(self) -> list[str]:
        return self._column(lambda: select(tables.symbols.c.symbol))

    def bar(self, symbol: str, time: str, edition: int | None = None) -> dict[str, float | None] | None:
        """A bar's values by name, in some edition or else the newest."""
        versions = self._versions(tables.corrected_bars, symbol, time) + self._versions(tables.bars, symbol, time)
        bar: dict[str, float | None] = {}
        for written_in, *values in sorted(versions, key=lambda version: version[0]):
            if edition is None or written_in <= edition:
                bar = dict(zip(BAR_VALUES, values, strict=True))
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
        table = tables.fills if as_booked else tables.corrected_fills
        filters = tuple(name for name, value in {"account": account, "symbol": symbol}.items() if value)
        return self.database.read(
            LoggedFill,
            lambda: (
                table.select()
                .filter_by(**{name: given(name) for name in filters})
                .where(table.c.time.between(given("start"), given("end")))
                .order_by("time", "id")
            ),
            account=account,
            symbol=symbol,
            start=start or "",
            end=end_of(end),
        )

    def _versions(self, table: Table, symbol: str, time: str) -> list[Any]:
        """The edition and the values of each row that a table has for one bar, in the order written."""
        return self.database.rows(
            lambda: table.select().filter_by(symbol=given("symbol"), time=given("time")).order_by(table.c.get("id")),
            "edition",
            *BAR_VALUES,
            symbol=symbol,
            time=time,
        )

    def _column(self, query: Query, **values: Any) -> list[Any]:
        return [value for (value,) in self.database.rows(query, **values)]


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
