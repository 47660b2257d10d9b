"""The interface between the tick and a feed, which the config's sources and a replay both implement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

import pandas as pd

from bot.paper.store.bars import Archive, Mask
from bot.paper.store.rows import ManualAdjustment, Origin
from bot.paper.store.series_archive import SeriesAndWatched
from data.bars import Bars
from data.history import Finding, History
from data.quality.revisions import Revision
from data.sessions import TradingHours

STALE = "stale or suspect data"  # why a decision made no order in a symbol whose newest bar is missing or in doubt

Histories = dict[str, History]  # by symbol
Problems = dict[str, str]  # a sentence for the user, by subject, such as "feed", "symbol IBM" or "account main"


class Membership(Protocol):
    """The rule for which symbols may be traded at which times."""

    @property
    def is_listed(self) -> bool:
        """Whether the user gave a list of members."""

    def at(self, times: pd.DatetimeIndex, symbols: Sequence[str]) -> Mask:
        """Return a `time × symbol` mask that is true where the symbol may be traded."""


@dataclass
class Update:
    """What a feed has that the trade log lacks. The dictionaries are by symbol, except for `problems`."""

    new: Histories = field(default_factory=dict)  # bars after the log's newest row, and all bars of a new symbol
    corrected: Histories = field(default_factory=dict)  # new values of bars in the log. A NaN close withdraws a bar
    revisions: dict[str, list[Revision]] = field(default_factory=dict)  # the corrections, value by value
    doubts: dict[str, str] = field(default_factory=dict)  # why a symbol's price is not to be traded on
    jumps: dict[str, Finding] = field(default_factory=dict)  # older jumps like a split, which nothing has explained
    harmless: dict[str, str] = field(default_factory=dict)  # digests of old differences that needed no correction
    origins: dict[str, Origin] = field(default_factory=dict)  # only the origins that have changed
    members: Membership | None = None  # None if there is no new row, and the newest has the right members
    series: SeriesAndWatched | None = None  # the series and watched symbols, if they may have values to store
    hours: TradingHours | None = None  # the trading hours of intraday bars
    applied: list[ManualAdjustment] = field(default_factory=list)  # the uses of `paper correct` carried out
    notes: list[str] = field(default_factory=list)  # the lines of an alert about doubtful data in the new bars
    problems: Problems = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to write to the trade log."""
        return not (self.new or self.corrected or self.origins or self.members or self.series or self.applied)

    @property
    def detail(self) -> str:
        """A line that sums up the corrections, for the trade log and for alerts."""
        changes = [f"in {symbol} {each}" for symbol, revisions in self.revisions.items() for each in revisions]
        more = f"; and {len(changes) - 3:,} more" if len(changes) > 3 else ""
        return "; ".join(changes[:3]) + more or f"the volume of {', '.join(list(self.corrected)[:8])} changed"


class Feed(Protocol):
    """A supply of bars for the tick, which also knows when orders can fill."""

    is_replay: bool

    def deliver(self, archive: Archive) -> Update:
        """Return the bars that the archive lacks, and the corrections to the bars that it has."""

    def problems(self, archive: Archive) -> Problems:
        """Return what is wrong with the archive's newest row, such as a symbol that has no bar in it."""

    def frozen(self, bars: Bars) -> dict[str, str]:
        """Return the symbols in which a decision on the newest row must make no order, each with the reason."""

    def next_open(self, after: datetime) -> str | None:
        """Return the time of the bar on which an order made at `after` can fill. None is whichever bar comes next."""

    def has_opened(self, due: str) -> bool:
        """Whether the bar with the time `due` has begun, so that an order for it can no longer be taken back."""
