"""Parts of the log for the dashboard. A reader blocks the daemon's commits, so each query is short on any log."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bot.paper.store.journal import Journal
from bot.paper.store.rows import LedgerEntry, LoggedFill, Order

ROWS_AT_ONCE = 1_000

_FILLS = f"SELECT {', '.join(LoggedFill._fields)}, id FROM corrected_fills WHERE account = :account"


class Figures(NamedTuple):
    """What a strategy said of one symbol, after one bar."""

    time: str
    values: dict[str, float]


class Motive(NamedTuple):
    """What the decision behind an order had for its symbol."""

    order_id: str
    settings_id: int
    before: float  # the target a bar earlier; on an account's first bar, the same as `target`
    target: float
    membership_changed: bool  # on that bar
    signals: dict[str, float]  # none for an order that only rests on from an earlier decision


class Excerpts:
    """Of one account."""

    def __init__(self, journal: Journal, account: str) -> None:
        self._database, self._account = journal.database, account

    def latest_fills(self, count: int) -> list[LoggedFill]:
        """Newest first."""
        rows = self._rows(f"{_FILLS} ORDER BY time DESC, id DESC LIMIT :count", count=count)
        return [LoggedFill(*row[:-1]) for row in rows]

    def fills_of(self, symbol: str) -> list[LoggedFill]:
        rows = self._rows(f"{_FILLS} AND symbol = :symbol ORDER BY time, id", symbol=symbol)
        return [LoggedFill(*row[:-1]) for row in rows]

    def all_fills(self) -> Iterator[LoggedFill]:
        """Oldest first. They are read a batch at a time."""
        query, last = f"{_FILLS} AND (time, id) > (:time, :id) ORDER BY time, id LIMIT :count", ("", 0)
        while rows := self._rows(query, time=last[0], id=last[1], count=ROWS_AT_ONCE):
            yield from (LoggedFill(*row[:-1]) for row in rows)
            last = rows[-1][0], rows[-1][-1]

    def deposits(self) -> list[LedgerEntry]:
        """And withdrawals, oldest first. The starting cash is among them."""
        query = f"""
            SELECT {", ".join(LedgerEntry._fields)} FROM ledger
            WHERE account = :account AND kind = 'deposit' ORDER BY time, id"""
        return [LedgerEntry(*row) for row in self._rows(query)]

    def unfilled_orders(self, decisions: int) -> list[tuple[str, Order]]:
        """Those of the last few decisions that ended short of their size, newest first, with the bar decided on."""
        query = f"""
            SELECT time, {", ".join(Order._fields)} FROM order_status
            WHERE decision_id IN (SELECT id FROM decisions WHERE account = :account ORDER BY id DESC LIMIT :count)
            AND filled != shares AND session IS NULL ORDER BY decision_id DESC, symbol"""
        found = [(row[0], Order(*row[1:])) for row in self._rows(query, count=decisions)]
        return [(time, order) for time, order in found if not order.is_open and order.status != "filled"]

    def figures_of(self, symbol: str) -> list[Figures]:
        """In the order decided."""
        query = """
            SELECT time, figures FROM decisions d CROSS JOIN targets t ON t.decision_id = d.id AND t.symbol = :symbol
            WHERE account = :account AND figures NOT NULL ORDER BY d.id"""
        return [Figures(time, json.loads(text)) for time, text in self._rows(query, symbol=symbol)]

    def motives(self, order_ids: Sequence[str]) -> list[Motive]:
        query = """
            SELECT o.id, d.settings_id, coalesce(earlier.target, t.target), t.target,
                (o.symbol, d.time) IN (SELECT symbol, time FROM membership), iif(t.request != '{}', t.figures, NULL)
            FROM json_each(:ids) asked CROSS JOIN orders o ON o.id = asked.value
            CROSS JOIN decisions d ON d.id = o.decision_id
            CROSS JOIN targets t ON t.decision_id = d.id AND t.symbol = o.symbol
            LEFT JOIN targets earlier ON earlier.symbol = o.symbol AND earlier.decision_id = (
                SELECT id FROM decisions WHERE account = :account AND time < d.time
                ORDER BY time DESC, id DESC LIMIT 1)"""
        rows = self._rows(query, ids=json.dumps(order_ids))
        return [Motive._make((*row[:-1], json.loads(row[-1] or "{}"))) for row in rows]

    def _rows(self, sql: str, **values: Any) -> list[Any]:
        return self._database.rows(sql, account=self._account, **values)
