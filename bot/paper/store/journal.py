"""This module is the trade log as the rest of the daemon sees it: named methods that take and give typed rows."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select

from bot.paper.store import database, tables
from bot.paper.store.accounts import NEWEST, AccountLog, end_of
from bot.paper.store.database import Database
from bot.paper.store.outbox import Outbox
from bot.paper.store.queries import matching
from bot.paper.store.rows import MOVES_SHARES, IdlePeriod, JsonObject, LoggedFill, ManualAdjustment
from bot.paper.store.rows import Label as Label
from bot.paper.store.tables import BAR_VALUES, ledger, meta, origins, settings
from sinnbot_runtime.atomic import replacing
from sinnbot_runtime.errors import InputError, unknown_name_error

if TYPE_CHECKING:
    from data.sessions import TradingHours


class Journal:
    """An open trade log. Get one from `owning`, `visiting` or `amending`. Only this folder may use its `database`."""

    def __init__(self, opened: Database) -> None:
        self.database = opened
        self.path = opened.path
        self.outbox = Outbox(opened)
        self.writing = opened.writing
        self.reading = opened.reading

    @classmethod
    @contextlib.contextmanager
    def owning(cls, path: Path, admit: Callable[["Journal"], object] = lambda journal: None) -> Iterator["Journal"]:
        """Open the log for the one process that trades on it, and create or upgrade it if need be.

        `admit` may raise to refuse a log that already exists, which is then left as it was. It is called before any
        upgrade, so it must read only what every format has.
        """
        with database.owning(path, lambda existing: admit(cls(existing))) as opened:
            yield cls(opened)

    @classmethod
    @contextlib.contextmanager
    def visiting(cls, path: Path) -> Iterator["Journal"]:
        """Open the log for reading, even while a daemon trades on it.

        A file of an older format is not changed, but read through an upgraded copy in memory.
        """
        with database.existing(path) as opened, contextlib.ExitStack() as stack:
            if not opened.is_current():
                opened = stack.enter_context(opened.snapshot())
                opened.upgrade()
            yield cls(opened)

    @classmethod
    @contextlib.contextmanager
    def amending(cls, path: Path) -> Iterator["Journal"]:
        """Open the log so that a user's command can be left in it, even while a daemon trades on it.

        A log of an older format is upgraded first, unless an older daemon is using it. A replay's log is refused.
        """
        with database.existing(path) as opened:
            if cls(opened).is_replay():
                raise InputError(f"{path} holds a replay, which takes no commands.")
            if opened.is_current():
                yield cls(opened)
                return
        if database.has_owner(path):
            raise InputError(f"An older sinnbot is trading on {path}. Stop it first, and start this version instead.")
        with cls.owning(path):  # This upgrades the log.
            pass
        with cls.visiting(path) as journal:
            yield journal

    @contextlib.contextmanager
    def snapshot(self) -> Iterator["Journal"]:
        """Yield a checked copy of the log in memory, for long reads that must not block the daemon."""
        with self.database.snapshot() as copy:
            yield Journal(copy)

    def has_owner(self) -> bool:
        """Return whether some process is trading on this log now."""
        return database.has_owner(self.path)

    def is_replay(self) -> bool:
        """Return whether `paper replay` wrote this log, and not a daemon."""
        return (self.recall("id") or "").startswith("replay")

    def remember(self, key: str, value: str) -> str:
        """Store a fact about the log under `key` unless the key has a value already, and return its value."""
        if (known := self.recall(key)) is not None:
            return known
        self.database.add(meta, [{"key": key, "value": value}])
        return value

    def recall(self, key: str) -> str | None:
        """Return the fact about the log that is stored under `key`, or None if there is none."""
        known: str | None = self.database.value(meta, "value", key=key)
        return known

    def recall_all(self, prefix: str) -> dict[str, str]:
        """Return the stored facts about the log whose keys begin with `prefix`, by the rest of each key."""
        return {key.removeprefix(prefix): value for key, value in self.database.rows(meta) if key.startswith(prefix)}

    def is_harmless(self, digest: str) -> bool:
        """Return whether the differences between a source and the stored bars with this digest needed no correction."""
        return self.recall(f"harmless {digest}") is not None

    def mark_harmless(self, digests: Iterable[str]) -> None:
        """Record that the differences between the sources and the stored bars with these digests need no correction."""
        self.database.add(meta, ({"key": f"harmless {digest}", "value": ""} for digest in digests))

    def idle_period(self) -> IdlePeriod | None:
        """Return the latest period in which the daemon expected to have nothing to do, or None if there was none."""
        return self.database.first(IdlePeriod, tables.lull)

    def save_idle_period(self, period: IdlePeriod) -> None:
        """Store the period in which the daemon expects to have nothing to do, in place of the one before."""
        self.database.add(tables.lull, [period], "REPLACE", id=1)

    def dropped_sources(self) -> list[str | None]:
        """Return the sources, as the config named them, of all the symbols that have ever been dropped."""
        return self.database.column(origins, "source", dropped=True)

    def hours(self) -> "TradingHours | None":
        """Return the exchange's hours and the length of a bar if the log's bars are intraday and in UTC, or None."""
        if not (known := self.recall("hours")):
            return None
        from data.sessions import TradingHours  # This imports pandas, which most commands do without.

        return TradingHours(**json.loads(known))

    def remember_hours(self, hours: "TradingHours") -> None:
        """Store the exchange and the bar length of intraday bars. They cannot be changed afterwards."""
        self.remember("hours", json.dumps(vars(hours)))

    def labels(self) -> Label:
        """Return a function that formats a bar's stored time for people, on the exchange's clock if intraday.

        The function still works after the log is closed.
        """
        if not (hours := self.hours()):
            return str
        import numpy as np  # `paper status` on daily bars does without NumPy.

        return functools.cache(lambda time: hours.label(np.datetime64(time)))

    def account(self, name: str) -> AccountLog:
        """Return the part of the log that belongs to the account `name`, whether or not that has opened."""
        return AccountLog(self.database, name)

    def accounts(self, only: str | None = None) -> list[AccountLog]:
        """Return all accounts in the order in which they opened, or just the one named `only`, which must exist."""
        names = dict.fromkeys(self.database.column(settings, "account"))
        if only not in (None, *names):
            raise unknown_name_error("account", str(only), names)
        return [self.account(name) for name in names if only in (None, name)]

    def progress(self) -> list[tuple[Any, ...]]:
        """Return each account's last bar, decision and edition, to be compared to see whether any has moved on."""
        return self.database.rows(tables.states, "time", "decision_id", "edition")

    def latest_command_ids(self) -> tuple[int, int]:
        """Return the ids of the newest command and `paper correct`, which change whenever a user leaves one."""
        return self.database.last_id(tables.commands), self.database.last_id(tables.statements)

    def adjustments(self) -> list[tuple[ManualAdjustment, str | None]]:
        """Return each use of `paper correct`, oldest first, with the newest bar's time when it was applied.

        The time is None for one that the daemon has not applied yet.
        """
        return [
            (each, self.recall(f"statement {each.id}"))
            for each in self.database.read(ManualAdjustment, tables.statements)
        ]

    def add_adjustment(self, adjustment: ManualAdjustment, at: str) -> None:
        """Record what a user stated with `paper correct`, for the next tick to apply."""
        self.database.add(tables.statements, [adjustment], id=None, at=at)

    def mark_applied(self, adjustment: ManualAdjustment, time: str) -> None:
        """Record that a use of `paper correct` was applied, when the newest bar was that of `time`."""
        self.remember(f"statement {adjustment.id}", time)

    def held_symbols(self) -> set[str]:
        """Return the symbols in which any account has a position now."""
        return {symbol for log in self.accounts() if (saved := log.checkpoint()) for symbol in saved.holdings}

    def was_held(self, symbol: str, time: str) -> bool:
        """Return whether any account had a position in a symbol when the bar at `time` began."""
        held = self.database.column(
            lambda symbol, time: (
                select(func.round(func.sum(ledger.c.shares), 6))
                .where(ledger.c.symbol == symbol, ledger.c.time < time, ledger.c.kind.in_(MOVES_SHARES))
                .group_by("account")
            ),
            symbol=symbol,
            time=time,
        )
        return any(held)

    def symbols_in_ledger(self, since: str) -> set[str]:
        """Return the symbols that any account has bought, sold or otherwise booked from `since` on."""
        return set(
            self.database.column(
                lambda since: select(ledger.c.symbol).where(ledger.c.time >= since).distinct(), since=since
            )
        )

    def symbols(self) -> list[str]:
        """Return all the symbols that the log has bars for."""
        return self.database.column(tables.symbols, "symbol")

    def bar(self, symbol: str, time: str, edition: int = NEWEST) -> JsonObject | None:
        """Return a bar's values by name, as they stood in an edition (version) of the bars, or None if it had none."""
        versions = {
            written_in: dict(zip(BAR_VALUES, values, strict=True))
            for table in (tables.corrected_bars, tables.bars)
            for written_in, *values in self.database.rows(table, "edition", *BAR_VALUES, symbol=symbol, time=time)
            if written_in <= edition
        }
        bar = versions[max(versions)] if versions else {}
        return bar if bar.get("close") else None

    def fills(
        self,
        account: str | None = None,
        symbol: str | None = None,
        start: str | None = None,
        end: str | None = None,
        as_booked: bool = False,
    ) -> list[LoggedFill]:
        """Return the fills that match the filters, oldest first: as corrected, or with `as_booked` as first booked.

        `start` and `end` are dates or times in ISO form, and are included.
        """
        table = tables.fills if as_booked else tables.corrected_fills
        filters = tuple(name for name, value in {"account": account, "symbol": symbol}.items() if value)
        return self.database.read(
            LoggedFill,
            lambda start, end: matching(table, *filters).where(table.c.time.between(start, end)).order_by("time", "id"),
            account=account,
            symbol=symbol,
            start=start or "",
            end=end_of(end),
        )


def relabelled(text: str, label: Label) -> str:
    """Return `text` with each intraday bar's time in it formatted by `label`.

    The log stores its sentences with times in UTC, and people read them on the exchange's clock.
    """
    return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?![Z.+-]\S|Z)", lambda time: label(time[0]), text)


def back_up(log: Path, destination: Path) -> None:
    """Write a checked copy of the trade log, in the format that it has. The copy appears whole or not at all."""
    with database.existing(log) as opened:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with replacing(destination) as draft, opened.snapshot(draft):
            pass


def log_beside(config: Path) -> Path:
    """Return the path of the trade log that belongs to a config file."""
    return config.with_suffix(".db")
