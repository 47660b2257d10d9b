"""During a bar: orders fill at the open, at their own prices or at the close, and stops rest in between."""

import numpy as np

from bot.engine.kernel.books import book_fill, cents, close_order, difference, note_cut, reach_target, reserve, tidy
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason
from bot.engine.kernel.costs import can_trade, fee_for, slipped, within_volume
from bot.engine.kernel.funding import buying_power, free_places, ration
from bot.engine.kernel.records import (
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
    """Fill what closes a position first, and then what opens one, cut to the cash and the places that there are.

    `queue` is room for a list of the symbols whose orders open a position or add to one.
    """
    count = places = 0
    power = 0.0
    if moment == Moment.DURING:  # a sale may come later in the bar than the buy that it would pay for
        power = buying_power(market, terms, book, positions, row, moment)
        places = free_places(terms, positions)
    for symbol, position in enumerate(positions):
        order, holding = position.order, position.holding
        if order.status != OrderStatus.OPEN or order.obstacle != Reason.NONE:
            continue
        is_due, level = _is_due(market, terms, position, symbol, row, moment)
        if not is_due:
            continue
        left = _tradable(market, terms, book, position, ledger, symbol, row, level)
        # Short sales by target need no cover, because the targets' gross weight is limited instead.
        while left * holding.shares < 0 or (left < 0 and not terms.rations_shorts):
            shares = before_crossing_zero(holding.shares, left)
            price = _price(order, level, shares, market.impact, terms, symbol, row)
            fill_order(terms, book, position, ledger, row, symbol, shares, price, fee_for(shares, price, terms))
            left = tidy(left - shares)
            if left and moment == Moment.DURING:  # the order turns the position round, and surely closes it first
                power += abs(cents(shares, price)) * terms.leverage
                places += 1
        if left:
            opening = position.opening
            opening.level = level
            opening.shares = opening.asked = abs(left)
            opening.price = _price(order, level, left, market.impact, terms, symbol, row)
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
            _fill_opening(market.impact, terms, book, positions[symbol], ledger, symbol, row, moment)


@inlined
def _is_due(market: Market, terms: Terms, position: Position, symbol: int, row: int, moment: int) -> tuple[bool, float]:
    """Whether the position's order is tried at this moment, and at what price. The price is 0 if nobody traded."""
    if not can_trade(market.impact, symbol, row):
        return position.order.type != OrderType.AT_CLOSE or moment == Moment.CLOSE, 0.0
    level = order_level(position.order, market, symbol, row, moment)
    if level and moment == Moment.DURING:
        return not stop_comes_first(terms, position, market, symbol, row, level), level
    return level != 0, level


@inlined
def _tradable(
    market: Market, terms: Terms, book: Book, position: Position, ledger: Ledger, symbol: int, row: int, level: float
) -> float:
    """The shares of the position's order that the market has room for. The rest is noted as cut."""
    order = position.order
    left = difference(order.shares, order.filled)
    shares = within_volume(left, market, terms, position, symbol, row) if level else 0.0
    if shares != left:
        reason = Reason.VOLUME_CAP if level else Reason.NO_TRADING
        note_cut(book, position, ledger, row, symbol, reason, tidy(left - shares))
        position.standing.unfinished |= order.follows_target
        book.progress.next_decision = row
    elif order.follows_target:
        reach_target(position.standing)
    return shares


@inlined
def before_crossing_zero(held: float, shares: float) -> float:
    """The part of a trade of `shares` that one fill can take, since no fill goes from long to short or back."""
    return -held if held * (held + shares) < 0 else shares


@inlined
def _fill_opening(
    impacts: Impacts, terms: Terms, book: Book, position: Position, ledger: Ledger, symbol: int, row: int, moment: int
) -> None:
    """Fill the shares that rationing has left of an order which opens a position or adds to one."""
    order, opening = position.order, position.opening
    shares = np.copysign(opening.shares, order.shares)
    was_cut = opening.shares != opening.asked
    if shares:
        # Fewer shares have less impact.
        price = _price(order, opening.level, shares, impacts, terms, symbol, row) if was_cut else opening.price
        fill_order(terms, book, position, ledger, row, symbol, shares, price, fee_for(shares, price, terms))
        position.scratch.entry_level = opening.level if moment == Moment.DURING else 0.0
    elif order.follows_target:
        position.standing.unfinished = True
        book.progress.next_decision = row
    if was_cut:
        cut = np.copysign(tidy(opening.asked - opening.shares), order.shares)
        note_cut(book, position, ledger, row, symbol, opening.obstacle, cut)
        position.earmarks.dividends = position.earmarks.deposits = 0.0
    if not terms.per_bar or order.filled == order.shares or 0 < opening.shares < opening.asked:
        close_order(order)


@inlined
def _price(
    order: OrderRecord, level: float, shares: float, impacts: Impacts, terms: Terms, symbol: int, row: int
) -> float:
    """The price of a fill after slippage, which is never worse than the order's limit."""
    price = slipped(level, shares, impacts, terms, symbol, row)
    return order.limit_price if order.limit_price and (price - order.limit_price) * shares > 0 else price


@inlined
def fill_order(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Ledger,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """Book a fill of the position's own order."""
    order, holding, earmarks = position.order, position.holding, position.earmarks
    opens = holding.shares * shares >= 0
    book_fill(book, position, ledger, row, symbol, order.reason, shares, price, fee, order.row)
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
        if holding.shares == 0 or position.lock.side or not can_trade(market.impact, symbol, row):
            continue
        reason, level, holding.best_price = stop_hit(terms, position, market, symbol, row)
        if reason == Reason.NONE:
            continue
        lock_after_stop(terms, position, reason, level)
        shares = within_volume(-holding.shares, market, terms, position, symbol, row)
        if shares:
            price = slipped(level, shares, market.impact, terms, symbol, row)
            book_fill(book, position, ledger, row, symbol, reason, shares, price, fee_for(shares, price, terms), row)
