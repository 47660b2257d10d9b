"""During a bar: orders fill at the open, then stops rest until the close."""

import numpy as np

from bot.engine.kernel.books import book_fill, cancel, cents, note_cut, reserve, tidy
from bot.engine.kernel.codes import OrderStatus, Reason
from bot.engine.kernel.costs import cut_to_cash, fee_for, slipped, within_volume
from bot.engine.kernel.records import Book, Buy, Entry, Market, Order, Position, Records, Terms
from sinnbot_runtime.compiling import inlined
from strategies.tolerance import TOLERANCE


@inlined
def fill_order(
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
    order = position.order
    book_fill(book, position, ledger, row, symbol, order.reason, shares, price, fee)
    order.filled, order.fill_price = tidy(order.filled + shares), price
    position.dividend_cash = 0.0
    if position.reserved_cash:  # what a finished purchase leaves over is free
        left = position.reserved_cash - cents(shares, price) - fee
        reserve(book, position, max(left, 0.0) if position.unfinished else 0.0)


@inlined
def close_order(order: Order) -> None:
    if order.filled == order.shares:
        order.status = OrderStatus.FILLED
    elif order.filled:
        order.status = OrderStatus.CUT
    else:
        order.status = OrderStatus.UNFILLED


@inlined
def fill_orders(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    buys: Records[Buy],
    row: int,
) -> bool:
    """Sales and covers go first; then buys, cut to the cash there is. Returns whether any is to be tried again."""
    count, again = 0, False
    for symbol in range(len(positions)):
        position = positions[symbol]
        order = position.order
        if order.status != OrderStatus.OPEN:
            continue
        open_ = market.open[symbol, row]
        allowed = 0.0 if np.isnan(open_) else within_volume(order.shares, market, terms, position, symbol, row)
        if allowed == order.shares:
            position.traded_to, position.unfinished, position.rebalancing = position.wanted, False, False
        else:
            reason = Reason.NO_TRADING if np.isnan(open_) else Reason.VOLUME_CAP
            note_cut(book, position, ledger, row, symbol, reason, tidy(order.shares - allowed))
            position.unfinished |= order.reason != Reason.REINVESTMENT
            again = True
        while allowed < 0 or (allowed > 0 and position.shares < 0):
            flips = position.shares * (position.shares + allowed) < 0
            shares = -position.shares if flips else allowed
            price = slipped(open_, shares, market, terms, symbol, row)
            fill_order(book, position, ledger, row, symbol, shares, price, fee_for(shares, price, terms))
            allowed = tidy(allowed - shares) if flips else 0.0
        if allowed:
            buy = buys[count]
            buy.symbol, buy.shares, buy.asked = symbol, allowed, allowed
            buy.price = slipped(open_, allowed, market, terms, symbol, row)
            count += 1
        else:
            close_order(order)
    if count:
        again |= _buy(market, terms, book, positions, ledger, buys, count, row)
    return again


@inlined
def _buy(
    market: Market,
    terms: Terms,
    book: Book,
    positions: Records[Position],
    ledger: Records[Entry],
    buys: Records[Buy],
    count: int,
    row: int,
) -> bool:
    cash = book.cash - book.reserved_cash
    for i in range(count):
        cash += positions[buys[i].symbol].reserved_cash
    cut_to_cash(buys, count, cash, terms)
    again = False
    for i in range(count):
        buy = buys[i]
        position = positions[buy.symbol]
        if buy.shares:
            if buy.shares != buy.asked:  # fewer shares have less impact
                buy.price = slipped(market.open[buy.symbol, row], buy.shares, market, terms, buy.symbol, row)
            fee = fee_for(buy.shares, buy.price, terms)
            fill_order(book, position, ledger, row, buy.symbol, buy.shares, buy.price, fee)
        elif position.order.reason != Reason.REINVESTMENT:
            position.unfinished = again = True
        if buy.shares != buy.asked:
            note_cut(book, position, ledger, row, buy.symbol, Reason.NOT_ENOUGH_CASH, tidy(buy.asked - buy.shares))
        position.dividend_cash = 0.0
        close_order(position.order)
    return again


@inlined
def run_stops(
    market: Market, terms: Terms, book: Book, positions: Records[Position], ledger: Records[Entry], row: int
) -> None:
    for symbol in range(len(positions)):
        position, open_ = positions[symbol], market.open[symbol, row]
        if position.shares == 0 or position.stopped_side or np.isnan(open_):
            continue
        side = 1 if position.shares > 0 else -1
        reason, level = _touched(terms, position, side, open_, market.high[symbol, row], market.low[symbol, row])
        if reason == Reason.NONE:
            continue
        position.stopped_side, position.stop_reason, position.cooldown = side, reason, terms.cooldown
        shares = within_volume(-position.shares, market, terms, position, symbol, row)
        if shares:
            price = slipped(level, shares, market, terms, symbol, row)
            book_fill(book, position, ledger, row, symbol, reason, shares, price, fee_for(shares, price, terms))
            cancel(position.order)  # one for a later open was sized on the shares that are gone


@inlined
def _touched(
    terms: Terms, position: Position, side: int, open_: float, high: float, low: float
) -> tuple[Reason, float]:
    """The level this bar hit, and the price it fills at. Prices are multiplied by `side`, so up is always good."""
    worst, best = (low, high) if side > 0 else (-high, -low)
    open_ *= side
    fixed = position.entry_price * (side - terms.stop_loss) if terms.stop_loss else -np.inf
    trailing = position.best_price * (side - terms.trailing_stop) if terms.trailing_stop else -np.inf
    goal = position.entry_price * (side + terms.take_profit) if terms.take_profit else np.inf
    stop, slack = max(fixed, trailing), position.entry_price * TOLERANCE
    # Only now: a bar does not say whether its high came before its low.
    position.best_price = side * max(side * position.best_price, best)
    if open_ >= goal - slack:
        return Reason.TAKE_PROFIT, side * open_
    if worst <= stop + slack:
        return Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP, side * min(open_, stop)
    if best >= goal - slack:
        return Reason.TAKE_PROFIT, side * goal
    return Reason.NONE, 0.0
