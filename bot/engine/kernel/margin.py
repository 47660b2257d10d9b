"""This module books money that enters or leaves the account, and the sales that a withdrawal or a debt forces."""

import numpy as np

from bot.engine.kernel.books import cents, count_holdings, holding_values, place, post_cash, tidy
from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.costs import can_trade
from bot.engine.kernel.records import (
    BarIndex,
    Book,
    Floats,
    Flow,
    Ledger,
    Market,
    Position,
    Positions,
    Records,
    Terms,
)
from bot.engine.kernel.triggers import AT_THE_OPEN
from sinnbot_runtime.compiling import inlined

CUSHION = 1.02  # a sale that must raise a sum is this much larger, for slippage and the night's move


@inlined
def move_money(
    mark: Floats,
    flows: Records[Flow],
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    row: int,
    is_due: bool,
) -> None:
    """Book the deposits and withdrawals of a close, after the valuation.

    A deposit arrives at once. A withdrawal leaves later, on the bar for which the sales for it are due.
    """
    flow = flows[book.progress.next_flow]
    has_flow = flow.row == row
    if not (has_flow or book.arriving or book.leaving):
        return
    book.progress.next_flow += has_flow
    amount = flow.amount if has_flow else 0.0
    before = book.equity
    if book.leaving and is_due:
        # If the sales fell far short, paying it all would leave the rest of the holdings on no equity.
        long, short = holding_values(mark, positions, row)
        spare = book.equity - np.ceil((long + short) / (2 * max(terms.leverage, 1.0)))
        _pay(book, ledger, row, Reason.WITHDRAWAL, -min(book.leaving, max(spare, 0.0)))
        book.leaving = 0.0
    deposit = max(amount, 0.0) + book.arriving
    _pay(book, ledger, row, Reason.DEPOSIT, deposit)
    book.inflow += deposit
    book.arriving = 0.0
    book.leaving = max(min(book.leaving + max(-amount, 0.0), book.equity), 0.0)
    flow.cash = book.equity - before


@inlined
def _pay(book: Book, ledger: Ledger, row: int, reason: Reason, amount: float) -> None:
    """Book a deposit of `amount` cents, or a withdrawal if the amount is negative."""
    if amount:
        post_cash(book, ledger, row, Kind.DEPOSIT, reason, amount)
        if book.equity > 0:  # the peak moves in step, because a payment is neither a gain nor a fall
            book.peak = max(book.peak, book.equity) * (book.equity + amount) / book.equity
        book.equity += amount
        book.deposited += amount


@inlined
def set_aside(book: Book, amount: float) -> None:
    """Hide `amount` cents, so that a decision is made as if they had already left. A negative amount restores them."""
    book.cash -= amount
    book.equity -= amount
    book.inflow -= amount


@inlined
def force_sales(market: Market, terms: Terms, book: Book, positions: Positions, row: int) -> None:
    """Order the same fraction of every holding to be sold, if a margin call, a withdrawal or an overdraft needs it.

    A sum that is too small to be worth a minimum fee on every holding comes from spare cash, and then from one holding.
    """
    if book.inflow >= 0 and book.cash >= 0 and not terms.maintenance_margin:
        return
    mark = market.mark
    long, short = holding_values(mark, positions, row)
    has_small_sums = terms.min_upkeep != 0 and terms.leverage <= 1 and short == 0
    small_sum = terms.min_upkeep * count_holdings(positions) if has_small_sums else 0.0
    fraction, reason = _fraction_to_sell(terms, book, long, long + short, small_sum)
    if fraction <= 0:
        return
    book.progress.order_types |= AT_THE_OPEN
    book.progress.next_decision = row + 1
    if reason == Reason.OVERDRAWN and fraction * long <= small_sum:
        largest, value = _largest_holding(market, positions, row)
        if value > fraction * long + terms.min_fee * 100:
            _cut_holding(terms, positions[largest], mark[largest, row], fraction * long / value, reason, row)
            return
    for symbol, position in enumerate(positions):
        shares = position.holding.shares
        if shares > 0 or (shares < 0 and reason != Reason.OVERDRAWN):
            _cut_holding(terms, position, mark[symbol, row], fraction, reason, row)


@inlined
def _largest_holding(market: Market, positions: Positions, row: int) -> tuple[int, float]:
    """Return the symbol of the largest long holding that traded on this row, and its value in cents, or 0 for none."""
    largest = 0
    most = 0.0
    for symbol, position in enumerate(positions):
        bar = BarIndex(symbol, row)
        value = cents(position.holding.shares, market.mark[bar]) if can_trade(market.impact, bar) else 0.0
        if value > most or (value == most and market.name_rank[symbol] < market.name_rank[largest]):
            largest = symbol
            most = value
    return largest, most


@inlined
def _fraction_to_sell(terms: Terms, book: Book, long: float, gross: float, small_sum: float) -> tuple[float, Reason]:
    """Return the fraction of each holding that a withdrawal, an overdraft or a margin call must sell, and which it is.

    `long` is the value of the long holdings and `gross` is that of all holdings. A withdrawal of up to `small_sum`
    sells only what an overdraft would. All three are in cents. An overdraft of no more than one minimum fee waits.
    """
    fraction = 0.0
    reason = Reason.WITHDRAWAL
    if book.inflow < 0 and (book.equity <= 0 or not (terms.per_bar or terms.shares or -book.inflow <= small_sum)):
        fraction = book.inflow / (book.inflow - book.equity)  # which leaves the weights as they were
    elif book.cash < -terms.min_fee * 100 and terms.leverage <= 1 and long:
        fraction = -book.cash * CUSHION / long
        reason = Reason.OVERDRAWN
    kept = gross * (1 - fraction) if reason == Reason.WITHDRAWAL else gross
    if kept > 0 and book.equity < terms.maintenance_margin * kept:
        return 1 - terms.leverage * book.equity / gross, Reason.MARGIN_CALL
    return fraction, reason


@inlined
def _cut_holding(terms: Terms, position: Position, price: float, fraction: float, reason: Reason, row: int) -> None:
    """Order `fraction` of a holding to be closed at the next open, unless its present order already does as much."""
    held = position.holding.shares
    order = position.order
    scratch = position.scratch
    lots = np.ceil((abs(held) * fraction + terms.min_fee / price) * terms.lots_per_share - 1e-3)
    shares = -np.copysign(min(tidy(lots / terms.lots_per_share), abs(held)), held)
    # An order to a target was sized on the equity that is left. Any other order must go as far as this one.
    at_market = order.status == OrderStatus.OPEN and order.type == OrderType.MARKET
    will_do = at_market and (order.follows_target or (order.shares - order.filled) / shares >= 1)
    if shares and not (will_do or (scratch.frozen and not scratch.paused)):
        place(order, shares, reason, row)
        scratch.quiet = False
