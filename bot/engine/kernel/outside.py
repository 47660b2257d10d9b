"""Booking what happened outside the loop: a broker's fills, and what an account's owner states."""

from bot.engine.kernel.books import cancel, correct, reserve, tidy
from bot.engine.kernel.codes import Reason
from bot.engine.kernel.fills import close_order, fill_order
from bot.engine.kernel.funding import cut_to_cash
from bot.engine.kernel.records import Book, Entry, Market, Opening, Position, Records, Terms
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
    """End an order with what an outside broker filled of it. `cut` shares were held back for want of cash."""
    position = positions[symbol]
    # After a reverse split that the broker did not apply, it sells more shares than the books have.
    shares = max(shares, -position.shares)
    if position.order.follows_target:
        position.traded_to = position.wanted
        position.unfinished = shares == 0 or tidy(shares + cut) != position.order.shares
        position.rebalancing &= position.unfinished
    if shares:
        fill_order(all_terms[0], books[0], position, ledger, row, symbol, shares, price, 0.0)
    close_order(position.order)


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
