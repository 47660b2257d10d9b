"""This module books what happens before a bar trades: interest, splits, dividends and delistings."""

from typing import Any

import numpy as np
from numba import literal_unroll

from bot.engine.kernel.books import (
    cancel,
    cents,
    correct,
    holding_values,
    post,
    post_cash,
    round_down,
    set_shares,
    tidy,
)
from bot.engine.kernel.codes import Kind, OrderStatus, Reason
from bot.engine.kernel.records import (
    BarIndex,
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

# The fields of a holding, and of an order, that hold a price and so move with a split or a dividend.
_HOLDING_PRICES = (
    "entry_price", "best_price", "last_fill_price", "stop_loss_price", "take_profit_price", "next_stop_loss_price",
    "next_take_profit_price",
)  # fmt: skip
_ORDER_PRICES = ("limit_price", "stop_price", "stop_loss_price", "take_profit_price")


@inlined
def accrue(market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int) -> None:
    """Book the interest on cash, the borrow fees and the margin interest for the calendar days since the last bar."""
    years = (market.day[row] - market.day[row - 1]) / 365
    _, borrowed = holding_values(market.mark, positions, row - 1)
    rates = market.rates[row]
    own_cash = max(book.cash - borrowed, 0.0)
    loan = max(borrowed - book.cash, 0.0)
    interest = book.accrued_interest + own_cash * terms.interest * rates.interest * years
    borrow_fee = book.accrued_borrow_fee + borrowed * terms.borrow_fee * rates.borrow_fee * years
    margin_interest = book.accrued_margin_interest + loan * terms.margin_rate * rates.margin_rate * years
    book.accrued_interest = _post_whole_cents(book, ledger, row, Kind.INTEREST, interest)
    book.accrued_borrow_fee = _post_whole_cents(book, ledger, row, Kind.BORROW_FEE, borrow_fee)
    book.accrued_margin_interest = _post_whole_cents(book, ledger, row, Kind.MARGIN_INTEREST, margin_interest)


@inlined
def _post_whole_cents(book: Book, ledger: Ledger, row: int, kind: Kind, accrued: float) -> float:
    """Book the whole cents of accrued interest or of an accrued charge, and return the fraction that is left."""
    whole = np.floor(accrued)
    if whole:
        post_cash(book, ledger, row, kind, Reason.NONE, whole if kind == Kind.INTEREST else -whole)
    return float(accrued - whole)


@inlined
def apply_event(
    event: Event, open_: Floats, mark: Floats, terms: Terms, book: Book, position: Position, ledger: Ledger
) -> None:
    """Apply a split, dividend, delisting or relisting to its symbol's position.

    `open_` and `mark` are the market's arrays of those names. A delisted holding is cashed out at its last close.
    """
    # With 32-bit numbers, numba would compile a second copy of each function that takes the bar.
    bar = BarIndex(np.int64(event.symbol), np.int64(event.row))  # type: ignore[arg-type]
    last_close = mark[bar.symbol, bar.row - 1]
    position.scratch.quiet = False
    if event.kind == Kind.SPLIT:
        _split_position(terms, book, position, ledger, bar, event.value, last_close)
    elif event.kind == Kind.DIVIDEND:
        _pay_dividend(book, position, ledger, bar, event.value, open_[bar])
    elif event.kind == Kind.DELISTING:
        _delist(book, position, ledger, bar, last_close)
    else:  # the symbol trades again, so it was only halted and nobody could have been cashed out
        position.delisting.in_force = False
        take_back_delisting(book, position, ledger, bar, Reason.TRADING_AGAIN, last_close)


@inlined
def _delist(book: Book, position: Position, ledger: Ledger, bar: BarIndex, price: float) -> None:
    """Cash out a holding at `price`, and suspend its order, because the symbol has had no bar for a long time.

    The symbol may only be halted, so the holding keeps its stops, its counters and its earmarked cash.
    """
    shares = position.delisting.shares = position.holding.shares
    position.delisting.in_force = True
    if position.order.status == OrderStatus.OPEN:
        position.order.status = OrderStatus.SUSPENDED
        position.order.obstacle = Reason.DELISTED
    if shares:
        post(book, ledger, bar, Kind.FILL, Reason.DELISTED, -shares, price, cents(shares, price), 0.0, bar.row)
        position.holding.shares = 0.0
        book.closed_trades += 1


@inlined
def take_back_delisting(
    book: Book, position: Position, ledger: Ledger, bar: BarIndex, reason: Reason, price: float
) -> None:
    """Give back any shares that were cashed out at `price`, take back the cash, and reopen a suspended order."""
    if position.order.status == OrderStatus.SUSPENDED:
        position.order.status = OrderStatus.OPEN
        position.order.obstacle = Reason.NONE
    correct(book, position, ledger, bar, reason, position.delisting.shares, price)
    position.delisting.shares = 0.0


def split_position(
    terms: Terms, book: Book, position: Position, ledger: Ledger, bar: BarIndex, ratio: float, last_close: float
) -> None:
    """Apply a split to a holding, its open order and all their prices. A fraction of a lot is paid out in cash."""
    shares = position.holding.shares
    order = position.order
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
        post(book, ledger, bar, Kind.SPLIT, Reason.NONE, tidy(kept - shares), ratio, in_lieu, 0.0, bar.row)
        set_shares(book, position, kept)


_split_position = inlined(split_position)  # `broker_fills` compiles the plain function too, for Python to call


@inlined
def _pay_dividend(book: Book, position: Position, ledger: Ledger, bar: BarIndex, dividend: float, open_: float) -> None:
    """Pay a holding its `dividend` per share, earmark the cash for reinvestment, and lower its stops to match."""
    if position.holding.shares:
        paid = cents(position.holding.shares, dividend)
        post(book, ledger, bar, Kind.DIVIDEND, Reason.NONE, 0.0, dividend, paid, 0.0, bar.row)
        position.earmarks.dividends += max(paid, 0.0)
    # The price drops by the dividend, and that is no reason for a stop or an order to trade. Their levels are moved
    # before the bar trades, so the factor comes from its open: its close is not known yet.
    _rescale_prices(position, open_ / (open_ + dividend), 1.0)


@inlined
def _rescale_prices(position: Position, times: float, over: float) -> None:
    """Multiply every price in a position's holding and order by `times / over`, after a split or a dividend."""
    holding: Any = position.holding
    for name in literal_unroll(_HOLDING_PRICES):
        holding[name] = holding[name] * times / over
    order: Any = position.order
    for field in literal_unroll(_ORDER_PRICES):
        order[field] = order[field] * times / over
