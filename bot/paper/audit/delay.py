"""What it cost that an intraday order could not have the open which a backtest gives it.

By the time that a bar is final, the next has begun. So an order waits for a later one.
"""

import numpy as np

from bot.engine.kernel.codes import OrderType, words
from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until
from data.bars import Bars


def cost_of_delay(log: AccountLog, bars: Bars) -> str:
    """Describe the cost: the move from the backtest's open or close to that of the fill's bar, on the shares traded.

    Limit and stop orders are left out, because a bar earlier they might not have filled at all.
    """
    prices_for = {words(OrderType.MARKET): bars.open, words(OrderType.AT_CLOSE): bars.close}
    columns = {symbol: j for j, symbol in enumerate(bars.symbols)}
    waits = []
    cost = traded = 0.0
    fills = log.ordered_fills()
    at_market = [(decided, kind, fill) for decided, kind, fill in fills if kind in prices_for]
    for decided, kind, fill in at_market:
        earliest, row = row_until(bars, decided) + 1, row_until(bars, fill.time)
        prices = prices_for[kind][earliest : row + 1, columns[fill.symbol or ""]]
        prices = prices[~np.isnan(prices)]
        if len(prices):  # there are none if the vendor withdrew the bar
            waits.append(row - earliest)
            cost += fill.shares * fill.price * (1 - prices[0] / prices[-1])
            traded += abs(fill.shares) * fill.price
    said = "An order is for the first bar that begins after it is made, and no other is made while it waits."
    if traded:
        which = "1 fill" if len(waits) == 1 else f"{len(waits):,} fills"
        verb = "cost" if cost >= 0 else "gained"
        said += (
            f" {which} came {np.mean(waits):.1f} bars later than in a backtest, on average. "
            f"That {verb} {abs(cost):,.2f}, or {1e4 * abs(cost) / traded:.1f} bp of the value traded."
        )
    if left_out := len(fills) - len(at_market):
        said += f" Fills of limit and stop orders, whose wait is not priced: {left_out:,}."
    return said
