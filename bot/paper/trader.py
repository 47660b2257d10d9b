"""The trader does one account's part of a tick. It works out what is due from the trade log each time."""

import hashlib
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from bot.engine.result import ready_row
from bot.engine.state import AccountState
from bot.engine.words.notes import non_member_notes
from bot.paper.audit.correction import SNAPSHOT_BARS, correct_books
from bot.paper.audit.rehearsal import rehearse
from bot.paper.books import Books, Freezes, Requests
from bot.paper.brokers.interface import Agenda, Broker, BrokerError
from bot.paper.clock import Clock, instant
from bot.paper.commands import CommandState, command_state
from bot.paper.feed.interface import Feed
from bot.paper.planner import Opinion, Planner, first_unseen_row, no_opinion
from bot.paper.settings import VERSION, Settings, symbols_traded
from bot.paper.store.bars import Archive, row_of, row_until, time_of
from bot.paper.store.journal import Journal
from bot.paper.store.rows import (
    CLOSE,
    DEPOSIT,
    FLATTENED,
    MISMATCH,
    NO_OPINION,
    OPEN,
    PAUSED,
    Action,
    Checkpoint,
    Command,
    Decision,
    Freeze,
    LedgerEntry,
    Order,
)
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan

logger = logging.getLogger(__name__)

_NEED_THE_STRATEGY = "resume", "resume all", "unpause", "deposit"  # These commands wait while the strategy fails.


class WarmingUp(InputError):
    """The strategy has too little history to have an opinion yet."""


@dataclass
class Trader:
    """Trades one paper account: it books new bars, runs the strategy, and hands the orders to the broker.

    It keeps no state between ticks. Everything is read from the trade log, so a restart needs no special handling.
    """

    name: str
    settings: Settings
    broker: Broker
    journal: Journal
    feed: Feed
    clock: Clock
    planner: Planner

    def __post_init__(self) -> None:
        self.log = self.journal.account(self.name)

    def refuse_changes(self) -> None:
        """Raise InputError if the config changes the starting cash or the broker of an account that has opened."""
        if recorded := self.log.settings():
            was = recorded[-1].values
            now = self.settings
            for key, old, new in ("cash", was["rules"]["cash"], now.rules.cash), ("broker", was["broker"], now.broker):
                if old != new:
                    raise InputError(
                        f"accounts.{self.name}.{key} was {old} when the account opened, and cannot change. "
                        "Give the account a new name to start afresh."
                    )

    def apply_commands(self, archive: Archive) -> None:
        """Decide again on the newest stored bar if a user's command is waiting.

        The tick calls this before it stores new bars, so that the command takes effect ahead of them.
        """
        bars = archive.bars
        saved = self.log.checkpoint() if self.log.commands() else None
        if bars and saved and saved.time == time_of(bars, -1) and self._command_state(saved).waiting:
            self._poll_broker()
            self._catch_up(archive)

    def advance(self, archive: Archive) -> None:
        """Bring the account up to the newest bar, decide on that bar, and send what is due to an outside broker.

        If the books or the strategy fail, the error is raised only after the broker has been seen to.
        """
        self._poll_broker()
        failure: Exception | None
        try:
            failure = self._catch_up(archive)
        except (InputError, BrokerError) as error:  # The holdings need their stops, even without a decision.
            failure = error
        if self.broker.is_outside and archive.bars:
            try:
                self._send_orders(self.settings.traded(archive.bars))
            except BrokerError as error:
                failure = BrokerError(f"{error} {failure}") if failure else error
        if failure:
            raise failure

    def is_up_to_date(self) -> bool:
        """Return whether the account has no decision to make until a new bar, a correction or a command comes."""
        saved = self.log.checkpoint()
        return saved is not None and not self._is_decision_due(saved, self._command_state(saved))

    def obstacles(self) -> dict[str, str]:
        """Return a message for each symbol that the broker keeps the account from trading.

        Either the broker's holding differs from the log's, or it has rejected the last order.
        """
        mismatches = {
            symbol: f"No new order in {symbol} while {why}. To take its side: sinnbot paper correct --adopt"
            for symbol, why in self.log.mismatches().items()
        }
        return mismatches | {each.symbol: f"The order was rejected. {each.detail}" for each in self.log.rejected_now()}

    def _poll_broker(self) -> None:
        """Ask an outside broker what has become of the orders that are not booked yet, and log each change."""
        if self.broker.is_outside and (saved := self.log.checkpoint()):
            if any(each.word == "adopt" for each in self._command_state(saved).waiting):
                self.broker.adopt_account()
            for order in self.broker.follow(self._unbooked(saved)):
                self._update([order])

    def _send_orders(self, bars: Bars) -> None:
        """Have an outside broker send the orders whose time has come, and keep stops at work for the holdings.

        Each batch of changes is committed before the broker goes on, so that a crash cannot lose or double an order.
        """
        saved = self.log.checkpoint()
        if saved is None or saved.decision is None:
            return
        pending = self.log.pending_orders(saved)
        commanded = self._command_state(saved)
        if commanded.waiting and any(order.is_open for order in pending) and not self._have_begun_working(pending):
            return  # A command has yet to take these orders back.
        # A pause or a flatten in mid-session waits for the next decision, but nothing may be opened meanwhile.
        for order in pending:
            is_barred = commanded.paused or commanded.flattened or order.symbol in commanded.kept_out
            if is_barred and order.intent == OPEN and order.is_open:
                self._update(self.broker.withdraw([order]))

        def foresee(splits: Mapping[str, float], orders: Sequence[Order]) -> AccountState:
            """Return the account's state as it will be after these splits and what these orders have filled."""
            return self._books(bars, saved).foresee(row_until(bars, saved.time), splits, orders)

        agenda = Agenda(saved.time, saved.state, self._unbooked(saved), foresee, self._order_id)
        known = {order.id for order in agenda.orders}
        for changed in self.broker.send(agenda):
            with self.journal.writing():
                self.log.add_orders(saved.decision.id, [order for order in changed if order.id not in known])
                self._update(changed)
            known.update(order.id for order in changed)

    def _catch_up(self, archive: Archive) -> InputError | None:
        """Rebuild the books if past bars were corrected, settle each new bar, and decide on the newest.

        If the strategy failed but the user's commands were obeyed without it, its error is returned.
        """
        saved = correct_books(self.journal, self.log, archive, self._now())
        bars = archive.bars
        assert bars
        failure = None
        for promised, commands in self._overdue_flattens(bars, saved):
            assert saved
            if promised > saved.time:  # Go only as far as that open, as if the bars had come in time.
                before = bars.head(row_of(bars, promised))
                traded = self.settings.traded(before)
                saved = self._settle(archive, before, traded, saved)
                failure = self._decide(traded, saved, command_state(commands, saved), promised)
                saved = self.log.checkpoint()
        traded = self.settings.traded(bars)
        saved = self._settle(archive, bars, traded, saved)
        return self._decide(traded, saved, self._command_state(saved)) or failure

    def _overdue_flattens(self, bars: Bars, saved: Checkpoint | None) -> Iterator[tuple[str, list[Command]]]:
        """Yield the time of each intraday open that has passed while a flatten was waiting for it.

        With each come all the commands that were given before that open. The built-in broker owes the user those prices
        even if the bars, or the daemon, were late.
        """
        if not (saved and saved.decision and bars.intraday) or self.broker.is_outside:
            return
        commands = self.log.commands()
        for promised, group in itertools.groupby(command_state(commands, saved).waiting, self._open_after):
            batch = list(group)
            if promised and self.feed.has_opened(promised) and any(each.word == "flatten" for each in batch):
                yield promised, [each for each in commands if each.id <= batch[-1].id]

    def _open_after(self, command: Command) -> str | None:
        """Return the time of the first bar that begins after a command was given, or None if the feed is not live."""
        return self.feed.next_open(datetime.fromisoformat(command.at))

    def _settle(self, archive: Archive, bars: Bars, traded: Bars, saved: Checkpoint | None) -> Checkpoint:
        """Book every bar after the checkpoint `saved` in one commit, and return the new checkpoint.

        Without a checkpoint, this opens the account on the newest bar. `traded` is `bars` with only the account's
        symbols. Settings that have changed are recorded first.
        """
        newest = len(bars) - 1
        edition = archive.edition
        record = self.settings.record(bars, archive.dropped)
        first = row_of(bars, saved.time) + 1 if saved else newest
        unchanged = saved.settings if saved and saved.settings.values == record else None
        if saved and unchanged and first > newest:
            return saved
        books = self._books(traded, saved)
        decision = saved.decision if saved else None
        orders = self.log.pending_orders(saved) if saved and saved.pending else None
        with self.journal.writing():
            if saved is None:
                deposit = LedgerEntry(time_of(bars, newest), None, DEPOSIT, cash_cents=int(books.account.cash))
                self.log.add_entries([deposit], edition)
            elif saved.settings.version != VERSION:
                self.log.add_upgrade(saved)
            settings = unchanged or self.log.add_settings(record, self._now())

            def checkpoint(row: int) -> Checkpoint:
                """Return the account as it stands, just after `row` was settled."""
                return Checkpoint(
                    time_of(bars, row), settings, decision, orders is not None, books.account.state(row), edition
                )

            for row in range(first, newest + 1):
                settled = books.settle(row, settings.id, decision, orders, self.log.protective_orders)
                ended = {order.id for order in orders or () if not order.is_open}
                self._update([each for each in settled.outcomes if each.id not in ended])
                self.log.add_entries(settled.entries, edition)
                self.log.add_equity(settled.close, edition)
                orders = settled.waiting
                if row % SNAPSHOT_BARS == 0 and not self.feed.is_replay:
                    self.log.add_snapshot(checkpoint(row))
            saved = checkpoint(newest)
            self.log.save_checkpoint(saved)
        return saved

    def _is_decision_due(self, saved: Checkpoint, commanded: CommandState) -> bool:
        """Return whether to run the strategy now: there is a new bar, correction, command or strategy.

        No decision is made while the last one's orders or moved stops are at work in a bar that is not over.
        """
        last = saved.decision
        is_decided = last and (last.time, last.edition) == (saved.time, saved.edition)
        if is_decided and not (commanded.waiting or self._has_new_strategy(saved)):
            return False
        return not (self._have_begun_working(self.log.pending_orders(saved)) or self._have_changes_begun(saved))

    def _decide(
        self, bars: Bars, saved: Checkpoint, commanded: CommandState, promised: str | None = None
    ) -> InputError | None:
        """Run the strategy on the last bar if a decision is due, and commit the decision with its orders.

        The previous decision's unfilled orders are taken back first, and if that fails nothing is decided. With
        `promised`, nothing is decided unless the orders can have the open at that time.

        If the strategy failed but the user's commands were obeyed without it, its error is returned.
        """
        row = len(bars) - 1
        if not self._is_decision_due(saved, commanded):
            return None
        earlier = self.log.pending_orders(saved)
        opinion, failure = self._ask_strategy(
            bars, saved, commanded, first_unseen_row(self.log, bars, saved, commanded)
        )
        withdrawn = self.broker.withdraw(earlier)
        changed = [order for order in withdrawn if order not in earlier]
        if any(order.is_open or order.filled for order in withdrawn):
            self._update(changed)
            return failure
        books = self._books(bars, saved)
        resting = [] if saved.pending else books.orders(row, None)
        actions = self._actions(commanded.waiting, books)
        entries = books.act(row, actions)
        plan, figures, requests = opinion or no_opinion(bars, saved)
        frozen = self._frozen(books, saved, commanded, opinion is not None)
        rebalance = self._should_rebalance(bars, plan, saved, actions)
        plan = plan._replace(rebalance_rows=np.array([row] if rebalance else [], np.int64), signals=None)
        entries += books.decide(row, plan, frozen, commanded.kept_out, requests)
        state = books.account.state(row)
        due = self.feed.next_open(self.clock.now())  # This comes last, since a refit can outlast an open.
        if due and bars.intraday and not (self.broker.is_outside or state.has_moved_stops):
            due = self._intraday_due(due, resting, books.orders(row, None), saved, commanded)
        if promised and due != promised:
            return failure
        decision = Decision(
            0, saved.time, due, saved.settings.id, commanded.last_id, actions, rebalance, saved.edition, self._now()
        )
        orders = self._with_ids(books.orders(row, due), decision, self._has_new_strategy(saved))
        targets = books.targets(row, frozen, figures)
        with self.journal.writing():
            self._update(changed)
            decision = self.log.add_decision(decision, targets, orders)
            self.log.add_entries(entries, saved.edition)
            self.log.save_checkpoint(saved._replace(decision=decision, pending=True, state=state))
        label = self.journal.labels()
        when = label(due) if due else "the next bar"
        logger.info("%s: decided on %s; orders for %s: %d", self.name, label(saved.time), when, len(orders))
        for note in non_member_notes(plan, bars, row):
            logger.info("%s: %s", self.name, note)
        return failure

    def _intraday_due(
        self, due: str, resting: Sequence[Order], orders: Sequence[Order], saved: Checkpoint, commanded: CommandState
    ) -> str | None:
        """Return the time of the intraday bar from which the built-in broker works a decision's `orders`.

        That is usually `due`, the next bar to begin. If the orders are just those that were already `resting`, they go
        on without a gap, and the result is None. The sales of a flatten get the first open after the command was given.
        """
        if resting and resting == orders:
            return None
        new = [order for order in orders if order not in resting]
        if new and commanded.waiting and all(order.reason == FLATTENED for order in new):
            # These sales follow from the command alone, whatever prices came while it waited behind an order.
            promised = self._open_after(commanded.waiting[-1])
            if promised and promised > saved.time and any(each.word == "flatten" for each in commanded.waiting):
                return min(promised, due)
        return due

    def _ask_strategy(
        self, bars: Bars, saved: Checkpoint, commanded: CommandState, since: int
    ) -> tuple[Opinion | None, InputError | None]:
        """Run the strategy on the bars, and return its opinion and its error, of which at least one is None.

        A flattened account's strategy is not run. An error is raised and not returned, unless the user is trying to
        close positions, which must work even then. Targets before row `since` are not needed.
        """
        if commanded.flattened:
            return None, None

        def ask(plan: Plan) -> Requests | None:
            """Return what the plan's step function asks for, on a copy of the books in case it fails or hangs."""
            if self.broker.is_outside and saved.decision is None:
                rehearse(self.settings, self.broker, bars, plan)
            books = self._books(bars, saved)
            row = len(bars) - 1
            # An adoption is left out, because it would call the broker.
            commands = [command for command in commanded.waiting if command.word != "adopt"]
            books.act(row, self._actions(commands, books))
            books.decide(row, plan, {}, commanded.kept_out)
            return books.requests()

        try:
            occasion = saved.time, saved.edition, saved.settings.id, commanded.last_id
            opinion = self.planner.opinion(bars, occasion, ask, since)
        except InputError as error:
            wants_out = any(each.word not in _NEED_THE_STRATEGY for each in commanded.waiting) or (
                commanded.kept_out & saved.holdings.keys() and not saved.pending
            )
            if wants_out and saved.decision:
                return None, error
            raise
        if saved.decision is None and not self.feed.is_replay:
            try:
                ready_row(self.settings.strategy, bars, opinion.plan)
            except InputError as error:
                raise WarmingUp(error) from None
        return opinion, None

    def _actions(self, commands: Sequence[Command], books: Books) -> list[Action]:
        """Return what the user's new commands do to the books. A command such as pause does nothing to them."""
        held = books.holdings()
        actions = []
        for command in commands:
            match command.word, command.symbol:
                case "flatten" | "resume" | "resume all" | "deposit", None:
                    actions.append(Action(command.word, amount=command.amount or 0.0))
                case "adopt", only:
                    at_broker = self.broker.adopt([only] if only else list(held))
                    actions += (
                        Action("hold", symbol, shares)
                        for symbol, shares in at_broker.items()
                        if held.get(symbol, shares) != shares
                    )
                case "buyout", str(symbol) if symbol in held:
                    actions.append(Action("hold", symbol, price=command.price))
                case "rename", str(symbol) if symbol in held:
                    if command.new_symbol not in held:
                        raise InputError(f"{symbol} is now {command.new_symbol}, so add that to `trade`.")
                    actions.append(Action("rename", symbol, new_symbol=command.new_symbol))
        return actions

    def _frozen(self, books: Books, saved: Checkpoint, commanded: CommandState, has_opinion: bool) -> Freezes:
        """Return the symbols in which this decision may make no order, each with the reason.

        Stale prices, a pause or a failed strategy do not hold up an exit that the user asked for. Only a difference
        between our books and the broker's does.
        """
        causes = {}
        if not commanded.flattened:
            causes = self.feed.frozen(books.bars)
            if commanded.paused or not has_opinion:
                causes = dict.fromkeys(books.bars.symbols, PAUSED if has_opinion else NO_OPINION)
        frozen = {symbol: Freeze(cause) for symbol, cause in causes.items() if symbol not in commanded.kept_out}
        mismatches = self.broker.reconcile(books.holdings(), self._protective(saved))
        return frozen | {symbol: Freeze(MISMATCH, how) for symbol, how in mismatches.items()}

    def _should_rebalance(self, bars: Bars, plan: Plan, saved: Checkpoint, actions: Sequence[Action]) -> bool:
        """Return whether this decision trades back to all its targets, even to those that have not changed.

        It does if the strategy is new, if the strategy asked for that on any bar since the last decision, or if symbols
        were added or dropped other than by a rename.
        """
        last = saved.decision
        if last and last.settings_id != saved.settings.id:
            changed = symbols_traded(self.log.settings_with(last.settings_id).values)
            changed ^= symbols_traded(saved.settings.values)
            changed -= {name for each in actions if each.new_symbol for name in (each.symbol, each.new_symbol)}
            if changed or self._has_new_strategy(saved):
                return True
        undecided = min(row_until(bars, last.time) + 1, len(bars) - 1) if last else len(bars) - 1
        return bool((plan.rebalance_rows >= undecided).any())

    def _has_new_strategy(self, saved: Checkpoint) -> bool:
        """Return whether the config names another strategy than the one that made the account's last decision."""
        last = saved.decision
        if last is None or last.settings_id == saved.settings.id:
            return False
        return bool(self.log.settings_with(last.settings_id).values["strategy"] != saved.settings.values["strategy"])

    def _have_begun_working(self, orders: Sequence[Order]) -> bool:
        """Return whether these orders' open has passed, so that taking them back would rewrite the past."""
        due = orders[0].due if orders else None
        return due is not None and self.feed.has_opened(due)

    def _have_changes_begun(self, saved: Checkpoint) -> bool:
        """Return whether the last decision's moved stops or cancelled orders have taken effect in an unfinished bar.

        Undoing that decision would rewrite the past, so a new one must wait. An outside broker keeps its own orders.
        """
        due = saved.decision.due if saved.decision and not self.broker.is_outside else None
        return (
            due is not None and bool(saved.state.has_moved_stops or saved.state.resting) and self.feed.has_opened(due)
        )

    def _with_ids(self, orders: Sequence[Order], decision: Decision, has_new_strategy: bool) -> list[Order]:
        """Return a decision's orders, each with an id that follows from the decision and the symbol.

        The opening half of a move from long to short, or back, gets an id of its own.
        """
        occasion = f"{decision.time} {decision.command_id}"
        if decision.edition:
            occasion += f" {decision.edition}"
        if has_new_strategy:
            occasion += f" settings {decision.settings_id}"
        closing = {order.symbol for order in orders if order.intent == CLOSE}
        named = []
        for order in orders:
            is_second_half = order.intent == OPEN and order.symbol in closing
            named.append(
                order._replace(id=self._order_id(f"{occasion} flip" if is_second_half else occasion, order.symbol))
            )
        return named

    def _order_id(self, occasion: str, symbol: str) -> str:
        """Return the id for this account's order in a symbol, on the `occasion` that a text describes.

        An id follows from what the order is for, so that a log restored from a backup cannot send it again.
        """
        digest = hashlib.sha256(repr((self.name, occasion, symbol)).encode()).hexdigest()
        return f"{self.journal.recall('id')}-{digest[:24]}"

    def _unbooked(self, saved: Checkpoint) -> list[Order]:
        """Return the orders whose bar is still to be settled: the last decision's, and then the protective ones."""
        return self.log.pending_orders(saved) + self._protective(saved)

    def _protective(self, saved: Checkpoint) -> list[Order]:
        """Return the orders that have stood for the holdings' stops at an outside broker since the checkpoint."""
        return self.log.protective_orders(saved.time) if self.broker.is_outside else []

    def _command_state(self, saved: Checkpoint) -> CommandState:
        """Read the account's commands, and return whether it is paused or flattened and which are waiting."""
        return command_state(self.log.commands(), saved)

    def _books(self, bars: Bars, saved: Checkpoint | None) -> Books:
        """Restore the engine's account from a checkpoint onto these bars, or open a new one if there is none."""
        return Books(self.settings.strategy, self.settings, bars, saved.state if saved else None)

    def _update(self, orders: Sequence[Order]) -> None:
        """Record in the log what has become of these orders, as of now."""
        self.log.update_orders(orders, self._now())

    def _now(self) -> str:
        """Return the present moment as the trade log writes it."""
        return instant(self.clock.now())
