"""The audit: do the books add up, did the daemon do what it should have, and why is it not the backtest?"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bot.engine.market import market_of
from bot.engine.result import Result, simulate
from bot.paper import views
from bot.paper.audit.rebuild import Period, Reenactment
from bot.paper.books import DEPOSIT
from bot.paper.feed.sources import STALE
from bot.paper.settings import BUILT_IN_BROKER, differences
from bot.paper.store.bars import Archive, row_of
from bot.paper.store.journal import Journal
from data.bars import Bars
from strategies.targets import Plan

REVISED = "revised data"
MOST_FAULTS = 5
_UNDECIDED = """
    WITH days AS (SELECT time, lead(time) OVER (ORDER BY time) AS next FROM equity WHERE account = :account)
    SELECT time FROM days WHERE next NOT NULL AND NOT EXISTS (
        SELECT 1 FROM decisions d WHERE account = :account AND d.time = days.time AND coalesce(due, next) <= next)"""


@dataclass(frozen=True)
class Audit:
    """Of one account. A fault is something that cannot be so; a cause is a fair reason to differ from a backtest."""

    equity: float
    backtest_equity: float | None  # with today's settings, on the bars as first seen
    first_difference: str | None
    causes: dict[str, str]
    faults: list[str]


def audit(journal: Journal, only: str | None = None) -> dict[str, Audit]:
    with journal.snapshot() as copy:
        bars = Archive(copy).bars
        return {name: _audit(copy, bars, name) for name in views.accounts(copy, only) if bars}


def _audit(journal: Journal, bars: Bars, account: str) -> Audit:
    def own(table: str, order: str = "id") -> Any:
        return journal.rows(f"SELECT * FROM {table} WHERE account = :account ORDER BY {order}", account=account)

    ledger, days = own("ledger"), own("equity", "time")
    bars = bars.head(row_of(bars, days[-1].time) + 1)
    periods = {row.id: Period.of(journal, bars, row.settings) for row in own("settings")}
    faults = [*_sums(bars, ledger, days, json.loads(own("states", "time")[0].books)), *_orders(journal, account)]
    again = Reenactment(journal, periods)
    again.run(account)
    faults += again.faults
    logged = [entry for entry in ledger if entry.kind != DEPOSIT]
    for ours, theirs in itertools.zip_longest(again.entries, logged):
        if not (ours and theirs) or any(getattr(theirs, name) != value for name, value in ours.items()):
            faults.append(f"From {theirs.time if theirs else ours['time']} the ledger is not what the orders lead to.")
            break

    causes = dict(_causes(journal, account, list(periods.values())))
    latest, backtest, differs = periods[max(periods)], None, None
    if latest.targets is not None:
        first = row_of(bars, days[0].time)
        result = simulate(latest.settings.strategy, latest.bars, latest.settings.rules, first, Plan(latest.targets))
        backtest, differs = result.summary.final_equity, _first_difference(result, days)
        if differs is None:  # a revision still sets it apart from a backtest on the source as it is now
            causes = {name: text for name, text in causes.items() if name == REVISED}
        elif not causes.keys() - {REVISED}:
            faults.append(f"From {differs} the books are not the backtest's, and nothing in the log explains it.")
    return Audit(days[-1].equity_cents / 100, backtest, differs, causes, faults[:MOST_FAULTS])


def _first_difference(result: Result, days: Any) -> str | None:
    moves = np.bincount(result.entries["row"] - result.first, result.entries["cash"], len(result.cents))
    backtest = zip(result.cents[0] + moves.cumsum(), result.cents, strict=True)
    for day, theirs in zip(days, backtest, strict=False):
        if (day.cash_cents, day.equity_cents) != theirs:
            return str(day.time)
    return None


def _sums(bars: Bars, ledger: Any, days: Any, books: dict[str, Any]) -> Iterator[str]:
    """Cash, holdings and equity from the ledger alone, by plain arithmetic."""
    columns, first = {symbol: j for j, symbol in enumerate(bars.symbols)}, row_of(bars, days[0].time)
    cash, lots = np.zeros(len(bars) - first), np.zeros((len(bars) - first, len(columns)))
    for entry in ledger:
        row = min(row_of(bars, entry.time) - first, len(cash) - 1)
        cash[row] += entry.cash_cents
        if entry.kind in ("fill", "split"):
            lots[row, columns[entry.symbol]] += round(entry.shares * 1e6)
        if entry.kind == "fill" and entry.cash_cents != -round(entry.shares * entry.price * 100) - entry.fee_cents:
            yield f"The cash for the fill in {entry.symbol} on {entry.time} is not its shares times its price."
    cash, shares = cash.cumsum(), lots.cumsum(axis=0) / 1e6
    equity = cash + np.rint(shares * market_of(bars).mark.T[first:] * 100).sum(axis=1)
    if len(days) != len(cash):
        yield f"There is equity for {len(days):,} of {len(cash):,} bars."
    for day, *sums in zip(days, cash, equity, strict=False):
        if [day.cash_cents, day.equity_cents] != sums:
            yield f"The cash or the equity on record for {day.time} is not what the ledger adds up to."
            break
    held = {symbol: count for symbol, count in zip(books["symbols"], books["shares"], strict=True) if count}
    if books["book"]["cash"] != cash[-1] or held != {s: shares[-1, j] for s, j in columns.items() if shares[-1, j]}:
        yield "The cash or the holdings that the daemon works from are not the sum of the ledger."


def _orders(journal: Journal, account: str) -> Iterator[str]:
    query = """
        SELECT l.symbol, l.time FROM ledger l JOIN order_status o ON o.id = l.order_id
        WHERE l.account = :account AND (l.time <= o.time OR l.time < o.due)"""
    for fill in journal.rows(query, account=account):
        yield f"The fill in {fill.symbol} on {fill.time} is earlier than its order allows."


def _causes(journal: Journal, account: str, periods: list[Period]) -> Iterator[tuple[str, str]]:
    def counted(what: str, query: str) -> str:
        rows = journal.rows(query, account=account, stale=STALE)
        return f"{what}: {len(rows):,}, first {rows[0][0]}." if rows else ""

    changes = [change for old, new in itertools.pairwise(periods) for change in differences(old.record, new.record)]
    changes += ["the strategy's file has changed or fails, so it was not run again"] * any(
        period.targets is None for period in periods
    )
    frozen = """
        SELECT d.time || ' in ' || symbol FROM decisions d JOIN targets ON decision_id = d.id
        WHERE account = :account AND frozen = :stale ORDER BY d.id"""
    found = {
        REVISED: counted(
            "Values that the source changed or sent late", "SELECT symbol || ', ' || detail FROM revisions ORDER BY id"
        ),
        "downtime": counted("Bars with no decision in time for the next open", _UNDECIDED),
        "changed settings": "; ".join(changes) + "." * bool(changes),
        STALE: counted("Times that a symbol was held back", frozen),
        "commands": counted(
            "Times paused, resumed or flattened",
            "SELECT command || ' at ' || at FROM commands WHERE account = :account",
        ),
    }
    if periods[0].settings.broker != BUILT_IN_BROKER:
        found["the broker's fills"] = _brokers_fills(journal, account)
    return ((name, text) for name, text in found.items() if text)


def _brokers_fills(journal: Journal, account: str) -> str:
    short = journal.value("SELECT count(*) FROM order_status WHERE account = :a AND filled != shares", a=account)
    gap = journal.value(
        """SELECT 1e4 * sum(shares * (price - open)) / sum(abs(shares) * open)
        FROM fills JOIN bars USING (time, symbol) WHERE account = :account""",
        account=account,
    )
    return f"They cost {gap or 0:.1f} bp against the official open. Orders not filled in full: {short:,}."
