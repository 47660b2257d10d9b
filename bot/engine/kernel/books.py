"""Bookkeeping: every change to cash or shares is made here, and leaves a ledger entry."""

import numpy as np

from bot.engine.kernel.records import Kind, Reason, Record, Records
from bot.engine.market import Market
from sinnbot_runtime.compiling import inlined
from strategies.tolerance import TOLERANCE


@inlined
def cents(shares: float, price: float) -> float:
    return float(np.rint(shares * price * 100))


@inlined
def round_down(shares: float, terms: Record) -> float:
    """Toward zero, to whole lots. 2.9999999999 is 3."""
    lots = abs(shares) * terms.lots_per_share
    return float(np.copysign(np.floor(lots + min(lots * TOLERANCE, 1e-3)), shares) / terms.lots_per_share)


@inlined
def tidy(shares: float) -> float:
    """Drop the float noise from a sum of share counts."""
    return float(np.rint(shares * 1e6) / 1e6)


@inlined
def enter(
    book: Record,
    ledger: Records,
    row: int,
    symbol: int,
    kind: int,
    reason: int,
    shares: float,
    price: float,
    cash: float,
) -> Record:
    entry = ledger[book.entries]
    book.entries += 1
    book.cash += cash
    entry.row, entry.symbol, entry.kind, entry.reason = row, symbol, kind, reason
    entry.shares, entry.price, entry.cash, entry.fee = shares, price, cash, 0.0
    return entry


@inlined
def hold(book: Record, position: Record, shares: float) -> None:
    position.shares = shares
    if shares == 0:
        book.closed_trades += 1
        position.idle = 0.0


@inlined
def book_fill(
    book: Record,
    position: Record,
    ledger: Records,
    row: int,
    symbol: int,
    reason: int,
    shares: float,
    price: float,
    fee: float,
) -> None:
    """A fill never crosses zero: a flip is two of them."""
    enter(book, ledger, row, symbol, Kind.FILL, reason, shares, price, -cents(shares, price) - fee).fee = fee
    if position.shares == 0:
        position.entry = position.best = price
    elif position.shares * shares > 0:
        position.entry += (price - position.entry) * shares / (position.shares + shares)
    position.filled += abs(shares)
    position.blocked = Reason.NONE
    hold(book, position, tidy(position.shares + shares))


@inlined
def apply_event(event: Record, market: Market, terms: Record, book: Record, position: Record, ledger: Records) -> None:
    row, symbol, shares = event.row, event.symbol, position.shares
    position.settled = False
    if event.kind == Kind.SPLIT:
        # Through the holding that it leads to, so that an exit still ends at zero.
        goal = round_down((shares + position.order) * event.value, terms)
        kept = round_down(shares * event.value, terms)
        position.order = tidy(goal - kept)
        position.entry /= event.value
        position.best /= event.value
        if shares:
            in_lieu = cents(shares * event.value - kept, market.mark[symbol, row - 1] / event.value)
            enter(book, ledger, row, symbol, Kind.SPLIT, Reason.NONE, tidy(kept - shares), event.value, in_lieu)
            hold(book, position, kept)
    elif event.kind == Kind.DIVIDEND:
        if shares:
            paid = cents(shares, event.value)
            enter(book, ledger, row, symbol, Kind.DIVIDEND, Reason.NONE, 0.0, event.value, paid)
            position.idle += max(paid, 0.0)
            # The price drops by the dividend, and that is no reason to stop out.
            drop = market.mark[symbol, row] / (market.mark[symbol, row] + event.value)
            position.entry *= drop
            position.best *= drop
    else:
        position.delisted = event.kind == Kind.DELISTING
        position.order = 0.0
        if position.delisted and shares:
            book_fill(book, position, ledger, row, symbol, Reason.DELISTED, -shares, market.mark[symbol, row], 0.0)


@inlined
def accrue(market: Market, terms: Record, book: Record, positions: Records, ledger: Records, row: int) -> None:
    """Interest and borrow fees for the calendar days since the last bar."""
    years = (market.day[row] - market.day[row - 1]) / 365
    borrowed = 0.0
    for symbol in range(len(positions)):
        borrowed -= cents(min(positions[symbol].shares, 0.0), market.mark[symbol, row - 1])
    book.accrued_interest += max(book.cash - borrowed, 0.0) * terms.interest * years
    book.accrued_borrow_fee += borrowed * terms.borrow_fee * years
    earned, owed = np.floor(book.accrued_interest), np.floor(book.accrued_borrow_fee)
    if earned:
        book.accrued_interest -= earned
        enter(book, ledger, row, -1, Kind.INTEREST, Reason.NONE, 0.0, 0.0, earned)
    if owed:
        book.accrued_borrow_fee -= owed
        enter(book, ledger, row, -1, Kind.BORROW_FEE, Reason.NONE, 0.0, 0.0, -owed)


@inlined
def value(market: Market, book: Record, positions: Records, equity: Records, first: int, last: int) -> None:
    """Equity at each close from `first` to `last`, over which nothing is traded."""
    if first == last:  # the usual case with many symbols, and too short for the vector loops below
        total = book.cash
        for symbol in range(len(positions)):
            total += cents(positions[symbol].shares, market.mark[symbol, np.uint64(first)])
        equity[first] = total
        return
    rows = range(np.uint64(first), np.uint64(last + 1))  # unsigned, or numba checks each index for wrap-around
    cash = book.cash
    for row in rows:
        equity[row] = cash
    for symbol in range(len(positions)):
        shares = positions[symbol].shares
        if shares:
            for row in rows:
                equity[row] += cents(shares, market.mark[symbol, row])


@inlined
def note_cut(
    book: Record, position: Record, ledger: Records, row: int, symbol: int, reason: int, shares: float
) -> None:
    """Say why shares did not trade, once for as long as the reason stays the same."""
    if position.blocked != reason:
        enter(book, ledger, row, symbol, Kind.CUT, reason, shares, 0.0, 0.0)
    position.blocked = reason
