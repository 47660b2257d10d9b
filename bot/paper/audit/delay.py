"""This module works out what it cost that an intraday order could not have the open which a backtest gives it.

By the time that a bar is final, the next has begun. So an order waits for a later one.
"""

import numpy as np

from bot.paper.store.bars import row_until
from bot.paper.store.joins import OrderFill
from data.bars import Bars


def cost_of_delay(fills: list[OrderFill], bars: Bars) -> str:
    """Return sentences for the audit on what an intraday account's fills cost by coming later than a backtest's.

    The cost is the move from the backtest's open or close to that of the fill's bar, on the shares traded. Limit and
    stop orders are left out, because a bar earlier they might not have filled at all.
    """
    prices_for = {"market": bars.open, "at close": bars.close}
    waits = []
    cost = traded = 0.0
    at_market = [fill for fill in fills if fill.type in prices_for]
    for fill in at_market:
        earliest = row_until(bars, fill.ordered) + 1
        row = row_until(bars, fill.time)
        prices = prices_for[fill.type][earliest : row + 1, bars.symbols.index(fill.symbol)]
        prices = prices[~np.isnan(prices)]
        if len(prices):  # There are none if the vendor withdrew the bar.
            waits.append(row - earliest)
            cost += fill.shares * fill.price * (1 - prices[0] / prices[-1])
            traded += abs(fill.shares) * fill.price
    text = "The daemon decides after a bar has closed, so an order waits for the next bar that has not yet begun."
    if traded:
        which = "1 fill" if len(waits) == 1 else f"{len(waits):,} fills"
        verb = "cost" if cost >= 0 else "gained"
        text += (
            f" {which} came {np.mean(waits):.1f} bars later than in a backtest, on average. "
            f"That {verb} {abs(cost):,.2f}, or {1e4 * abs(cost) / traded:.1f} bp of the value traded."
        )
    if left_out := len(fills) - len(at_market):
        text += f" Fills of limit and stop orders are not counted here. There were {left_out:,}."
    return text
