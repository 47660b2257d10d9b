"""Bookkeeping: every change to cash or shares is made here, and leaves a ledger entry."""

import numpy as np

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.records import (
    Book,
    Floats,
    Ledger,
    OrderRecord,
    Position,
    Positions,
    Scratch,
    StandingRequest,
    Terms,
)
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


@inlined
def cents(shares: float, price: float) -> float:
    return float(np.rint(shares * price * 100))


@inlined
def side_of(shares: float) -> int:
    return 1 if shares > 0 else -1


@inlined
def round_down(shares: float, terms: Terms) -> float:
    """Toward zero, to whole lots. 2.9999999999 is 3."""
    lots = abs(shares) * terms.lots_per_share
    return float(np.copysign(np.floor(lots + min(lots * TOLERANCE, 1e-3)), shares) / terms.lots_per_share)


@inlined
def tidy(shares: float) -> float:
    """Drop the float noise from a sum of share counts."""
    return shares if shares == np.rint(shares) else float(np.rint(shares * 1e6) / 1e6)


@inlined
def difference(shares: float, others: float) -> float:
    """Subtract one tidy count from another. Mostly one of them is 0, and then there is no noise to drop."""
    return tidy(shares - others) if shares and others else shares - others


@inlined
def post(
    book: Book,
    ledger: Ledger,
    row: int,
    symbol: int,
    kind: Kind,
    reason: Reason,
    shares: float,
    price: float,
    cash: float,
    fee: float,
    decided: int,
) -> None:
    """Move the cash and count the entry. The entry is written only if the ledger has room for it."""
    book.cash += cash
    line = book.progress.lines
    book.progress.lines += 1
    if line < len(ledger):
        entry = ledger[line]
        entry.row, entry.decided, entry.symbol = row, decided, symbol
        entry.kind, entry.reason = kind, reason
        entry.shares, entry.price, entry.cash, entry.fee = shares, price, cash, fee


@inlined
def post_cash(book: Book, ledger: Ledger, row: int, kind: Kind, reason: Reason, cash: float) -> None:
    """Post an entry for the account as a whole."""
    post(book, ledger, row, -1, kind, reason, 0.0, 0.0, cash, 0.0, row)


@inlined
def set_shares(book: Book, position: Position, shares: float) -> None:
    holding = position.holding
    holding.shares = shares
    if shares == 0:
        book.closed_trades += 1
        position.earmarks.dividends = position.earmarks.deposits = 0.0
        holding.next_stop_loss_price = holding.next_take_profit_price = 0.0
        holding.entries = holding.bars_held = 0


@inlined
def book_fill(
    book: Book,
    position: Position,
    ledger: Ledger,
    row: int,
    symbol: int,
    reason: Reason,
    shares: float,
    price: float,
    fee: float,
    decided: int,
) -> None:
    """A fill never crosses zero: going from long to short, or back, is two fills."""
    holding, scratch = position.holding, position.scratch
    post(book, ledger, row, symbol, Kind.FILL, reason, shares, price, -cents(shares, price) - fee, fee, decided)
    if holding.shares == 0:
        holding.entry_price = holding.best_price = price
        holding.stop_loss_price = holding.take_profit_price = 0.0
    elif holding.shares * shares > 0:
        holding.entry_price += (price - holding.entry_price) * shares / (holding.shares + shares)
    holding.last_fill_price = price
    scratch.volume_used = volume_used(scratch, row) + abs(shares)
    scratch.last_fill_row = row
    scratch.entry_level = 0.0
    position.standing.last_cut = Reason.NONE
    set_shares(book, position, tidy(holding.shares + shares))


@inlined
def correct(
    book: Book, position: Position, ledger: Ledger, row: int, symbol: int, reason: Reason, shares: float, price: float
) -> None:
    """Add shares to a holding, or take them away, at this price and without a trade."""
    if shares:
        post(book, ledger, row, symbol, Kind.CORRECTION, reason, shares, price, -cents(shares, price), 0.0, row)
        set_shares(book, position, tidy(position.holding.shares + shares))


@inlined
def volume_used(scratch: Scratch, row: int) -> float:
    return scratch.volume_used if scratch.last_fill_row == row else 0.0


@inlined
def reserve(book: Book, position: Position, cash: float) -> None:
    book.reserved_cash += cash - position.earmarks.reserved
    position.earmarks.reserved = cash


@inlined
def reach_target(standing: StandingRequest) -> None:
    """Record that the holding has been brought to its wanted weight."""
    standing.traded_to = standing.wanted
    standing.unfinished = standing.rebalancing = False


@inlined
def note_cut(
    book: Book, position: Position, ledger: Ledger, row: int, symbol: int, reason: Reason, shares: float
) -> None:
    """Say why shares did not trade. The ledger says it once for as long as the reason stays the same."""
    if position.standing.last_cut != reason:
        post(book, ledger, row, symbol, Kind.CUT, reason, shares, 0.0, 0.0, 0.0, row)
    position.standing.last_cut = position.order.obstacle = reason


@inlined
def place(order: OrderRecord, kind: OrderType, shares: float, reason: Reason, row: int) -> None:
    """Make a new order for one bar, with no prices yet, in place of whatever was there."""
    order.status = OrderStatus.OPEN
    order.type, order.shares, order.reason, order.row = kind, shares, reason, row
    order.good_for = 1
    order.obstacle = Reason.NONE
    order.follows_target = order.triggered = False
    order.limit_price = order.stop_price = order.stop_loss_price = order.take_profit_price = 0.0
    order.filled = order.fill_price = order.priority = 0.0


@inlined
def cancel(order: OrderRecord) -> None:
    if order.status == OrderStatus.OPEN:
        order.status = OrderStatus.CUT if order.filled else OrderStatus.UNFILLED
        order.shares = order.filled


@inlined
def close_order(order: OrderRecord) -> None:
    if order.filled == order.shares:
        order.status = OrderStatus.FILLED
    else:
        order.status = OrderStatus.CUT if order.filled else OrderStatus.UNFILLED


@inlined
def mark_to_market(mark: Floats, book: Book, positions: Positions, equity: Floats, first: int, last: int) -> None:
    """Write the equity at each close from `first` to `last`, over which nothing is traded."""
    if first == last:  # the usual case with many symbols, and too short for the vector loops below
        total = book.cash
        for symbol, position in enumerate(positions):
            if position.holding.shares:  # or its price would be fetched from slow memory for nothing
                total += cents(position.holding.shares, mark[symbol, np.uint64(first)])
        book.equity = equity[first] = total
        return
    rows = range(np.uint64(first), np.uint64(last + 1))  # unsigned, or numba tests each index for wrap-around
    cash = book.cash
    for row in rows:
        equity[row] = cash
    for symbol, position in enumerate(positions):
        shares = position.holding.shares
        if shares:
            for row in rows:
                equity[row] += cents(shares, mark[symbol, row])
    book.equity = equity[last]
