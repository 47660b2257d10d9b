"""The store as a process uses it that asks at every bar, so that a bar's cost does not grow with the history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from data.feeds import VendorFeed
from data.readers.vendors.store import Store, StoredBars


class BufferedStore(Store):
    """New bars stay in memory until `flush`. Any that a crash loses are asked for again."""

    def __init__(self, feed: VendorFeed, minutes: int) -> None:
        super().__init__(feed, minutes)
        self._disk = Store(feed, minutes)
        self._held: dict[str, StoredBars] = {}
        self._written: dict[str, int] = {}  # how many of the rows held are on disk

    def read(self, symbol: str) -> StoredBars | None:
        if symbol not in self._held and (bars := self._disk.read(symbol)):
            self._held[symbol], self._written[symbol] = bars, len(bars.times)
        return self._held.get(symbol)

    def write(self, bars: StoredBars) -> None:
        self._held[bars.symbol] = bars
        if bars.symbol not in self._written:  # a first fetch is too costly to lose
            self._flush(bars)

    @contextmanager
    def locked(self, symbol: str) -> Iterator[None]:
        yield

    def flush(self) -> None:
        for bars in self._held.values():
            if len(bars.times) > self._written.get(bars.symbol, 0):
                self._flush(bars)

    def keep_from(self, symbol: str, time: np.datetime64) -> None:
        """Let go of the older bars that are on disk, though never of the last of them."""
        if bars := self._held.get(symbol):
            written = self._written.get(symbol, 0)
            is_kept = bars.times >= min(time, np.datetime64(bars.start_of_overlap))
            is_kept[written:] = True
            if not is_kept.all():
                findings = tuple(each for each in bars.findings if each.time is None or each.time >= time)
                self._held[symbol] = replace(bars.rows(is_kept), findings=findings)
                self._written[symbol] = int(is_kept[:written].sum())

    def forget(self) -> None:
        """Write the new bars and empty the buffer, so that each symbol's whole history is read again."""
        self.flush()
        self._held.clear()

    def _flush(self, bars: StoredBars) -> None:
        new = bars.rows(slice(self._written.get(bars.symbol, 0), None))
        with self._disk.locked(bars.symbol):
            if old := self._disk.read(bars.symbol):
                findings = tuple(dict.fromkeys(old.findings + new.findings))
                both = old.adding(new, new.seen)
                new = replace(both, findings=findings, listing=new.listing, renamed_to=new.renamed_to)
            self._disk.write(new)
        self._written[bars.symbol] = len(bars.times)
