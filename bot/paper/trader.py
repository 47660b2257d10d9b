"""One account's part of a tick. What is due is worked out from the log each time."""

import hashlib
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from bot.engine.result import ready_row
from bot.engine.state import AccountState
from bot.paper.audit.correction import SNAPSHOT_BARS, correct_books
from bot.paper.audit.rehearsal import rehearse
from bot.paper.books import Books, Requests
from bot.paper.brokers.interface import Agenda, Broker
from bot.paper.clock import Clock, instant
from bot.paper.commands import Stance, stance_of
from bot.paper.feed.interface import Feed
from bot.paper.planner import Opinion, Planner, first_unseen_row, silence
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
    Equity,
    Freeze,
    LedgerEntry,
    Order,
    RecordedSettings,
)
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.targets import Plan

logger = logging.getLogger(__name__)


class WarmingUp(InputError):
    """The strategy has too little history to have an opinion yet."""


@dataclass
class Trader:
    name: str
    settings: Settings
    broker: Broker
    journal: Journal
    feed: Feed
    clock: Clock
    planner: Planner

    def __post_init__(self) -> None:
        self.log = self.journal.account(self.name)
        self._last_bars: Bars | None = None  # kept alive so that the engine can extend its arrays for them

    def refuse_changes(self) -> None:
        """Refuse a change of the starting cash or the broker, once the account has opened."""
        if recorded := self.log.settings():
            was, now = recorded[-1].values, self.settings
            for key, old, new in ("cash", was["rules"]["cash"], now.rules.cash), ("broker", was["broker"], now.broker):
                if old != new:
                    raise InputError(
                        f"accounts.{self.name}.{key} was {old} when the account opened, and cannot change. "
                        "Give the account a new name to start afresh."
                    )

    def apply_commands(self, archive: Archive) -> None:
        """Decide again on the last row if a command is waiting, so that it acts before the next bar does."""
        commands, bars = self.log.commands(), archive.bars
        saved = self.log.checkpoint() if commands else None
        if bars and saved and saved.time == time_of(bars, -1) and stance_of(commands, saved).waiting:
            self._follow()
            self._catch_up(archive)

    def advance(self, archive: Archive) -> None:
        """Catch up with the bars, and see to the orders."""
        self._follow()
        try:
            failure = self._catch_up(archive)
        except InputError as error:  # the holdings need their stops, whatever has become of the strategy
            failure = error
        if self.broker.is_outside and archive.bars:
            self._send(self.settings.traded(archive.bars))
        if failure:
            raise failure

    def is_up_to_date(self) -> bool:
        """Whether it has no decision to make until there is a new bar, a correction or a command."""
        saved = self.log.checkpoint()
        return saved is not None and not self._is_decision_due(saved, self._stance(saved))

    def obstacles(self) -> dict[str, str]:
        """The symbols that the broker keeps it from trading, each with the reason."""
        found = {
            symbol: f"No new order in {symbol} while {why}. To take its side: sinnbot paper correct --adopt"
            for symbol, why in self.log.mismatches().items()
        }
        return found | {symbol: f"The order was rejected. {why}" for symbol, why in self.log.rejected_now().items()}

    def _follow(self) -> None:
        if self.broker.is_outside and (saved := self.log.checkpoint()):
            if any(each.word == "adopt" for each in self._stance(saved).waiting):
                self.broker.adopt_account()
            for order in self.broker.follow(self._unbooked(saved)):
                self.log.update_orders([order], self._now())

    def _send(self, bars: Bars) -> None:
        saved = self.log.checkpoint()
        if saved is None or saved.decision is None:
            return
        pending = self.log.pending_orders(saved)
        if self._stance(saved).waiting and any(order.is_open for order in pending) and not self._are_working(pending):
            return  # a command has yet to take them back
        self._withdraw_entries(pending, self._stance(saved))

        def foresee(splits: Mapping[str, float], orders: Sequence[Order]) -> AccountState:
            return self._books(bars, saved).foresee(row_until(bars, saved.time), splits, orders)

        agenda = Agenda(saved.time, saved.state, self._unbooked(saved), foresee, self._id)
        known = {order.id for order in agenda.orders}
        for changed in self.broker.send(agenda):
            with self.journal.writing():
                self.log.add_orders(saved.decision.id, [order for order in changed if order.id not in known])
                self.log.update_orders(changed, self._now())
            known.update(order.id for order in changed)

    def _withdraw_entries(self, pending: Sequence[Order], stance: Stance) -> None:
        """A pause or a flatten in mid-session waits for the next decision, but nothing may be opened meanwhile."""
        for order in pending:
            is_barred = stance.paused or stance.flattened or order.symbol in stance.kept_out
            if is_barred and order.intent == OPEN and order.is_open:
                self.log.update_orders(self.broker.withdraw([order]), self._now())

    def _catch_up(self, archive: Archive) -> InputError | None:
        """Correct the books, settle every bar that is not yet settled, and decide on the newest."""
        saved, bars = self.log.checkpoint(), archive.bars
        assert bars
        if saved and saved.edition != archive.edition:
            saved = correct_books(self.journal, self.log, archive, saved, self._now())
        failure = None
        for promised, commands in self._overdue_flattens(bars, saved):
            assert saved
            if promised > saved.time:  # go only as far as that open, as if the bars had come in time
                before = bars.head(row_of(bars, promised))
                traded = self.settings.traded(before)
                saved = self._settle(archive, before, traded, saved)
                failure = self._decide(traded, saved, stance_of(commands, saved), promised)
                saved = self.log.checkpoint()
        traded = self.settings.traded(bars)
        saved = self._settle(archive, bars, traded, saved)
        return self._decide(traded, saved, self._stance(saved)) or failure

    def _overdue_flattens(self, bars: Bars, saved: Checkpoint | None) -> Iterator[tuple[str, list[Command]]]:
        """Each open that has passed while a flatten waited for it, with all the commands given before that open."""
        if not (saved and saved.decision and bars.intraday) or self.broker.is_outside:
            return
        commands = self.log.commands()
        for promised, group in itertools.groupby(stance_of(commands, saved).waiting, self._open_after):
            given = list(group)
            if promised and self.feed.has_opened(promised) and any(each.word == "flatten" for each in given):
                yield promised, [each for each in commands if each.id <= given[-1].id]

    def _open_after(self, command: Command) -> str | None:
        return self.feed.next_open(datetime.fromisoformat(command.at))

    def _settle(self, archive: Archive, bars: Bars, traded: Bars, saved: Checkpoint | None) -> Checkpoint:
        """Book every bar after the checkpoint in one commit. Without a checkpoint, open the account on the newest."""
        newest = len(bars) - 1
        edition = archive.edition
        record = self.settings.record(bars, archive.dropped)
        first = row_of(bars, saved.time) + 1 if saved else newest
        if saved and saved.settings.values == record and first > newest:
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
            settings = self._recorded(record, saved)
            for row in range(first, newest + 1):
                time = time_of(bars, row)
                settled = books.settle(row, decision, orders, self.log.protective_orders)
                ended = {order.id for order in orders or () if not order.is_open}
                self.log.update_orders([each for each in settled.outcomes if each.id not in ended], self._now())
                self.log.add_entries(settled.entries, edition)
                self.log.add_equity(Equity(time, settled.cash_cents, settled.equity_cents, settings.id), edition)
                orders = settled.waiting
                if row % SNAPSHOT_BARS == 0 and not self.feed.is_replay:
                    state = books.account.state(row)
                    self.log.add_snapshot(Checkpoint(time, settings, decision, orders is not None, state, edition))
            state = books.account.state(newest)
            saved = Checkpoint(time_of(bars, newest), settings, decision, orders is not None, state, edition)
            self.log.save_checkpoint(saved)
        return saved

    def _recorded(self, record: Mapping[str, Any], saved: Checkpoint | None) -> RecordedSettings:
        """The checkpoint's settings if they still hold, or else new ones, which are added to the log."""
        if saved and saved.settings.values == record:
            return saved.settings
        return self.log.add_settings(record, self._now())

    def _is_decision_due(self, saved: Checkpoint, stance: Stance) -> bool:
        last = saved.decision
        if last and (last.time, last.edition) == (saved.time, saved.edition) and not stance.waiting:
            return False
        return not (self._are_working(self.log.pending_orders(saved)) or self._are_stops_moving(saved))

    def _decide(self, bars: Bars, saved: Checkpoint, stance: Stance, promised: str | None = None) -> InputError | None:
        """Returns the failure of a strategy, if commands were obeyed without it.

        With `promised`, nothing is decided unless the orders can have that open.
        """
        row, last = len(bars) - 1, saved.decision
        if not self._is_decision_due(saved, stance):
            return None
        earlier = self.log.pending_orders(saved)
        opinion, failure = self._opinion(bars, saved, stance, first_unseen_row(self.log, bars, saved, stance))
        withdrawn = self.broker.withdraw(earlier)
        changed = [order for order in withdrawn if order not in earlier]
        if any(order.is_open or order.filled for order in withdrawn):
            self.log.update_orders(changed, self._now())
            return failure
        books = self._books(bars, saved)
        resting = [] if saved.pending else books.orders(row, None)
        actions = [action for command in stance.waiting for action in self._actions(command, books)]
        entries = books.act(row, actions)
        plan, figures, requests = opinion or silence(bars, saved)
        frozen = self._frozen(books, saved, stance, opinion is not None)
        rebalance = self._should_rebalance(bars, plan, saved, actions)
        plan = Plan(plan.targets, np.array([row] if rebalance else [], np.int64))
        entries += books.decide(row, plan, frozen, stance.kept_out, last, requests)
        state = books.account.state(row)
        due = self.feed.next_open(self.clock.now())  # last of all, because a refit can outlast the wait for an open
        if due and bars.intraday and not (self.broker.is_outside or state.has_moved_stops):
            due = self._intraday_due(due, resting, books.orders(row, None), saved, stance)
        if promised and due != promised:
            return failure
        command_id = stance.last_id
        decision = Decision(
            0, saved.time, due, saved.settings.id, command_id, actions, rebalance, saved.edition, self._now()
        )
        orders = self._with_ids(books.orders(row, due), decision)
        said = books.targets(row, frozen, figures)
        with self.journal.writing():
            self.log.update_orders(changed, self._now())
            decision = self.log.add_decision(decision)
            self.log.add_targets(decision.id, said)
            self.log.add_orders(decision.id, orders)
            self.log.add_entries(entries, saved.edition)
            saved = saved._replace(decision=decision, pending=True, state=state)
            self.log.save_checkpoint(saved)
        label = self.journal.labels()
        when = label(due) if due else "the next bar"
        logger.info("%s: decided on %s; orders for %s: %d", self.name, label(saved.time), when, len(orders))
        return failure

    def _intraday_due(
        self, due: str, resting: Sequence[Order], orders: Sequence[Order], saved: Checkpoint, stance: Stance
    ) -> str | None:
        """Orders that were asked for before the next bar began need not sit it out until `due`."""
        if resting and resting == orders:
            return None
        new = [order for order in orders if order not in resting]
        if new and stance.waiting and all(order.reason == FLATTENED for order in new):
            # These sales follow from the command alone, whatever prices came while it waited behind an order.
            promised = self._open_after(stance.waiting[-1])
            if promised and promised > saved.time and any(each.word == "flatten" for each in stance.waiting):
                return min(promised, due)
        return due

    def _opinion(
        self, bars: Bars, saved: Checkpoint, stance: Stance, since: int
    ) -> tuple[Opinion | None, InputError | None]:
        """Run the strategy. If it fails while the user is closing positions, the failure is only returned."""
        if stance.flattened:
            return None, None

        def ask(plan: Plan) -> Requests | None:
            """On a copy of the books, because the step may fail or hang."""
            if self.broker.is_outside and saved.decision is None:
                rehearse(self.settings, self.broker, bars, plan)
            books, row = self._books(bars, saved), len(bars) - 1
            commands = [command for command in stance.waiting if command.word != "adopt"]  # which calls the broker
            books.act(row, [action for command in commands for action in self._actions(command, books)])
            books.decide(row, plan, {}, stance.kept_out, saved.decision)
            return books.requests()

        try:
            occasion = saved.time, saved.edition, saved.settings.id, stance.last_id
            opinion = self.planner.opinion(bars, occasion, ask, since)
        except InputError as error:
            wants_out = any(each.word not in ("resume", "deposit") for each in stance.waiting) or (
                stance.kept_out & saved.holdings.keys() and not saved.pending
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

    def _actions(self, command: Command, books: Books) -> list[Action]:
        held = books.holdings()
        if command.word in ("flatten", "resume") and command.symbol is None:
            return [Action(command.word)]
        if command.word == "deposit":
            return [Action(command.word, amount=command.amount or 0.0)]
        if command.word == "adopt":
            theirs = self.broker.adopt([command.symbol] if command.symbol else list(held))
            return [Action("hold", name, shares) for name, shares in theirs.items() if held.get(name, shares) != shares]
        if command.word == "buyout" and command.symbol in held:
            return [Action("hold", command.symbol, 0.0, command.price)]
        if command.word == "rename" and command.symbol in held:
            if command.new_symbol not in held:
                raise InputError(f"{command.symbol} is now {command.new_symbol}, so add that to `trade`.")
            return [Action("rename", command.symbol, new_symbol=command.new_symbol)]
        return []

    def _frozen(self, books: Books, saved: Checkpoint, stance: Stance, has_opinion: bool) -> dict[str, str]:
        """The symbols in which to make no order, each with the reason. Only the broker can hold up an exit."""
        frozen: dict[str, str] = {}
        if not stance.flattened:
            frozen = self.feed.frozen(books.bars)
            if stance.paused or not has_opinion:
                frozen = dict.fromkeys(books.bars.symbols, PAUSED if has_opinion else NO_OPINION)
        frozen = {symbol: why for symbol, why in frozen.items() if symbol not in stance.kept_out}
        mismatches = self.broker.reconcile(books.holdings(), self._protective(saved))
        return frozen | {symbol: str(Freeze(MISMATCH, how)) for symbol, how in mismatches.items()}

    def _should_rebalance(self, bars: Bars, plan: Plan, saved: Checkpoint, actions: Sequence[Action]) -> bool:
        """If the strategy asked for it, be that during downtime; or if symbols came or went, but not by a rename."""
        last = saved.decision
        if last and last.settings_id != saved.settings.id:
            changed = symbols_traded(self.log.settings_with(last.settings_id).values)
            changed ^= symbols_traded(saved.settings.values)
            if changed - {name for each in actions if each.new_symbol for name in (each.symbol, each.new_symbol)}:
                return True
        undecided = min(row_until(bars, last.time) + 1, len(bars) - 1) if last else len(bars) - 1
        return bool((plan.rebalance_rows >= undecided).any())

    def _are_working(self, orders: Sequence[Order]) -> bool:
        """Whether their open has passed, so that taking them back would rewrite the past."""
        due = orders[0].due if orders else None
        return due is not None and self.feed.has_opened(due)

    def _are_stops_moving(self, saved: Checkpoint) -> bool:
        """Whether the last decision's moved stops have taken effect, so that a new decision would put them off again.

        An outside broker keeps its own stops.
        """
        due = saved.decision.due if saved.decision and not self.broker.is_outside else None
        return due is not None and saved.state.has_moved_stops and self.feed.has_opened(due)

    def _with_ids(self, orders: Sequence[Order], decision: Decision) -> list[Order]:
        occasion = f"{decision.time} {decision.command_id}"
        if decision.edition:
            occasion += f" {decision.edition}"
        closing = {order.symbol for order in orders if order.intent == CLOSE}
        named = []
        for order in orders:
            is_second_half = order.intent == OPEN and order.symbol in closing
            named.append(order._replace(id=self._id(f"{occasion} flip" if is_second_half else occasion, order.symbol)))
        return named

    def _id(self, occasion: str, symbol: str) -> str:
        """An id follows from what the order is for, so that a log restored from a backup cannot send it again."""
        return f"{self._log_id}-{hashlib.sha256(repr((self.name, occasion, symbol)).encode()).hexdigest()[:24]}"

    @cached_property
    def _log_id(self) -> str | None:
        return self.journal.recall("id")

    def _unbooked(self, saved: Checkpoint) -> list[Order]:
        """The orders whose bar is still to be settled."""
        return self.log.pending_orders(saved) + self._protective(saved)

    def _protective(self, saved: Checkpoint) -> list[Order]:
        return self.log.protective_orders(saved.time) if self.broker.is_outside else []

    def _stance(self, saved: Checkpoint) -> Stance:
        return stance_of(self.log.commands(), saved)

    def _books(self, bars: Bars, saved: Checkpoint | None) -> Books:
        books = Books(self.settings.strategy, self.settings, bars, saved.state if saved else None)
        self._last_bars = bars
        return books

    def _now(self) -> str:
        return instant(self.clock.now())
