"""This module trades during a bar. Orders fill at the open, at their own prices or at the close, and stops are run."""

import numpy as np

from bot.engine.kernel.books import (
    book_fill,
    cents,
    close_order,
    difference,
    has_changed,
    note_cut,
    reach_target,
    reserve,
    tidy,
)
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason
from bot.engine.kernel.costs import can_trade, fee_for, slipped, within_volume
from bot.engine.kernel.funding import buying_power, free_places, ration
from bot.engine.kernel.records import (
    BarIndex,
    Book,
    Impacts,
    Indices,
    Ledger,
    Market,
    OrderRecord,
    Position,
    Positions,
    Terms,
)
from bot.engine.kernel.risk import lock_after_stop
from bot.engine.kernel.triggers import Moment, order_level, stop_comes_first, stop_hit
from sinnbot_runtime.compiling import inlined


@inlined
def fill_orders(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Positions,
    ledger: Ledger,
    queue: Indices,
    row: int,
    moment: int,
) -> None:
    """Fill the orders that trade at this `Moment` of the bar.

    Orders that close a position fill first. Orders that open one or add to one are then cut to the buying power and the
    free places. `queue` is working space for a list of their symbols.
    """
    count = places = 0
    power = 0.0
    if moment == Moment.DURING:  # a sale may come later in the bar than the buy that it would pay for
        power = buying_power(market, terms, book, positions, row, moment)
        places = free_places(terms, positions)
    for symbol, position in enumerate(positions):
        order = position.order
        holding = position.holding
        if order.status != OrderStatus.OPEN or order.obstacle != Reason.NONE:
            continue
        bar = BarIndex(symbol, row)
        is_due, level = _is_due(market, terms, position, bar, moment)
        if not is_due:
            continue
        asked_for = terms.per_bar or holding.shares == 0 or (order.follows_target and has_changed(position.standing))
        left = _tradable(market, terms, book, position, ledger, bar, level)
        # Short sales by target need no cover, because the targets' gross weight is limited instead.
        while left * holding.shares < 0 or (left < 0 and not terms.rations_shorts):
            shares = before_crossing_zero(holding.shares, left)
            price = _price(order, level, shares, market.impact, terms, bar)
            fill_order(terms, book, position, ledger, bar, shares, price, fee_for(shares, price, terms))
            left = tidy(left - shares)
            if left and moment == Moment.DURING:  # the order turns the position round, and surely closes it first
                power += abs(cents(shares, price)) * terms.leverage
                places += 1
        if left:
            opening = position.opening
            opening.level = level
            opening.is_upkeep = not asked_for
            opening.shares = opening.asked = abs(left)
            opening.price = _price(order, level, left, market.impact, terms, bar)
            queue[count] = symbol
            count += 1
        elif not terms.per_bar or order.filled == order.shares:
            close_order(order)
    if count:
        if moment != Moment.DURING:
            power = buying_power(market, terms, book, positions, row, moment)
            places = free_places(terms, positions)
        ration(market.name_rank, terms, positions, queue[:count], power, places)
        for symbol in queue[:count]:
            _fill_opening(market.impact, terms, book, positions[symbol], ledger, BarIndex(symbol, row), moment)


@inlined
def _is_due(market: Market, terms: Terms, position: Position, bar: BarIndex, moment: int) -> tuple[bool, float]:
    """Return whether the position's order is tried at this moment, and its price, which is 0 if nobody traded."""
    if not can_trade(market.impact, bar):
        return position.order.type != OrderType.AT_CLOSE or moment == Moment.CLOSE, 0.0
    level = order_level(position.order, market, bar, moment)
    if level and moment == Moment.DURING:
        return not stop_comes_first(terms, position, market, bar, level), level
    return level != 0, level


@inlined
def _tradable(
    market: Market, terms: Terms, book: Book, position: Position, ledger: Ledger, bar: BarIndex, level: float
) -> float:
    """Return the unfilled shares of the position's order that the market has room for, and note the rest as cut.

    `level` is the order's price before slippage, or 0 if nobody traded on this bar.
    """
    order = position.order
    left = difference(order.shares, order.filled)
    shares = within_volume(left, market, terms, position, bar) if level else 0.0
    if shares != left:
        reason = Reason.VOLUME_CAP if level else Reason.NO_TRADING
        note_cut(book, position, ledger, bar, reason, tidy(left - shares))
        position.standing.unfinished |= order.follows_target
        book.progress.next_decision = bar.row
    elif order.follows_target:
        reach_target(position.standing)
    return shares


@inlined
def before_crossing_zero(held: float, shares: float) -> float:
    """Return the part of a trade of `shares` that one fill can take, since no fill goes from long to short or back."""
    return -held if held * (held + shares) < 0 else shares


@inlined
def _fill_opening(
    impacts: Impacts, terms: Terms, book: Book, position: Position, ledger: Ledger, bar: BarIndex, moment: int
) -> None:
    """Fill the shares that rationing has left of an order which opens a position or adds to one."""
    order = position.order
    opening = position.opening
    was_cut = opening.shares != opening.asked
    if was_cut and opening.is_upkeep and 0 < cents(opening.shares, opening.price) <= terms.min_upkeep:
        _put_off(book, position, ledger, bar)
        return
    shares = np.copysign(opening.shares, order.shares)
    if shares:
        # Fewer shares have less impact.
        price = _price(order, opening.level, shares, impacts, terms, bar) if was_cut else opening.price
        fill_order(terms, book, position, ledger, bar, shares, price, fee_for(shares, price, terms))
        position.scratch.entry_level = opening.level if moment == Moment.DURING else 0.0
    elif order.follows_target:
        position.standing.unfinished = True
        book.progress.next_decision = bar.row
    if was_cut:
        cut = np.copysign(tidy(opening.asked - opening.shares), order.shares)
        note_cut(book, position, ledger, bar, opening.obstacle, cut)
        position.earmarks.dividends = position.earmarks.deposits = 0.0
    if not terms.per_bar or order.filled == order.shares or 0 < opening.shares < opening.asked:
        close_order(order)


@inlined
def _put_off(book: Book, position: Position, ledger: Ledger, bar: BarIndex) -> None:
    """End an order of upkeep unfilled, because the part of it that the cash would pay for is too small for the fee.

    No more than the value of that part stays earmarked, and waits for further dividends or deposits.
    """
    opening = position.opening
    earmarks = position.earmarks
    value = cents(opening.shares, opening.price)
    earmarks.deposits = min(earmarks.deposits, value)
    earmarks.dividends = min(earmarks.dividends, value - earmarks.deposits)
    note_cut(book, position, ledger, bar, opening.obstacle, np.copysign(opening.asked, position.order.shares))
    close_order(position.order)


@inlined
def _price(order: OrderRecord, level: float, shares: float, impacts: Impacts, terms: Terms, bar: BarIndex) -> float:
    """Return the price of a fill at `level` after slippage, which is never worse than the order's limit."""
    price = slipped(level, shares, impacts, terms, bar)
    return order.limit_price if order.limit_price and (price - order.limit_price) * shares > 0 else price


@inlined
def fill_order(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Ledger,
    bar: BarIndex,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """Book a fill of the position's order, give the holding that order's stops, and use up its earmarked cash."""
    order = position.order
    holding = position.holding
    earmarks = position.earmarks
    opens = holding.shares * shares >= 0
    book_fill(book, position, ledger, bar, order.reason, shares, price, fee, order.row)
    if opens:
        holding.entries += order.filled == 0 or holding.entries == 0
        holding.stop_loss_price = order.stop_loss_price or holding.stop_loss_price
        holding.take_profit_price = order.take_profit_price or holding.take_profit_price
    order.filled = tidy(order.filled + shares)
    order.fill_price = price
    cost = abs(cents(shares, price)) + fee
    # A deposit's remainder waits until it is enough for a share, or the market has room.
    waits = order.reason == Reason.DEPOSIT and (terms.lots_per_share == 1 or order.obstacle == Reason.VOLUME_CAP)
    earmarks.deposits = max(earmarks.deposits + earmarks.dividends - cost, 0.0) if waits else 0.0
    earmarks.dividends = 0.0
    if earmarks.reserved:  # what a finished purchase leaves over is free
        reserve(book, position, max(earmarks.reserved - cost, 0.0) if position.standing.unfinished else 0.0)


@inlined
def run_stops(market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int) -> None:
    """Close each holding whose stop this bar hit, and move the trailing stops."""
    for symbol, position in enumerate(positions):
        holding = position.holding
        bar = BarIndex(symbol, row)
        if holding.shares == 0 or position.lock.side or not can_trade(market.impact, bar):
            continue
        reason, level, holding.best_price = stop_hit(terms, position, market, bar)
        if reason == Reason.NONE:
            continue
        lock_after_stop(terms, position, reason, level)
        close_out(market, terms, book, position, ledger, bar, reason, level)


@inlined
def close_out(
    market: Market,
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Ledger,
    bar: BarIndex,
    reason: Reason,
    level: float,
) -> None:
    """Close a holding without an order, at the price `level` before slippage, as far as the cap on volume allows."""
    shares = within_volume(-position.holding.shares, market, terms, position, bar)
    if shares:
        price = slipped(level, shares, market.impact, terms, bar)
        book_fill(book, position, ledger, bar, reason, shares, price, fee_for(shares, price, terms), bar.row)
