"""An account: cash and positions, moved along by the compiled steps. Nothing else writes to them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bot.engine.inputs.flows import flows_of
from bot.engine.inputs.rates import with_rates
from bot.engine.inputs.stepping import Stepping, without_a_step
from bot.engine.inputs.terms import Traits, terms_of
from bot.engine.kernel.codes import Kind, OrderStatus, Reason, StrategyError
from bot.engine.kernel.loop import Step, run
from bot.engine.kernel.outside import (
    apply_events,
    book_outside_fill,
    book_outside_stop,
    end_outside_bar,
    fund,
    restate,
    transfer,
)
from bot.engine.kernel.records import SCRATCH, Array, Book, Entry, Event, Opening, Position, Stepper
from bot.engine.rules import Rules
from bot.engine.state import AccountState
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
        self._books["cash"] = round(rules.cash * 100)
        self._positions = np.zeros(len(bars.symbols), Position.dtype)
        self._openings = np.empty(len(bars.symbols), Opening.dtype)
        self.equity = np.empty(len(bars))  # in cents, on the rows that were run
        if state:
            self._restore(state)

    @property
    def cash(self) -> float:
        """In cents."""
        return float(self._books["cash"][0])

    @property
    def is_flattened(self) -> bool:
        return bool(self._books["halted"][0] == Reason.FLATTENED)

    @property
    def closed_trades(self) -> int:
        return int(self._books["closed_trades"][0])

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
        self.rules, self.flows, self.market = rules, flows_of(self.bars, rules), with_rates(self.bars, rules)

    def trade(self, plan: Plan, first: int, end: int, with_ledger: bool = True) -> Array:
        """Settle and decide on each row from `first` up to `end`."""
        self._follow(plan)
        return self._run(first, end, Step.ALL, with_ledger)

    def settle(self, row: int, orders_due: bool = True, fills: Sequence[Fill] | None = None) -> Array:
        """Book a bar's events and fills, and value the account.

        Given `fills` are booked in their order, in place of the engine's own.
        Orders that are not due sit this bar out. Stops go on working, at the levels from before the decision.
        """
        due = Step.DUE if orders_due else 0
        if fills is None:
            orders = Step.ORDERS if orders_due else 0
            return self._run(row, row + 1, Step.EVENTS | due | orders | Step.STOPS | Step.FLOWS)
        events, booked = self._run(row, row + 1, Step.EVENTS), self._book(row, fills)
        end_outside_bar(self.market, self._terms, self._positions, row, orders_due)
        return np.concatenate([events, booked, self._run(row, row + 1, due | Step.FLOWS)])

    def foresee(self, row: int, splits: Mapping[str, float], fills: Sequence[Fill]) -> None:
        """Take in what is known of the bar after `row` before it ends. The account is then only good for reading."""
        events = [(ratio, row + 1, self.bars.symbols.index(symbol), Kind.SPLIT) for symbol, ratio in splits.items()]
        if events:
            records = self._terms, self._books, self._positions, self._new_ledger(0)
            apply_events(np.array(events, Event.dtype), self.market, *records)
        self._book(row + 1, fills)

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
        """Make the orders for the next bar: none in `frozen`, but for forced sales in those that are only `paused`.

        Those `kept_out` are closed. `again` is a second decision on one row. Given `requests` stand in for a step's.
        """
        positions = self._positions
        if again:  # which must not shorten a cool-down, nor keep the orders of the first
            positions["cooldown"] += positions["stopped_side"] != 0
            positions["order"]["status"][positions["order"]["row"] >= row] = OrderStatus.NONE
        for name, symbols in ("frozen", frozen), ("paused", paused), ("kept_out", kept_out):
            positions[name] = [symbol in symbols for symbol in self.bars.symbols] if symbols else False
        positions["quiet"] = False
        self._follow(plan)
        if requests is not None:
            self._stepper = without_a_step(self.bars, requests)
        return self._run(row, row + 1, Step.DECISION)

    def deposit(self, amount: float) -> None:
        """Have this many dollars arrive at the next close, or if negative, be sold for and leave then."""
        book, cents = self._books[0], round(amount * 100)
        net = book["arriving"] - book["leaving"] + cents
        book["arriving"], book["leaving"] = max(net, 0), max(min(-net, book["equity"]), 0)

    def flatten(self) -> None:
        """Close everything from the next decision on."""
        self._books["halted"] = Reason.FLATTENED

    def resume(self) -> None:
        if self._books["halted"][0]:
            self._books["halted"] = self._books["peak"] = 0  # from the old peak, it would halt again at once

    def set_holding(self, row: int, symbol: str, shares: float, price: float) -> Array:
        """Bring a holding to what its owner states, paying `price` for the difference."""
        ledger = self._new_ledger(2)
        column = self.bars.symbols.index(symbol)
        restate(self.market, self._books, self._positions, ledger, row, column, float(shares), float(price))
        return ledger[: self._books["lines"][0]]

    def rename(self, row: int, old: str, new: str) -> Array:
        """Move a position to another symbol, at no cost."""
        ledger, columns = self._new_ledger(4), (self.bars.symbols.index(old), self.bars.symbols.index(new))
        transfer(self.market, self._books, self._positions, ledger, row, *columns)
        return ledger[: self._books["lines"][0]]

    def state(self, row: int) -> AccountState:
        """As it stands, with the prices of this row."""
        book = {name: values.item() for name, values in _fields(self._books)}
        positions = {name: values.tolist() for name, values in _fields(self._positions)}
        return AccountState(book, self.bars.symbols, self.market.mark[:, row].tolist(), positions)

    @property
    def _terms(self) -> Array:
        return terms_of(self.rules, Traits.of(self.strategy, self._stepper is not None))

    def _follow(self, plan: Plan) -> None:
        self._plan = plan
        self._stepping = Stepping(plan.signals, self.bars) if plan.signals else None
        self._stepper = self._stepping.stepper if self._stepping else None

    def _restore(self, state: AccountState) -> None:
        book, positions = dict(_fields(self._books)), dict(_fields(self._positions))
        if odd := (book.keys() ^ state.book.keys()) | (positions.keys() ^ state.positions.keys()):
            raise InputError(f"The account's stored state cannot be read whole: its field {min(odd)} does not fit.")
        columns = {symbol: j for j, symbol in enumerate(self.bars.symbols)}
        stakes = zip(state.symbols, state.positions["shares"], state.positions["order.status"], strict=True)
        for symbol, shares, status in stakes:
            if (shares or status == OrderStatus.OPEN) and symbol not in columns:
                raise InputError(f"`trade` leaves out {symbol}, which is held or on order. Flatten the account first.")
        places = np.array([columns.get(symbol, -1) for symbol in state.symbols])
        kept = places >= 0
        for name, values in book.items():
            values[0] = state.book[name]
        for name, values in positions.items():
            values[places[kept]] = np.array(state.positions[name])[kept]
        self._books["reserved_cash"] = self._positions["reserved_cash"].sum()  # without the symbols left out
        if state.book["per_bar"]:
            self._stepper = without_a_step(self.bars)

    def _run(self, first: int, end: int, steps: int, with_ledger: bool = True) -> Array:
        """If the ledger proves too small, the run is done again from the same state with one that fits."""
        plan, stepper, targets = self._plan, self._stepper, by_symbol(self._plan.targets)
        before = self._books.tobytes(), self._positions.tobytes()
        room = min((end - first + 4) * len(self._positions) + 16, MOST_GUESSED_ENTRIES if with_ledger else 0)
        while True:
            ledger = self._new_ledger(room)
            records = self._terms, self._books, self._positions, self._openings, self.equity, ledger
            reached = run(
                self.market, targets, plan.rebalance_rows, stepper, self.flows, *records, first, end, int(steps)
            )
            if self._stepping:
                self._stepping.check_run()
            if reached < end:
                raise self._mistake(reached)
            if not with_ledger:
                return ledger
            if (room := self._books["lines"][0]) <= len(ledger):
                ledger.resize(room, refcheck=False)  # a view would keep all the room that was guessed
                return ledger
            self._books[:], self._positions[:] = (
                np.frombuffer(before[0], Book.dtype),
                np.frombuffer(before[1], Position.dtype),
            )

    def _book(self, row: int, fills: Sequence[Fill]) -> Array:
        ledger, columns = self._new_ledger(2 * len(fills)), {symbol: j for j, symbol in enumerate(self.bars.symbols)}
        records = self._terms, self._books, self._positions, ledger
        for fill in fills:
            traded = row, columns[fill.symbol], float(fill.shares), float(fill.price)
            if fill.stop:
                book_outside_stop(*records, *traded, fill.stop, float(fill.level))
            else:
                # Over a split, an order that went out whole in the new shares only seems to have been cut.
                order = self._positions["order"][columns[fill.symbol]]
                is_whole = round(order["filled"] + fill.shares, 6) == order["shares"]
                book_outside_fill(*records, *traded, 0.0 if is_whole else float(fill.cut))
        return ledger[: self._books["lines"][0]]

    def _new_ledger(self, room: int) -> Array:
        self._books["lines"] = 0
        return np.empty(room, Entry.dtype)

    def _mistake(self, row: int) -> BaseException:
        error, column, targets = self._books["error"][0], self._books["error_symbol"][0], self._positions["target"]
        if self._stepping:
            occasion = f"for {self.bars.symbols[column]} on {self.bars.label(row)}"
            return self._stepping.mistake(error, self.strategy.name, occasion)
        asked = (
            f"{self.strategy.name} wants {targets[column]:g} of {self.bars.symbols[column]} on {self.bars.label(row)}"
        )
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
    buys = np.zeros(len(shares), Opening.dtype)
    buys["shares"], buys["price"] = shares, prices
    fund(buys, cash * 100.0, terms_of(rules, Traits()))
    return list(buys["shares"].tolist())


def _fields(records: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Each field that is state, with a view of its values."""
    for name in records.dtype.names or ():
        if records[name].dtype.names:
            yield from _fields(records[name], f"{name}.")
        elif name not in SCRATCH:
            yield prefix + name, records[name]
