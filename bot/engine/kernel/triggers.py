"""Whether a bar reaches an order or a stop, and at what price.

Prices are multiplied by a side of 1 or -1, so that one rule serves for buys and sales, or for long and short.
"""

from enum import IntEnum

import numpy as np

from bot.engine.kernel.codes import OrderType, Reason
from bot.engine.kernel.records import Market, Order, Position, Terms
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


class Moment(IntEnum):
    """Fills at one moment are known to come before those of the next. Within DURING, nobody knows their order."""

    OPEN = 0
    DURING = 1
    CLOSE = 2


@inlined
def order_level(order: Order, market: Market, symbol: int, row: int, moment: int) -> float:
    """The price, before slippage, at which an order trades at this moment. 0 if it does not."""
    if order.type == OrderType.AT_CLOSE:
        return market.close[symbol, row] if moment == Moment.CLOSE else 0.0
    if order.type == OrderType.MARKET:
        return market.open[symbol, row] if moment == Moment.OPEN else 0.0
    if moment == Moment.CLOSE:
        return 0.0
    side = 1.0 if order.shares > 0 else -1.0  # as for a buy: up is dearer
    open_, cheapest, dearest = _range(market, symbol, row, side)
    limit, slack = side * order.limit_price if order.limit_price else np.inf, abs(open_) * TOLERANCE
    if order.stop_price and not order.triggered:
        stop = side * order.stop_price
        if (open_ if moment == Moment.OPEN else dearest) < stop - slack:
            return 0.0
        order.triggered = True
        if moment == Moment.DURING:  # of what followed the trigger, only the close is known
            is_reached = min(stop, side * market.close[symbol, row]) <= limit + slack
            return side * min(stop, limit) if is_reached else 0.0
    if moment == Moment.OPEN:
        return side * open_ if open_ <= limit + slack else 0.0
    return side * limit if order.limit_price and cheapest <= limit + slack else 0.0


def exit_levels(terms: Terms, position: Position, side: float) -> tuple[float, float, float]:
    """A holding's stop-loss, trailing stop and take-profit, times its side. Infinite where it has none."""
    fixed = position.entry_price * (side - terms.stop_loss) if terms.stop_loss else -np.inf
    trailing = position.best_price * (side - terms.trailing_stop) if terms.trailing_stop else -np.inf
    goal = position.entry_price * (side + terms.take_profit) if terms.take_profit else np.inf
    if position.stop_loss_price:
        fixed = max(fixed, side * position.stop_loss_price)
    if position.take_profit_price:
        goal = min(goal, side * position.take_profit_price)
    return fixed, trailing, goal


_exit_levels = inlined(exit_levels)  # the plain one serves for showing them


@inlined
def stop_hit(terms: Terms, position: Position, market: Market, symbol: int, row: int) -> tuple[Reason, float, float]:
    """Which of a holding's stops this bar hit, the price before slippage, and the best price that it surely saw."""
    side = 1.0 if position.shares > 0 else -1.0  # up is good
    open_, worst, best = _range(market, symbol, row, side)
    if position.entry_level and position.last_fill_row == row:  # it was entered during this bar
        entered = side * position.entry_level
        if entered < open_:  # on the way down, so the high may have come before
            best = max(entered, side * market.close[symbol, row])
        open_ = entered
    fixed, trailing, goal = _exit_levels(terms, position, side)
    stop, slack = max(fixed, trailing), position.entry_price * TOLERANCE
    if open_ >= goal - slack:
        return Reason.TAKE_PROFIT, side * open_, side * best
    if worst <= stop + slack:
        return Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP, side * min(open_, stop), side * best
    if best >= goal - slack:
        return Reason.TAKE_PROFIT, side * goal, side * best
    return Reason.NONE, 0.0, side * best


@inlined
def stop_comes_first(terms: Terms, position: Position, market: Market, symbol: int, row: int, level: float) -> bool:
    """Whether a holding is stopped out before its order could trade at `level` during the bar."""
    if position.shares == 0:
        return False
    reason, stop, _ = stop_hit(terms, position, market, symbol, row)
    if reason == Reason.NONE:
        return False
    side, open_ = 1.0 if position.shares > 0 else -1.0, market.open[symbol, row]
    to_order, to_stop = side * (level - open_), side * (stop - open_)
    if to_order * to_stop >= 0:  # both lie the same way from the open, so the nearer was passed first
        return bool(abs(to_stop) < abs(to_order))
    order = position.order
    adds = order.shares * side > 0
    if adds and to_stop < 0 and order.stop_loss_price:  # adding first would also move the stop, which may save more
        moved = order.stop_loss_price
        return bool(position.shares * (moved - stop) + (order.shares - order.filled) * (moved - level) > 0)
    # The worse order of events: adding comes before a loss and after a gain, and of two exits the poorer is first.
    return bool(to_stop > 0 if adds else to_stop < 0)


@inlined
def _range(market: Market, symbol: int, row: int, side: float) -> tuple[float, float, float]:
    """The open, the least and the most."""
    if side > 0:
        return market.open[symbol, row], market.low[symbol, row], market.high[symbol, row]
    return -market.open[symbol, row], -market.high[symbol, row], -market.low[symbol, row]
