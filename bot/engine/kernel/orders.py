"""This module sizes the orders for the next open, at a bar's close, for a strategy that gives target weights."""

import numpy as np

from bot.engine.kernel.books import (
    cents,
    difference,
    has_changed,
    has_suspended_exit,
    note_cut,
    place,
    reach_target,
    reserve,
    round_down,
)
from bot.engine.kernel.codes import OrderStatus, Reason
from bot.engine.kernel.records import (
    BarIndex,
    Book,
    Floats,
    Ledger,
    Market,
    Position,
    Positions,
    Terms,
)
from bot.engine.kernel.risk import apply_risk_rules, exposure_scale, mark_if_forced
from bot.engine.kernel.stretches import next_outside
from bot.engine.kernel.triggers import AT_THE_OPEN
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


@inlined
def allot_cash(mark: Floats, book: Book, positions: Positions, row: int) -> None:
    """Reserve each symbol's share of the starting cash, for a strategy that buys once.

    The shares are the first targets. The cash that they leave is divided among the symbols that are not listed yet.
    """
    left = 1.0
    unlisted = 0
    for symbol, position in enumerate(positions):
        left -= position.standing.target
        unlisted += mark[symbol, row] == 0
    for symbol, position in enumerate(positions):
        weight = position.standing.target if mark[symbol, row] else left / unlisted
        reserve(book, position, np.floor(max(weight, 0.0) * book.cash * (1 + TOLERANCE)))


@inlined
def size_orders(market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int) -> None:
    """Place the orders that bring each holding to its target.

    If some position must be watched, the next decision is brought forward. Positions that are `quiet` are skipped.
    """
    mark = market.mark
    scale = exposure_scale(terms, positions)
    affects_all = terms.max_exposure != 0 or book.halted != Reason.NONE or book.inflow > 0
    ordered = waiting = selling = unfunded = False
    for symbol, position in enumerate(positions):
        if position.scratch.quiet and not affects_all:
            continue
        order = position.order
        bar = BarIndex(symbol, row)
        price = mark[bar]
        _set_wanted(terms, book, position, scale, market.close, bar)
        if has_suspended_exit(position):
            continue
        _earmark(terms, book, position, price, len(positions))
        order.status = OrderStatus.NONE
        order.obstacle = _reason_to_stay(terms, book, position, price)
        watched = position.lock.side != 0
        if order.obstacle == Reason.NONE:
            watched |= _order_to_target(terms, book, position, ledger, bar, price)
        watched |= _top_up(terms, position, price, row)
        has_order = order.status != OrderStatus.NONE
        watched |= terms.watches_holdings and (position.holding.shares != 0 or has_order)
        position.scratch.quiet = not (watched or has_order)
        ordered |= has_order
        waiting |= watched
        if has_order and position.scratch.frozen:
            order.status = OrderStatus.NONE
            note_cut(book, position, ledger, bar, Reason.FROZEN, order.shares)
        elif has_order:
            selling |= order.shares < 0
            unfunded |= _is_unfunded(terms, book, position, price)
    if unfunded and not selling:
        _drop_unfunded(mark, terms, book, positions, ledger, row)
        waiting = True
    book.progress.order_types = AT_THE_OPEN * ordered
    if waiting:
        book.progress.next_decision = row + 1 if ordered else _end_of_wait(mark, terms, book, positions, row)


@inlined
def _set_wanted(terms: Terms, book: Book, position: Position, scale: float, close: Floats, bar: BarIndex) -> None:
    """Set a position's wanted weight, which is its target after the risk rules and the exposure `scale`.

    If the two differ, `standing.constraint` names the rule that is the cause.
    """
    standing = position.standing
    standing.wanted = apply_risk_rules(terms, book, position, standing.target, True, not np.isnan(close[bar])) * scale
    if standing.wanted == standing.target:
        standing.constraint = Reason.NONE
    elif not standing.constraint:
        standing.constraint = Reason.POSITION_OR_EXPOSURE_CAP


@inlined
def _earmark(terms: Terms, book: Book, position: Position, price: float, symbols: int) -> None:
    """Give a symbol its share of a new deposit, and release the reserved cash that its weight does not need."""
    earmarks = position.earmarks
    wanted = position.standing.wanted
    if book.inflow > 0 and earmarks.reserved:
        share = wanted if price else 1 / symbols
        reserve(book, position, earmarks.reserved + np.floor(book.inflow * share))
    elif book.inflow > 0 and position.holding.shares:
        earmarks.deposits += np.floor(book.inflow * abs(wanted))
    if earmarks.reserved and price:
        reserve(book, position, min(earmarks.reserved, np.ceil(wanted * max(terms.cash + book.deposited, 0.0))))


@inlined
def _reason_to_stay(terms: Terms, book: Book, position: Position, price: float) -> Reason:
    """Return the reason why the holding needs no order to follow its target, or NONE if it does need one."""
    standing = position.standing
    shares = position.holding.shares
    wanted = standing.wanted
    if wanted == 0 or shares == 0:
        return Reason.AT_TARGET if wanted == shares else Reason.NONE
    if standing.rebalancing:
        return Reason.NONE
    if terms.band and not terms.shares:
        held = cents(shares, price) / book.equity
        is_off = abs(held - wanted) > abs(wanted) * terms.band * (1 + TOLERANCE) or held * wanted < 0
        return Reason.NONE if is_off else Reason.WITHIN_THE_BAND
    if standing.unfinished or (has_changed(standing) and not terms.buy_once):
        return Reason.NONE
    return Reason.LAST_BUY_WAS_CUT if standing.last_cut == Reason.NOT_ENOUGH_CASH else Reason.TARGET_UNCHANGED


@inlined
def _order_to_target(terms: Terms, book: Book, position: Position, ledger: Ledger, bar: BarIndex, price: float) -> bool:
    """Place the order that brings a holding to its wanted weight at `price`, unless the order would be too small.

    Return whether the weight is too small for one lot, and so must be looked at again as prices move.
    """
    standing = position.standing
    held = position.holding.shares
    if terms.shares:
        goal = np.sign(standing.wanted) * terms.shares
    elif position.earmarks.reserved:
        goal = held + round_down(position.earmarks.reserved / 100 / price, terms)
    elif standing.wanted:
        goal = round_down(standing.wanted / (100 * price) * book.equity, terms)
    else:
        goal = 0.0
    shares = difference(goal, held)
    is_drift = held != 0 and not has_changed(standing)
    if shares and (goal == 0 or _is_worth_ordering(shares, price, is_drift, terms)):
        reason = Reason.REBALANCE if standing.rebalancing and is_drift else Reason.TARGET
        place(position.order, shares, reason, bar.row)
        mark_if_forced(book, position)
        position.order.follows_target = True
        return goal == 0 and standing.wanted != 0
    if held:
        reach_target(standing)
        waits_for_fee = _is_worth_ordering(shares, price, False, terms)
        position.order.obstacle = Reason.TOO_SMALL if waits_for_fee else Reason.AT_TARGET
        reserve(book, position, 0.0)
        return False
    note_cut(book, position, ledger, bar, Reason.TOO_SMALL, shares)
    return True


@inlined
def _top_up(terms: Terms, position: Position, price: float, row: int) -> bool:
    """Order more of a holding with its earmarked dividends and deposits, unless it has another order.

    The cash waits while it is too little for the fee. Return whether to look at it again at the next close, because
    another price may then allow an order.
    """
    earmarks = position.earmarks
    cash = earmarks.dividends + earmarks.deposits
    if (
        cash <= terms.min_upkeep
        or position.order.status != OrderStatus.NONE
        or terms.shares
        or not position.holding.shares
    ):
        return False
    shares = round_down(cash / 100 / price, terms)
    if _is_worth_ordering(shares, price, True, terms):
        reason = Reason.DEPOSIT if earmarks.deposits else Reason.REINVESTMENT
        place(position.order, np.copysign(shares, position.holding.shares), reason, row)
        return earmarks.deposits != 0  # what the order leaves of a deposit goes on waiting
    return True


@inlined
def _is_worth_ordering(shares: float, price: float, is_upkeep: bool, terms: Terms) -> bool:
    """Return whether an order of these shares is large enough to be placed.

    Upkeep is an order that the strategy did not ask for: one that invests dividends or deposits, or corrects drift. It
    can wait, and so must also be large enough for the minimum fee.
    """
    value = abs(cents(shares, price))
    return value >= terms.min_order and not (is_upkeep and value <= terms.min_upkeep)


@inlined
def _is_unfunded(terms: Terms, book: Book, position: Position, price: float) -> bool:
    """Return whether the position's order is a buy of which the cash would not pay for even the smallest part."""
    cash = book.cash - book.reserved_cash + position.earmarks.reserved + (terms.leverage - 1) * book.equity
    least = max(price * 100, 1.0) if terms.lots_per_share == 1 else terms.min_order
    return cash < least * (1 - TOLERANCE) and position.order.shares > 0 and position.holding.shares >= 0


@inlined
def _drop_unfunded(mark: Floats, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int) -> None:
    """Withdraw each buy of which the cash would pay for nothing, and note it in the ledger as cut."""
    for symbol, position in enumerate(positions):
        order = position.order
        if order.status == OrderStatus.OPEN and _is_unfunded(terms, book, position, mark[symbol, row]):
            order.status = OrderStatus.NONE
            note_cut(book, position, ledger, BarIndex(symbol, row), Reason.NOT_ENOUGH_CASH, order.shares)


@inlined
def _end_of_wait(mark: Floats, terms: Terms, book: Book, positions: Positions, row: int) -> int:
    """Return the row of the next decision, for an account that has no orders but is watching a position.

    That is the very next row, unless the equity stands still and the account only waits to afford a whole share. Then
    it is the first row on which the price is low enough.
    """
    if terms.lots_per_share != 1 or terms.watches_holdings or terms.accrues or terms.buy_once or book.leaving:
        return row + 1
    end = int(book.progress.next_decision)
    for symbol, position in enumerate(positions):
        if position.holding.shares or not (position.scratch.quiet or position.standing.last_cut == Reason.TOO_SMALL):
            return row + 1
        if not position.scratch.quiet:
            affordable = position.standing.wanted * book.equity / 100 * (1 + 2 * TOLERANCE)
            end = next_outside(mark[symbol, :end], affordable, np.inf, row)
    return end
