"""One account's rows in the trade log."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.paper.store import state
from bot.paper.store.database import Database
from bot.paper.store.rows import (
    PROTECT,
    WITHDRAWN,
    Action,
    Checkpoint,
    Command,
    Correction,
    Decision,
    Equity,
    LedgerEntry,
    Order,
    RecordedSettings,
    Target,
)

SNAPSHOTS_KEPT = 12
NEWEST = 2**62  # in place of an edition
FIGURE_DIGITS = 7  # of a forecast or a signal. More would only fill the disk

# The first format recorded no actions: a decision applied its command, unless the one before it had.
_DECISIONS = """
    SELECT d.id, d.time, d.due, d.settings_id, d.command_id,
        coalesce(d.actions, (
            SELECT json_array(json_array(command)) FROM commands c
            WHERE c.id = d.command_id AND command != 'pause' AND c.id IS NOT (
                SELECT command_id FROM decisions WHERE account = d.account AND id < d.id ORDER BY id DESC LIMIT 1)
        ), '[]'),
        d.rebalance, d.edition, d.at
    FROM decisions d WHERE d.account = :account"""
_EQUITY = f"SELECT {', '.join(Equity._fields)} FROM corrected_equity WHERE account = :account"
_PROGRESS = ("status", "sent", "filled", "fill_price", "detail", "price_cap")  # what an order's events change
_TERMS = [name for name in Order._fields if name not in (*_PROGRESS, "due")]


@dataclass(frozen=True)
class AccountLog:
    _database: Database
    name: str

    def checkpoint(self) -> Checkpoint | None:
        """None until the account has opened."""
        return self._checkpoint("states")

    def save_checkpoint(self, saved: Checkpoint) -> None:
        self._save("states", saved)

    def snapshot_before(self, time: str) -> Checkpoint | None:
        """The newest earlier checkpoint that was kept. Each is from just after a bar was settled."""
        return self._checkpoint("snapshots", "AND s.time < :time ORDER BY s.time DESC LIMIT 1", time=time)

    def add_snapshot(self, saved: Checkpoint) -> None:
        self._save("snapshots", saved)
        self._run(
            """DELETE FROM snapshots WHERE account = :account AND time NOT IN (
                SELECT time FROM snapshots WHERE account = :account ORDER BY time DESC LIMIT :kept)""",
            kept=SNAPSHOTS_KEPT,
        )

    def last_upgrade(self) -> Checkpoint | None:
        """The account as an earlier version of sinnbot handed it over."""
        return self._checkpoint("upgrades", "ORDER BY s.id DESC LIMIT 1")

    def add_upgrade(self, saved: Checkpoint) -> None:
        self._save("upgrades", saved)
        self._run("DELETE FROM snapshots WHERE account = :account")

    def corrections(self, after_edition: int = 0, until_edition: int = NEWEST) -> list[Correction]:
        """Oldest first."""
        query = f"""
            SELECT {", ".join(Correction._fields)} FROM corrections
            WHERE account = :account AND edition > :after AND edition <= :until ORDER BY edition"""
        return [Correction(*row) for row in self._rows(query, after=after_edition, until=until_edition)]

    def explained_corrections(self) -> list[tuple[Correction, str, str]]:
        """Each with the time of the first bar that changed, and what changed."""
        corrections = self.corrections()
        editions = [self.first_edition(), *(each.edition for each in corrections)] if corrections else []
        return [(each, *self.changes(after, each.edition)) for each, after in zip(corrections, editions, strict=False)]

    def changes(self, after: int, until: int) -> tuple[str, str]:
        """Between two editions of the bars: the time of the first bar that differs, and the differences in words."""
        query = "SELECT since, detail FROM editions WHERE id > :after AND id <= :until ORDER BY id"
        rows = self._database.rows(query, after=after, until=until)
        return min(since for since, _ in rows), "; ".join(detail for _, detail in rows)

    def add_correction(self, correction: Correction, closes: Iterable[Equity], entries: Iterable[LedgerEntry]) -> None:
        """With the closes and entries after its start as they now are. The snapshots among them no longer hold."""
        self._add("corrections", [correction._asdict()])
        for table in "corrected_equity", "corrected_fills", "snapshots":
            self._run(f"DELETE FROM {table} WHERE account = :account AND time > :time", time=correction.start or "")
        self._add("corrected_equity", [close._asdict() for close in closes])
        self._add_fills(entries)

    def settings(self) -> list[RecordedSettings]:
        """Oldest first."""
        rows = self._rows("SELECT id, settings FROM settings WHERE account = :account ORDER BY id")
        return [RecordedSettings(id_, self.name, json.loads(text)) for id_, text in rows]

    def settings_with(self, settings_id: int) -> RecordedSettings:
        ((text,),) = self._rows("SELECT settings FROM settings WHERE id = :id", id=settings_id)
        return RecordedSettings(settings_id, self.name, json.loads(text))

    def add_settings(self, values: Mapping[str, Any], at: str) -> RecordedSettings:
        id_ = self._add("settings", [{"settings": json.dumps(values, sort_keys=True), "at": at}])
        return RecordedSettings(id_, self.name, values)

    def commands(self) -> list[Command]:
        """In the order given."""
        columns = ", ".join(Command._fields).replace("word", "command")
        return [
            Command(*row) for row in self._rows(f"SELECT {columns} FROM commands WHERE account = :account ORDER BY id")
        ]

    def add_command(self, word: str, at: str, symbol: str | None = None, **details: Any) -> None:
        """`details` are the other fields of a `Command`."""
        self._add("commands", [{"command": word, "at": at, "symbol": symbol, **details}])

    def decisions(self, after: Decision | None = None, until_edition: int = NEWEST) -> list[Decision]:
        """In the order made."""
        condition = "AND d.id > :id AND d.edition <= :until ORDER BY d.id"
        return self._decisions(condition, id=after.id if after else 0, until=until_edition)

    def last_decision_on(self, symbol: str, until: str | None) -> Decision | None:
        """The newest that concerned a symbol, on or before a date or time."""
        return self._decision(
            """AND d.time < :until || 'z'
            AND EXISTS (SELECT 1 FROM targets WHERE decision_id = d.id AND symbol = :symbol)
            ORDER BY d.time DESC, d.id DESC LIMIT 1""",
            symbol=symbol,
            until=until or "",
        )

    def add_decision(self, decision: Decision) -> Decision:
        """Returns it with its id."""
        row = decision._asdict() | {"id": None, "actions": json.dumps(decision.actions)}
        return decision._replace(id=self._add("decisions", [row]))

    def targets(self, decision_id: int) -> dict[str, Target]:
        """By symbol."""
        rows = self._rows(f"SELECT {', '.join(Target._fields)} FROM targets WHERE decision_id = :id", id=decision_id)
        texts = (f"[{figures or '{}'}, {request or 'null'}]" for *_, figures, request in rows)
        decoded = json.loads(f"[{', '.join(texts)}]")  # all at once, which is several times as quick
        return {row[0]: Target._make((*row[:-2], *each)) for row, each in zip(rows, decoded, strict=True)}

    def add_targets(self, decision_id: int, targets: Iterable[Target]) -> None:
        rows = (
            (decision_id, *plain, _figures_as_text(figures), None if request is None else json.dumps(request))
            for *plain, figures, request in targets
        )
        self._database.insert("targets", ("decision_id", *Target._fields), rows)

    def figures(self, symbol: str, time: str) -> dict[str, float]:
        """Those that the last decision on a bar had for one symbol."""
        query = """
            SELECT figures FROM decisions d JOIN targets ON decision_id = d.id
            WHERE account = :account AND time = :time AND symbol = :symbol ORDER BY d.id DESC LIMIT 1"""
        return dict(json.loads(self._database.value(query, account=self.name, symbol=symbol, time=time) or "{}"))

    def orders(self, decision_id: int) -> list[Order]:
        return self._orders("decision_id = :id AND session IS NULL ORDER BY symbol, intent", id=decision_id)

    def protective_orders(self, after: str, until: str = "9") -> list[Order]:
        """Those for the sessions between two bars, in the order made."""
        condition = """account = :account AND session > :after AND session <= :until
            ORDER BY (SELECT min(id) FROM order_events WHERE order_id = s.id)"""
        return self._orders(condition, after=after, until=until)

    def pending_orders(self, checkpoint: Checkpoint | None) -> list[Order]:
        """Those of the last decision, until the bar that they are due on is settled."""
        if checkpoint and checkpoint.decision and checkpoint.pending:
            return self.orders(checkpoint.decision.id)
        return []

    def add_orders(self, decision_id: int, orders: Iterable[Order]) -> None:
        rows = [
            {"decision_id": decision_id, "session": each.due if each.intent == PROTECT else None}
            | {name: getattr(each, name) for name in _TERMS}
            for each in orders
        ]
        self._database.add("orders", rows)

    def update_orders(self, orders: Iterable[Order], at: str) -> None:
        rows = [{"order_id": each.id, **{name: getattr(each, name) for name in _PROGRESS}, "at": at} for each in orders]
        self._database.add("order_events", rows)

    def ledger(self) -> list[tuple[int, LedgerEntry]]:
        """Each entry after the edition of the bars under which it was booked."""
        query = f"SELECT edition, {', '.join(LedgerEntry._fields)} FROM ledger WHERE account = :account ORDER BY id"
        return [(edition, LedgerEntry(*entry)) for edition, *entry in self._rows(query)]

    def add_entries(self, entries: Sequence[LedgerEntry], edition: int) -> None:
        self._add("ledger", [entry._asdict() | {"edition": edition} for entry in entries])
        self._add_fills(entries)

    def booked_equity(self, after: str = "", until_edition: int = NEWEST) -> list[tuple[int, Equity]]:
        """At each close as it was first booked, oldest first, after the edition under which that was."""
        query = f"""
            SELECT edition, {", ".join(Equity._fields)} FROM equity
            WHERE account = :account AND time > :after AND edition <= :until ORDER BY time"""
        return [(edition, Equity(*close)) for edition, *close in self._rows(query, after=after, until=until_edition)]

    def equity(self) -> list[Equity]:
        """At every close as corrected, oldest first."""
        return [Equity(*row) for row in self._rows(f"{_EQUITY} ORDER BY time")]

    def equity_from(self, time: str, count: int) -> list[Equity]:
        query = f"{_EQUITY} AND time >= :time ORDER BY time LIMIT :count"
        return [Equity(*row) for row in self._rows(query, time=time, count=count)]

    def latest_equity(self, count: int, until: str = "z") -> list[Equity]:
        """Newest first."""
        query = f"{_EQUITY} AND time <= :until ORDER BY time DESC LIMIT :count"
        return [Equity(*row) for row in self._rows(query, until=until, count=count)]

    def first_valued_after(self, time: str) -> str | None:
        rows = self._rows(f"{_EQUITY} AND time > :time ORDER BY time LIMIT 1", time=time)
        return Equity(*rows[0]).time if rows else None

    def add_equity(self, equity: Equity, edition: int) -> None:
        # A time can come twice, if its first bar was misdated and withdrawn.
        self._database.add("equity", [{"account": self.name, **equity._asdict(), "edition": edition}], "IGNORE")
        self._add("corrected_equity", [equity._asdict()])

    def flows(self) -> list[tuple[int, int]]:
        """For each close at which money came or went after the opening: the sum, and the equity after it."""
        query = """
            SELECT sum(l.cash_cents), equity_cents FROM ledger l JOIN corrected_equity USING (account, time)
            WHERE account = :account AND kind = 'deposit' AND reason != '' GROUP BY time ORDER BY time"""
        return [(paid, equity) for paid, equity in self._rows(query)]

    def deposited(self, after: str, until: str) -> int:
        """In cents, less withdrawals."""
        query = """
            SELECT total(cash_cents) FROM ledger
            WHERE account = :account AND kind = 'deposit' AND time > :after AND time <= :until"""
        return int(self._rows(query, after=after, until=until)[0][0])

    def opened(self) -> str:
        """The time of its first bar."""
        return str(self._rows("SELECT min(time) FROM equity WHERE account = :account")[0][0])

    def first_edition(self) -> int:
        return int(self._rows("SELECT min(edition) FROM equity WHERE account = :account")[0][0])

    def undecided_bars(self) -> list[str]:
        """The times of those that had no decision in time for the next open."""
        rows = self._rows(
            """WITH days AS (
                SELECT time, lead(time) OVER (ORDER BY time) AS next FROM corrected_equity WHERE account = :account)
            SELECT time FROM days WHERE next NOT NULL AND NOT EXISTS (
                SELECT 1 FROM decisions d
                WHERE account = :account AND d.time = days.time AND coalesce(due, next) <= next)"""
        )
        return [time for (time,) in rows]

    def unattended_bars(self) -> list[str]:
        """The times of those that had no decision, though no order or request was waiting for a later bar."""
        rows = self._rows(
            """WITH bars AS (
                SELECT time, 1 AS is_close, NULL AS covered FROM corrected_equity WHERE account = :account UNION ALL
                SELECT time, 0, CASE WHEN due > time AND id IN (
                    SELECT decision_id FROM orders UNION
                    SELECT decision_id FROM targets WHERE request != '{}'
                ) THEN due ELSE time || 'z' END FROM decisions WHERE account = :account)
            SELECT time FROM (SELECT time, is_close, max(covered) OVER (ORDER BY time) AS covered FROM bars)
            WHERE is_close AND time >= covered"""
        )
        return [time for (time,) in rows]

    def ordered_fills(self) -> list[tuple[str, str, LedgerEntry]]:
        """Each fill of an order, after the time of the bar on which that was decided and the order's type."""
        query = f"""
            SELECT d.time, o.type, {", ".join(f"l.{name}" for name in LedgerEntry._fields)}
            FROM ledger l JOIN orders o ON o.id = l.order_id JOIN decisions d ON d.id = o.decision_id
            WHERE l.account = :account AND l.kind = 'fill' ORDER BY l.id"""
        return [(decided, kind, LedgerEntry(*entry)) for decided, kind, *entry in self._rows(query)]

    def times_frozen(self, why: str) -> list[tuple[str, str]]:
        """The time and symbol of each target that was frozen for this reason."""
        query = """
            SELECT time, symbol FROM decisions d JOIN targets ON decision_id = d.id
            WHERE account = :account AND frozen = :why AND (held OR target OR request != '{}') ORDER BY d.id"""
        return [(time, symbol) for time, symbol in self._rows(query, why=why)]

    def frozen_now(self) -> dict[str, str]:
        """The symbols that the last decision could not trade, each with the reason."""
        query = """
            SELECT symbol, frozen FROM states JOIN targets USING (decision_id)
            WHERE account = :account AND frozen NOT NULL"""
        return dict(self._rows(query))

    def rejected_now(self) -> dict[str, str]:
        """The symbols in which the broker refused the last decision's order, each with its reason."""
        query = """
            SELECT symbol, detail FROM order_status WHERE status = 'rejected'
            AND decision_id = (SELECT decision_id FROM states WHERE account = :account)"""
        return dict(self._rows(query))

    def premature_fills(self) -> list[tuple[str, str]]:
        """The time and symbol of each fill that is earlier than its order allows."""
        query = """
            SELECT l.time, l.symbol FROM ledger l JOIN order_status o ON o.id = l.order_id
            JOIN decisions d ON d.id = o.decision_id
            WHERE l.account = :account AND ((l.time <= o.time AND l.edition = d.edition) OR l.time < o.due)"""
        return [(time, symbol) for time, symbol in self._rows(query)]

    def count_short_orders(self, detail: str) -> tuple[int, int]:
        """Those that were cut with this detail, and those that ended with fewer shares filled than were sent.

        One whose price never came, or that was taken back, is not short.
        """
        orders = self._orders("account = :account AND session IS NULL")
        ended = [order for order in orders if not order.is_open and order.status != WITHDRAWN]
        short = [order for order in ended if order.left and (order.filled or order.type in ("market", "at close"))]
        return sum(order.detail == detail for order in orders), len(short)

    def cost_against_the_open(self) -> float:
        """Of the fills that were meant for it, in basis points."""
        query = """
            SELECT 1e4 * sum(f.shares * (f.price - open)) / sum(abs(f.shares) * open)
            FROM fills f JOIN bars USING (time, symbol) JOIN orders o ON o.id = order_id
            WHERE account = :account AND type = 'market' AND session IS NULL"""
        return float(self._rows(query)[0][0] or 0)

    def _add_fills(self, entries: Iterable[LedgerEntry]) -> None:
        kept = "time", "symbol", "shares", "price", "reason", "order_id", "decided"
        fills = (entry for entry in entries if entry.kind == "fill")
        rows = [{name: getattr(each, name) for name in kept} | {"fee": each.fee_cents / 100} for each in fills]
        self._add("corrected_fills", rows)

    def _orders(self, condition: str, **values: Any) -> list[Order]:
        query = f"SELECT {', '.join(Order._fields)} FROM order_status s WHERE {condition}"
        return [Order(*row) for row in self._rows(query, **values)]

    def _checkpoint(self, table: str, condition: str = "", **values: Any) -> Checkpoint | None:
        rows = self._rows(
            f"""SELECT time, settings_id, decision_id, pending, books, edition
            FROM {table} s WHERE account = :account {condition}""",
            **values,
        )
        if not rows:
            return None
        time, settings_id, decision_id, pending, books, edition = rows[0]
        decision = self._decision("AND d.id = :id", id=decision_id)
        return Checkpoint(time, self.settings_with(settings_id), decision, bool(pending), state.decode(books), edition)

    def _save(self, table: str, saved: Checkpoint) -> None:
        row = {
            "account": self.name,
            "time": saved.time,
            "settings_id": saved.settings.id,
            "decision_id": saved.decision.id if saved.decision else None,
            "pending": saved.pending,
            "books": state.encode(saved.state),
            "edition": saved.edition,
        }
        self._database.add(table, [row], "REPLACE")

    def _decision(self, condition: str, **values: Any) -> Decision | None:
        return next(iter(self._decisions(condition, **values)), None)

    def _decisions(self, condition: str, **values: Any) -> list[Decision]:
        found = map(Decision._make, self._rows(f"{_DECISIONS} {condition}", **values))
        return [each._replace(actions=_actions(str(each.actions))) for each in found]

    def _run(self, sql: str, **values: Any) -> None:
        with self._database.writing():
            self._database.run(sql, account=self.name, **values)

    def _rows(self, sql: str, **values: Any) -> list[Any]:
        return self._database.rows(sql, account=self.name, **values)

    def _add(self, table: str, rows: list[dict[str, Any]]) -> int:
        return self._database.add(table, [{"account": self.name, **row} for row in rows])


def _actions(text: str) -> Sequence[Action]:
    return [Action(*each) for each in json.loads(text)]


def _figures_as_text(figures: Mapping[str, float]) -> str | None:
    if not figures:
        return None
    short = {
        name: value if isinstance(value, bool) else float(f"{value:.{FIGURE_DIGITS}g}")
        for name, value in figures.items()
    }
    return json.dumps(short, separators=(",", ":"))
