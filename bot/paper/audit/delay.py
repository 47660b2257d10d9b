"""What it cost that an intraday order could not have the open which a backtest gives it.

By the time that a bar is final, the next has begun. So an order waits for a later one.
"""

import numpy as np

from bot.paper.store.accounts import AccountLog
from bot.paper.store.bars import row_until
from data.bars import Bars


def cost_of_delay(log: AccountLog, bars: Bars) -> str:
    """In words. It is the move from the backtest's open to that of the fill's bar, on the shares that were traded."""
    columns, waits, cost, traded = {symbol: j for j, symbol in enumerate(bars.symbols)}, [], 0.0, 0.0
    for decided, fill in log.ordered_fills():
        earliest, row = row_until(bars, decided) + 1, row_until(bars, fill.time)
        opens = bars.open[earliest : row + 1, columns[fill.symbol or ""]]
        opens = opens[~np.isnan(opens)]
        if len(opens):  # or else its bar was withdrawn
            waits.append(row - earliest)
            cost += fill.shares * fill.price * (1 - opens[0] / opens[-1])
            traded += abs(fill.shares) * fill.price
    rule = "An order is for the first bar that begins after it is made, and no other is made while it waits."
    if not traded:
        return rule
    verb = "cost" if cost >= 0 else "gained"
    return (
        f"{rule} The {len(waits):,} fills came {np.mean(waits):.1f} bars later than in a backtest, on average. "
        f"That {verb} {abs(cost):,.2f}, or {1e4 * abs(cost) / traded:.1f} bp of their value."
    )
