"""Money that enters or leaves the account, and the sales that a withdrawal or a debt forces."""

import numpy as np

from bot.engine.kernel.books import cents, place, post, reserve, tidy
from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.records import Book, Entry, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined

CUSHION = 1.02  # a sale that must raise a sum is this much larger, for slippage and the night's move


@inlined
def move_money(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    amount: float,
    is_due: bool,
) -> float:
    """At a close, after the valuation. Returns what came in, less what left.

    A deposit arrives at once. A withdrawal leaves later, on the bar for which the sales for it are due.
    """
    before = book.equity
    if book.leaving and is_due:
        # If the sales fell far short, paying it all would leave the rest of the holdings on no equity.
        spare = book.equity - np.ceil(_values(market, positions, row)[1] / (2 * max(terms.leverage, 1.0)))
        _pay(book, ledger, row, Reason.WITHDRAWAL, -min(book.leaving, max(spare, 0.0)))
        book.leaving = 0.0
    deposit = max(amount, 0.0) + book.arriving
    _pay(book, ledger, row, Reason.DEPOSIT, deposit)
    book.inflow += deposit
    book.arriving, book.leaving = 0.0, max(min(book.leaving + max(-amount, 0.0), book.equity), 0.0)
    return book.equity - before


@inlined
def _pay(book: Book, ledger: Records[Entry], row: int, reason: Reason, amount: float) -> None:
    if amount:
        post(book, ledger, row, -1, Kind.DEPOSIT, reason, 0.0, 0.0, amount, 0.0, row)
        if book.equity > 0:  # it is neither a gain nor a fall
            book.peak = max(book.peak, book.equity) * (book.equity + amount) / book.equity
        book.equity += amount
        book.deposited += amount


@inlined
def set_aside(book: Book, amount: float) -> None:
    """So that a decision is made as if this money had already left."""
    book.cash -= amount
    book.equity -= amount
    book.inflow -= amount


@inlined
def share_out_deposit(book: Book, position: Position, listed: bool, symbols: int) -> None:
    """By its wanted weight, or to the cash that waits for its first purchase."""
    if position.reserved_cash:
        share = position.wanted if listed else 1 / symbols
        reserve(book, position, position.reserved_cash + np.floor(book.inflow * share))
    elif position.shares:
        position.deposit_cash += np.floor(book.inflow * abs(position.wanted))


@inlined
def force_sales(market: Market, terms: Terms, book: Book, positions: Records[Position], row: int) -> bool:
    """Cut every holding by one fraction, if a margin call, a withdrawal or an overdraft needs it."""
    if book.inflow >= 0 and book.cash >= 0 and not terms.maintenance_margin:
        return False
    long, gross = _values(market, positions, row)
    fraction, reason = 0.0, Reason.WITHDRAWAL
    if book.inflow < 0 and (book.equity <= 0 or not (terms.per_bar or terms.shares)):
        fraction = book.inflow / (book.inflow - book.equity)  # which leaves the weights as they were
    elif book.cash < 0 and terms.leverage <= 1 and long:
        fraction, reason = -book.cash * CUSHION / long, Reason.OVERDRAWN
    kept = gross * (1 - fraction) if reason == Reason.WITHDRAWAL else gross
    if kept > 0 and book.equity < terms.maintenance_margin * kept:
        fraction, reason = 1 - terms.leverage * book.equity / gross, Reason.MARGIN_CALL
    if fraction <= 0:
        return False
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.shares > 0 or (position.shares < 0 and reason != Reason.OVERDRAWN):
            _cut_holding(terms, position, market.mark[symbol, row], fraction, reason, row)
    return True


@inlined
def _values(market: Market, positions: Records[Position], row: int) -> tuple[float, float]:
    """Of the long holdings, and of all."""
    long = gross = 0.0
    for symbol in range(len(positions)):
        value = cents(positions[symbol].shares, market.mark[symbol, row])
        long, gross = long + max(value, 0.0), gross + abs(value)
    return long, gross


@inlined
def _cut_holding(terms: Terms, position: Position, price: float, fraction: float, reason: Reason, row: int) -> None:
    held, order = abs(position.shares), position.order
    lots = np.ceil((held * fraction + terms.min_fee / price) * terms.lots_per_share - 1e-3)
    shares = -np.copysign(min(tidy(lots / terms.lots_per_share), held), position.shares)
    # An order to a target was sized on the equity that is left. Any other must go as far as this one.
    at_market = order.status == OrderStatus.OPEN and order.type == OrderType.MARKET
    will_do = at_market and (order.follows_target or (order.shares - order.filled) / shares >= 1)
    if shares and not (will_do or (position.frozen and not position.paused)):
        place(order, OrderType.MARKET, shares, reason, row)
        position.quiet = False
