"""Runs the daemon's own tick on past bars, one at a time, and reads the trade log back as a backtest's result."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from bot.engine.kernel.records import Entry
from bot.engine.result import Result, ready_row, summary_of
from bot.paper.books import KINDS, REASONS
from bot.paper.brokers.interface import Broker
from bot.paper.clock import Clock
from bot.paper.daemon.ranges import store_range
from bot.paper.feed.interface import Update
from bot.paper.planner import Planner
from bot.paper.settings import VERSION, Settings
from bot.paper.store.bars import Archive, Mask, row_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LedgerEntry
from bot.paper.store.series_archive import SeriesAndWatched
from bot.paper.tick import Tick
from bot.paper.trader import Trader
from bot.research.significance.deflated_sharpe import LEAST_BARS
from data.bars import Bars
from data.history import CLOSE, TIME, History
from sinnbot_runtime.errors import InputError
from strategies.forecasting.forecaster import forget
from strategies.targets import Plan

TICKS_PER_COMMIT = 50  # No order leaves the process, so a crash costs only the time to repeat these ticks.


class _ReplayFeed:
    """A feed that delivers the next row of past bars on each call. Like a backtest, it takes the bars on trust."""

    is_replay = is_listed = True

    def __init__(self, bars: Bars, first: int) -> None:
        self._bars = bars
        self._first = first
        self._times = bars.times.to_numpy().astype(TIME)

    def deliver(self, archive: Archive) -> Update:
        """Return the row after the last one in the archive.

        To an empty archive, give all the history up to the first row.
        """
        seen = archive.bars
        members = None if self._bars.membership is None else self
        series = SeriesAndWatched(self._bars.observations, self._bars.watched_histories)
        if seen is None:
            known = self._bars.head(self._first + 1)
            histories = {symbol: known.history(symbol) for symbol in known.symbols}
            return Update(histories, members=members, series=series, hours=known.hours)
        row = slice(len(seen), len(seen) + 1)
        values = np.stack([field.T for field in self._bars.traded.rows(row)], axis=1)
        times = self._times[row]
        present = ~np.isnan(values[:, CLOSE, 0])
        new = {self._bars.symbols[j]: History(times, values[j]) for j in np.flatnonzero(present)}
        return Update(new, members=members, series=series)

    def at(self, times: pd.DatetimeIndex, symbols: Sequence[str]) -> Mask:
        """Return the `time × symbol` mask of who was a member at these times, as the feed's list of members."""
        return self._bars.members[self._times.searchsorted(times.to_numpy())]

    def problems(self, archive: Archive) -> dict[str, str]:
        """Return no problems, since past bars are never late or held back."""
        return {}

    def frozen(self, bars: Bars) -> dict[str, str]:
        """Return no symbols, since a replay never holds back trading in one."""
        return {}

    def next_open(self, after: datetime) -> str | None:
        """Return None, which tells the trader that every order is for the very next bar."""
        return None

    def has_opened(self, due: str) -> bool:
        """Return False, since a replay never runs while a bar is in progress."""
        return False


def replay(
    settings: Settings,
    bars: Bars,
    path: Path,
    first: int | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Result:
    """Trade `bars` into the trade log at `path` from row `first` on. An earlier run of the same replay is resumed."""
    strategy = settings.strategy
    traded = settings.traded(bars)
    clock = Clock()
    plan = strategy.plan(traded)
    first = ready_row(strategy, traded, plan) if first is None else first
    forget()  # This drops the cached forecasts, so that each tick makes its own, as a daemon's does.
    replay_id = _replay_id(settings, bars, first)
    with Journal.owning(path, lambda found: _refuse_other_log(found, replay_id)) as journal:
        journal.remember("id", replay_id)
        feed = _ReplayFeed(bars, first)
        trader = Trader(strategy.name, settings, Broker(), journal, feed, clock, Planner(strategy))
        tick = Tick(journal, feed, [trader], clock)
        left = len(bars) - (len(seen) if (seen := tick.archive.bars) else first)
        for done in range(0, left, TICKS_PER_COMMIT):
            with journal.writing():
                for _ in range(min(TICKS_PER_COMMIT, left - done)):
                    if problems := tick.run():
                        raise InputError(next(iter(problems.values())))
            progress(min(done + TICKS_PER_COMMIT, left), left)
        if first >= LEAST_BARS:
            store_range(trader, bars)
        return _result_from_log(journal, settings, traded, first, plan)


def _refuse_other_log(journal: Journal, replay_id: str) -> None:
    """Raise an error unless the trade log is new or holds this same replay, so that no other log is written to."""
    if journal.recall("id") in (None, replay_id):
        return
    if not journal.is_replay():
        held = "a daemon's accounts"
    elif others := {each.version for log in journal.accounts() for each in log.settings()} - {VERSION}:
        held = f"a replay by sinnbot {min(others)}, whose results may differ from those of {VERSION}"
    else:
        held = "a replay of other settings or prices"
    raise InputError(f"{journal.path} holds {held}. Name another file with --db.")


def _replay_id(settings: Settings, bars: Bars, first: int) -> str:
    """Return a digest of a replay's settings and prices.

    Its trade log keeps it, so that only the same replay resumes it.
    """
    record = settings.record(bars) | {"set": None, "seed": None}  # `parameters` has what they led to
    digest = hashlib.sha256(f"{record} {first}".encode() + bars.times.to_numpy().astype(TIME).tobytes())
    for values in (*bars.traded, np.asfortranarray(bars.members)):
        digest.update(values.T.data)
    for name in sorted(bars.series):
        digest.update(name.encode() + bars.series[name].tobytes() + bars.observations[name].digest.encode())
    for symbol in sorted(bars.watched):
        digest.update(symbol.encode() + bars[symbol].to_numpy().tobytes())
    return f"replay-{digest.hexdigest()[:12]}"


def _result_from_log(journal: Journal, settings: Settings, bars: Bars, first: int, plan: Plan) -> Result:
    """Read a finished replay's trade log back as a `Result`, which can be printed and compared like a backtest's."""
    (log,) = journal.accounts()
    ledger = [entry for _, entry in log.ledger() if not entry.is_opening_deposit]
    columns = {None: -1} | {symbol: j for j, symbol in enumerate(bars.symbols)}
    records = [
        (
            entry.shares,
            entry.price,
            entry.cash_cents,
            entry.fee_cents,
            row_of(bars, entry.time),
            columns[entry.symbol],
            _deciding_row(entry, bars),
            KINDS.index(entry.kind),
            REASONS.index(entry.reason),
        )
        for entry in ledger
    ]
    entries = np.array(records, Entry.dtype)
    cents = np.array([close.equity_cents for close in log.equity()], float)
    saved = log.checkpoint()
    closed = saved.state.book["closed_trades"] if saved else 0
    summary = summary_of(cents, entries, first, closed, bars, settings.rules)
    return Result(settings.strategy, bars, settings.rules, first, plan, entries, cents, summary)


def _deciding_row(entry: LedgerEntry, bars: Bars) -> int:
    """Return the row on whose close the order behind a ledger entry was made.

    The log says so only for a step function's order, which can rest for several bars. Any other order is one bar old,
    and an entry without an order belongs to its own row.
    """
    if entry.decided:
        return row_of(bars, entry.decided)
    return row_of(bars, entry.time) - (1 if entry.order_id else 0)
