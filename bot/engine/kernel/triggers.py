"""This module decides whether a bar reaches an order or a stop, and at what price.

Prices are multiplied by a side of 1 or -1, so that one rule serves for buys and sales, or for long and short.
"""

from enum import IntEnum

import numpy as np

from bot.engine.kernel.books import side_of
from bot.engine.kernel.codes import OrderType, Reason
from bot.engine.kernel.records import BarIndex, Holding, Market, OrderRecord, Position, Terms
from sinnbot_runtime.compiling import inlined
from strategies.constants import TOLERANCE


class Moment(IntEnum):
    """The three parts of a bar in which orders fill, in order. Within DURING, the order of the fills is unknown."""

    OPEN = 0
    DURING = 1
    CLOSE = 2


# These are sets of order types, with one bit for each type.
AT_THE_OPEN = 1 << OrderType.MARKET
PRICED = 1 << OrderType.LIMIT | 1 << OrderType.STOP | 1 << OrderType.STOP_LIMIT
FILLS_AT = (AT_THE_OPEN | PRICED, PRICED, 1 << OrderType.AT_CLOSE)  # the types that can fill at each `Moment`


@inlined
def order_level(order: OrderRecord, market: Market, bar: BarIndex, moment: int) -> float:
    """Return the price, before slippage, at which an order trades at this `Moment` of the bar, or 0 if it does not.

    A stop order is marked as triggered once the price reaches its stop.
    """
    if order.type == OrderType.AT_CLOSE:
        return market.close[bar] if moment == Moment.CLOSE else 0.0
    if order.type == OrderType.MARKET:
        return market.open[bar] if moment == Moment.OPEN else 0.0
    if moment == Moment.CLOSE:
        return 0.0
    side = side_of(order.shares)  # times the side, a higher price is a worse one
    open_, cheapest, dearest = _range(market, bar, side)
    limit = side * order.limit_price if order.limit_price else np.inf
    slack = abs(open_) * TOLERANCE
    if order.stop_price and not order.triggered:
        stop = side * order.stop_price
        if (open_ if moment == Moment.OPEN else dearest) < stop - slack:
            return 0.0
        order.triggered = True
        if moment == Moment.DURING:  # of what followed the trigger, only the close is known
            is_reached = min(stop, side * market.close[bar]) <= limit + slack
            return side * min(stop, limit) if is_reached else 0.0
    if moment == Moment.OPEN:
        return side * open_ if open_ <= limit + slack else 0.0
    return side * limit if order.limit_price and cheapest <= limit + slack else 0.0


def exit_levels(terms: Terms, holding: Holding, side: float) -> tuple[float, float, float]:
    """Return a holding's stop-loss, trailing stop and take-profit, each times its side. A missing one is infinite."""
    fixed = holding.entry_price * (side - terms.stop_loss) if terms.stop_loss else -np.inf
    trailing = holding.best_price * (side - terms.trailing_stop) if terms.trailing_stop else -np.inf
    goal = holding.entry_price * (side + terms.take_profit) if terms.take_profit else np.inf
    if holding.stop_loss_price:
        fixed = max(fixed, side * holding.stop_loss_price)
    if holding.take_profit_price:
        goal = min(goal, side * holding.take_profit_price)
    return fixed, trailing, goal


_exit_levels = inlined(exit_levels)  # Python calls the plain function, to show the levels and send them to a broker


@inlined
def stop_hit(terms: Terms, position: Position, market: Market, bar: BarIndex) -> tuple[Reason, float, float]:
    """Return which of a holding's stops this bar hit, its price before slippage, and the holding's new best price.

    The reason is NONE if no stop was hit. The trailing stop uses the best price from before the bar, because a bar does
    not say whether its high came before its low.
    """
    holding = position.holding
    side = side_of(holding.shares)  # times the side, a higher price is a better one
    open_, worst, best = range_while_held(position, market, bar, side)
    fixed, trailing, goal = _exit_levels(terms, holding, side)
    stop = max(fixed, trailing)
    slack = holding.entry_price * TOLERANCE
    best_price = side * max(side * holding.best_price, best)
    if open_ >= goal - slack:
        return Reason.TAKE_PROFIT, side * open_, best_price
    if worst <= stop + slack:
        return Reason.STOP_LOSS if fixed >= trailing else Reason.TRAILING_STOP, side * min(open_, stop), best_price
    if best >= goal - slack:
        return Reason.TAKE_PROFIT, side * goal, best_price
    return Reason.NONE, 0.0, best_price


@inlined
def stop_comes_first(terms: Terms, position: Position, market: Market, bar: BarIndex, level: float) -> bool:
    """Return whether a holding is stopped out before its order could trade at `level` during the bar."""
    held = position.holding.shares
    order = position.order
    if held == 0:
        return False
    reason, stop, _ = stop_hit(terms, position, market, bar)
    if reason == Reason.NONE:
        return False
    side = side_of(held)
    open_ = market.open[bar]
    to_order = side * (level - open_)
    to_stop = side * (stop - open_)
    if to_order * to_stop >= 0:  # both lie the same way from the open, so the nearer was passed first
        return bool(abs(to_stop) < abs(to_order))
    adds = order.shares * side > 0
    if adds and to_stop < 0 and order.stop_loss_price:  # adding first would also move the stop, which may save more
        moved = order.stop_loss_price
        return held * (moved - stop) + (order.shares - order.filled) * (moved - level) > 0
    # The worse order of events: adding comes before a loss and after a gain, and of two exits the poorer is first.
    return bool(to_stop > 0 if adds else to_stop < 0)


@inlined
def range_while_held(position: Position, market: Market, bar: BarIndex, side: int) -> tuple[float, float, float]:
    """Return the first, the worst and the best price that a holding met during a bar, each times the holding's side.

    The first price is the open, or the price of an entry during the bar.
    """
    scratch = position.scratch
    open_, worst, best = _range(market, bar, side)
    if not (scratch.entry_level and scratch.last_fill_row == bar.row):
        return open_, worst, best
    entered = side * scratch.entry_level
    if entered < open_:  # on the way down, so the high may have come before
        best = max(entered, side * market.close[bar])
    return entered, worst, best


@inlined
def _range(market: Market, bar: BarIndex, side: int) -> tuple[float, float, float]:
    """Return the bar's open, its least price and its greatest price, each after multiplying by the side."""
    if side > 0:
        return market.open[bar], market.low[bar], market.high[bar]
    return -market.open[bar], -market.high[bar], -market.low[bar]
