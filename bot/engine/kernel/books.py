"""Bookkeeping: every change to cash or shares is made here, and leaves a ledger entry."""

import numpy as np

from bot.engine.kernel.codes import Kind, OrderStatus, Reason
from bot.engine.kernel.records import Book, Entry, Event, Floats, Market, Order, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from strategies.tolerance import TOLERANCE


@inlined
def cents(shares: float, price: float) -> float:
    return float(np.rint(shares * price * 100))


@inlined
def round_down(shares: float, terms: Terms) -> float:
    """Toward zero, to whole lots. 2.9999999999 is 3."""
    lots = abs(shares) * terms.lots_per_share
    return float(np.copysign(np.floor(lots + min(lots * TOLERANCE, 1e-3)), shares) / terms.lots_per_share)


@inlined
def tidy(shares: float) -> float:
    """Drop the float noise from a sum of share counts."""
    return float(np.rint(shares * 1e6) / 1e6)


@inlined
def post(
    book: Book,
    ledger: Records[Entry],
    row: int,
    symbol: int,
    kind: Kind,
    reason: Reason,
    shares: float,
    price: float,
    cash: float,
    fee: float,
) -> None:
    """Move the cash and count the entry. It is written only if there is room; `book.entries` tells the caller."""
    book.cash += cash
    book.entries += 1
    if book.entries <= len(ledger):
        entry = ledger[book.entries - 1]
        entry.row, entry.symbol, entry.kind, entry.reason = row, symbol, kind, reason
        entry.shares, entry.price, entry.cash, entry.fee = shares, price, cash, fee


@inlined
def set_shares(book: Book, position: Position, shares: float) -> None:
    position.shares = shares
    if shares == 0:
        book.closed_trades += 1
        position.dividend_cash = 0.0


@inlined
def book_fill(
    book: Book,
    position: Position,
    ledger: Records[Entry],
    row: int,
    symbol: int,
    reason: Reason,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """A fill never crosses zero: a flip is two of them."""
    post(book, ledger, row, symbol, Kind.FILL, reason, shares, price, -cents(shares, price) - fee, fee)
    if position.shares == 0:
        position.entry_price = position.best_price = price
    elif position.shares * shares > 0:
        position.entry_price += (price - position.entry_price) * shares / (position.shares + shares)
    position.volume_used = volume_used(position, row) + abs(shares)
    position.last_fill_row, position.last_cut = row, Reason.NONE
    set_shares(book, position, tidy(position.shares + shares))


@inlined
def volume_used(position: Position, row: int) -> float:
    return position.volume_used if position.last_fill_row == row else 0.0


@inlined
def reserve(book: Book, position: Position, cash: float) -> None:
    book.reserved_cash += cash - position.reserved_cash
    position.reserved_cash = cash


@inlined
def note_cut(
    book: Book, position: Position, ledger: Records[Entry], row: int, symbol: int, reason: Reason, shares: float
) -> None:
    """Say why shares did not trade. The ledger says it once for as long as the reason stays the same."""
    if position.last_cut != reason:
        post(book, ledger, row, symbol, Kind.CUT, reason, shares, 0.0, 0.0, 0.0)
    position.last_cut = position.order.obstacle = reason


@inlined
def cancel(order: Order) -> None:
    if order.status == OrderStatus.OPEN:
        order.status, order.shares = OrderStatus.UNFILLED, 0.0


@inlined
def apply_event(
    event: Event, market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry]
) -> None:
    position = positions[event.symbol]
    position.quiet = False
    if event.kind == Kind.SPLIT:
        _split(event, market, terms, book, position, ledger)
    elif event.kind == Kind.DIVIDEND:
        _pay_dividend(event, market, book, position, ledger)
    elif event.kind == Kind.DELISTING:
        _delist(event, market, book, position, ledger)
    else:
        _relist(event, market, book, positions, ledger)


@inlined
def _delist(event: Event, market: Market, book: Book, position: Position, ledger: Records[Entry]) -> None:
    position.delisted, position.delisted_shares = True, position.shares
    cancel(position.order)
    if position.shares:
        price = market.mark[event.symbol, event.row]
        book_fill(book, position, ledger, event.row, event.symbol, Reason.DELISTED, -position.shares, price, 0.0)


@inlined
def _relist(event: Event, market: Market, book: Book, positions: Records[Position], ledger: Records[Entry]) -> None:
    """It was only halted, so nobody could have been cashed out: the shares come back, and the cash goes."""
    position, price = positions[event.symbol], market.mark[event.symbol, event.row - 1]
    shares, position.delisted, position.delisted_shares = position.delisted_shares, False, 0.0
    cancel(position.order)
    if shares:
        cash = -cents(shares, price)
        post(book, ledger, event.row, event.symbol, Kind.CORRECTION, Reason.TRADING_AGAIN, shares, price, cash, 0.0)
        position.shares = shares
        if book.cash < 0:  # it was spent in the meantime
            rebalance_all(positions)


@inlined
def rebalance_all(positions: Records[Position]) -> None:
    for symbol in range(len(positions)):
        positions[symbol].rebalancing, positions[symbol].quiet = True, False


@inlined
def _split(event: Event, market: Market, terms: Terms, book: Book, position: Position, ledger: Records[Entry]) -> None:
    row, symbol, ratio, shares, order = event.row, event.symbol, event.value, position.shares, position.order
    kept = round_down(shares * ratio, terms)
    if order.status == OrderStatus.OPEN:
        # Through the holding that it leads to, so that an exit still ends at zero.
        order.shares = tidy(round_down((shares + order.shares) * ratio, terms) - kept)
        order.limit_price /= ratio
        order.stop_price /= ratio
        if order.shares == 0:
            cancel(order)
    position.entry_price /= ratio
    position.best_price /= ratio
    if shares:
        in_lieu = cents(shares * ratio - kept, market.mark[symbol, row - 1] / ratio)
        post(book, ledger, row, symbol, Kind.SPLIT, Reason.NONE, tidy(kept - shares), ratio, in_lieu, 0.0)
        set_shares(book, position, kept)


@inlined
def _pay_dividend(event: Event, market: Market, book: Book, position: Position, ledger: Records[Entry]) -> None:
    if position.shares:
        paid, close = cents(position.shares, event.value), market.mark[event.symbol, event.row]
        post(book, ledger, event.row, event.symbol, Kind.DIVIDEND, Reason.NONE, 0.0, event.value, paid, 0.0)
        position.dividend_cash += max(paid, 0.0)
        # The price drops by the dividend, and that is no reason to stop out.
        drop = close / (close + event.value)
        position.entry_price *= drop
        position.best_price *= drop


@inlined
def accrue(
    market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry], row: int
) -> None:
    """Interest and borrow fees for the calendar days since the last bar."""
    years = (market.day[row] - market.day[row - 1]) / 365
    borrowed = 0.0
    for symbol in range(len(positions)):
        borrowed -= cents(min(positions[symbol].shares, 0.0), market.mark[symbol, row - 1])
    book.accrued_interest += max(book.cash - borrowed, 0.0) * terms.interest * years
    book.accrued_borrow_fee += borrowed * terms.borrow_fee * years
    earned, owed = np.floor(book.accrued_interest), np.floor(book.accrued_borrow_fee)
    if earned:
        book.accrued_interest -= earned
        post(book, ledger, row, -1, Kind.INTEREST, Reason.NONE, 0.0, 0.0, earned, 0.0)
    if owed:
        book.accrued_borrow_fee -= owed
        post(book, ledger, row, -1, Kind.BORROW_FEE, Reason.NONE, 0.0, 0.0, -owed, 0.0)


@inlined
def mark_to_market(
    market: Market, book: Book, positions: Records[Position], equity: Floats, first: int, last: int
) -> None:
    """Equity at each close from `first` to `last`, over which nothing is traded."""
    if first == last:  # the usual case with many symbols, and too short for the vector loops below
        total = book.cash
        for symbol in range(len(positions)):
            total += cents(positions[symbol].shares, market.mark[symbol, np.uint64(first)])
        equity[first] = total
        return
    rows = range(np.uint64(first), np.uint64(last + 1))  # unsigned, or numba checks each index for wrap-around
    cash = book.cash
    for row in rows:
        equity[row] = cash
    for symbol in range(len(positions)):
        shares = positions[symbol].shares
        if shares:
            for row in rows:
                equity[row] += cents(shares, market.mark[symbol, row])
