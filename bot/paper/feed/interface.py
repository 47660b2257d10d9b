"""What the tick asks of a feed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

import pandas as pd

from bot.paper.store.bars import Archive, Mask
from bot.paper.store.rows import Origin, Statement
from bot.paper.store.series_archive import Outside
from data.bars import Bars
from data.history import Finding, History
from data.quality.revisions import Revision
from data.sessions import TradingHours

STALE = "stale or suspect data"


class Membership(Protocol):
    @property
    def is_listed(self) -> bool:
        """Whether a list of members was given."""

    def at(self, times: pd.DatetimeIndex, symbols: Sequence[str]) -> Mask: ...


@dataclass
class Update:
    """What a source has that the log has not, by symbol."""

    new: dict[str, History] = field(default_factory=dict)
    corrected: dict[str, History] = field(default_factory=dict)  # rows already held. A close of NaN withdraws one
    revisions: dict[str, list[Revision]] = field(default_factory=dict)  # the corrections, value by value
    doubts: dict[str, str] = field(default_factory=dict)  # why its price is not to be traded on
    jumps: dict[str, Finding] = field(default_factory=dict)  # older ones like a split, that nothing has explained
    origins: dict[str, Origin] = field(default_factory=dict)  # those that have changed
    members: Membership | None = None  # None if the newest row has the right ones, and there is no other
    outside: Outside | None = None  # the series and watched symbols, if they may have something to keep
    hours: TradingHours | None = None  # of intraday bars
    applied: list[Statement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by subject

    @property
    def is_empty(self) -> bool:
        return not (self.new or self.corrected or self.origins or self.members or self.outside or self.applied)

    @property
    def detail(self) -> str:
        """The corrections in a line."""
        found = [f"in {symbol} {each}" for symbol, revisions in self.revisions.items() for each in revisions]
        more = f"; and {len(found) - 3:,} more" if len(found) > 3 else ""
        return "; ".join(found[:3]) + more or f"the volume of {', '.join(list(self.corrected)[:8])} changed"


class Feed(Protocol):
    is_replay: bool

    def deliver(self, archive: Archive) -> Update:
        """What is new or different."""

    def problems(self, archive: Archive) -> dict[str, str]:
        """What is wrong with the newest row, by subject."""

    def frozen(self, bars: Bars) -> dict[str, str]:
        """The symbols in which to make no order, each with the reason."""

    def next_open(self, after: datetime) -> str | None:
        """The time of the bar for which an order made then is due. None is whichever bar comes next."""

    def has_opened(self, due: str) -> bool: ...
