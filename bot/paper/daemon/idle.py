"""Most ticks have nothing to do. If no input has changed since the last tick, the daemon need not read any prices."""

import hashlib
from datetime import datetime

from bot.paper.clock import instant
from bot.paper.config.reading import Config
from bot.paper.feed.sources import SourceFeed
from bot.paper.settings import VERSION
from bot.paper.store.journal import Journal
from bot.paper.store.rows import IdlePeriod
from bot.paper.tick import Tick


class TickInputs:
    """All that a tick depends on: the config, the strategies' code, the files of prices and the user's commands.

    These are read just before the tick, so that whatever changes while it runs counts as a change for the next tick.
    """

    def __init__(self, config: Config, feed: SourceFeed, journal: Journal, now: datetime) -> None:
        self._feed = feed
        self._journal = journal
        self._now = now
        calendar = config.calendar.exchange, sorted(config.calendar.closed)
        strategies = [settings.strategy.source for settings in config.accounts.values()]
        self._settings = VERSION, feed.is_daemon, vars(config) | {"calendar": calendar}, strategies
        self._data = feed.files_state(), journal.latest_command_ids(), journal.adjustments()

    def idle_period(self) -> IdlePeriod | None:
        """Return the stored idle period if the clock is inside it and no input has changed, or else None."""
        period = self._journal.idle_period()
        if period and period.since <= instant(self._now) < period.until and period.inputs == self._digest():
            return period
        return None

    def begin_idle_period(self, tick: Tick, problems: dict[str, str]) -> None:
        """Store that ticks can be skipped until the next bar is due, unless `tick` left something to try again.

        The period counts from before the tick, so that a bar which fell due while the tick ran is still looked for.
        """
        bars = tick.archive.bars
        if bars and self._now < (until := self._feed.quiet_until(bars, self._now)) and tick.is_finished():
            next_run = self._journal.outbox.health().next_run
            period = IdlePeriod(self._digest(), instant(self._now), instant(until), next_run, problems)
            self._journal.save_idle_period(period)

    def _digest(self) -> str:
        """Return a hash of the inputs, and of what a tick itself writes: the price store and the accounts' progress."""
        inputs = self._settings, self._data, self._feed.store_state(), self._journal.progress()
        return hashlib.sha256(repr(inputs).encode()).hexdigest()
