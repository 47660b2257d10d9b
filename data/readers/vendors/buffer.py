"""The intraday daemon keeps the price store in memory, so that the cost of a new bar does not grow with the history."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from data.readers.vendors.store import Store, StoredBars


@dataclass
class BufferedStore(Store):
    """A store whose new bars stay in memory until `flush`. Any bars that a crash loses are fetched again."""

    _held: dict[str, StoredBars] = field(default_factory=dict)
    _unwritten: Counter[str] = field(default_factory=Counter)  # How many of each symbol's last rows are not on disk.

    def read(self, symbol: str) -> StoredBars:
        """Return a symbol's bars from memory. The disk is read only while memory has no bars of the symbol."""
        if not self._held.get(symbol):
            self._held[symbol] = super().read(symbol)
        return self._held[symbol]

    def write(self, bars: StoredBars) -> None:
        """Keep the bars in memory. A symbol's first fetch also goes to disk at once, as it is too costly to lose."""
        before = self.read(bars.symbol)
        self._held[bars.symbol] = bars
        self._unwritten[bars.symbol] += len(bars) - len(before)
        if not before:
            self._flush(bars.symbol)

    @contextmanager
    def locked(self, symbol: str) -> Iterator[None]:
        """Take no lock, because no other process shares this memory. `flush` locks the files."""
        yield

    def flush(self) -> None:
        """Write to disk every bar that is only in memory."""
        for symbol in self._held:
            self._flush(symbol)

    def keep_from(self, symbol: str, time: np.datetime64) -> None:
        """Free the memory of a symbol's bars before `time`.

        Bars stay if they are not yet on disk, or if the next refresh will compare them with the vendor's.
        """
        if bars := self._held.get(symbol):
            is_kept = bars.times >= min(time, np.datetime64(bars.start_of_overlap))
            is_kept[len(bars) - self._unwritten[symbol] :] = True
            if not is_kept.all():
                findings = tuple(each for each in bars.findings if each.time is None or each.time >= time)
                self._held[symbol] = replace(bars[is_kept], findings=findings)

    def forget(self) -> None:
        """Write the new bars and empty the buffer, so that each symbol's whole history is read again."""
        self.flush()
        self._held.clear()

    def _flush(self, symbol: str) -> None:
        """Append a symbol's unwritten rows to its file, which has older rows and may have another process's too."""
        if count := self._unwritten[symbol]:
            new = self._held[symbol][-count:]
            with super().locked(symbol):
                old = super().read(symbol)
                both = old.adding(new, new.seen)
                findings = tuple(dict.fromkeys(old.findings + new.findings))
                super().write(replace(new, times=both.times, values=both.values, seen=both.seen, findings=findings))
            del self._unwritten[symbol]
