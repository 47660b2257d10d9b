"""This module closes out an account during the bar in which its equity reaches zero, whatever the bar does next."""

import numpy as np

from bot.engine.kernel.books import cancel, cents, count_holdings, side_of
from bot.engine.kernel.codes import OrderStatus, Reason
from bot.engine.kernel.costs import can_trade
from bot.engine.kernel.fills import close_out
from bot.engine.kernel.records import BarIndex, Book, Ledger, Market, Position, Positions, Terms
from bot.engine.kernel.risk import halt
from bot.engine.kernel.triggers import Moment, range_while_held, stop_hit
from sinnbot_runtime.compiling import compiled, inlined


@inlined
def check_wipe_out(
    market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int, moment: Moment
) -> None:
    """Close out the account if the bar proves that its equity reached zero. Call this before the fills of a `Moment`.

    This runs on every bar, so it only rules out the usual cases: an account that owes nothing, and one that would keep
    some equity even with every holding at its worst price.
    """
    if book.cash >= 0 and not terms.short:
        return
    least = book.cash
    for symbol, position in enumerate(positions):
        shares = position.holding.shares
        if shares:
            worst = market.low[symbol, row] if shares > 0 else market.high[symbol, row]
            least += cents(shares, market.mark[symbol, row] if np.isnan(worst) else worst)
    if least <= 0 and count_holdings(positions):
        _close_out_if_proven(market, terms, book, positions, ledger, row, moment)


@compiled(allocates=False, no_cpython_wrapper=True)  # not inlined, so that this rare case does not swell the loop
def _close_out_if_proven(
    market: Market, terms: Terms, book: Book, positions: Positions, ledger: Ledger, row: int, moment: Moment
) -> None:
    """If the bar proves that the equity reached zero, halt the account, cancel its orders and close its holdings.

    Different symbols need not meet their worst prices at the same time. So the proof is that no equity is left at the
    first prices, or at the last, or with any one holding at its worst price and all the others at their best. Every
    holding is closed at the same fraction of the way from its first price to its worst: where the equity is zero.
    """
    at_first = at_worst = at_best = at_last = book.cash
    widest_swing = 0.0
    for symbol, position in enumerate(positions):
        shares = position.holding.shares
        if shares:
            first, worst, best, last = _prices_met(market, terms, position, BarIndex(symbol, row), moment)
            at_first += cents(shares, first)
            at_worst += cents(shares, worst)
            at_best += cents(shares, best)
            at_last += cents(shares, last)
            widest_swing = max(widest_swing, cents(shares, best) - cents(shares, worst))
    if min(at_first, at_last, at_best - widest_swing) > 0:
        return
    way = at_first / (at_first - at_worst) if at_first > 0 else 0.0
    halt(book, ledger, row, Reason.BANKRUPT)
    book.progress.next_decision = row
    for symbol, position in enumerate(positions):
        bar = BarIndex(symbol, row)
        if not can_trade(market.impact, bar):
            continue
        if position.holding.shares:
            first, worst, _, _ = _prices_met(market, terms, position, bar, moment)
            close_out(market, terms, book, position, ledger, bar, Reason.BANKRUPT, first + way * (worst - first))
        if position.order.status == OrderStatus.OPEN:
            cancel(position.order)
            position.order.obstacle = Reason.BANKRUPT


@inlined
def _prices_met(
    market: Market, terms: Terms, position: Position, bar: BarIndex, moment: Moment
) -> tuple[float, float, float, float]:
    """Return the first, the worst, the best and the last price that a holding meets in a bar, as seen at this moment.

    At OPEN only the open counts. At DURING the stops have yet to run, so a holding meets no price beyond its stop. At
    CLOSE they have run, and what is still held has met the whole bar.
    """
    close = market.close[bar]
    if np.isnan(close) or moment == Moment.OPEN:
        price = market.mark[bar] if np.isnan(close) else market.open[bar]
        return price, price, price, price
    side = side_of(position.holding.shares)  # times the side, a higher price is a better one
    first, worst, best = range_while_held(position, market, bar, side)
    if first > side * market.open[bar]:  # the entry was on the way up, so the low may have come before
        worst = min(first, side * close)
    if moment == Moment.DURING:
        worst = max(worst, min(first, _way_out(market, terms, position, bar, side)))
    return side * first, side * worst, side * best, side * max(side * close, worst)


@inlined
def _way_out(market: Market, terms: Terms, position: Position, bar: BarIndex, side: int) -> float:
    """Return the price, times `side`, at which a stop or a stop order would end a holding's losses on this bar.

    It is minus infinity if neither would. A take-profit counts only at the open, since a later one may come too late.
    """
    order = position.order
    is_stop_order = order.status == OrderStatus.OPEN and order.stop_price != 0 and order.shares * side < 0
    by_order = side * order.stop_price if is_stop_order else -np.inf
    reason, level, _ = stop_hit(terms, position, market, bar)
    is_stopped = level == market.open[bar] if reason == Reason.TAKE_PROFIT else reason != Reason.NONE
    return max(by_order, side * level) if is_stopped else by_order
