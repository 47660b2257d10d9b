"""This module groups a ledger into round trips. A round trip is one symbol's entries from no shares back to none."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bot.engine.kernel.codes import Kind
from bot.engine.kernel.records import Array, Floats, Indices, KernelRecord, Ledger, Market, Records
from data.bars import Bars
from sinnbot_runtime.compiling import compiled, inlined


class Trade(KernelRecord):
    """The running totals of one round trip. Money is in cents, except for `profit`."""

    lots: float  # millionths of a share, so that a closed position is exactly 0
    cash: float
    fees: float
    dividends: float
    invested: float  # the most cash that the trade tied up at one time
    borrowing: float  # the trade's part of the borrow fee, which the account pays as one sum
    mark: float  # the close on the trade's last row
    profit: float  # in dollars, after all costs and dividends, with an open trade at the last close
    symbol: int
    first: int  # the indexes of the trade's first and last entries in the ledger
    last: int
    row: int  # the row up to which the trade has been carried


class RoundTrips:
    """The trades in an account's ledger, with the exposure and the turnover that they add up to on each row."""

    def __init__(self, ledger: Array, market: Market, first: int, equity: Floats, borrow_fee: Floats) -> None:
        """Read the ledger of an account that opened on row `first`, and had this `equity` in cents from then on.

        `borrow_fee` has the yearly fee on short positions from each row's close to the next.
        """
        trades = np.zeros(len(ledger), Trade.dtype)
        self.exposure = np.zeros(len(equity))  # the gross weight at each close
        self.turnover = np.zeros(len(equity))  # the value traded on each row, over the equity at the close before
        places = np.zeros(len(market.mark), np.int64)
        count = _collect_trades(
            ledger, market.mark, market.day, first, equity, borrow_fee, places, trades, self.exposure, self.turnover
        )
        trades.resize(count, refcheck=False)
        self._ledger = ledger
        self.records = trades  # a `Trade` for each round trip, open or closed
        self.open = trades[trades["lots"] != 0]
        self.closed_profits = trades["profit"][trades["lots"] == 0]

    def table(self, bars: Bars, reasons: Callable[[Array], Array], most: int | None = None) -> pd.DataFrame:
        """Return the trades as a table for users, in order of entry.

        `reasons` puts the reasons of some ledger entries into words. If `most` is given, only that many trades are
        included: those with the largest profits and losses.
        """
        entry = self._ledger[self.records["first"]]
        order = np.lexsort((entry["symbol"], entry["row"]))
        if most is not None:
            order = order[np.sort(np.argsort(-np.abs(self.records["profit"][order]), kind="stable")[:most])]
        trades = self.records[order]
        entry = entry[order]
        leaving = self._ledger[trades["last"]]
        is_open = trades["lots"] != 0
        invested = trades["invested"] / 100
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
def _collect_trades(
    ledger: Ledger,
    marks: Floats,
    day: Indices,
    first: int,
    equity: Floats,
    borrow_fee: Floats,
    places: Indices,
    trades: Records[Trade],
    exposure: Floats,
    turnover: Floats,
) -> int:
    """Walk through the ledger to fill in `trades`, `exposure` and `turnover`, and return the number of trades.

    The three arrays and `places` must start as zeros. `places` is working space: for each symbol it holds the number of
    the open trade, counted from 1.
    """
    count = 0
    end = first + len(equity)
    for line, entry in enumerate(ledger):
        if entry.symbol < 0 or entry.kind == Kind.CUT:
            continue
        if not places[entry.symbol]:
            trades[count].symbol = entry.symbol
            trades[count].first = line
            trades[count].row = entry.row
            count += 1
            places[entry.symbol] = count
        trade = trades[places[entry.symbol] - 1]
        _hold(trade, marks[entry.symbol], day, first, entry.row, borrow_fee, exposure)
        trade.last = line
        trade.lots += np.rint(entry.shares * 1e6)
        trade.cash += entry.cash
        trade.fees += entry.fee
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
        mark = marks[trade.symbol]
        if trade.lots:
            _hold(trade, mark, day, first, end, borrow_fee, exposure)
            trade.row = end - 1
        trade.mark = mark[trade.row]
        trade.profit = np.rint(trade.cash + np.rint(trade.lots / 1e6 * trade.mark * 100) - trade.borrowing) / 100
    for row in range(len(equity)):
        exposure[row] = exposure[row] * 100 / equity[row] if equity[row] > 0 else 0.0
    return count


@inlined
def _hold(trade: Trade, mark: Floats, day: Indices, first: int, until: int, fee: Floats, values: Floats) -> None:
    """Carry a trade's shares over the closes before row `until`.

    Their value at each close is added to `values`, which begins on row `first`. A short trade accrues the yearly borrow
    `fee` of each row.
    """
    shares = trade.lots / 1e6
    prices = mark[trade.row : until]
    rows = values[trade.row - first :]
    for i in range(len(prices)):
        rows[i] += abs(shares) * prices[i]
    if shares < 0:
        for row in range(trade.row, min(until, len(day) - 1)):
            trade.borrowing -= shares * mark[row] * 100 * fee[row] * (day[row + 1] - day[row]) / 365
    trade.row = until
