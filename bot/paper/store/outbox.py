"""What the daemon tells people: its health, its queue of alerts, and the news in the log that they are made from."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bot.paper.store.database import Database
from bot.paper.store.rows import Alert, Command, Correction, Health, LedgerEntry, Order, RecordedSettings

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
        rows = self._database.rows(f"SELECT {', '.join(Health._fields)} FROM health")
        if not rows:
            return Health()
        last_run, next_run, overdue_at, running, problems, announced = rows[0]
        return Health(last_run, next_run, overdue_at, bool(running), json.loads(problems), json.loads(announced))

    def save_health(self, health: Health) -> None:
        texts = {"problems": json.dumps(health.problems), "announced": json.dumps(health.announced)}
        self._database.add("health", [{"id": 1, **health._asdict(), **texts}], "REPLACE")

    def add_alert(self, title: str, lines: Sequence[str], at: str) -> None:
        """In as many parts as keep each within what any service takes."""
        parts: list[str] = []
        for line in shortened(lines):
            if parts and len(parts[-1]) + len(line) < LONGEST_ALERT:
                parts[-1] += f"\n{line}"
            else:
                parts += textwrap.wrap(line, LONGEST_ALERT, replace_whitespace=False)
        self._database.add("alerts", [{"title": title, "body": part, "at": at} for part in parts])

    def unsent_alerts(self, most: int) -> list[Alert]:
        query = "SELECT id, title, body, at FROM alerts WHERE sent_at IS NULL ORDER BY id LIMIT :most"
        return [Alert(*row) for row in self._database.rows(query, most=most)]

    def mark_sent(self, last: Alert, at: str) -> None:
        """This alert, and all before it."""
        with self._database.writing():
            self._database.run("UPDATE alerts SET sent_at = :at WHERE sent_at IS NULL AND id <= :id", at=at, id=last.id)

    def news(self, announced: Mapping[str, int | str], bars: tuple[str, str] | None = None) -> News:
        """`bars` are two times. Entries and orders after the second are held back, and those after the first were."""
        reached: dict[str, int] = {}

        def since(table: str, columns: str, joined: str = "", time: str | None = None) -> list[Any]:
            is_news, values = "t.id > :last", {"last": announced.get(table, 0)}
            if bars and time:
                is_news = f"(t.id > :last OR {time} > :before) AND {time} <= :until"
                values |= {"before": bars[0], "until": bars[1]}
            reached[table] = self._database.value(f"SELECT coalesce(max(id), 0) FROM {table}")
            return self._database.rows(
                f"SELECT {columns} FROM {table} t {joined} WHERE {is_news} ORDER BY t.id", **values
            )

        entries: dict[str, list[LedgerEntry]] = {}
        for account, *entry in since("ledger", f"account, {', '.join(LedgerEntry._fields)}", time="t.time"):
            entries.setdefault(account, []).append(LedgerEntry(*entry))
        orders = since(
            "order_events",
            ", ".join(["o.id", *Order._fields[1:]]),
            "JOIN orders o ON o.id = t.order_id JOIN decisions d ON d.id = o.decision_id",
            time="coalesce(d.due, d.time)",
        )
        changes = since(
            "settings",
            "t.account, b.id, b.settings, t.id, t.settings",
            "LEFT JOIN settings b ON b.id = (SELECT max(id) FROM settings WHERE account = t.account AND id < t.id)",
        )
        settings = [
            (RecordedSettings(old_id, account, json.loads(old)), RecordedSettings(new_id, account, json.loads(new)))
            for account, old_id, old, new_id, new in changes
            if old
        ]
        corrections = since(
            "corrections",
            f"account, detail, {', '.join(f't.{name}' for name in Correction._fields)}",
            "JOIN editions e ON e.id = t.edition",
        )
        commands = since("commands", "account, id, command, at, symbol, price, new_symbol, amount")
        return News(
            entries,
            [Order(*row) for row in orders],
            since("revisions", "symbol, detail"),
            settings,
            [(account, Correction(*row), detail) for account, detail, *row in corrections],
            [(account, Command(*row)) for account, *row in commands],
            reached,
        )


def shortened(lines: Sequence[str]) -> list[str]:
    if len(lines) <= MOST_LINES:
        return list(lines)
    return [*lines[:MOST_LINES], f"and {len(lines) - MOST_LINES:,} more"]
