"""Money that enters or leaves the account, and the sales that a withdrawal or a debt forces."""

import numpy as np

from bot.engine.kernel.books import cents, place, post, reserve, tidy
from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.records import Book, Entry, Flow, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined

CUSHION = 1.02  # a sale that must raise a sum is this much larger, for slippage and the night's move


@inlined
def pay_in(book: Book, ledger: Records[Entry], flow: Flow) -> None:
    """At a close, after the valuation. A withdrawal takes no more than there is."""
    flow.paid = max(flow.amount, -max(book.equity, 0.0))
    if flow.paid:
        reason = Reason.DEPOSIT if flow.paid > 0 else Reason.WITHDRAWAL
        post(book, ledger, flow.row, -1, Kind.DEPOSIT, reason, 0.0, 0.0, flow.paid, 0.0, flow.row)
        if book.equity > 0:  # it is neither a gain nor a fall
            book.peak = max(book.peak, book.equity) * (book.equity + flow.paid) / book.equity
        book.equity += flow.paid
        book.deposited += flow.paid
        book.inflow += flow.paid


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
    long = gross = 0.0
    for symbol in range(len(positions)):
        value = cents(positions[symbol].shares, market.mark[symbol, row])
        long, gross = long + max(value, 0.0), gross + abs(value)
    fraction, reason = 0.0, Reason.WITHDRAWAL
    if book.equity < terms.maintenance_margin * gross:
        fraction, reason = 1 - terms.leverage * book.equity / gross, Reason.MARGIN_CALL
    elif book.inflow < 0 and not (terms.per_bar or terms.shares):  # which leaves the weights as they were
        fraction = book.inflow / (book.inflow - book.equity)
    elif book.cash < 0 and terms.leverage <= 1 and long:
        fraction, reason = -book.cash * CUSHION / long, Reason.OVERDRAWN
    if fraction <= 0:
        return False
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.shares > 0 or (position.shares < 0 and reason != Reason.OVERDRAWN):
            _cut_holding(terms, position, market.mark[symbol, row], fraction, reason, row)
    return True


@inlined
def _cut_holding(terms: Terms, position: Position, price: float, fraction: float, reason: Reason, row: int) -> None:
    held, order = abs(position.shares), position.order
    lots = np.ceil((held * fraction + terms.min_fee / price) * terms.lots_per_share - 1e-3)
    shares = -np.copysign(min(tidy(lots / terms.lots_per_share), held), position.shares)
    # An order to a target was sized on the equity that is left. Any other must go as far as this one.
    at_market = order.status == OrderStatus.OPEN and order.type == OrderType.MARKET
    will_do = at_market and (order.follows_target or (order.shares - order.filled) / shares >= 1)
    if shares and not (will_do or position.frozen):
        place(order, OrderType.MARKET, shares, reason, row)
        position.quiet = False
