"""An account: cash, positions and a ledger, moved along by the compiled steps."""

import functools
from dataclasses import asdict
from typing import Any

import numpy as np

from bot.engine.kernel.loop import MOST_ENTRIES_PER_SYMBOL, Step, run, take_fill
from bot.engine.kernel.records import BOOK, ENTRY, POSITION, TERMS, Fault, Records
from bot.engine.market import market_of
from bot.engine.rules import Rules
from data.bars import Bars, Matrix
from sinnbot_runtime.errors import InputError
from strategies.contract import Strategy


class Account:
    """`book` and `positions` are its whole state; see `records` for their fields."""

    def __init__(self, strategy: Strategy, bars: Bars, rules: Rules, opened: int = 0) -> None:
        self.strategy, self.bars, self.rules, self.opened = strategy, bars, rules, opened
        self.market = market_of(bars)
        self._terms = terms_of(rules, strategy.band)
        count = len(bars.symbols)
        self._books = np.zeros(1, BOOK)
        self.book = self._books[0]
        self.book["cash"] = self._terms["cash"][0]
        self.positions = np.zeros(count, POSITION)
        self.equity = np.empty(len(bars))  # in cents, on the rows that were run
        self._ledger = np.empty(self.equity.size * count // 8 + 2 * MOST_ENTRIES_PER_SYMBOL * (count + 1), ENTRY)
        self._buys = np.empty((count, 2))

    @property
    def ledger(self) -> Records:
        return self._ledger[: self.book["entries"]]

    def run(self, first: int, end: int, targets: Matrix | None = None, steps: int = Step.ALL) -> None:
        """Take the steps on the rows from `first` up to `end`. Only a decision needs `targets`."""
        columns = (self.bars.close if targets is None else targets).T
        columns.flags.writeable = False  # one array type, one compilation
        while True:
            state = self._terms, self._books, self.positions, self._ledger, self._buys, self.equity
            first = run(self.market, columns, *state, first, end, int(steps), self.opened)
            if first >= end:
                return
            if self.book["fault"]:
                raise self._fault(first)
            self._grow_ledger()

    def take_fill(self, row: int, symbol: int, shares: float, price: float, fee: float = 0.0) -> None:
        """Book a fill made elsewhere, in place of `Step.FILLS`. The fee is in dollars."""
        if self.book["entries"] == len(self._ledger):
            self._grow_ledger()
        take_fill(self._books, self.positions, self._ledger, row, symbol, float(shares), float(price), float(fee))

    def _grow_ledger(self) -> None:
        self._ledger = np.concatenate([self._ledger, np.empty_like(self._ledger)])

    def _fault(self, row: int) -> InputError:
        column = self.book["fault_symbol"]
        targets = self.positions["target"]
        wish = (
            f"{self.strategy.name} wants {targets[column]:g} of {self.bars.symbols[column]} on {self.bars.label(row)}"
        )
        if self.book["fault"] == Fault.INFINITE:
            return InputError(f"{wish}. A target must be a finite number, or NaN for no opinion.")
        if self.book["fault"] == Fault.SHORT:
            return InputError(f"{wish}. Short selling is off: allow it with --short.")
        gross = np.abs(targets[~np.isnan(self.bars.close[row])]).sum()
        return InputError(
            f"{wish}, and a gross weight of {gross:.10g} in all. The limit is {self.rules.gross_limit:g}: "
            "divide by the number of symbols, or raise --gross-limit."
        )


@functools.lru_cache(maxsize=64)
def terms_of(rules: Rules, band: float) -> Records:
    """The rules as the one record that the compiled steps read."""
    has_stops = bool(rules.stop_loss or rules.trailing_stop or rules.take_profit)
    derived: dict[str, Any] = {
        "cash": round(rules.cash * 100),
        "band": band,
        "lots_per_share": 1 if rules.whole_shares else 1e6,
        "min_order": 1 if rules.whole_shares or rules.shares else 100,
        "has_stops": has_stops,
        "watches_holdings": bool(has_stops or band or rules.short or rules.halt_drawdown),
    }
    values = asdict(rules) | derived
    return np.array([tuple(values[name] or 0 for name in TERMS.names or ())], TERMS)
