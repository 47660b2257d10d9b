"""What a trade costs, and how much of it the market and the cash allow."""

import numpy as np

from bot.engine.kernel.books import cents, round_down, tidy, volume_used
from bot.engine.kernel.records import Buy, Market, Position, Records, Terms
from sinnbot_runtime.compiling import inlined


@inlined
def slipped(price: float, shares: float, terms: Terms) -> float:
    return float(price * (1 + np.copysign(terms.slippage_bps * 1e-4, shares)))


@inlined
def fee_for(shares: float, price: float, terms: Terms) -> float:
    fee = max(abs(shares) * (price * terms.fee_bps * 1e-4 + terms.fee_per_share), terms.min_fee)
    if shares < 0:  # a sale never costs more than it brings in, so cash cannot go negative
        fee = min(fee, -shares * price)
    return float(np.rint(100 * fee))


@inlined
def within_volume(shares: float, market: Market, terms: Terms, position: Position, symbol: int, row: int) -> float:
    if not (terms.max_volume and market.volume[symbol, row] > 0):
        return shares
    room = round_down(max(market.volume[symbol, row] * terms.max_volume - volume_used(position, row), 0.0), terms)
    return min(max(shares, -room), room)


@inlined
def cut_to_cash(buys: Records[Buy], count: int, cash: float, terms: Terms) -> None:
    """Cut the first `count` buys, all in the same proportion, until they can be paid for with their fees."""
    cash, scale = max(cash, 0.0), 1.0
    while True:
        cost = 0.0
        for i in range(count):
            buy = buys[i]
            if scale < 1:
                shares = min(round_down(buy.shares * scale, terms), tidy(buy.shares - 1 / terms.lots_per_share))
                buy.shares = shares if shares > 0 and cents(shares, buy.price) >= terms.min_order else 0.0
            if buy.shares:
                cost += cents(buy.shares, buy.price) + fee_for(buy.shares, buy.price, terms)
        if cost <= cash:
            return
        scale = cash / cost
