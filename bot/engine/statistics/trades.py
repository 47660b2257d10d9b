"""Round trips: a symbol's ledger entries from flat to flat."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Array, of_kinds
from bot.engine.market import market_of
from data.bars import Bars, Matrix


class RoundTrips:
    """One value per trade. Profit is after all costs and dividends, with an open trade at the last close."""

    def __init__(self, ledger: Array, bars: Bars, borrow_fee: float) -> None:
        entries = of_kinds(ledger, Kind.FILL, Kind.DIVIDEND, Kind.SPLIT, Kind.CORRECTION)
        self._bars, self._entries = bars, entries[np.argsort(entries["symbol"], kind="stable")]
        symbol, row = self._entries["symbol"], self._entries["row"]
        lots = np.rint(self._entries["shares"] * 1e6).astype(np.int64)
        running = np.cumsum(lots)
        held = running - (running - lots)[np.searchsorted(symbol, symbol)]
        self._first = np.flatnonzero(held == lots)
        self._last = last = np.append(self._first, len(lots))[1:] - 1
        self._sides, self.is_open = np.sign(held), held[last] != 0

        until = np.append(row, 0)[1:]
        until[last] = self._exit_row = np.where(self.is_open, len(bars) - 1, row[last])
        self._mark = market_of(bars).mark[symbol[last], self._exit_row]
        self._borrowing: Matrix | float = 0.0
        if borrow_fee:
            self._borrowing = self._total(_borrowed_years(bars, symbol, row, until, held) * borrow_fee * 100)
        value = np.rint(held[last] / 1e6 * self._mark * 100) / 100
        self.profit = np.round(self._total(self._entries["cash"]) + value - self._borrowing, 2)

    def table(self, reasons: Callable[[Array], Array]) -> pd.DataFrame:
        """By entry time. `reasons` puts those of some ledger entries in words."""
        bars, entries = self._bars, self._entries
        entry, leaving = entries[self._first], entries[self._last]
        paid = np.cumsum(entries["cash"])
        before = np.repeat(paid[self._first] - entry["cash"], self._last - self._first + 1)
        invested = np.maximum.reduceat((before - paid) * self._sides, self._first) / 100  # the most at one time
        columns = {
            "symbol": np.array(bars.symbols, object)[entry["symbol"]],
            "side": np.where(entry["shares"] > 0, "long", "short"),
            "entry_time": bars.times[entry["row"]],
            "exit_time": bars.times[leaving["row"]].where(~self.is_open),
            "entry_price": entry["price"],
            "exit_price": np.where((leaving["kind"] == Kind.FILL) & ~self.is_open, leaving["price"], self._mark),
            "bars": self._exit_row - entry["row"],
            "invested": invested,
            "fees": np.round(self._total(entries["fee"]) + self._borrowing, 2),
            "dividends": self._total(np.where(entries["kind"] == Kind.DIVIDEND, entries["cash"], 0.0)),
            "profit": self.profit,
            "return": self.profit / np.maximum(invested, 0.01),
            "exit_reason": np.where(self.is_open, "open", reasons(leaving)),
            "entry_reason": reasons(entry),
        }
        return pd.DataFrame(columns).iloc[np.argsort(entry["row"], kind="stable")].reset_index(drop=True)

    def _total(self, cents: Matrix) -> Matrix:
        return np.add.reduceat(cents, self._first) / 100


def _borrowed_years(bars: Bars, symbol: Array, since: Array, until: Array, lots: Matrix) -> Matrix:
    """Dollar-years sold short after each entry: a trade's part of the fee that the account pays as one sum."""
    market = market_of(bars)
    exposure = np.zeros(market.mark.shape)
    exposure[:, 1:] = np.cumsum(market.mark[:, :-1] * np.diff(market.day) / 365, axis=1)
    return np.maximum(-lots / 1e6, 0.0) * (exposure[symbol, until] - exposure[symbol, since])
