"""Bookkeeping: every change to cash or shares is made here, and leaves a ledger entry."""

import numpy as np

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.records import Book, Entry, Event, Floats, Market, Order, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from sinnbot_runtime.vectors import LANES
from strategies.constants import TOLERANCE


@inlined
def cents(shares: float, price: float) -> float:
    return float(np.rint(shares * price * 100))


@inlined
def round_down(shares: float, terms: Terms) -> float:
    """Toward zero, to whole lots. 2.9999999999 is 3."""
    lots = abs(shares) * terms.lots_per_share
    lots = np.copysign(np.floor(lots + min(lots * TOLERANCE, 1e-3)), shares)
    return float(lots if terms.lots_per_share == 1 else lots / terms.lots_per_share)  # a division is slow


@inlined
def tidy(shares: float) -> float:
    """Drop the float noise from a sum of share counts."""
    return shares if shares == np.rint(shares) else float(np.rint(shares * 1e6) / 1e6)


@inlined
def difference(shares: float, others: float) -> float:
    """Of two tidy counts. Mostly one is 0, and then there is no noise to drop."""
    return tidy(shares - others) if shares and others else shares - others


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
    decided: int,
) -> None:
    """Move the cash and count the entry. It is written only if there is room; `book.lines` tells the caller."""
    book.cash += cash
    book.lines += 1
    if book.lines <= len(ledger):
        entry = ledger[book.lines - 1]
        entry.row, entry.symbol, entry.kind, entry.reason = row, symbol, kind, reason
        entry.decided = decided
        entry.shares, entry.price, entry.cash, entry.fee = shares, price, cash, fee


@inlined
def set_shares(book: Book, position: Position, shares: float) -> None:
    position.shares = shares
    if shares == 0:
        book.closed_trades += 1
        position.dividend_cash = position.deposit_cash = 0.0
        position.next_stop_loss_price = position.next_take_profit_price = 0.0
        position.entries = position.bars_held = 0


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
    decided: int,
) -> None:
    """A fill never crosses zero: a flip is two of them."""
    post(book, ledger, row, symbol, Kind.FILL, reason, shares, price, -cents(shares, price) - fee, fee, decided)
    if position.shares == 0:
        position.entry_price = position.best_price = price
        position.stop_loss_price = position.take_profit_price = 0.0
    elif position.shares * shares > 0:
        position.entry_price += (price - position.entry_price) * shares / (position.shares + shares)
    position.volume_used = volume_used(position, row) + abs(shares)
    position.last_fill_row, position.last_fill_price, position.entry_level = row, price, 0.0
    position.last_cut = Reason.NONE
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
        post(book, ledger, row, symbol, Kind.CUT, reason, shares, 0.0, 0.0, 0.0, row)
    position.last_cut = position.order.obstacle = reason


@inlined
def place(order: Order, kind: OrderType, shares: float, reason: Reason, row: int) -> None:
    """A new order for one bar, with no prices yet, in place of whatever was there."""
    order.status, order.type, order.shares, order.good_for, order.row = OrderStatus.OPEN, kind, shares, 1, row
    order.reason, order.obstacle, order.follows_target, order.triggered = reason, Reason.NONE, False, False
    order.limit_price = order.stop_price = order.stop_loss_price = order.take_profit_price = 0.0
    order.filled = order.fill_price = order.priority = 0.0


@inlined
def cancel(order: Order) -> None:
    if order.status == OrderStatus.OPEN:
        order.status, order.shares = OrderStatus.CUT if order.filled else OrderStatus.UNFILLED, order.filled


@inlined
def apply_event(
    event: Event, market: Market, terms: Terms, book: Book, position: Position, ledger: Records[Entry]
) -> None:
    position.quiet = False
    if event.kind == Kind.SPLIT:
        _split(event, market, terms, book, position, ledger)
    elif event.kind == Kind.DIVIDEND:
        _pay_dividend(event, market, book, position, ledger)
    elif event.kind == Kind.DELISTING:
        _delist(event, market, book, position, ledger)
    else:
        relist(market, book, position, ledger, event.row, event.symbol)


@inlined
def _delist(event: Event, market: Market, book: Book, position: Position, ledger: Records[Entry]) -> None:
    position.delisted, position.delisted_shares = True, position.shares
    cancel(position.order)
    if position.shares:
        price = market.mark[event.symbol, event.row]
        book_fill(
            book, position, ledger, event.row, event.symbol, Reason.DELISTED, -position.shares, price, 0.0, event.row
        )


@inlined
def relist(market: Market, book: Book, position: Position, ledger: Records[Entry], row: int, symbol: int) -> None:
    """It was only halted, so nobody could have been cashed out: the shares come back, and the cash goes."""
    shares, position.delisted, position.delisted_shares = position.delisted_shares, False, 0.0
    cancel(position.order)
    if shares:
        correct(book, position, ledger, row, symbol, Reason.TRADING_AGAIN, shares, market.mark[symbol, row - 1])


@inlined
def correct(
    book: Book,
    position: Position,
    ledger: Records[Entry],
    row: int,
    symbol: int,
    reason: Reason,
    shares: float,
    price: float,
) -> None:
    post(book, ledger, row, symbol, Kind.CORRECTION, reason, shares, price, -cents(shares, price), 0.0, row)
    set_shares(book, position, tidy(position.shares + shares))


@inlined
def _split(event: Event, market: Market, terms: Terms, book: Book, position: Position, ledger: Records[Entry]) -> None:
    row, symbol, ratio, shares, order = event.row, event.symbol, event.value, position.shares, position.order
    kept = round_down(shares * ratio, terms)
    if order.status == OrderStatus.OPEN:
        # Through the holding that it leads to, so that an exit still ends at zero.
        left = tidy(round_down(tidy(shares + order.shares - order.filled) * ratio, terms) - kept)
        order.shares = tidy(order.filled + left)
        if left == 0:
            cancel(order)
    _rescale_levels(position, 1.0, ratio)
    if shares:
        in_lieu = cents(shares * ratio - kept, market.mark[symbol, row - 1] / ratio)
        post(book, ledger, row, symbol, Kind.SPLIT, Reason.NONE, tidy(kept - shares), ratio, in_lieu, 0.0, row)
        set_shares(book, position, kept)


@inlined
def _pay_dividend(event: Event, market: Market, book: Book, position: Position, ledger: Records[Entry]) -> None:
    row, symbol = event.row, event.symbol
    if position.shares:
        paid = cents(position.shares, event.value)
        post(book, ledger, row, symbol, Kind.DIVIDEND, Reason.NONE, 0.0, event.value, paid, 0.0, row)
        position.dividend_cash += max(paid, 0.0)
    # The price drops by the dividend, and that is no reason for a stop or an order to trade. They are moved before
    # the bar's trading, so by its open: its close is not known yet.
    _rescale_levels(position, market.open[symbol, row] / (market.open[symbol, row] + event.value), 1.0)


@inlined
def _rescale_levels(position: Position, times: float, over: float) -> None:
    order = position.order
    position.entry_price = position.entry_price * times / over
    position.best_price = position.best_price * times / over
    position.last_fill_price = position.last_fill_price * times / over
    position.stop_loss_price = position.stop_loss_price * times / over
    position.take_profit_price = position.take_profit_price * times / over
    position.next_stop_loss_price = position.next_stop_loss_price * times / over
    position.next_take_profit_price = position.next_take_profit_price * times / over
    order.limit_price = order.limit_price * times / over
    order.stop_price = order.stop_price * times / over
    order.stop_loss_price = order.stop_loss_price * times / over
    order.take_profit_price = order.take_profit_price * times / over


@inlined
def accrue(
    market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry], row: int
) -> None:
    """Interest and borrow fees for the calendar days since the last bar."""
    years = (market.day[row] - market.day[row - 1]) / 365
    borrowed = 0.0
    for symbol in range(len(positions)):
        borrowed -= cents(min(positions[symbol].shares, 0.0), market.mark[symbol, row - 1])
    rate = market.interest[row] if terms.interest_varies else terms.interest
    book.accrued_interest += max(book.cash - borrowed, 0.0) * rate * years
    book.accrued_borrow_fee += borrowed * terms.borrow_fee * years
    book.accrued_margin_interest += max(borrowed - book.cash, 0.0) * terms.margin_rate * years
    earned, owed = np.floor(book.accrued_interest), np.floor(book.accrued_borrow_fee)
    if earned:
        book.accrued_interest -= earned
        post(book, ledger, row, -1, Kind.INTEREST, Reason.NONE, 0.0, 0.0, earned, 0.0, row)
    if owed:
        book.accrued_borrow_fee -= owed
        post(book, ledger, row, -1, Kind.BORROW_FEE, Reason.NONE, 0.0, 0.0, -owed, 0.0, row)
    due = np.floor(book.accrued_margin_interest)
    if due:
        book.accrued_margin_interest -= due
        post(book, ledger, row, -1, Kind.MARGIN_INTEREST, Reason.NONE, 0.0, 0.0, -due, 0.0, row)


@inlined
def mark_to_market(
    market: Market, book: Book, positions: Records[Position], equity: Floats, first: int, last: int
) -> None:
    """Equity at each close from `first` to `last`, over which nothing is traded."""
    if first == last:  # the usual case with many symbols, and too short for the vector loops below
        total = book.cash
        for symbol in range(len(positions)):
            if positions[symbol].shares:  # or its price would be fetched from slow memory for nothing
                total += cents(positions[symbol].shares, market.mark[symbol, np.uint64(first)])
        equity[first] = total
        return
    # On past `last` to a whole number of vectors, which is quicker than stopping. Those rows are written again later.
    end = min(last + 1 + (first - last - 1) % LANES, len(equity))
    rows = range(np.uint64(first), np.uint64(end))  # unsigned, or numba checks each index for wrap-around
    cash = book.cash
    for row in rows:
        equity[row] = cash
    for symbol in range(len(positions)):
        shares = positions[symbol].shares
        if shares:
            for row in rows:
                equity[row] += cents(shares, market.mark[symbol, row])
