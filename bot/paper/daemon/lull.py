"""Most ticks have nothing to do. One can know that without reading a price, if nothing has changed since the last."""

import hashlib
from datetime import datetime

from bot.paper.clock import instant
from bot.paper.config.reading import Config
from bot.paper.feed.sources import SourceFeed
from bot.paper.settings import VERSION
from bot.paper.store.journal import Journal
from bot.paper.store.rows import Lull
from bot.paper.tick import Tick


class Inputs:
    """All that a tick depends on, as it is just before one. What changes during the tick is then news to the next."""

    def __init__(self, config: Config, feed: SourceFeed, journal: Journal, is_daemon: bool, now: datetime) -> None:
        self._feed, self._journal, self._now = feed, journal, now
        calendar = config.calendar.exchange, sorted(config.calendar.closed)
        strategies = [settings.strategy.source for settings in config.accounts.values()]
        self._given = (
            (VERSION, is_daemon, vars(config) | {"calendar": calendar}, strategies),
            (feed.files_state(), journal.last_word(), journal.statements()),
        )

    def lull(self) -> Lull | None:
        """The one that is going on, if any."""
        lull = self._journal.lull()
        return (
            lull if lull and lull.since <= instant(self._now) < lull.until and lull.inputs == self._digest() else None
        )

    def begin_lull(self, tick: Tick, problems: dict[str, str]) -> None:
        """After the tick, if it has left nothing to do. A bar that fell due while it ran has yet to be looked for."""
        until = self._feed.quiet_until(bars, self._now) if (bars := tick.archive.bars) else None
        if until and self._now < until and tick.is_finished():
            next_run = self._journal.outbox.health().next_run
            self._journal.save_lull(Lull(self._digest(), instant(self._now), instant(until), next_run, problems))

    def _digest(self) -> str:
        """With what a tick itself writes, as that is now."""
        written = self._feed.store_state(), self._journal.progress()
        return hashlib.sha256(repr((self._given, written)).encode()).hexdigest()
