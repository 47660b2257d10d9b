"""Round trips: a symbol's ledger entries from flat to flat, and what was held and traded on each row meanwhile."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Array, Floats, KernelRecord, Ledger, Market, Records
from data.bars import Bars
from sinnbot_runtime.compiling import compiled, inlined


class Trade(KernelRecord):
    """Money is in cents."""

    lots: float  # millionths of a share, so that a closed position is exactly 0
    cash: float
    fees: float
    dividends: float
    invested: float  # the most at one time
    borrowing: float  # its part of the fee that the account pays as one sum
    mark: float  # the close on its last row
    profit: float  # in dollars, after all costs and dividends, with an open trade at the last close
    first: int  # its first and last lines in the ledger
    last: int
    row: int  # up to which it has been followed


class RoundTrips:
    """Of an account that opened on row `first`, with this equity in cents."""

    def __init__(self, ledger: Array, market: Market, first: int, equity: Floats, borrow_fee: float) -> None:
        trades = np.zeros(len(ledger), Trade.dtype)
        # Gross weight at each close; and the value traded on each row, as a share of equity at the close before.
        self.exposure, self.turnover = np.zeros(len(equity)), np.zeros(len(equity))
        places = np.zeros(len(market.mark), np.int64)
        count = _follow(
            ledger, market.mark, market.day, first, equity, borrow_fee, places, trades, self.exposure, self.turnover
        )
        trades.resize(count, refcheck=False)
        self._ledger, self._trades, self._is_open = ledger, trades, trades["lots"] != 0

    def __len__(self) -> int:
        return len(self._trades)

    @property
    def closed_profits(self) -> Floats:
        return np.asarray(self._trades["profit"][~self._is_open])

    @property
    def open_profit(self) -> float:
        return round(float(self._trades["profit"][self._is_open].sum()), 2)

    @property
    def open_columns(self) -> NDArray[np.int32]:
        """Of the symbols that are held at the end."""
        return np.sort(self._ledger["symbol"][self._trades["first"][self._is_open]])

    def profit_by_column(self, columns: int) -> Floats:
        cents = np.rint(self._trades["profit"] * 100)
        return np.bincount(self._ledger["symbol"][self._trades["first"]], cents, columns) / 100

    def table(self, bars: Bars, reasons: Callable[[Array], Array], most: int | None = None) -> pd.DataFrame:
        """By entry time; the `most` with the largest profits and losses. `reasons` words some ledger entries."""
        entry = self._ledger[self._trades["first"]]
        order = np.lexsort((entry["symbol"], entry["row"]))
        if most is not None:
            order = order[np.sort(np.argsort(-np.abs(self._trades["profit"][order]), kind="stable")[:most])]
        trades, entry = self._trades[order], entry[order]
        leaving, is_open, invested = self._ledger[trades["last"]], trades["lots"] != 0, trades["invested"] / 100
        columns = {
            "symbol": np.array(bars.symbols, object)[entry["symbol"]],
            "side": np.where(entry["shares"] > 0, "long", "short"),
            "entry_time": bars.times[entry["row"]],
            "exit_time": bars.times[leaving["row"]].where(~is_open),
            "entry_price": entry["price"],
            "exit_price": np.where((leaving["kind"] == Kind.FILL) & ~is_open, leaving["price"], trades["mark"]),
            "bars": trades["row"].astype(np.int64) - entry["row"],
            "invested": invested,
            "fees": np.rint(trades["fees"] + trades["borrowing"]) / 100,
            "dividends": trades["dividends"] / 100,
            "profit": trades["profit"],
            "return": trades["profit"] / np.maximum(invested, 0.01),
            "exit_reason": np.where(is_open, "open", reasons(leaving)),
            "entry_reason": reasons(entry),
        }
        return pd.DataFrame(columns)


@compiled(nogil=True, allocates=False)
def _follow(
    ledger: Ledger,
    marks: Floats,
    day: NDArray[np.int64],
    first: int,
    equity: Floats,
    borrow_fee: float,
    places: NDArray[np.int64],
    trades: Records[Trade],
    exposure: Floats,
    turnover: Floats,
) -> int:
    """Returns the number of trades. `places` has that of each symbol's open one, counted from 1."""
    count, end = 0, first + len(equity)
    for line in range(len(ledger)):
        entry = ledger[line]
        if entry.symbol < 0 or entry.kind == Kind.CUT:
            continue
        if not places[entry.symbol]:
            count += 1
            places[entry.symbol], trades[count - 1].first, trades[count - 1].row = count, line, entry.row
        trade = trades[places[entry.symbol] - 1]
        _hold(trade, marks[entry.symbol], day, first, entry.row, borrow_fee, exposure)
        trade.last, trade.lots = line, trade.lots + np.rint(entry.shares * 1e6)
        trade.cash, trade.fees = trade.cash + entry.cash, trade.fees + entry.fee
        trade.invested = max(trade.invested, -trade.cash * np.sign(trade.lots))
        before = equity[max(entry.row - first - 1, 0)]
        if entry.kind == Kind.DIVIDEND:
            trade.dividends += entry.cash
        elif entry.kind == Kind.FILL and before > 0:
            turnover[entry.row - first] += abs(entry.cash + entry.fee) / before
        if trade.lots == 0:
            places[entry.symbol] = 0
    for i in range(count):
        trade = trades[i]
        mark = marks[ledger[trade.first].symbol]
        if trade.lots:
            _hold(trade, mark, day, first, end, borrow_fee, exposure)
            trade.row = end - 1
        trade.mark = mark[trade.row]
        trade.profit = np.rint(trade.cash + np.rint(trade.lots / 1e6 * trade.mark * 100) - trade.borrowing) / 100
    for row in range(len(equity)):
        exposure[row] = exposure[row] * 100 / equity[row] if equity[row] > 0 else 0.0
    return count


@inlined
def _hold(
    trade: Trade, mark: Floats, day: NDArray[np.int64], first: int, until: int, fee: float, values: Floats
) -> None:
    """Keep its shares over the closes before row `until`."""
    shares, prices, rows = trade.lots / 1e6, mark[trade.row : until], values[trade.row - first :]
    for i in range(len(prices)):
        rows[i] += abs(shares) * prices[i]
    if shares < 0 and fee:
        for row in range(trade.row, min(until, len(day) - 1)):
            trade.borrowing -= shares * mark[row] * 100 * fee * (day[row + 1] - day[row]) / 365
    trade.row = until
