"""The intraday daemon keeps the price store in memory, so that the cost of a new bar does not grow with the history."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from data.readers.vendors.store import Store, StoredBars


@dataclass
class BufferedStore(Store):
    """A store whose new bars stay in memory until `flush`. Any bars that a crash loses are fetched again."""

    _held: dict[str, StoredBars] = field(default_factory=dict)
    _written: dict[str, int] = field(default_factory=dict)  # How many of each symbol's first held rows are on disk.

    def read(self, symbol: str) -> StoredBars | None:
        """Return a symbol's bars from memory. They are read from disk only the first time."""
        if symbol not in self._held and (bars := super().read(symbol)):
            self._held[symbol] = bars
            self._written[symbol] = len(bars.times)
        return self._held.get(symbol)

    def write(self, bars: StoredBars) -> None:
        """Keep the bars in memory. A symbol's first fetch also goes to disk at once, as it is too costly to lose."""
        self._held[bars.symbol] = bars
        if bars.symbol not in self._written:
            self._flush(bars)

    @contextmanager
    def locked(self, symbol: str) -> Iterator[None]:
        """Take no lock, because no other process shares this memory. `flush` locks the files."""
        yield

    def flush(self) -> None:
        """Write to disk every bar that is only in memory."""
        for bars in self._held.values():
            self._flush(bars)

    def keep_from(self, symbol: str, time: np.datetime64) -> None:
        """Drop from memory a symbol's bars before `time`, unless they are not on disk or a refresh compares them."""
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
        """Append a symbol's unwritten rows to its file, which has older rows and may have another process's too."""
        symbol = bars.symbol
        new = bars.rows(slice(self._written.get(symbol), None))
        if not len(new.times):
            return
        with super().locked(symbol):
            if old := super().read(symbol):
                findings = tuple(dict.fromkeys(old.findings + new.findings))
                new = replace(
                    old.adding(new, new.seen), findings=findings, listing=new.listing, renamed_to=new.renamed_to
                )
            super().write(new)
        self._written[symbol] = len(bars.times)
