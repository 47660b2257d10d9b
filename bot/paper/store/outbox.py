"""What the daemon tells people: its health, its queue of alerts, and the news in the log that they are made from."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, func, select

from bot.paper.store import tables
from bot.paper.store.accounts import AccountLog
from bot.paper.store.database import Database
from bot.paper.store.queries import Query, given
from bot.paper.store.rows import Alert, Command, Correction, Health, LedgerEntry, Order, RecordedSettings
from bot.paper.store.tables import alerts, corrections, decisions, editions, ledger, order_events, orders, settings

MOST_LINES = 25
LONGEST_ALERT = 900  # characters. Pushover takes 1,024


class News(NamedTuple):
    """What the log has gained since it was last announced."""

    entries: dict[str, list[LedgerEntry]]  # by account
    order_events: list[Order]  # each as that event left it
    revisions: list[tuple[str, str]]  # the symbol, and what changed
    settings: list[tuple[RecordedSettings, RecordedSettings]]  # an account's before and after
    corrections: list[tuple[str, Correction, str]]  # the account, and what changed in the bars
    commands: list[tuple[str, Command]]  # with the account
    reached: dict[str, int]  # the last id in each table


@dataclass(frozen=True)
class Outbox:
    _database: Database

    def health(self) -> Health:
        return next(iter(self._database.read(Health, lambda: select(tables.health))), Health())

    def save_health(self, health: Health) -> None:
        self._database.add(tables.health, [health], "REPLACE", id=1)

    def add_alert(self, title: str, lines: Sequence[str], at: str) -> None:
        """In as many parts as keep each within what any service takes."""
        parts: list[str] = []
        for line in shortened(lines):
            if parts and len(parts[-1]) + len(line) < LONGEST_ALERT:
                parts[-1] += f"\n{line}"
            else:
                parts += textwrap.wrap(line, LONGEST_ALERT, replace_whitespace=False)
        self._database.add(alerts, ({"body": part} for part in parts), title=title, at=at)

    def unsent_alerts(self, most: int) -> list[Alert]:
        return self._database.read(
            Alert, lambda: alerts.select().filter_by(sent_at=None).order_by("id").limit(given("most")), most=most
        )

    def mark_sent(self, last: Alert, at: str) -> None:
        """Mark this alert, and all before it."""
        self._database.change(
            lambda: (
                alerts.update().filter_by(sent_at=None).where(alerts.c.id <= given("id")).values(sent_at=given("at"))
            ),
            at=at,
            id=last.id,
        )

    def news(self, announced: Mapping[str, int | str], bars: tuple[str, str] | None = None) -> News:
        """The rows after the ids in `announced`.

        `bars` are two times. Entries and orders after the second are held back for a later summary, and those after
        the first are included because an earlier summary held them back.
        """
        reached: dict[str, int] = {}
        is_summary = bars is not None
        before, until = bars or ("", "")

        def since(table: Table, query: Query, *fields: str) -> list[Any]:
            reached[table.name] = self._database.last_id(table)
            return self._database.rows(query, *fields, last=announced.get(table.name, 0), before=before, until=until)

        entries: dict[str, list[LedgerEntry]] = {}
        booked = since(
            ledger, lambda: _new(ledger, ledger.c.time if is_summary else None), "account", *LedgerEntry._fields
        )
        for account, *entry in booked:
            entries.setdefault(account, []).append(LedgerEntry(*entry))
        events = since(order_events, lambda: _new_order_events(is_summary), *Order._fields)
        changed = since(settings, lambda: _new(settings), *RecordedSettings._fields)
        corrected = since(
            corrections,
            lambda: (
                _new(corrections).join(editions, editions.c.id == corrections.c.edition).add_columns(editions.c.detail)
            ),
            "account",
            "detail",
            *Correction._fields,
        )
        commands = since(tables.commands, lambda: _new(tables.commands), "account", *Command._fields)
        return News(
            entries,
            list(map(Order._make, events)),
            since(tables.revisions, lambda: _new(tables.revisions), "symbol", "detail"),
            [(old, new) for new in map(RecordedSettings._make, changed) for old in self._settings_before(new)],
            [(account, Correction(*row), detail) for account, detail, *row in corrected],
            [(account, Command(*row)) for account, *row in commands],
            reached,
        )

    def _settings_before(self, new: RecordedSettings) -> list[RecordedSettings]:
        """The settings that these replaced. The list is empty for an account's first."""
        return [old for old in AccountLog(self._database, new.account).settings() if old.id < new.id][-1:]


def _new(table: Table, time: Any = None) -> Select[Any]:
    """The rows that were not yet announced. A summary also goes by the `time` of each row's bar."""
    is_new = table.c.id > given("last")
    if time is not None:
        is_new = (is_new | (time > given("before"))) & (time <= given("until"))
    return table.select().select_from(table).where(is_new).order_by(table.c.id)


def _new_order_events(is_summary: bool) -> Select[Any]:
    """Each has the columns of its order, as that event left it."""
    time = func.coalesce(decisions.c.due, decisions.c.time) if is_summary else None
    return (
        _new(order_events, time)
        .join(orders, orders.c.id == order_events.c.order_id)
        .join(decisions, decisions.c.id == orders.c.decision_id)
        .with_only_columns(orders, decisions.c.due, *order_events.c[1:])
    )


def shortened(lines: Sequence[str]) -> list[str]:
    if len(lines) <= MOST_LINES:
        return list(lines)
    return [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES:,} more"]
