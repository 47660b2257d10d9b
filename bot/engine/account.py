"""`Account` holds cash and positions, and moves them from bar to bar by calling the compiled kernel."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bot.engine.inputs.flows import flows_of
from bot.engine.inputs.rates import with_interest
from bot.engine.inputs.stepping import Stepping, new_stepper
from bot.engine.inputs.terms import strategy_terms, terms_of
from bot.engine.kernel.broker_fills import (
    book_outside_fill,
    book_outside_split,
    book_outside_stop,
    end_outside_bar,
    fund,
    restate,
    transfer,
)
from bot.engine.kernel.codes import Kind, OrderStatus, Reason, StrategyError
from bot.engine.kernel.loop import Step, run
from bot.engine.kernel.records import Array, BarIndex, Book, Entry, Position, Stepper, fields_of, of_kinds
from bot.engine.rules import Rules
from bot.engine.state import BOOK_FIELDS, POSITION_FIELDS, AccountState, OpenOrders
from data.bars import Bars
from sinnbot_runtime.errors import InputError
from strategies.arrays import by_symbol
from strategies.contract import Strategy
from strategies.targets import Plan

MOST_GUESSED_ENTRIES = 2**23  # the largest ledger that is allocated before a run has counted its entries
# Undoing a decision leaves these stored fields alone. A halt and a cut are in the ledger already, and a rebalancing
# that one decision has begun is owed by the next.
_NOT_UNDONE = "halted", "peak", "last_cut", "rebalancing"


class Fill(NamedTuple):
    """A `Fill` reports what an outside broker traded for one order or one stop."""

    symbol: str
    shares: float  # 0 if nothing traded
    price: float
    cut: float = 0.0  # shares that were not sent, for want of cash
    stop: Reason = Reason.NONE  # which of the holding's stops was filled, or NONE for the symbol's order
    level: float = 0.0  # the price at which that stop was set


class Account:
    """One strategy's cash and positions on a set of bars.

    A backtest calls `trade` once for all its rows. A paper account calls `settle` and then `decide` as each bar
    arrives, and stores `state` in between. The methods that book something return the ledger entries that they made, as
    an array of `Entry` records.
    """

    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, state: AccountState | None = None) -> None:
        """Open an account with the rules' starting cash, or resume the account that `state` describes."""
        self.strategy = strategy
        self.bars = bars
        self._plan = Plan(bars.traded.close)  # a placeholder, which the kernel reads only in a decision
        self._stepping: Stepping | None = None
        self._stepper: Stepper | None = None
        self.set_rules(rules)
        self._books = np.zeros(1, Book.dtype)
        self._book = self._books[0]  # this and `_progress` are views, so writing to them changes `_books`
        self._progress = self._book["progress"]
        self._book["cash"] = round(rules.cash * 100)
        self.positions = np.zeros(len(bars.symbols), Position.dtype)  # other classes may read these, but not write
        self._queue = np.empty(len(bars.symbols), np.int64)
        self.equity = np.empty(len(bars))  # in cents, on the rows that were run
        self._resting: OpenOrders | None = None  # this and `_undo` are explained in `AccountState`
        self._undo: AccountState | None = None
        if state:
            self._restore(state)

    @property
    def cash(self) -> float:
        """The cash, in cents."""
        return float(self._book["cash"])

    @property
    def is_flattened(self) -> bool:
        """Whether the owner has told the account to close everything, and has not resumed it since."""
        return bool(self._book["halted"] == Reason.FLATTENED)

    @property
    def closed_trades(self) -> int:
        """The number of times that a holding has gone back to zero shares."""
        return int(self._book["closed_trades"])

    @property
    def requests(self) -> Array | None:
        """What the step function asked for in each symbol at the last decision. None for a strategy of targets."""
        return self._stepper.requests if self._stepper else None  # type: ignore[return-value]

    def set_rules(self, rules: Rules) -> None:
        """Trade under these rules from now on, with their deposits and their interest on cash."""
        self.rules = rules
        self.flows = flows_of(self.bars, rules)
        self.market = with_interest(self.bars, rules)

    def trade(self, plan: Plan, first: int, end: int) -> Array:
        """Settle each row from `first` up to `end`, and make the orders that `plan` calls for at its close."""
        self._follow(plan)
        return self._run(first, end, Step.ALL)

    def settle(self, row: int, orders_due: bool = True, fills: Sequence[Fill] | None = None) -> Array:
        """Book a bar's events, fills and deposits, and value the account at the bar's close.

        If an outside broker's `fills` are given, they are booked in their order and the engine fills nothing itself. If
        `orders_due` is false, the last decision came too late for this bar, which has the orders and stops from before.
        """
        self._undo = None
        due = Step.DUE if orders_due else 0
        if orders_due:
            self._resting = None
        if fills is None and self._resting:
            return self._settle_with_resting_orders(row, self._resting)
        if fills is None:
            orders = Step.ORDERS if orders_due else 0
            return self._run(row, row + 1, Step.EVENTS | due | orders | Step.STOPS | Step.FLOWS)
        events = self._run(row, row + 1, Step.EVENTS)
        booked = self._book_fills(row, fills)
        end_outside_bar(self.market, self._terms[0], self.positions, row, orders_due)
        return np.concatenate([events, booked, self._run(row, row + 1, due | Step.FLOWS)])

    def foresee(self, row: int, splits: Mapping[str, float], fills: Sequence[Fill]) -> None:
        """Book the splits and broker's fills of the unfinished bar after `row`, to show what is held now.

        The account must not be traded or stored afterwards, because settling that bar would book them again.
        """
        for symbol, ratio in splits.items():
            bar = self._bar_index(symbol, row + 1)
            records = self._terms[0], self._book, self.positions[bar.symbol], self._new_ledger(0)
            book_outside_split(*records, bar, float(ratio), self.market.mark[bar.symbol, row])
        self._book_fills(row + 1, fills)

    def decide(
        self,
        row: int,
        plan: Plan,
        frozen: Collection[str] = (),
        kept_out: Collection[str] = (),
        requests: Array | None = None,
        paused: Collection[str] = (),
        withdrawn: Collection[str] = (),
    ) -> Array:
        """Make the orders for the bar after `row`. To decide on the same row again, call `undo_decision` first.

        The `frozen` symbols get no new orders, except that a withdrawal or a debt may force a sale in those that are
        also `paused`. Resting orders in the `withdrawn` symbols are cancelled, and holdings in the `kept_out` symbols
        are closed. If `requests` are given, they are followed and the step function is not called.
        """
        self._undo = self.state(row)
        resting = self._open_orders() if self._resting is None else self._resting
        self._release_orders()
        self._resting = resting
        for name, symbols in ("frozen", frozen), ("paused", paused), ("kept_out", kept_out):
            self.positions["scratch"][name] = [symbol in symbols for symbol in self.bars.symbols]
        self.positions["order"]["status"][[symbol in withdrawn for symbol in self.bars.symbols]] = OrderStatus.NONE
        self._follow(plan)
        if requests is not None:
            self._stepper = new_stepper(self.bars)._replace(requests=requests)
        ledger = self._run(row, row + 1, Step.DECISION)
        for symbol in resting.keys() & withdrawn:  # this marks the symbol for `_release_orders`
            standing = self.positions[self.bars.symbols.index(symbol)]["standing"]
            standing["constraint"] = standing["constraint"] or Reason.FROZEN
        return ledger

    def undo_decision(self) -> None:
        """Put the orders, stops and counters back as they were before the decision on the last bar, if it had one."""
        if self._undo:
            self._load(self._undo, _NOT_UNDONE)

    def deposit(self, amount: float) -> None:
        """Schedule a deposit of this many dollars for the next close.

        A negative amount is a withdrawal, which holdings are sold to pay for. A withdrawal is limited to the equity.
        """
        book = self._book
        net = book["arriving"] - book["leaving"] + round(amount * 100)
        book["arriving"] = max(net, 0)
        book["leaving"] = max(min(-net, book["equity"]), 0)

    def flatten(self) -> None:
        """Close every holding at the next decision, and open no more until `resume` is called."""
        self._book["halted"] = Reason.FLATTENED

    def resume(self) -> None:
        """Let a flattened or halted account trade again."""
        if self._book["halted"]:
            self._book["halted"] = self._book["peak"] = 0  # from the old peak, it would halt again at once

    def set_holding(self, row: int, symbol: str, shares: float, price: float) -> Array:
        """Bring a holding to the shares that the account's owner states, paying `price` a share for the difference."""
        ledger = self._new_ledger(2)
        bar = self._bar_index(symbol, row)
        restate(self.market.mark, self._book, self.positions[bar.symbol], ledger, bar, float(shares), float(price))
        return ledger[: self._progress["lines"]]

    def rename(self, row: int, old: str, new: str) -> Array:
        """Move a holding from the symbol `old` to the symbol `new` at no cost, as when a ticker changes."""
        ledger = self._new_ledger(4)
        transfer(
            self.market.mark, self._book, self.positions, ledger, self._bar_index(old, row), self._bar_index(new, row)
        )
        return ledger[: self._progress["lines"]]

    def state(self, row: int) -> AccountState:
        """Return the account as plain values that can be stored, with each symbol's last close as of this row."""
        book = {name: _field(self._books, path).item() for name, path in BOOK_FIELDS.items()}
        positions = {name: _field(self.positions, path).tolist() for name, path in POSITION_FIELDS.items()}
        if undo := self._undo:  # most fields are as they were, and need not be stored twice
            changed = {name: values for name, values in undo.positions.items() if values != positions[name]}
            undo = undo._replace(prices=(), positions=changed)
        prices = self.market.mark[:, row].tolist()
        return AccountState(book, self.bars.symbols, prices, positions, self._resting, undo)

    @property
    def _terms(self) -> Array:
        """The account's rules and the strategy's settings, as the array of one `Terms` record that the kernel reads."""
        return strategy_terms(self.strategy, self.rules, self._stepper is not None)

    def _follow(self, plan: Plan) -> None:
        """Make later decisions from this plan, and prepare its step function if it has one."""
        self._plan = plan
        self._stepping = Stepping(plan.signals, self.bars) if plan.signals else None
        self._stepper = self._stepping.stepper if self._stepping else None

    def _restore(self, state: AccountState) -> None:
        """Resume the account that a stored state describes.

        The symbols may have changed since the state was stored, but none that is held or on order may have been
        dropped.
        """
        known = set(self.bars.symbols)
        stakes = zip(state.symbols, state.positions["shares"], state.positions["order.status"], strict=True)
        for symbol, shares, status in stakes:
            if (shares or status == OrderStatus.OPEN) and symbol not in known:
                raise InputError(f"`trade` leaves out {symbol}, which is held or on order. Flatten the account first.")
        self._load(state)
        if state.book["per_bar"]:
            self._stepper = new_stepper(self.bars)

    def _load(self, state: AccountState, skipped: Collection[str] = ()) -> None:
        """Write the fields that a state has into the kernel's records, for the symbols that the account still has."""
        _, stored, columns = np.intersect1d(state.symbols, self.bars.symbols, return_indices=True)
        for name in state.book.keys() - skipped:
            _field(self._books, BOOK_FIELDS[name])[0] = state.book[name]
        for name in state.positions.keys() - skipped:
            _field(self.positions, POSITION_FIELDS[name])[columns] = np.array(state.positions[name])[stored]
        self._book["reserved_cash"] = self.positions["earmarks"]["reserved"].sum()  # without the symbols left out
        self._resting = state.resting
        self._undo = state.undo

    def _release_orders(self) -> None:
        """Take back what a flatten or a pause did to the orders at the last decision, in case it has been lifted since.

        A flatten's unfilled sale is dropped. If that decision is not due yet, the orders that it cancelled come back.
        """
        orders = dict(self._open_orders())
        for j in np.flatnonzero(np.isin(self.positions["standing"]["constraint"], (Reason.FLATTENED, Reason.FROZEN))):
            orders[self.bars.symbols[j]] = (self._resting or {}).get(self.bars.symbols[j], {})
        self._set_orders(orders)

    def _settle_with_resting_orders(self, row: int, resting: OpenOrders) -> Array:
        """Settle a bar that had begun before the last decision, so that the `resting` orders work in place of its own.

        Whatever the decision changed waits for a later bar. A new order is dropped if its symbol trades on this bar,
        because it was made for a holding that has then changed.
        """
        before = self.state(row - 1)
        decided = self._open_orders()
        unchanged = {
            symbol: order for symbol, order in decided.items() if order["row"] == resting.get(symbol, {}).get("row")
        }
        self._run(row, row + 1, Step.EVENTS)  # this trial run only applies splits and dividends to the new orders
        waiting = {symbol: order for symbol, order in self._open_orders().items() if symbol not in unchanged}
        self._load(before)
        self._set_orders({**resting, **unchanged})
        ledger = self._run(row, row + 1, Step.EVENTS | Step.ORDERS | Step.STOPS | Step.FLOWS)
        self._resting = self._open_orders()
        for column in of_kinds(ledger, Kind.FILL)["symbol"]:
            waiting.pop(self.bars.symbols[column], None)
        self._set_orders({symbol: order for symbol, order in self._resting.items() if symbol in unchanged} | waiting)
        return ledger

    def _open_orders(self) -> OpenOrders:
        """Return the fields of each open order, by symbol."""
        orders = self.positions["order"]
        return {
            self.bars.symbols[j]: fields_of(orders[j]) for j in np.flatnonzero(orders["status"] == OrderStatus.OPEN)
        }

    def _set_orders(self, wanted: OpenOrders) -> None:
        """Replace all the open orders with these, which are given as `_open_orders` returns them."""
        orders = self.positions["order"]
        orders["status"][orders["status"] == OrderStatus.OPEN] = OrderStatus.NONE
        for j, symbol in enumerate(self.bars.symbols):
            for name, value in wanted.get(symbol, {}).items():
                orders[name][j] = value

    def _run(self, first: int, end: int, steps: int) -> Array:
        """Run the kernel's loop with these `Step` flags on the rows from `first` up to `end`, and return the ledger.

        The loop cannot allocate, so the ledger's size is guessed. If the guess proves too small, the run is repeated
        from the same state with a ledger that fits.
        """
        books_before = self._books.tobytes()
        positions_before = self.positions.tobytes()
        room = min((end - first + 4) * len(self.positions) + 16, MOST_GUESSED_ENTRIES)
        while True:
            ledger = self._new_ledger(room)
            reached = run(
                self.market, by_symbol(self._plan.targets), self._plan.rebalance_rows, self._stepper, self.flows,
                self._terms, self._books, self.positions, self._queue, self.equity, ledger, first, end, int(steps),
            )  # fmt: skip
            if self._stepping:
                self._stepping.check_run()
            if reached < end:
                raise self._mistake(reached)
            room = self._progress["lines"]
            if room <= len(ledger):
                ledger.resize(room, refcheck=False)  # a view would keep all the room that was guessed
                return ledger
            self._books[:] = np.frombuffer(books_before, Book.dtype)
            self.positions[:] = np.frombuffer(positions_before, Position.dtype)

    def _book_fills(self, row: int, fills: Sequence[Fill]) -> Array:
        """Book an outside broker's fills on this row, and return their ledger entries."""
        ledger = self._new_ledger(2 * len(fills))
        for fill in fills:
            bar = self._bar_index(fill.symbol, row)
            records = self._terms[0], self._book, self.positions[bar.symbol], ledger
            traded = bar, float(fill.shares), float(fill.price)
            if fill.stop:
                book_outside_stop(*records, *traded, fill.stop, float(fill.level))
            else:
                book_outside_fill(*records, *traded, float(fill.cut))
        return ledger[: self._progress["lines"]]

    def _bar_index(self, symbol: str, row: int) -> BarIndex:
        """Return the index by which the kernel knows this symbol's bar on this row."""
        return BarIndex(self.bars.symbols.index(symbol), row)

    def _new_ledger(self, room: int) -> Array:
        """Return an empty ledger with room for this many entries, and have the kernel write from its first line."""
        self._progress["lines"] = 0
        return np.empty(room, Entry.dtype)

    def _mistake(self, row: int) -> BaseException:
        """Return the error that tells the user why the kernel refused the strategy's target or order on this row."""
        error = self._progress["error"]
        column = self._progress["error_symbol"]
        occasion = f"{self.bars.symbols[column]} on {self.bars.label(row)}"
        if self._stepping:
            return self._stepping.mistake(error, self.strategy.name, f"for {occasion}")
        targets = self.positions["standing"]["target"]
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
    """Return the shares of each buy that `cash` dollars pay for, when all the buys are cut in the same proportion.

    This cuts the buys that go to an outside broker just as a backtest would cut them.
    """
    positions = np.zeros(len(shares), Position.dtype)
    buys = positions["opening"]
    buys["shares"] = shares
    buys["price"] = prices
    fund(terms_of(rules)[0], positions, np.arange(len(shares)), cash * 100.0)
    return list(buys["shares"].tolist())


def _field(records: Array, path: str) -> Array:
    """Return a writable view of one field of all the records, by a path such as "holding.shares"."""
    for name in path.split("."):
        records = records[name]
    return records
