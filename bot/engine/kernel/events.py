"""Before a bar trades: interest, splits, dividends and delistings."""

import numpy as np

from bot.engine.kernel.books import book_fill, cancel, cents, correct, post, post_cash, round_down, set_shares, tidy
from bot.engine.kernel.codes import Kind, OrderStatus, Reason
from bot.engine.kernel.records import (
    Book,
    Event,
    Floats,
    Ledger,
    Market,
    Position,
    Positions,
    Terms,
)
from sinnbot_runtime.compiling import inlined


@inlined
def accrue(market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int) -> None:
    """Book interest and borrow fees for the calendar days since the last bar."""
    years = (market.day[row] - market.day[row - 1]) / 365
    borrowed = 0.0
    for symbol, position in enumerate(positions):
        borrowed -= cents(min(position.holding.shares, 0.0), market.mark[symbol, row - 1])
    rate = market.interest[row] if terms.interest_varies else terms.interest
    interest = book.accrued_interest + max(book.cash - borrowed, 0.0) * rate * years
    borrow_fee = book.accrued_borrow_fee + borrowed * terms.borrow_fee * years
    margin_interest = book.accrued_margin_interest + max(borrowed - book.cash, 0.0) * terms.margin_rate * years
    book.accrued_interest = _post_whole_cents(book, ledger, row, Kind.INTEREST, interest)
    book.accrued_borrow_fee = _post_whole_cents(book, ledger, row, Kind.BORROW_FEE, borrow_fee)
    book.accrued_margin_interest = _post_whole_cents(book, ledger, row, Kind.MARGIN_INTEREST, margin_interest)


@inlined
def _post_whole_cents(book: Book, ledger: Ledger, row: int, kind: Kind, accrued: float) -> float:
    """Earn the whole cents of accrued interest, or pay those of a charge. Returns the fraction that is left."""
    whole = np.floor(accrued)
    if whole:
        post_cash(book, ledger, row, kind, Reason.NONE, whole if kind == Kind.INTEREST else -whole)
    return float(accrued - whole)


@inlined
def apply_event(
    event: Event, open_: Floats, mark: Floats, terms: Terms, book: Book, position: Position, ledger: Ledger
) -> None:
    """`open_` and `mark` are the market's arrays of those names."""
    row, symbol, shares = event.row, event.symbol, position.holding.shares
    position.scratch.quiet = False
    if event.kind == Kind.SPLIT:
        _split(event, mark[symbol, row - 1], terms, book, position, ledger)
    elif event.kind == Kind.DIVIDEND:
        _pay_dividend(event, open_[symbol, row], book, position, ledger)
    elif event.kind == Kind.DELISTING:
        position.delisting.in_force = True
        position.delisting.shares = shares
        cancel(position.order)
        if shares:
            book_fill(book, position, ledger, row, symbol, Reason.DELISTED, -shares, mark[symbol, row], 0.0, row)
    else:  # the symbol trades again, so it was only halted and nobody could have been cashed out
        position.delisting.in_force = False
        take_back_delisting(book, position, ledger, row, symbol, Reason.TRADING_AGAIN, mark[symbol, row - 1])


@inlined
def take_back_delisting(
    book: Book, position: Position, ledger: Ledger, row: int, symbol: int, reason: Reason, price: float
) -> None:
    """Give back any shares that were cashed out at `price`, take back the cash, and cancel the symbol's order."""
    cancel(position.order)
    correct(book, position, ledger, row, symbol, reason, position.delisting.shares, price)
    position.delisting.shares = 0.0


@inlined
def _split(event: Event, last_close: float, terms: Terms, book: Book, position: Position, ledger: Ledger) -> None:
    ratio, shares, order = event.value, position.holding.shares, position.order
    kept = round_down(shares * ratio, terms)
    if order.status == OrderStatus.OPEN:
        # The order is rescaled through the holding that it leads to, so that an exit still ends at zero.
        left = tidy(round_down(tidy(shares + order.shares - order.filled) * ratio, terms) - kept)
        order.shares = tidy(order.filled + left)
        if left == 0:
            cancel(order)
    _rescale_prices(position, 1.0, ratio)
    if shares:
        in_lieu = cents(shares * ratio - kept, last_close / ratio)
        added = tidy(kept - shares)
        post(book, ledger, event.row, event.symbol, Kind.SPLIT, Reason.NONE, added, ratio, in_lieu, 0.0, event.row)
        set_shares(book, position, kept)


@inlined
def _pay_dividend(event: Event, open_: float, book: Book, position: Position, ledger: Ledger) -> None:
    if position.holding.shares:
        paid = cents(position.holding.shares, event.value)
        post(book, ledger, event.row, event.symbol, Kind.DIVIDEND, Reason.NONE, 0.0, event.value, paid, 0.0, event.row)
        position.earmarks.dividends += max(paid, 0.0)
    # The price drops by the dividend, and that is no reason for a stop or an order to trade. Their levels are moved
    # before the bar trades, so the factor comes from its open: its close is not known yet.
    _rescale_prices(position, open_ / (open_ + event.value), 1.0)


@inlined
def _rescale_prices(position: Position, times: float, over: float) -> None:
    holding, order = position.holding, position.order
    holding.entry_price = holding.entry_price * times / over
    holding.best_price = holding.best_price * times / over
    holding.last_fill_price = holding.last_fill_price * times / over
    holding.stop_loss_price = holding.stop_loss_price * times / over
    holding.take_profit_price = holding.take_profit_price * times / over
    holding.next_stop_loss_price = holding.next_stop_loss_price * times / over
    holding.next_take_profit_price = holding.next_take_profit_price * times / over
    order.limit_price = order.limit_price * times / over
    order.stop_price = order.stop_price * times / over
    order.stop_loss_price = order.stop_loss_price * times / over
    order.take_profit_price = order.take_profit_price * times / over
