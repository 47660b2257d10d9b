"""Every vendor's refresh shares these steps: finding the tickers that lack bars, and checking and storing new bars."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from data.feeds import Sleep
from data.history import FIELDS, Finding, History, label
from data.quality.cleaning import RawBars, clean
from data.quality.timestamps import Timestamps
from data.readers.vendors.grid import Grid
from data.readers.vendors.store import Store, StoredBars
from sinnbot_runtime.errors import InputError

_LONG_WEEKEND = 4  # A newest bar that is at most this many days old is not reported as stale.

Outcomes = Iterator[tuple[str, History | InputError]]
"""The result of a refresh has each ticker once, in any order, with its history or the reason why there is none.

If the vendor failed and there are stored bars, the history is the stored bars, with a "stale" finding.
"""


@dataclass
class VendorBatch:
    """One refresh of a list of tickers in the price store."""

    store: Store
    now: datetime
    sleep: Sleep
    full: bool  # Whether all of history is to be fetched again, even for tickers that are up to date.
    # These are the tickers that the vendor must be asked for, each with the bars that were stored beforehand.
    behind: dict[str, StoredBars] = field(default_factory=dict, kw_only=True)

    def serve_current(self, tickers: Iterable[str]) -> Outcomes:
        """Yield the tickers that are up to date or whose file is unreadable, and put the others in `behind`."""
        for ticker in tickers:
            try:
                stored = self.store.read(ticker)
            except InputError as error:
                yield ticker, error
                continue
            if stored.is_current(self.now) and not self.full:
                yield ticker, self.history(stored)
            else:
                self.behind[ticker] = stored

    def update(self, ticker: str, merge: Callable[[StoredBars], StoredBars]) -> History:
        """Apply `merge` to a ticker's stored bars, write the result if it has anything new, and return its history.

        The bars are read again under the lock, because another process may have refreshed them in the meantime.
        """
        with self.store.locked(ticker):
            stored = self.store.read(ticker)
            merged = merge(stored)
            if len(merged) > len(stored) or merged.findings != stored.findings or merged.listing != stored.listing:
                self.store.write(merged)
        return self.history(merged)

    def fall_back(self, ticker: str, error: InputError) -> History | InputError:
        """Return the stored bars of a ticker whose refresh failed, with a warning, or the error if none are stored."""
        stored = self.behind[ticker]
        return self.history(stored, str(error)) if stored else error

    def history(self, stored: StoredBars, error: str = "") -> History:
        """Return `stored` as a history to trade on, with a "stale" finding if it is old or the refresh had an `error`.

        The user is told of a revision only once, so the revisions that were on record before this refresh are left out.
        """
        known = self.behind.get(stored.symbol, stored).findings
        findings = [each for each in stored.findings if each.kind != "revised" or each not in known]
        history = stored.with_volume_in_units()
        age = (self.now.date() - stored.last_day).days
        if error or (age > _LONG_WEEKEND and not stored.is_current(self.now)):
            days = "1 day" if age == 1 else f"{age} days"
            cause = f"{error} Using the stored bars. " if error else ""
            message = f"{cause}The newest bar of {stored.symbol}, {label(history.times[-1])}, is {days} old."
            findings.append(Finding("stale", message, history.times[-1]))
        return replace(history, findings=tuple(findings))


def cleaned(source: str, raw: History, grid: Grid | None) -> History:
    """Check a vendor's as-traded rows as a file's are checked, and merge intraday ones into the bars of `grid`.

    `source` names the rows in warnings. `grid` is None for daily bars.
    """
    columns = dict(zip(FIELDS, raw.values, strict=True))
    history = clean(RawBars(source, Timestamps(raw.times), columns, {}, intraday=bool(grid)), "as-traded")
    return grid.merged(history) if grid else history
