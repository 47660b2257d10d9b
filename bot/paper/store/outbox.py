"""This module stores what the daemon tells people, which is its health and its alerts, and finds what to alert on."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, func

from bot.paper.store import tables
from bot.paper.store.accounts import AccountLog
from bot.paper.store.database import Database
from bot.paper.store.queries import given
from bot.paper.store.rows import Alert, Command, Correction, Health, LedgerEntry, Order, RecordedSettings
from bot.paper.store.tables import (
    ORDER_PROGRESS,
    alerts,
    commands,
    corrections,
    decisions,
    editions,
    ledger,
    order_events,
    orders,
    revisions,
    settings,
)

MOST_LINES = 25
LONGEST_ALERT = 900  # This is in characters. Pushover takes 1,024.
_ANNOUNCED = ledger, order_events, settings, corrections, commands, revisions  # the tables that alerts tell of

Bookmarks = Mapping[str, int | str]  # by table, the last id that alerts have covered; and the last summary's time


class Unannounced(NamedTuple):
    """What the log has gained since it was last announced."""

    entries: dict[str, list[LedgerEntry]]  # by account
    order_events: list[Order]  # each order as a change of its status left it
    revisions: list[tuple[str, str]]  # the symbol, and what changed
    settings: list[tuple[RecordedSettings, RecordedSettings]]  # an account's settings before and after a change
    corrections: list[tuple[str, Correction, str]]  # the account, and what changed in the bars
    commands: list[tuple[str, Command]]  # each after the name of its account
    reached: dict[str, int]  # the last id in each table


@dataclass(frozen=True)
class Outbox:
    """The part of the trade log that holds the daemon's health and its queue of alerts."""

    _database: Database

    def health(self) -> Health:
        """Return what the daemon last recorded about itself, or an empty `Health` if it has never run."""
        return self._database.first(Health, tables.health) or Health()

    def save_health(self, health: Health) -> None:
        """Store the daemon's health, in place of what it recorded before."""
        self._database.add(tables.health, [health], "REPLACE", id=1)

    def add_alert(self, title: str, lines: Sequence[str], at: str) -> None:
        """Queue an alert for sending. A long one is split into parts that any notification service accepts."""
        parts: list[str] = []
        for line in shortened(lines):
            if parts and len(parts[-1]) + len(line) < LONGEST_ALERT:
                parts[-1] += f"\n{line}"
            else:
                parts += textwrap.wrap(line, LONGEST_ALERT, replace_whitespace=False)
        self._database.add(alerts, ({"body": part} for part in parts), title=title, at=at)

    def unsent_alerts(self, most: int) -> list[Alert]:
        """Return the oldest alerts that are still to be sent, up to `most` of them."""
        return self._database.read(
            Alert, lambda most: alerts.select().filter_by(sent_at=None).order_by("id").limit(most), most=most
        )

    def mark_sent(self, alert: Alert, at: str) -> None:
        """Record that an alert has been sent, which takes it out of the queue."""
        self._database.change(lambda id, at: alerts.update().filter_by(id=id).values(sent_at=at), at=at, id=alert.id)

    def unannounced(self, announced: Bookmarks, bars: tuple[str, str] | None = None) -> Unannounced:
        """Return what alerts have still to tell: the rows after the ids that `announced` has for each table.

        For an intraday summary, `bars` are two times. Entries and orders after the second are held back for a later
        summary, and those after the first are included because an earlier summary held them back.
        """
        database = self._database
        reached = {table.name: database.last_id(table) for table in _ANNOUNCED}
        is_summary = bars is not None
        before, until = bars or ("", "")
        values = {**dict.fromkeys(reached, 0), **announced, "before": before, "until": until}
        entries: dict[str, list[LedgerEntry]] = {}
        for account, entry in database.read_beside(
            "account", LedgerEntry, lambda: _new(ledger, ledger.c.time if is_summary else None), **values
        ):
            entries.setdefault(account, []).append(entry)
        changed = database.read(RecordedSettings, lambda: _new(settings), **values)
        corrected = database.read_beside("account", Correction, lambda: _new(corrections), **values)
        return Unannounced(
            entries,
            database.read(Order, lambda: _new_order_events(is_summary), **values),
            database.rows(lambda: _new(revisions), "symbol", "detail", **values),
            [(old, new) for new in changed for old in self._settings_before(new)],
            [(account, each, database.value(editions, "detail", id=each.edition)) for account, each in corrected],
            database.read_beside("account", Command, lambda: _new(commands), **values),
            reached,
        )

    def _settings_before(self, new: RecordedSettings) -> list[RecordedSettings]:
        """Return a list of the settings that `new` replaced. The list is empty for an account's first settings."""
        return [old for old in AccountLog(self._database, new.account).settings() if old.id < new.id][-1:]


def _new(table: Table, time: Any = None) -> Select[Any]:
    """Select the rows of a table that were not yet announced. The last announced id is passed under the table's name.

    An intraday summary also goes by `time`, the column with each row's bar: it takes the rows after `before` even if
    their ids are old, and none after `until`.
    """
    is_new = table.c.id > given(table.name)
    if time is not None:
        is_new = (is_new | (time > given("before"))) & (time <= given("until"))
    return table.select().where(is_new).order_by(table.c.id)


def _new_order_events(is_summary: bool) -> Select[Any]:
    """Select the changes of status that were not yet announced, each with the columns of the order that it changed."""
    time = func.coalesce(decisions.c.due, decisions.c.time) if is_summary else None
    return (
        _new(order_events, time)
        .join(orders, orders.c.id == order_events.c.order_id)
        .join(decisions, decisions.c.id == orders.c.decision_id)
        .with_only_columns(orders, decisions.c.due, *order_events.c[ORDER_PROGRESS])
    )


def shortened(lines: Sequence[str]) -> list[str]:
    """Return the lines of an alert, cut to the first 25 and a count of the rest if there are more."""
    if len(lines) <= MOST_LINES:
        return list(lines)
    return [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES:,} more"]
