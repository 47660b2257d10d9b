"""This module does the bookkeeping. Every change to cash or shares is made here, and leaves a ledger entry."""

import numpy as np

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.records import (
    BarIndex,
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
    """Return the value of these shares at a price in dollars, rounded to whole cents."""
    return float(np.rint(shares * price * 100))


@inlined
def side_of(shares: float) -> int:
    """Return 1 for a long holding or a buy, and -1 for a short holding or a sale."""
    return 1 if shares > 0 else -1


@inlined
def round_down(shares: float, terms: Terms) -> float:
    """Round shares toward zero to whole lots, forgiving float noise: 2.9999999999 becomes 3."""
    lots = abs(shares) * terms.lots_per_share
    return float(np.copysign(np.floor(lots + min(lots * TOLERANCE, 1e-3)), shares) / terms.lots_per_share)


@inlined
def tidy(shares: float) -> float:
    """Round a sum of share counts to millionths, which drops the float noise."""
    return shares if shares == np.rint(shares) else float(np.rint(shares * 1e6) / 1e6)


@inlined
def difference(shares: float, others: float) -> float:
    """Subtract one tidy share count from another. Mostly one of them is 0, and then there is no noise to drop."""
    return tidy(shares - others) if shares and others else shares - others


@inlined
def post(
    book: Book,
    ledger: Ledger,
    bar: BarIndex,
    kind: Kind,
    reason: Reason,
    shares: float,
    price: float,
    cash: float,
    fee: float,
    decided: int,
) -> None:
    """Add `cash` cents to the account, and record that as an entry in the ledger.

    If the ledger is full, the entry is counted but not written. `decided` is the row on which its order was made.
    """
    book.cash += cash
    line = book.progress.lines
    book.progress.lines += 1
    if line < len(ledger):
        entry = ledger[line]
        entry.symbol, entry.row = bar
        entry.decided = decided
        entry.kind = kind
        entry.reason = reason
        entry.shares = shares
        entry.price = price
        entry.cash = cash
        entry.fee = fee


@inlined
def post_cash(book: Book, ledger: Ledger, row: int, kind: Kind, reason: Reason, cash: float) -> None:
    """Add `cash` cents to the account, with a ledger entry that belongs to no symbol."""
    post(book, ledger, BarIndex(-1, row), kind, reason, 0.0, 0.0, cash, 0.0, row)


@inlined
def set_shares(book: Book, position: Position, shares: float) -> None:
    """Set a holding's shares. If none are left, count a closed trade and clear what belonged to the holding."""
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
    bar: BarIndex,
    reason: Reason,
    shares: float,
    price: float,
    fee: float,
    decided: int,
) -> None:
    """Book a trade of `shares` at `price`: move the cash, write the ledger entry and update the holding.

    `fee` is in cents, and `decided` is the row on which the order was made. The trade must not cross zero: going from
    long to short, or back, takes two fills.
    """
    holding = position.holding
    scratch = position.scratch
    post(book, ledger, bar, Kind.FILL, reason, shares, price, -cents(shares, price) - fee, fee, decided)
    if holding.shares == 0:
        holding.entry_price = holding.best_price = price
        holding.stop_loss_price = holding.take_profit_price = 0.0
    elif holding.shares * shares > 0:
        holding.entry_price += (price - holding.entry_price) * shares / (holding.shares + shares)
    holding.last_fill_price = price
    scratch.volume_used = volume_used(scratch, bar.row) + abs(shares)
    scratch.last_fill_row = bar.row
    scratch.entry_level = 0.0
    position.standing.last_cut = Reason.NONE
    set_shares(book, position, tidy(holding.shares + shares))


@inlined
def correct(
    book: Book, position: Position, ledger: Ledger, bar: BarIndex, reason: Reason, shares: float, price: float
) -> None:
    """Add shares to a holding, or take them away, paying `price` for each. The ledger calls this a correction."""
    if shares:
        post(book, ledger, bar, Kind.CORRECTION, reason, shares, price, -cents(shares, price), 0.0, bar.row)
        set_shares(book, position, tidy(position.holding.shares + shares))


@inlined
def volume_used(scratch: Scratch, row: int) -> float:
    """Return the shares of a symbol that the account has already traded on this row."""
    return scratch.volume_used if scratch.last_fill_row == row else 0.0


@inlined
def reserve(book: Book, position: Position, cash: float) -> None:
    """Set the cents that are reserved for a symbol's first purchase, and keep the account's total in step."""
    book.reserved_cash += cash - position.earmarks.reserved
    position.earmarks.reserved = cash


@inlined
def has_changed(standing: StandingRequest) -> bool:
    """Return whether the wanted weight differs from the one that the account last traded to."""
    return abs(standing.wanted - standing.traded_to) > abs(standing.wanted) * TOLERANCE


@inlined
def reach_target(standing: StandingRequest) -> None:
    """Record that the holding has been brought to its wanted weight."""
    standing.traded_to = standing.wanted
    standing.unfinished = standing.rebalancing = False


@inlined
def note_cut(book: Book, position: Position, ledger: Ledger, bar: BarIndex, reason: Reason, shares: float) -> None:
    """Record why some shares of an order did not trade.

    The ledger gets no new entry while the reason stays the same.
    """
    if position.standing.last_cut != reason:
        post(book, ledger, bar, Kind.CUT, reason, shares, 0.0, 0.0, 0.0, bar.row)
    position.standing.last_cut = position.order.obstacle = reason


@inlined
def place(order: OrderRecord, shares: float, reason: Reason, row: int) -> None:
    """Overwrite `order` with a new market order that is made at this row's close, and is good for one bar."""
    order.status = OrderStatus.OPEN
    order.type = OrderType.MARKET
    order.shares = shares
    order.reason = reason
    order.row = row
    order.good_for = 1
    order.obstacle = Reason.NONE
    order.follows_target = order.triggered = False
    order.limit_price = order.stop_price = order.stop_loss_price = order.take_profit_price = 0.0
    order.filled = order.fill_price = order.priority = 0.0


@inlined
def cancel(order: OrderRecord) -> None:
    """Cancel the unfilled part of an order, if the order is still open."""
    if order.status == OrderStatus.OPEN:
        order.status = OrderStatus.CUT if order.filled else OrderStatus.UNFILLED
        order.shares = order.filled


@inlined
def has_suspended_exit(position: Position) -> bool:
    """Return whether a delisted symbol has a suspended order that would close its holding, if it traded again.

    Such an order is left alone, so that the exit still happens if the symbol comes back.
    """
    order = position.order
    return order.status == OrderStatus.SUSPENDED and tidy(position.delisting.shares + order.shares - order.filled) == 0


@inlined
def close_order(order: OrderRecord) -> None:
    """End an order, with a status that says whether all, part or none of it was filled."""
    if order.filled == order.shares:
        order.status = OrderStatus.FILLED
    else:
        order.status = OrderStatus.CUT if order.filled else OrderStatus.UNFILLED


@inlined
def count_holdings(positions: Positions) -> int:
    """Return the number of symbols in which the account holds shares, long or short."""
    count = 0
    for position in positions:
        count += position.holding.shares != 0
    return count


@inlined
def holding_values(mark: Floats, positions: Positions, row: int) -> tuple[float, float]:
    """Return the value of the long holdings and of the short ones at the row's close, both in cents and positive."""
    long = short = 0.0
    for symbol, position in enumerate(positions):
        value = cents(position.holding.shares, mark[symbol, row])
        long += max(value, 0.0)
        short -= min(value, 0.0)
    return long, short


@inlined
def mark_to_market(mark: Floats, book: Book, positions: Positions, equity: Floats, first: int, last: int) -> None:
    """Write the account's equity in cents at each close from `first` to `last`, over which nothing is traded."""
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
