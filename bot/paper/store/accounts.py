"""One account's rows in the trade log."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bot.paper.store import state
from bot.paper.store.database import Database
from bot.paper.store.rows import Checkpoint, Command, Decision, Equity, LedgerEntry, Order, RecordedSettings, Target

_DECISIONS = """
    SELECT d.id, d.time, d.due, d.settings_id, d.command_id, c.command, d.rebalance, d.at
    FROM decisions d LEFT JOIN commands c ON c.id = d.command_id WHERE d.account = :account"""
_EQUITY = f"SELECT {', '.join(Equity._fields)} FROM equity WHERE account = :account"
_PROGRESS = ("status", "sent", "filled", "fill_price", "detail")  # the fields of an order that its events change
_TERMS = ("id", "symbol", "shares", "price", "reason", "type", "limit_price", "stop_price", "good_for")


@dataclass(frozen=True)
class AccountLog:
    _database: Database
    name: str

    def checkpoint(self) -> Checkpoint | None:
        """None until the account has opened."""
        rows = self._rows(
            """SELECT time, settings_id, settings, decision_id, pending, books
            FROM states s JOIN settings t ON t.id = s.settings_id WHERE s.account = :account"""
        )
        if not rows:
            return None
        time, settings_id, settings, decision_id, pending, books = rows[0]
        decision = self._decision("AND d.id = :id", id=decision_id)
        recorded = RecordedSettings(settings_id, self.name, json.loads(settings))
        return Checkpoint(time, recorded, decision, bool(pending), state.decode(books))

    def save_checkpoint(self, saved: Checkpoint) -> None:
        row = {
            "account": self.name,
            "time": saved.time,
            "settings_id": saved.settings.id,
            "decision_id": saved.decision.id if saved.decision else None,
            "pending": saved.pending,
            "books": state.encode(saved.state),
        }
        self._database.add("states", [row], "REPLACE")

    def settings(self) -> list[RecordedSettings]:
        """Oldest first."""
        rows = self._rows("SELECT id, settings FROM settings WHERE account = :account ORDER BY id")
        return [RecordedSettings(id_, self.name, json.loads(text)) for id_, text in rows]

    def add_settings(self, values: Mapping[str, Any], at: str) -> RecordedSettings:
        id_ = self._add("settings", [{"settings": json.dumps(values, sort_keys=True), "at": at}])
        return RecordedSettings(id_, self.name, values)

    def commands(self) -> list[Command]:
        return [Command(*row) for row in self._rows("SELECT id, command, at FROM commands WHERE account = :account")]

    def last_command(self) -> Command | None:
        """The one in force."""
        rows = self._rows("SELECT id, command, at FROM commands WHERE account = :account ORDER BY id DESC LIMIT 1")
        return Command(*rows[0]) if rows else None

    def add_command(self, word: str, at: str) -> None:
        self._add("commands", [{"command": word, "at": at}])

    def decisions(self) -> list[Decision]:
        return [Decision(*row) for row in self._rows(f"{_DECISIONS} ORDER BY d.id")]

    def last_decision_on(self, symbol: str, until: str | None) -> Decision | None:
        """The newest that concerned a symbol, on or before a date or time."""
        return self._decision(
            """AND d.time < :until || 'z'
            AND EXISTS (SELECT 1 FROM targets WHERE decision_id = d.id AND symbol = :symbol)
            ORDER BY d.time DESC, d.id DESC LIMIT 1""",
            symbol=symbol,
            until=until or "",
        )

    def add_decision(
        self, time: str, due: str | None, settings_id: int, command: Command | None, rebalance: bool, at: str
    ) -> Decision:
        command_id, word = (command.id, command.word) if command else (None, None)
        row = {"time": time, "due": due, "settings_id": settings_id, "command_id": command_id}
        id_ = self._add("decisions", [row | {"rebalance": rebalance, "at": at}])
        return Decision(id_, time, due, settings_id, command_id, word, rebalance, at)

    def targets(self, decision_id: int) -> dict[str, Target]:
        """By symbol."""
        rows = self._rows(f"SELECT {', '.join(Target._fields)} FROM targets WHERE decision_id = :id", id=decision_id)
        return {row[0]: Target._make((*row[:-1], json.loads(row[-1]) if row[-1] else {})) for row in rows}

    def add_targets(self, decision_id: int, targets: Iterable[Target]) -> None:
        rows = [
            each._asdict() | {"figures": json.dumps(each.figures) if each.figures else None, "decision_id": decision_id}
            for each in targets
        ]
        self._database.add("targets", rows)

    def orders(self, decision_id: int) -> list[Order]:
        query = f"SELECT {', '.join(Order._fields)} FROM order_status WHERE decision_id = :id ORDER BY symbol"
        return [Order(*row) for row in self._rows(query, id=decision_id)]

    def pending_orders(self, checkpoint: Checkpoint | None) -> list[Order]:
        """Those of the last decision, until the bar that they are due on is settled."""
        if checkpoint and checkpoint.decision and checkpoint.pending:
            return self.orders(checkpoint.decision.id)
        return []

    def add_orders(self, decision_id: int, orders: Iterable[Order]) -> None:
        rows = [{"decision_id": decision_id, **{name: getattr(each, name) for name in _TERMS}} for each in orders]
        self._database.add("orders", rows)

    def update_orders(self, orders: Iterable[Order], at: str) -> None:
        rows = [{"order_id": each.id, **{name: getattr(each, name) for name in _PROGRESS}, "at": at} for each in orders]
        self._database.add("order_events", rows)

    def ledger(self) -> list[LedgerEntry]:
        query = f"SELECT {', '.join(LedgerEntry._fields)} FROM ledger WHERE account = :account ORDER BY id"
        return [LedgerEntry(*row) for row in self._rows(query)]

    def add_entries(self, entries: Iterable[LedgerEntry]) -> None:
        self._add("ledger", [entry._asdict() for entry in entries])

    def equity(self) -> list[Equity]:
        """At every close, oldest first."""
        return [Equity(*row) for row in self._rows(f"{_EQUITY} ORDER BY time")]

    def latest_equity(self, count: int) -> list[Equity]:
        """Newest first."""
        return [Equity(*row) for row in self._rows(f"{_EQUITY} ORDER BY time DESC LIMIT :count", count=count)]

    def add_equity(self, equity: Equity) -> None:
        self._add("equity", [equity._asdict()])

    def opened(self) -> str:
        """The time of its first bar."""
        return str(self._rows("SELECT min(time) FROM equity WHERE account = :account")[0][0])

    def undecided_bars(self) -> list[str]:
        """The times of those that had no decision in time for the next open."""
        rows = self._rows(
            """WITH days AS (SELECT time, lead(time) OVER (ORDER BY time) AS next FROM equity WHERE account = :account)
            SELECT time FROM days WHERE next NOT NULL AND NOT EXISTS (
                SELECT 1 FROM decisions d
                WHERE account = :account AND d.time = days.time AND coalesce(due, next) <= next)"""
        )
        return [time for (time,) in rows]

    def times_frozen(self, why: str) -> list[tuple[str, str]]:
        """The time and symbol of each target that was frozen for this reason."""
        query = """
            SELECT time, symbol FROM decisions d JOIN targets ON decision_id = d.id
            WHERE account = :account AND frozen = :why ORDER BY d.id"""
        return [(time, symbol) for time, symbol in self._rows(query, why=why)]

    def frozen_now(self) -> dict[str, str]:
        """The symbols that the last decision could not trade, each with the reason."""
        query = """
            SELECT symbol, frozen FROM states JOIN targets USING (decision_id)
            WHERE account = :account AND frozen NOT NULL"""
        return dict(self._rows(query))

    def premature_fills(self) -> list[tuple[str, str]]:
        """The time and symbol of each fill that is earlier than its order allows."""
        query = """
            SELECT l.time, l.symbol FROM ledger l JOIN order_status o ON o.id = l.order_id
            WHERE l.account = :account AND (l.time <= o.time OR l.time < o.due)"""
        return [(time, symbol) for time, symbol in self._rows(query)]

    def count_unfilled_orders(self) -> int:
        """Those that did not fill in full."""
        return int(self._rows("SELECT count(*) FROM order_status WHERE account = :account AND filled != shares")[0][0])

    def cost_against_the_open(self) -> float:
        """Of all its fills, in basis points."""
        query = """
            SELECT 1e4 * sum(shares * (price - open)) / sum(abs(shares) * open)
            FROM fills JOIN bars USING (time, symbol) WHERE account = :account"""
        return float(self._rows(query)[0][0] or 0)

    def _decision(self, condition: str, **values: Any) -> Decision | None:
        rows = self._rows(f"{_DECISIONS} {condition}", **values)
        return Decision(*rows[0]) if rows else None

    def _rows(self, sql: str, **values: Any) -> list[Any]:
        return self._database.rows(sql, account=self.name, **values)

    def _add(self, table: str, rows: list[dict[str, Any]]) -> int:
        return self._database.add(table, [{"account": self.name, **row} for row in rows])
