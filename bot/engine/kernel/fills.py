"""During a bar: orders fill at the open, then stops rest until the close."""

import numpy as np

from bot.engine.kernel.books import book_fill, cents, note_cut, round_down, tidy
from bot.engine.kernel.records import Reason, Record, Records
from bot.engine.market import Market
from sinnbot_runtime.compiling import inlined
from strategies.tolerance import TOLERANCE


@inlined
def slipped(price: float, shares: float, terms: Record) -> float:
    return float(price * (1 + np.copysign(terms.slippage_bps * 1e-4, shares)))


@inlined
def fee_for(shares: float, price: float, terms: Record) -> float:
    fee = max(abs(shares) * (price * terms.fee_bps * 1e-4 + terms.fee_per_share), terms.min_fee)
    # A sale never costs more than it brings in, so cash cannot go negative.
    return float(np.rint(100 * (min(fee, -shares * price) if shares < 0 else fee)))


@inlined
def trade(
    terms: Record,
    book: Record,
    position: Record,
    ledger: Records,
    row: int,
    symbol: int,
    reason: int,
    shares: float,
    at: float,
) -> None:
    price = slipped(at, shares, terms)
    book_fill(book, position, ledger, row, symbol, reason, shares, price, fee_for(shares, price, terms))


@inlined
def within_volume(shares: float, market: Market, terms: Record, position: Record, symbol: int, row: int) -> float:
    if not (terms.max_volume and market.volume[symbol, row] > 0):
        return shares
    room = round_down(max(market.volume[symbol, row] * terms.max_volume - position.filled, 0.0), terms)
    return min(max(shares, -room), room)


@inlined
def fill_orders(
    market: Market, terms: Record, book: Record, positions: Records, ledger: Records, buys: Records, row: int
) -> bool:
    """Sales and covers go first; then buys, cut in proportion to the cash there is.

    Returns whether an order is left to try again, which a NaN in `acted` asks for.
    """
    count, unfinished = 0, False
    for symbol in range(len(positions)):
        position = positions[symbol]
        if position.order == 0:
            continue
        open_ = market.open[symbol, row]
        allowed = 0.0 if np.isnan(open_) else within_volume(position.order, market, terms, position, symbol, row)
        if allowed == position.order:
            position.acted = position.wanted
        else:
            unfinished = True
            reason = Reason.NO_TRADING if np.isnan(open_) else Reason.VOLUME_CAP
            note_cut(book, position, ledger, row, symbol, reason, tidy(position.order - allowed))
            position.acted = position.acted if position.reason == Reason.REINVESTMENT else np.nan
        while allowed < 0 or (allowed > 0 and position.shares < 0):
            flips = position.shares * (position.shares + allowed) < 0
            shares = -position.shares if flips else allowed
            trade(terms, book, position, ledger, row, symbol, position.reason, shares, open_)
            allowed = tidy(allowed - shares) if flips else 0.0
            position.idle = 0.0
        position.order = allowed
        if allowed:
            buys[count, 0], buys[count, 1] = symbol, allowed
            count += 1
    return (count > 0 and _buy(market, terms, book, positions, ledger, buys[:count], row)) or unfinished


@inlined
def _buy(
    market: Market, terms: Record, book: Record, positions: Records, ledger: Records, buys: Records, row: int
) -> bool:
    """`buys` holds (symbol, shares), and the shares are cut in place until they can be paid for."""
    cash, scale, unfinished = max(book.cash, 0.0), 1.0, False
    while True:
        cost = 0.0
        for i in range(len(buys)):
            price = slipped(market.open[int(buys[i, 0]), row], 1.0, terms)
            if scale < 1:
                shares = min(round_down(buys[i, 1] * scale, terms), tidy(buys[i, 1] - 1 / terms.lots_per_share))
                buys[i, 1] = shares if shares > 0 and cents(shares, price) >= terms.min_order else 0.0
            if buys[i, 1]:
                cost += cents(buys[i, 1], price) + fee_for(buys[i, 1], price, terms)
        if cost <= cash:
            break
        scale = cash / cost
    for i in range(len(buys)):
        symbol, shares = int(buys[i, 0]), buys[i, 1]
        position = positions[symbol]
        if shares:
            trade(terms, book, position, ledger, row, symbol, position.reason, shares, market.open[symbol, row])
        elif position.reason != Reason.REINVESTMENT:
            position.acted, unfinished = np.nan, True
        if shares != position.order:
            note_cut(book, position, ledger, row, symbol, Reason.NOT_ENOUGH_CASH, tidy(position.order - shares))
        position.order = position.idle = 0.0
    return unfinished


@inlined
def run_stops(market: Market, terms: Record, book: Record, positions: Records, ledger: Records, row: int) -> None:
    for symbol in range(len(positions)):
        position, open_ = positions[symbol], market.open[symbol, row]
        if position.shares and not position.stopped and not np.isnan(open_):
            side = 1 if position.shares > 0 else -1
            reason, price = _touched(terms, position, side, open_, market.high[symbol, row], market.low[symbol, row])
            if reason != Reason.NONE:
                position.stopped, position.cooldown, position.reason = side, terms.cooldown, reason
                shares = within_volume(-position.shares, market, terms, position, symbol, row)
                if shares:
                    trade(terms, book, position, ledger, row, symbol, reason, shares, price)


@inlined
def _touched(terms: Record, position: Record, side: int, open_: float, high: float, low: float) -> tuple[Reason, float]:
    """The level this bar hit, and the price it fills at. Prices are multiplied by `side`, so up is always good."""
    worst, best = (low, high) if side > 0 else (-high, -low)
    open_ *= side
    fixed = position.entry * (side - terms.stop_loss) if terms.stop_loss else -np.inf
    trailing = position.best * (side - terms.trailing_stop) if terms.trailing_stop else -np.inf
    goal = position.entry * (side + terms.take_profit) if terms.take_profit else np.inf
    stop, slack = max(fixed, trailing), position.entry * TOLERANCE
    # Only now: a bar does not say whether its high came before its low.
    position.best = side * max(side * position.best, best)
    if open_ >= goal - slack:
        return Reason.TAKE_PROFIT, side * open_
    if worst <= stop + slack:
        return Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP, side * min(open_, stop)
    if best >= goal - slack:
        return Reason.TAKE_PROFIT, side * goal
    return Reason.NONE, 0.0
