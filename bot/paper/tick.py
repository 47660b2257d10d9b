"""The tick: take in new and corrected bars, then bring each account up to them. Running it again does nothing more."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from bot.paper.audit.correction import correct_books
from bot.paper.brokers.interface import BrokerError
from bot.paper.clock import Clock, instant
from bot.paper.feed.interface import Feed, Update
from bot.paper.health import WARMING_UP
from bot.paper.secrets import redact
from bot.paper.store.bars import Archive, time_of
from bot.paper.store.database import LogError
from bot.paper.store.journal import Journal, relabelled
from bot.paper.trader import Trader, WarmingUp
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)


class Tick:
    def __init__(self, journal: Journal, feed: Feed, traders: Sequence[Trader], clock: Clock) -> None:
        self.journal, self.feed, self.traders, self.clock = journal, feed, traders, clock
        self.archive = Archive(journal)
        self._has_failed = False

    def run(self) -> dict[str, str]:
        """Returns what is wrong, by subject. Only a failure of the log itself is raised."""
        failures: dict[str, str] = {}
        doubts: dict[str, str] = {}
        update = Update()
        archive = self.archive
        with _noted(failures, "feed"):
            update = self.feed.deliver(archive)
        if update.new:
            for trader in self.traders:
                with _noted({}, f"account {trader.name}"):  # A failure here recurs below, and is reported there.
                    trader.apply_commands(archive)
        with _noted(failures, "feed"):
            self._keep(update)
        if archive.bars:
            self._advance(self.traders, failures)
            self._correct_stopped_accounts(failures)
            doubts = self.feed.problems(archive) | update.problems
        self._has_failed = bool(failures)
        return self._in_words(doubts | failures)

    def mind_orders(self) -> dict[str, str]:
        """Check open orders at the outside brokers. Called instead of a full tick when no input has changed."""
        failures: dict[str, str] = {}
        self._advance([trader for trader in self.traders if trader.broker.is_outside], failures)
        return self._in_words(failures)

    def is_finished(self) -> bool:
        """Whether the last run left nothing to be tried again."""
        return not self._has_failed and all(trader.is_up_to_date() for trader in self.traders)

    def _advance(self, traders: Sequence[Trader], failures: dict[str, str]) -> None:
        for trader in traders:
            with _noted(failures, f"account {trader.name}"):
                trader.advance(self.archive)

    def _in_words(self, problems: dict[str, str]) -> dict[str, str]:
        """Add the brokers' objections to the problems, remove secrets, and put times in the exchange's zone."""
        for trader in self.traders:
            problems |= {f"{symbol} in {trader.name}": why for symbol, why in trader.obstacles().items()}
        label = self.journal.labels()
        return {subject: relabelled(redact(text), label) for subject, text in problems.items()}

    def _correct_stopped_accounts(self, failures: dict[str, str]) -> None:
        """Apply corrected bars to the stopped accounts. They take no new bars, but their figures should be right."""
        archive = self.archive
        running = {trader.name for trader in self.traders}
        for account in self.journal.accounts() if archive.edition else ():
            if account.name not in running and (saved := account.checkpoint()) and saved.edition != archive.edition:
                with _noted(failures, f"stopped {account.name}"):
                    correct_books(self.journal, account, archive, saved, instant(self.clock.now()))

    def _keep(self, update: Update) -> None:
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
        archive = self.archive
        if update.corrected:
            archive.correct(update.corrected, update.detail, at)
            archive.add_revisions(update.revisions, at)
        held = len(archive.bars or ())
        symbols = archive.bars.symbols if archive.bars else ()
        if update.new:
            archive.add(update.new, at)
        if update.hours and archive.bars and not archive.bars.hours:
            archive.set_hours(update.hours)
        if update.outside:
            archive.keep_outside(update.outside, held, update.new.keys() - set(symbols), at)
        bars = archive.bars
        assert bars
        archive.set_origins(update.origins, at)
        if update.members:
            # Rows that are closed keep their members, but for the newest, on which accounts can still decide again.
            times = bars.times[min(held, len(bars) - 1) :]
            members = update.members.at(times, bars.symbols)
            archive.set_members(members, update.members.is_listed, is_decided=held == len(bars), at=at)
        if update.notes:
            label = self.journal.labels()
            self.journal.outbox.add_alert("Doubtful data", [relabelled(note, label) for note in update.notes], at)
        for statement in update.applied:
            self.journal.mark_applied(statement, time_of(bars, -1))
            if statement.kind in ("buyout", "rename"):
                for account in self.journal.accounts():
                    account.add_command(
                        statement.kind, at, statement.symbol, price=statement.value, new_symbol=statement.new_symbol
                    )


@contextlib.contextmanager
def _noted(problems: dict[str, str], subject: str) -> Iterator[None]:
    """One account's failure, or the feed's, must not stop the rest."""
    try:
        yield
    except LogError:
        raise
    except WarmingUp as error:
        problems[f"{WARMING_UP} {subject}"] = str(error)
    except (InputError, BrokerError) as error:
        problems[subject] = str(error)
    except Exception as error:
        log.exception("%s failed", subject)
        problems[subject] = f"{type(error).__name__}: {error}"
