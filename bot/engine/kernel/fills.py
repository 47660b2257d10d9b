"""During a bar: orders fill at the open, at their own prices or at the close, and stops rest in between."""

import numpy as np

from bot.engine.kernel.books import book_fill, cancel, cents, difference, note_cut, reserve, tidy
from bot.engine.kernel.codes import OrderStatus, OrderType, Reason
from bot.engine.kernel.costs import can_trade, fee_for, slipped, within_volume
from bot.engine.kernel.funding import buying_power, free_places, ration
from bot.engine.kernel.records import Book, Entry, Market, Opening, Order, Position, Records, Terms
from bot.engine.kernel.triggers import Moment, order_level, stop_comes_first, stop_hit
from sinnbot_runtime.compiling import inlined


@inlined
def fill_orders(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    openings: Records[Opening],
    row: int,
    moment: int,
) -> bool:
    """What closes a position goes first; then what opens one, cut to the cash and the places that there are.

    Returns whether an order is to be tried again.
    """
    count, again, power, places = 0, False, 0.0, 0
    if moment == Moment.DURING:  # a sale may come later in the bar than the buy that it would pay for
        power, places = buying_power(market, terms, book, positions, row, moment), free_places(terms, positions)
    for symbol in range(len(positions)):
        position = positions[symbol]
        order = position.order
        if order.status != OrderStatus.OPEN or order.obstacle != Reason.NONE:
            continue
        left, level = difference(order.shares, order.filled), 0.0
        if can_trade(market, symbol, row):
            level = order_level(order, market, symbol, row, moment)
            if not level or (moment == Moment.DURING and stop_comes_first(terms, position, market, symbol, row, level)):
                continue
        elif order.type == OrderType.AT_CLOSE and moment != Moment.CLOSE:
            continue
        allowed = within_volume(left, market, terms, position, symbol, row) if level else 0.0
        if allowed != left:
            reason = Reason.VOLUME_CAP if level else Reason.NO_TRADING
            note_cut(book, position, ledger, row, symbol, reason, tidy(left - allowed))
            again = True
        if order.follows_target:
            position.unfinished = allowed != left
            if allowed == left:
                position.traded_to, position.rebalancing = position.wanted, False
        # Short sales by target need no cover, because the targets' gross weight is limited instead.
        while allowed * position.shares < 0 or (allowed < 0 and not terms.rations_shorts):
            flips = position.shares * (position.shares + allowed) < 0
            shares = -position.shares if flips else allowed
            price = _price(order, level, shares, market, terms, symbol, row)
            fill_order(terms, book, position, ledger, row, symbol, shares, price, fee_for(shares, price, terms))
            allowed = tidy(allowed - shares) if flips else 0.0
            if flips and moment == Moment.DURING:  # its own two halves are in a known order
                power, places = power + abs(cents(shares, price)) * terms.leverage, places + 1
        if allowed:
            opening = openings[count]
            opening.symbol, opening.level, opening.priority = symbol, level, order.priority
            opening.shares = opening.asked = abs(allowed)
            opening.price = _price(order, level, allowed, market, terms, symbol, row)
            count += 1
        elif not terms.per_bar or order.filled == order.shares:
            close_order(order)
    if count:
        if moment != Moment.DURING:
            power, places = buying_power(market, terms, book, positions, row, moment), free_places(terms, positions)
        ration(market, terms, positions, openings, count, power, places)
        again |= _open_positions(market, terms, book, positions, ledger, openings, count, row, moment)
    return again


@inlined
def _open_positions(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    openings: Records[Opening],
    count: int,
    row: int,
    moment: int,
) -> bool:
    again = False
    for i in range(count):
        opening = openings[i]
        symbol, position = opening.symbol, positions[opening.symbol]
        order = position.order
        shares, price = np.copysign(opening.shares, order.shares), opening.price
        if shares:
            if opening.shares != opening.asked:  # fewer shares have less impact
                price = _price(order, opening.level, shares, market, terms, symbol, row)
            fill_order(terms, book, position, ledger, row, symbol, shares, price, fee_for(shares, price, terms))
            position.entry_level = opening.level if moment == Moment.DURING else 0.0
        elif order.follows_target:
            position.unfinished = again = True
        if opening.shares != opening.asked:
            cut = np.copysign(tidy(opening.asked - opening.shares), order.shares)
            note_cut(book, position, ledger, row, symbol, opening.obstacle, cut)
            position.dividend_cash = position.deposit_cash = 0.0
        if not terms.per_bar or order.filled == order.shares or 0 < opening.shares < opening.asked:
            close_order(order)
    return again


@inlined
def _price(order: Order, level: float, shares: float, market: Market, terms: Terms, symbol: int, row: int) -> float:
    price = slipped(level, shares, market, terms, symbol, row)
    return order.limit_price if order.limit_price and (price - order.limit_price) * shares > 0 else price


@inlined
def fill_order(
    terms: Terms,
    book: Book,
    position: Position,
    ledger: Records[Entry],
    row: int,
    symbol: int,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """Book a fill of the position's own order."""
    order, opens, is_first = position.order, position.shares * shares >= 0, position.order.filled == 0
    book_fill(book, position, ledger, row, symbol, order.reason, shares, price, fee, order.row)
    order.filled, order.fill_price = tidy(order.filled + shares), price
    if opens:
        position.entries += is_first or position.entries == 0
        position.stop_loss_price = order.stop_loss_price or position.stop_loss_price
        position.take_profit_price = order.take_profit_price or position.take_profit_price
    cost = abs(cents(shares, price)) + fee
    # A deposit's remainder waits until it is enough for a share, or the market has room.
    waits = order.reason == Reason.DEPOSIT and (terms.lots_per_share == 1 or order.obstacle == Reason.VOLUME_CAP)
    position.deposit_cash = max(position.deposit_cash + position.dividend_cash - cost, 0.0) if waits else 0.0
    position.dividend_cash = 0.0
    if position.reserved_cash:  # what a finished purchase leaves over is free
        reserve(book, position, max(position.reserved_cash - cost, 0.0) if position.unfinished else 0.0)


@inlined
def close_order(order: Order) -> None:
    if order.filled == order.shares:
        order.status = OrderStatus.FILLED
    elif order.filled:
        order.status = OrderStatus.CUT
    else:
        order.status = OrderStatus.UNFILLED


@inlined
def run_stops(
    market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry], row: int
) -> None:
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.shares == 0 or position.stopped_side or not can_trade(market, symbol, row):
            continue
        side = 1 if position.shares > 0 else -1
        reason, level, best = stop_hit(terms, position, market, symbol, row)
        # Only now: a bar does not say whether its high came before its low.
        position.best_price = side * max(side * position.best_price, side * best)
        if reason == Reason.NONE:
            continue
        lock(terms, position, reason, level)
        shares = within_volume(-position.shares, market, terms, position, symbol, row)
        if shares:
            price = slipped(level, shares, market, terms, symbol, row)
            book_fill(book, position, ledger, row, symbol, reason, shares, price, fee_for(shares, price, terms), row)


@inlined
def lock(terms: Terms, position: Position, reason: Reason, level: float) -> None:
    """Mark a holding as stopped out at this price, ahead of its sale."""
    side = 1 if position.shares > 0 else -1
    own = position.take_profit_price if reason == Reason.TAKE_PROFIT else position.stop_loss_price
    passed = side * (level - own) * (1 if reason == Reason.TAKE_PROFIT else -1) >= 0
    # A strategy knows of its own stops, and needs no lock to keep it from going straight back in.
    position.cooldown = 0 if own and passed else terms.cooldown
    position.stopped_side, position.stop_reason = side, reason
    cancel(position.order)  # it was meant for the holding that is going
