"""An account: cash and positions, moved along by the compiled steps. Nothing else writes to the kernel's records."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bot.engine.inputs.flows import flows_of
from bot.engine.inputs.rates import with_rates
from bot.engine.inputs.stepping import Stepping, without_a_step
from bot.engine.inputs.terms import Traits, terms_of
from bot.engine.kernel.broker_fills import (
    apply_events,
    book_outside_fill,
    book_outside_stop,
    end_outside_bar,
    fund,
    restate,
    transfer,
)
from bot.engine.kernel.codes import Kind, OrderStatus, Reason, StrategyError
from bot.engine.kernel.loop import Step, run
from bot.engine.kernel.records import Array, Book, Entry, Event, Position, Stepper
from bot.engine.rules import Rules
from bot.engine.state import BOOK_FIELDS, POSITION_FIELDS, AccountState
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import Strategy
from strategies.targets import Plan

MOST_GUESSED_ENTRIES = 2**23  # of room in a ledger, before it is known how many a run makes


class Fill(NamedTuple):
    """What an outside broker made of one order."""

    symbol: str
    shares: float  # 0 if nothing traded
    price: float
    cut: float = 0.0  # shares that were not sent, for want of cash
    stop: Reason = Reason.NONE  # which of the holding's stops it was. NONE is the symbol's own order
    level: float = 0.0  # of that stop


class Account:
    """Each step returns the ledger entries that it made, as an array of `Entry`."""

    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, state: AccountState | None = None) -> None:
        self.strategy, self.bars = strategy, bars
        self._plan = Plan(bars.traded.close)  # until there is a decision, nothing reads it
        self._stepping: Stepping | None = None
        self._stepper: Stepper | None = None
        self.set_rules(rules)
        self._books = np.zeros(1, Book.dtype)
        self._book = self._books[0]  # this and `_progress` are views, so writing to them changes `_books`
        self._progress = self._book["progress"]
        self._book["cash"] = round(rules.cash * 100)
        self._positions = np.zeros(len(bars.symbols), Position.dtype)
        self._queue = np.empty(len(bars.symbols), np.int64)
        self.equity = np.empty(len(bars))  # in cents, on the rows that were run
        if state:
            self._restore(state)

    @property
    def cash(self) -> float:
        """The cash, in cents."""
        return float(self._book["cash"])

    @property
    def is_flattened(self) -> bool:
        return bool(self._book["halted"] == Reason.FLATTENED)

    @property
    def closed_trades(self) -> int:
        return int(self._book["closed_trades"])

    @property
    def positions(self) -> Array:
        """A `Position` for each symbol, to read."""
        view = self._positions.view()
        view.flags.writeable = False
        return view

    @property
    def requests(self) -> Array | None:
        """What a step function asked for in each symbol at the last decision. None for a strategy of targets."""
        return self._stepper.requests if self._stepper else None  # type: ignore[return-value]

    def set_rules(self, rules: Rules) -> None:
        self.rules = rules
        self.flows = flows_of(self.bars, rules)
        self.market = with_rates(self.bars, rules)

    def trade(self, plan: Plan, first: int, end: int) -> Array:
        """Settle and decide on each row from `first` up to `end`."""
        self._follow(plan)
        return self._run(first, end, Step.ALL)

    def settle(self, row: int, orders_due: bool = True, fills: Sequence[Fill] | None = None) -> Array:
        """Book a bar's events and fills, and value the account.

        Given `fills` are booked in their order, in place of the engine's own.
        Orders that are not due sit this bar out. Stops go on working, at the levels from before the decision.
        """
        due = Step.DUE if orders_due else 0
        if fills is None:
            orders = Step.ORDERS if orders_due else 0
            return self._run(row, row + 1, Step.EVENTS | due | orders | Step.STOPS | Step.FLOWS)
        events = self._run(row, row + 1, Step.EVENTS)
        booked = self._book_fills(row, fills)
        end_outside_bar(self.market, self._terms[0], self._positions, row, orders_due)
        return np.concatenate([events, booked, self._run(row, row + 1, due | Step.FLOWS)])

    def foresee(self, row: int, splits: Mapping[str, float], fills: Sequence[Fill]) -> None:
        """Take in what is known of the bar after `row` before it ends. The account is then only good for reading."""
        events = [(ratio, row + 1, self.bars.symbols.index(symbol), Kind.SPLIT) for symbol, ratio in splits.items()]
        if events:
            records = self._terms[0], self._book, self._positions, self._new_ledger(0)
            apply_events(np.array(events, Event.dtype), self.market, *records)
        self._book_fills(row + 1, fills)

    def decide(
        self,
        row: int,
        plan: Plan,
        frozen: Collection[str] = (),
        kept_out: Collection[str] = (),
        again: bool = False,
        requests: Array | None = None,
        paused: Collection[str] = (),
    ) -> Array:
        """Make the orders for the next bar.

        The `frozen` symbols get no orders, except that a withdrawal or a debt may force a sale in those that are also
        `paused`. Holdings in the `kept_out` symbols are closed. `again` says that this row has had a decision already.
        If `requests` are given, they are followed and the step function is not called.
        """
        locks, orders, scratch = self._positions["lock"], self._positions["order"], self._positions["scratch"]
        if again:  # a second decision must not shorten a cool-down, nor keep the orders of the first
            locks["cooldown"] += locks["side"] != 0
            orders["status"][orders["row"] >= row] = OrderStatus.NONE
        for name, symbols in ("frozen", frozen), ("paused", paused), ("kept_out", kept_out):
            scratch[name] = [symbol in symbols for symbol in self.bars.symbols]
        self._follow(plan)
        if requests is not None:
            self._stepper = without_a_step(self.bars, requests)
        return self._run(row, row + 1, Step.DECISION)

    def deposit(self, amount: float) -> None:
        """Have this many dollars arrive at the next close, or if negative, be sold for and leave then."""
        book = self._book
        net = book["arriving"] - book["leaving"] + round(amount * 100)
        book["arriving"] = max(net, 0)
        book["leaving"] = max(min(-net, book["equity"]), 0)

    def flatten(self) -> None:
        """Close everything from the next decision on."""
        self._book["halted"] = Reason.FLATTENED

    def resume(self) -> None:
        if self._book["halted"]:
            self._book["halted"] = self._book["peak"] = 0  # from the old peak, it would halt again at once

    def set_holding(self, row: int, symbol: str, shares: float, price: float) -> Array:
        """Bring a holding to what its owner states, paying `price` for the difference."""
        ledger = self._new_ledger(2)
        column = self.bars.symbols.index(symbol)
        restate(self.market.mark, self._book, self._positions[column], ledger, row, column, float(shares), float(price))
        return ledger[: self._progress["lines"]]

    def rename(self, row: int, old: str, new: str) -> Array:
        """Move a position to another symbol, at no cost."""
        ledger = self._new_ledger(4)
        columns = map(self.bars.symbols.index, (old, new))
        transfer(self.market.mark, self._book, self._positions, ledger, row, *columns)
        return ledger[: self._progress["lines"]]

    def state(self, row: int) -> AccountState:
        """The account as plain values, with the prices of this row."""
        book = {name: _field(self._books, path).item() for name, path in BOOK_FIELDS.items()}
        positions = {name: _field(self._positions, path).tolist() for name, path in POSITION_FIELDS.items()}
        return AccountState(book, self.bars.symbols, self.market.mark[:, row].tolist(), positions)

    @property
    def _terms(self) -> Array:
        return terms_of(self.rules, Traits.of(self.strategy, self._stepper is not None))

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._stepping = Stepping(plan.signals, self.bars) if plan.signals else None
        self._stepper = self._stepping.stepper if self._stepping else None

    def _restore(self, state: AccountState) -> None:
        columns = {symbol: j for j, symbol in enumerate(self.bars.symbols)}
        stakes = zip(state.symbols, state.positions["shares"], state.positions["order.status"], strict=True)
        for symbol, shares, status in stakes:
            if (shares or status == OrderStatus.OPEN) and symbol not in columns:
                raise InputError(f"`trade` leaves out {symbol}, which is held or on order. Flatten the account first.")
        places = np.array([columns.get(symbol, -1) for symbol in state.symbols])
        kept = places >= 0
        for name, path in BOOK_FIELDS.items():
            _field(self._books, path)[0] = state.book[name]
        for name, path in POSITION_FIELDS.items():
            _field(self._positions, path)[places[kept]] = np.array(state.positions[name])[kept]
        self._book["reserved_cash"] = self._positions["earmarks"]["reserved"].sum()  # without the symbols left out
        if state.book["per_bar"]:
            self._stepper = without_a_step(self.bars)

    def _run(self, first: int, end: int, steps: int) -> Array:
        """If the ledger proves too small, the run is done again from the same state with one that fits."""
        targets, rebalance_rows = by_symbol(self._plan.targets), self._plan.rebalance_rows
        books_before, positions_before = self._books.tobytes(), self._positions.tobytes()
        room = min((end - first + 4) * len(self._positions) + 16, MOST_GUESSED_ENTRIES)
        while True:
            ledger = self._new_ledger(room)
            inputs = self.market, targets, rebalance_rows, self._stepper, self.flows, self._terms
            outputs = self._books, self._positions, self._queue, self.equity, ledger
            reached = run(*inputs, *outputs, first, end, int(steps))
            if self._stepping:
                self._stepping.check_run()
            if reached < end:
                raise self._mistake(reached)
            room = self._progress["lines"]
            if room <= len(ledger):
                ledger.resize(room, refcheck=False)  # a view would keep all the room that was guessed
                return ledger
            self._books[:] = np.frombuffer(books_before, Book.dtype)
            self._positions[:] = np.frombuffer(positions_before, Position.dtype)

    def _book_fills(self, row: int, fills: Sequence[Fill]) -> Array:
        ledger = self._new_ledger(2 * len(fills))
        for fill in fills:
            column = self.bars.symbols.index(fill.symbol)
            position = self._positions[column]
            traded = self._terms[0], self._book, position, ledger, row, column, float(fill.shares), float(fill.price)
            if fill.stop:
                book_outside_stop(*traded, fill.stop, float(fill.level))
            else:
                # Over a split, an order that went out whole in the new shares only seems to have been cut.
                order = position["order"]
                is_whole = round(order["filled"] + fill.shares, 6) == order["shares"]
                book_outside_fill(*traded, 0.0 if is_whole else float(fill.cut))
        return ledger[: self._progress["lines"]]

    def _new_ledger(self, room: int) -> Array:
        self._progress["lines"] = 0
        return np.empty(room, Entry.dtype)

    def _mistake(self, row: int) -> BaseException:
        error, column = self._progress["error"], self._progress["error_symbol"]
        occasion = f"{self.bars.symbols[column]} on {self.bars.label(row)}"
        if self._stepping:
            return self._stepping.mistake(error, self.strategy.name, f"for {occasion}")
        targets = self._positions["standing"]["target"]
        asked = f"{self.strategy.name} wants {targets[column]:g} of {occasion}"
        if error == StrategyError.INFINITE:
            return InputError(f"{asked}. A target must be a finite number, or NaN for no opinion.")
        if error == StrategyError.SHORT:
            return InputError(f"{asked}. Short selling is off: allow it with --short.")
        gross = np.abs(targets[~np.isnan(self.bars.traded.close[row])]).sum()
        return InputError(
            f"{asked}, and a gross weight of {gross:.10g} in all. The limit is {self.rules.gross_limit:g}: "
            "divide by the number of symbols, or raise --gross-limit."
        )


def affordable(shares: Sequence[float], prices: Sequence[float], cash: float, rules: Rules) -> list[float]:
    """The shares of each buy that `cash` dollars pay for, when all are cut in the same proportion."""
    positions = np.zeros(len(shares), Position.dtype)
    buys = positions["opening"]
    buys["shares"], buys["price"] = shares, prices
    fund(terms_of(rules, Traits())[0], positions, np.arange(len(shares)), cash * 100.0)
    return list(buys["shares"].tolist())


def _field(records: Array, path: str) -> Array:
    """A view of one field of all the records, by a path such as "holding.shares"."""
    for name in path.split("."):
        records = records[name]
    return records
