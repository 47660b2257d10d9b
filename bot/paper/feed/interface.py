"""What the tick asks of a feed."""

from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

from data.bars import Bars
from data.history import History
from data.quality.revisions import Revision

STALE = "stale or suspect data"


@dataclass
class Update:
    """What a source has that the log has not, by symbol."""

    new: dict[str, History] = field(default_factory=dict)
    revisions: dict[str, list[Revision]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by subject


class Feed(Protocol):
    is_replay: bool

    def deliver(self, seen: Bars | None) -> Update:
        """What is new since the bars already `seen`."""

    def problems(self, bars: Bars) -> dict[str, str]:
        """What is wrong with the newest row, by subject."""

    def frozen(self, bars: Bars) -> dict[str, str]:
        """The symbols in which to make no order, each with the reason."""

    def next_open(self) -> date | None:
        """The session for which an order decided now is due. None is whichever bar comes next."""

    def has_opened(self, session: date) -> bool: ...
