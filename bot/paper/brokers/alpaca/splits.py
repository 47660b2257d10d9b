"""This module finds the splits that no bar shows yet, so that orders and stops can go to Alpaca in the new shares."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from bot.paper.brokers.alpaca.account import AlpacaAccount
from data.readers.alpaca.actions import rate_of
from data.readers.alpaca.client import DATA_HOST, PAPER_HOST, their_name
from data.readers.alpaca.endpoints import MarketData

PROCESSING = timedelta(days=30)  # Alpaca lists a split under the day that it is processed, up to this far from its own.
SEARCH_PAUSE = timedelta(minutes=30)  # The list is read again after this, because Alpaca may be late with a split.
UNREADABLE = "The coming splits could not be read, so a split may set a stop off"


@dataclass
class SplitWatch:
    """Learns of coming splits from Alpaca and from the user."""

    account: AlpacaAccount
    _next_search: dict[tuple[str, date], datetime] = field(default_factory=dict)  # by symbol and session

    def ratios(self, symbols: Collection[str], after: date, until: date) -> dict[str, float]:
        """Return the ratio of each of these symbols that splits after one day and up to another.

        A split that the user has stated with `paper correct` overrides Alpaca's. If Alpaca's list cannot be read, that
        is noted as a failure, and the splits that are known already are returned.
        """
        journal = self.account.journal
        now = self.account.setup.clock.now()
        key = f"split by {until} after {after} of "
        if any(now >= self._next_search.get((symbol, until), now) for symbol in symbols):
            with self.account.isolating(UNREADABLE):
                faults = self._search(symbols, after, until, key)
                self.account.failures |= {f"The splits of {name}": fault for name, fault in faults.items()}
                if not faults:  # Otherwise the list is read at each tick, so that the problem stays in `status`.
                    self._next_search = {(symbol, until): now + SEARCH_PAUSE for symbol in symbols}
        known = journal.recall_all(key)
        listed = {symbol: float(known[their_name(symbol)]) for symbol in symbols if their_name(symbol) in known}
        return listed | {
            each.symbol: each.value
            for each, _ in journal.adjustments()
            if each.kind == "split" and each.symbol and each.value and str(after) < str(each.date)[:10] <= str(until)
            if each.symbol in symbols
        }

    def _search(self, symbols: Collection[str], after: date, until: date, key: str) -> dict[str, str]:
        """Store the ratio of each split that Alpaca lists in the trade log, under `key` and the symbol's name there.

        The log keeps them because to forget a split, in a restart or an outage, would set stops off. Return what was
        wrong with each symbol whose records could not be read.
        """
        setup = self.account.setup
        host = DATA_HOST if setup.url.startswith(PAPER_HOST) else setup.url  # A stand-in for Alpaca plays both parts.
        with contextlib.closing(MarketData("sip", setup.clock.now(), setup.clock.sleep, host)) as market:
            for action in market.actions(sorted(map(their_name, symbols)), after - PROCESSING, until + PROCESSING):
                if action["kind"] in ("forward_splits", "reverse_splits") and after < action["day"] <= until:
                    name = str(action.get("symbol"))
                    if ratio := rate_of(action):
                        self.account.journal.remember(key + name, repr(ratio))
                    else:
                        market.faults[name] = "Alpaca lists one without a usable ratio."
        return market.faults
