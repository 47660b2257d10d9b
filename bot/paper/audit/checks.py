"""The audit: do the books add up, did the daemon do what it should have, and why is it not the backtest?"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bot.engine.market import market_of
from bot.engine.result import Result, simulate
from bot.engine.state import AccountState
from bot.paper.audit.rebuild import Period, Rebuild
from bot.paper.brokers.registry import BROKERS
from bot.paper.feed.interface import STALE
from bot.paper.settings import differences
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import Archive, row_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import DEPOSIT, Equity, LedgerEntry
from data.bars import Bars

REVISED = "revised data"
MOST_FAULTS = 5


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
        archive = Archive(copy)
        bars = archive.bars
        return {
            log.name: _audit(copy, log, bars, archive.revisions(), saved.state)
            for log in copy.accounts(only)
            if bars and (saved := log.checkpoint())
        }


def _audit(journal: Journal, log: AccountLog, bars: Bars, revisions: list[str], state: AccountState) -> Audit:
    ledger, closes = log.ledger(), log.equity()
    bars = bars.head(row_of(bars, closes[-1].time) + 1)
    periods = {each.id: Period.of(each.values, bars, journal.path.parent) for each in log.settings()}
    faults = list(_sums(bars, ledger, closes, state))
    faults += [
        f"The fill in {symbol} on {time} is earlier than its order allows." for time, symbol in log.premature_fills()
    ]
    rebuild = Rebuild(log, periods)
    rebuild.run()
    faults += rebuild.faults
    for ours, theirs in itertools.zip_longest(rebuild.entries, [entry for entry in ledger if entry.kind != DEPOSIT]):
        if ours != theirs:
            faults.append(f"From {(theirs or ours).time} the ledger is not what the orders lead to.")
            break
    causes = _causes(log, list(periods.values()), revisions)
    latest, backtest, differs = periods[max(periods)], None, None
    if latest.plan is not None:
        first = row_of(bars, closes[0].time)
        result = simulate(latest.settings.strategy, latest.bars, latest.settings.rules, first, latest.plan)
        backtest, differs = result.summary.final_equity, _first_difference(result, closes)
        if differs is None:  # a revision still sets it apart from a backtest on the source as it is now
            causes = {name: text for name, text in causes.items() if name == REVISED}
        elif not causes.keys() - {REVISED}:
            faults.append(f"From {differs} the books are not the backtest's, and nothing in the log explains it.")
    return Audit(closes[-1].equity_cents / 100, backtest, differs, causes, faults[:MOST_FAULTS])


def _first_difference(result: Result, closes: Sequence[Equity]) -> str | None:
    moves = np.bincount(result.entries["row"] - result.first, result.entries["cash"], len(result.cents))
    backtest = zip(result.cents[0] + moves.cumsum(), result.cents, strict=True)
    for close, theirs in zip(closes, backtest, strict=False):
        if (close.cash_cents, close.equity_cents) != theirs:
            return close.time
    return None


def _sums(bars: Bars, ledger: Sequence[LedgerEntry], closes: Sequence[Equity], state: AccountState) -> Iterator[str]:
    """Cash, holdings and equity from the ledger alone, by plain arithmetic."""
    columns, first = {symbol: j for j, symbol in enumerate(bars.symbols)}, row_of(bars, closes[0].time)
    cash, lots = np.zeros(len(bars) - first), np.zeros((len(bars) - first, len(columns)))
    for entry in ledger:
        row = min(row_of(bars, entry.time) - first, len(cash) - 1)
        cash[row] += entry.cash_cents
        if entry.symbol and entry.kind in ("fill", "split", "correction"):
            lots[row, columns[entry.symbol]] += round(entry.shares * 1e6)
        if entry.kind == "fill" and entry.cash_cents != -round(entry.shares * entry.price * 100) - entry.fee_cents:
            yield f"The cash for the fill in {entry.symbol} on {entry.time} is not its shares times its price."
    cash, shares = cash.cumsum(), lots.cumsum(axis=0) / 1e6
    equity = cash + np.rint(shares * market_of(bars).mark.T[first:] * 100).sum(axis=1)
    if len(closes) != len(cash):
        yield f"There is equity for {len(closes):,} of {len(cash):,} bars."
    for close, *sums in zip(closes, cash, equity, strict=False):
        if [close.cash_cents, close.equity_cents] != sums:
            yield f"The cash or the equity on record for {close.time} is not what the ledger adds up to."
            break
    held = {symbol: count for symbol, count in zip(state.symbols, state.positions["shares"], strict=True) if count}
    if state.book["cash"] != cash[-1] or held != {s: shares[-1, j] for s, j in columns.items() if shares[-1, j]}:
        yield "The cash or the holdings that the daemon works from are not the sum of the ledger."


def _causes(log: AccountLog, periods: list[Period], revisions: list[str]) -> dict[str, str]:
    changes = [change for old, new in itertools.pairwise(periods) for change in differences(old.record, new.record)]
    if any(period.plan is None for period in periods):
        changes.append("the strategy's file has changed or fails, so it was not run again")
    held_back = [f"{time} in {symbol}" for time, symbol in log.times_frozen(STALE)]
    commands = [f"{command.word} at {command.at}" for command in log.commands()]
    found = {
        REVISED: _counted("Values that the source changed or sent late", revisions),
        "downtime": _counted("Bars with no decision in time for the next open", log.undecided_bars()),
        "changed settings": f"{'; '.join(changes)}." if changes else "",
        STALE: _counted("Times that a symbol was held back", held_back),
        "commands": _counted("Times paused, resumed or flattened", commands),
    }
    if BROKERS[periods[0].settings.broker].is_outside:
        found["the broker's fills"] = (
            f"They cost {log.cost_against_the_open():.1f} bp against the official open. "
            f"Orders not filled in full: {log.count_unfilled_orders():,}."
        )
    return {name: text for name, text in found.items() if text}


def _counted(what: str, occasions: Sequence[str]) -> str:
    return f"{what}: {len(occasions):,}, first {occasions[0]}." if occasions else ""
