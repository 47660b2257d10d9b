"""Booking what happened outside the loop: a broker's fills, and what an account's owner states."""

from bot.engine.kernel.books import apply_event, book_fill, cancel, correct, reserve, tidy
from bot.engine.kernel.codes import OrderType, Reason
from bot.engine.kernel.costs import can_trade
from bot.engine.kernel.fills import close_order, fill_order, lock
from bot.engine.kernel.funding import cut_to_cash
from bot.engine.kernel.records import Book, Entry, Event, Market, Opening, Position, Records, Terms
from bot.engine.kernel.steps import expire_orders, take_up_levels
from bot.engine.kernel.triggers import stop_hit
from sinnbot_runtime.compiling import compiled, inlined


@compiled(allocates=False)
def book_outside_fill(
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    symbol: int,
    shares: float,
    price: float,
    cut: float,
) -> None:
    """What an outside broker filled of a symbol's own order. `cut` shares were held back for want of cash."""
    terms, position = all_terms[0], positions[symbol]
    order = position.order
    take_up_levels(position)  # a broker has them from the decision on
    if not terms.short:  # after a reverse split that the broker did not apply, it sells more than the books have
        shares = max(shares, -max(position.shares, 0.0))
    is_done = shares != 0 and tidy(order.filled + shares + cut) == order.shares
    if order.follows_target:
        position.traded_to, position.unfinished = position.wanted, not is_done
        position.rebalancing &= position.unfinished
    while shares:
        part = -position.shares if position.shares * (position.shares + shares) < 0 else shares
        fill_order(terms, books[0], position, ledger, row, symbol, part, price, 0.0)
        if part * position.shares > 0 and order.type != OrderType.MARKET:
            position.entry_level = price
        shares = tidy(shares - part)
    if not terms.per_bar or is_done or abs(order.filled) >= abs(order.shares) > 0:
        close_order(order)


@compiled(allocates=False)
def book_outside_stop(
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    symbol: int,
    shares: float,
    price: float,
    reason: Reason,
    level: float,
) -> None:
    """What an outside broker filled of the stop that a holding had at `level`."""
    position = positions[symbol]
    if shares * position.shares >= 0:
        return
    take_up_levels(position)
    side = 1 if position.shares > 0 else -1
    direction = side if reason == Reason.TAKE_PROFIT else -side
    if not position.stopped_side:  # a fill a little short of the level still means that it was reached
        lock(all_terms[0], position, reason, direction * max(direction * level, direction * price))
    shares = -side * min(abs(shares), abs(position.shares))
    book_fill(books[0], position, ledger, row, symbol, reason, shares, price, 0.0, row)


@compiled(allocates=False)
def end_outside_bar(
    market: Market, all_terms: Records[Terms], positions: Records[Position], row: int, orders_due: bool
) -> None:
    """What a bar does whoever fills the orders: it moves the trailing stops, and uses up a day of those that rest."""
    terms = all_terms[0]
    for symbol in range(len(positions)):
        position = positions[symbol]
        take_up_levels(position)
        came_at_the_close = position.bars_held == 0 and position.order.type == OrderType.AT_CLOSE
        if position.shares and can_trade(market, symbol, row) and not (position.stopped_side or came_at_the_close):
            side = 1 if position.shares > 0 else -1
            best = stop_hit(terms, position, market, symbol, row)[2]
            position.best_price = side * max(side * position.best_price, side * best)
    if terms.per_bar and orders_due:
        expire_orders(market, positions, row)


@compiled(allocates=False)
def apply_events(
    events: Records[Event],
    market: Market,
    all_terms: Records[Terms],
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
) -> None:
    for i in range(len(events)):
        apply_event(events[i], market, all_terms[0], books[0], positions[events[i].symbol], ledger)


@compiled(allocates=False)
def fund(openings: Records[Opening], cash: float, all_terms: Records[Terms]) -> None:
    """Cut buys that go to an outside broker, as the loop cuts its own."""
    cut_to_cash(openings, 0, len(openings), cash, all_terms[0])


@compiled(allocates=False)
def restate(
    market: Market,
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    symbol: int,
    shares: float,
    price: float,
) -> None:
    position = positions[symbol]
    _take_back_delisting(market, books[0], position, ledger, row, symbol)
    if position.shares == 0:
        position.entry_price = position.best_price = price
    if shares != position.shares:
        correct(books[0], position, ledger, row, symbol, Reason.STATED, tidy(shares - position.shares), price)
    position.unfinished = True


@compiled(allocates=False)
def transfer(
    market: Market,
    books: Records[Book],
    positions: Records[Position],
    ledger: Records[Entry],
    row: int,
    old: int,
    new: int,
) -> None:
    book, source, target = books[0], positions[old], positions[new]
    _take_back_delisting(market, book, source, ledger, row, old)
    _take_back_delisting(market, book, target, ledger, row, new)
    if target.shares == 0:
        target.entry_price, target.best_price = source.entry_price, source.best_price
        target.stop_loss_price, target.take_profit_price = source.stop_loss_price, source.take_profit_price
        target.next_stop_loss_price = source.next_stop_loss_price
        target.next_take_profit_price = source.next_take_profit_price
        target.traded_to, target.last_fill_price = source.traded_to, source.last_fill_price
        target.entries, target.bars_held = source.entries, source.bars_held
    reserve(book, target, target.reserved_cash + source.reserved_cash)
    reserve(book, source, 0.0)
    shares, source.target = source.shares, 0.0
    if shares:
        correct(book, source, ledger, row, old, Reason.STATED, -shares, 0.0)
        correct(book, target, ledger, row, new, Reason.STATED, shares, 0.0)


@inlined
def _take_back_delisting(
    market: Market, book: Book, position: Position, ledger: Records[Entry], row: int, symbol: int
) -> None:
    shares, position.delisted_shares = position.delisted_shares, 0.0
    cancel(position.order)
    if shares:
        correct(book, position, ledger, row, symbol, Reason.STATED, shares, market.mark[symbol, row])
