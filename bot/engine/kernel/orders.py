"""At a bar's close: apply the risk rules to the targets, and size the orders for the next open."""

import numpy as np

from bot.engine.kernel.books import cents, difference, note_cut, place, post, reserve, round_down
from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason
from bot.engine.kernel.margin import share_out_deposit
from bot.engine.kernel.records import Book, Entry, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


@inlined
def check_halt(terms: Terms, book: Book, ledger: Records[Entry], row: int) -> None:
    equity = book.equity
    book.peak = max(book.peak, equity)
    floor = book.peak * (1 - terms.halt_drawdown * (1 - TOLERANCE)) if terms.halt_drawdown else 0.0
    if (equity < 0 or (floor > 0 and equity <= floor)) and not book.halted:  # withdrawals may leave exactly 0
        book.halted = Reason.DRAWDOWN_HALT if equity > 0 else Reason.BANKRUPT
        post(book, ledger, row, -1, Kind.HALT, book.halted, 0.0, 0.0, 0.0, 0.0, row)


@inlined
def rebalance_all(positions: Records[Position]) -> None:
    for symbol in range(len(positions)):
        positions[symbol].rebalancing, positions[symbol].quiet = True, False


@inlined
def allot_cash(market: Market, book: Book, positions: Records[Position], row: int) -> None:
    """Share out the starting cash by the first targets. What they leave waits for the symbols not yet listed."""
    left, unlisted = 1.0, 0
    for symbol in range(len(positions)):
        left -= positions[symbol].target
        unlisted += market.mark[symbol, row] == 0
    for symbol in range(len(positions)):
        weight = positions[symbol].target if market.mark[symbol, row] else left / unlisted
        reserve(book, positions[symbol], np.floor(max(weight, 0.0) * book.cash * (1 + TOLERANCE)))


@inlined
def size_orders(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
) -> tuple[bool, bool]:
    """Returns whether there are orders, and whether the next close needs a look even if no target changes."""
    scale = _exposure_scale(terms, positions) if terms.max_exposure else 1.0
    ordered, waiting, everyone = False, False, terms.max_exposure != 0 or book.halted != Reason.NONE or book.inflow > 0
    equity = book.equity
    selling = unfunded = False
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.quiet and not everyone:
            continue
        order, price = position.order, market.mark[symbol, row]
        _constrain(terms, book, position, scale)
        if book.inflow > 0:
            share_out_deposit(book, position, price > 0, len(positions))
        if position.reserved_cash and price:
            reserve(
                book,
                position,
                min(position.reserved_cash, np.ceil(position.wanted * max(terms.cash + book.deposited, 0.0))),
            )
        order.status, order.obstacle = OrderStatus.NONE, _reason_to_stay(terms, position, equity, price)
        watched = position.stopped_side != 0
        if order.obstacle == Reason.NONE:
            watched |= _order_to_target(terms, book, position, ledger, row, symbol, equity, price)
        if (position.dividend_cash or position.deposit_cash) and order.status == OrderStatus.NONE and not terms.shares:
            watched |= _top_up(terms, position, price, row)
        has_order = order.status != OrderStatus.NONE
        watched |= terms.watches_holdings and (position.shares != 0 or has_order)
        position.quiet = not (watched or has_order)
        ordered, waiting = ordered or has_order, waiting or watched
        if has_order and position.frozen:
            order.status = OrderStatus.NONE
            note_cut(book, position, ledger, row, symbol, Reason.FROZEN, order.shares)
        elif has_order:
            selling |= order.shares < 0
            unfunded |= _is_unfunded(terms, book, position, price)
    if unfunded and not selling:
        _drop_unfunded(market, terms, book, positions, ledger, row)
        waiting = True
    return ordered, waiting


@inlined
def end_of_wait(market: Market, terms: Terms, book: Book, positions: Records[Position], row: int, change: int) -> int:
    """The next close that needs a look, before the `change` of a target.

    That is the very next, unless the account's equity stands still and it only waits to afford a whole share.
    """
    if terms.lots_per_share != 1 or terms.watches_holdings or terms.accrues or terms.buy_once or book.leaving:
        return row + 1
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.shares or not (position.quiet or position.last_cut == Reason.TOO_SMALL):
            return row + 1
        if not position.quiet:
            later, most = row + 1, position.wanted * book.equity / 100 * (1 + 2 * TOLERANCE)
            while later < change and market.mark[symbol, np.uint64(later)] > most:
                later += 1
            change = later
    return change


@inlined
def _is_unfunded(terms: Terms, book: Book, position: Position, price: float) -> bool:
    """Whether its order is a buy of which the cash would not pay for the smallest part."""
    cash = book.cash - book.reserved_cash + position.reserved_cash + (terms.leverage - 1) * book.equity
    least = max(price * 100, 1.0) if terms.lots_per_share == 1 else terms.min_order
    return cash < least * (1 - TOLERANCE) and position.order.shares > 0 and position.shares >= 0


@inlined
def _drop_unfunded(
    market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry], row: int
) -> None:
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.order.status == OrderStatus.OPEN and _is_unfunded(terms, book, position, market.mark[symbol, row]):
            position.order.status = OrderStatus.NONE
            note_cut(book, position, ledger, row, symbol, Reason.NOT_ENOUGH_CASH, position.order.shares)


@inlined
def _exposure_scale(terms: Terms, positions: Records[Position]) -> float:
    gross = 0.0
    for symbol in range(len(positions)):
        if not (positions[symbol].delisted or positions[symbol].kept_out):
            # In whole trillionths, so that the sum is the same in any order.
            gross += np.rint(abs(_capped(positions[symbol], terms)) * 1e12)
    gross /= 1e12
    return terms.max_exposure / gross if gross > terms.max_exposure else 1.0


@inlined
def _capped(position: Position, terms: Terms) -> float:
    if terms.max_position:
        return float(min(max(position.target, -terms.max_position), terms.max_position))
    return float(position.target)


@inlined
def _constrain(terms: Terms, book: Book, position: Position, scale: float) -> None:
    """From the target to the weight that the rules allow, with the reason for any difference."""
    if position.stopped_side:
        if position.target * position.stopped_side <= 0 or position.cooldown == 0:
            position.stopped_side = 0
        position.cooldown -= 1
    position.wanted = 0.0
    if book.halted:
        position.constraint = book.halted
    elif position.kept_out:
        position.constraint = Reason.FLATTENED
    elif position.delisted:
        position.constraint = Reason.DELISTED
    elif position.stopped_side:
        position.constraint = Reason.LOCKED_AFTER_A_STOP
    else:
        position.wanted, position.constraint = _capped(position, terms) * scale, Reason.POSITION_OR_EXPOSURE_CAP
    if position.wanted == position.target:
        position.constraint = Reason.NONE


@inlined
def _reason_to_stay(terms: Terms, position: Position, equity: float, price: float) -> Reason:
    """Why the holding needs no order. NONE if it does need one."""
    wanted = position.wanted
    if wanted == 0 or position.shares == 0:
        return Reason.AT_TARGET if wanted == position.shares else Reason.NONE
    if position.rebalancing:
        return Reason.NONE
    if terms.band and not terms.shares:
        held = cents(position.shares, price) / equity
        is_off = abs(held - wanted) > abs(wanted) * terms.band * (1 + TOLERANCE) or held * wanted < 0
        return Reason.NONE if is_off else Reason.WITHIN_THE_BAND
    if position.unfinished or (_has_changed(position) and not terms.buy_once):
        return Reason.NONE
    return Reason.LAST_BUY_WAS_CUT if position.last_cut == Reason.NOT_ENOUGH_CASH else Reason.TARGET_UNCHANGED


@inlined
def _has_changed(position: Position) -> bool:
    return abs(position.wanted - position.traded_to) > abs(position.wanted) * TOLERANCE


@inlined
def _order_to_target(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Records[Entry],
    row: int,
    symbol: int,
    equity: float,
    price: float,
) -> bool:
    """Returns whether the wanted weight is too small for a share, and so must be looked at again as prices move."""
    wanted = position.wanted
    if terms.shares:
        goal = np.sign(wanted) * terms.shares
    elif wanted == 0 and not position.reserved_cash:
        goal = 0.0
    elif position.reserved_cash:
        goal = position.shares + round_down(position.reserved_cash / 100 / price, terms)
    else:
        goal = round_down(wanted / (100 * price) * equity, terms)
    shares = difference(goal, position.shares)
    if shares and (goal == 0 or abs(cents(shares, price)) >= terms.min_order):
        place(position.order, OrderType.MARKET, shares, Reason.TARGET, row)
        position.order.follows_target = True
        if book.halted or position.kept_out:
            position.order.reason = position.constraint
        elif position.stopped_side:  # the rest of a stop that met the volume cap
            position.order.reason = position.stop_reason
        elif position.rebalancing and position.shares and not _has_changed(position):
            position.order.reason = Reason.REBALANCE
        return bool(goal == 0 and wanted != 0)
    if position.shares:
        position.traded_to, position.unfinished, position.rebalancing = wanted, False, False
        position.order.obstacle = Reason.AT_TARGET
        reserve(book, position, 0.0)
        return False
    note_cut(book, position, ledger, row, symbol, Reason.TOO_SMALL, shares)
    return True


@inlined
def _top_up(terms: Terms, position: Position, price: float, row: int) -> bool:
    """Put its dividends and deposits to work. Returns whether some of them may still be waiting at the next close."""
    shares = round_down((position.dividend_cash + position.deposit_cash) / 100 / price, terms)
    if shares and cents(shares, price) >= terms.min_order:
        reason = Reason.DEPOSIT if position.deposit_cash else Reason.REINVESTMENT
        place(position.order, OrderType.MARKET, np.copysign(shares, position.shares), reason, row)
        return position.deposit_cash != 0  # what the order leaves of that goes on waiting
    return True
