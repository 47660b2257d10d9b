"""A tick stores new and corrected bars, and brings each account up to them. Running it again does nothing more."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from bot.paper.audit.correction import correct_books
from bot.paper.brokers.interface import BrokerError
from bot.paper.clock import Clock, instant
from bot.paper.feed.interface import Feed, Update
from bot.paper.health import account_subject, warm_up_subject
from bot.paper.secrets import redact
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.database import LogError
from bot.paper.store.journal import Journal, relabelled
from bot.paper.trader import Trader, WarmingUp
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)


class Tick:
    """Runs ticks for one trade log, on the bars of one feed, with a trader for each running account."""

    def __init__(self, journal: Journal, feed: Feed, traders: Sequence[Trader], clock: Clock) -> None:
        self.journal = journal
        self.feed = feed
        self.traders = traders
        self.clock = clock
        self.archive = Archive(journal)
        self._has_failed = False

    def run(self) -> dict[str, str]:
        """Run one tick, and return the problems by subject. Only a failure of the trade log itself is raised."""
        failures: dict[str, str] = {}
        doubts: dict[str, str] = {}
        update = Update()
        archive = self.archive
        with _catching(failures, "feed"):
            update = self.feed.deliver(archive)
        if update.new:
            for trader in self.traders:
                with _catching({}, account_subject(trader.name)):  # A failure recurs below, and is reported there.
                    trader.apply_commands(archive)
        with _catching(failures, "feed"):
            self._store(update)
        if archive.bars:
            self._advance(self.traders, failures)
            self._correct_stopped_accounts(failures)
            doubts = self.feed.problems(archive) | update.problems
        self._has_failed = bool(failures)
        return self._for_user(doubts | failures)

    def check_broker_orders(self) -> dict[str, str]:
        """Check open orders at the outside brokers. Called instead of a full tick when no input has changed."""
        failures: dict[str, str] = {}
        self._advance([trader for trader in self.traders if trader.broker.is_outside], failures)
        return self._for_user(failures)

    def is_finished(self) -> bool:
        """Whether the last run left nothing to be tried again."""
        return not self._has_failed and all(trader.is_up_to_date() for trader in self.traders)

    def _advance(self, traders: Sequence[Trader], failures: dict[str, str]) -> None:
        """Bring these accounts up to the newest bar, and add each one's failure to `failures`."""
        for trader in traders:
            with _catching(failures, account_subject(trader.name)):
                try:
                    trader.advance(self.archive)
                except WarmingUp as error:
                    failures[warm_up_subject(trader.name)] = str(error)

    def _for_user(self, problems: dict[str, str]) -> dict[str, str]:
        """Add the brokers' objections to the problems, remove secrets, and put times in the exchange's zone."""
        for trader in self.traders:
            problems |= {f"{symbol} in {trader.name}": why for symbol, why in trader.obstacles().items()}
        label = self.journal.labels()
        return {subject: relabelled(redact(text), label) for subject, text in problems.items()}

    def _correct_stopped_accounts(self, failures: dict[str, str]) -> None:
        """Apply corrected bars to the stopped accounts. They take no new bars, but their figures should be right."""
        running = {trader.name for trader in self.traders}
        for account in self.journal.accounts():
            if account.name not in running:
                with _catching(failures, f"stopped {account.name}"):
                    correct_books(self.journal, account, self.archive, instant(self.clock.now()))

    def _store(self, update: Update) -> None:
        """Write the whole update to the log in one commit."""
        if update.is_empty:
            return
        try:
            with self.journal.writing():
                self._write(update, instant(self.clock.now()))
        except BaseException:
            self.archive.forget()
            raise

    def _write(self, update: Update, at: str) -> None:
        """Write a feed's update to the trade log: corrections, new bars, series, members and manual adjustments."""
        archive = self.archive
        if update.corrected:
            archive.correct(update.corrected, update.detail, at)
            archive.add_revisions(update.revisions, at)
        old_rows = len(archive.bars or ())
        symbols = archive.bars.symbols if archive.bars else ()
        if update.new:
            archive.add(update.new, at)
        if update.hours and archive.bars and not archive.bars.hours:
            archive.set_hours(update.hours)
        if update.series:
            archive.add_series(update.series, old_rows, update.new.keys() - set(symbols), at)
        bars = archive.bars
        assert bars
        archive.set_origins(update.origins, at)
        if update.members:
            # Old rows keep their members, except for the newest row, on which accounts can still decide again.
            times = bars.times[min(old_rows, len(bars) - 1) :]
            members = update.members.at(times, bars.symbols)
            archive.set_members(members, update.members.is_listed, is_decided=old_rows == len(bars), at=at)
        if update.notes:
            label = self.journal.labels()
            self.journal.outbox.add_alert("Doubtful data", [relabelled(note, label) for note in update.notes], at)
        for adjustment in update.applied:
            self.journal.mark_applied(adjustment, time_of(bars, -1))
            if adjustment.kind in ("buyout", "rename"):
                for account in self.journal.accounts():
                    account.add_command(
                        adjustment.kind, at, adjustment.symbol, price=adjustment.value, new_symbol=adjustment.new_symbol
                    )


@contextlib.contextmanager
def _catching(problems: dict[str, str], subject: str) -> Iterator[None]:
    """Catch an error in a `with` block and list it in `problems`, so that the rest of the tick goes on.

    A failure of the trade log is not caught, since nothing can go on without the log.
    """
    try:
        yield
    except LogError:
        raise
    except (InputError, BrokerError) as error:
        problems[subject] = str(error)
    except Exception as error:
        log.exception("%s failed", subject)
        problems[subject] = f"{type(error).__name__}: {error}"
