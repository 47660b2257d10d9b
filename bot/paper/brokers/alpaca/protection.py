"""The one order that stands at Alpaca for a holding's stops, and what its fill means for the books.

It has the holding's levels as `stop_loss_price` and `take_profit_price`. Where a merged order of the strategy's is
nearer than one of them, it has that order's `stop_price` or `limit_price` instead.
"""

import math

from bot.engine.account import Fill
from bot.engine.exits import Exits
from bot.engine.kernel.codes import Reason, words
from bot.paper.brokers.alpaca.hours import MARKET
from bot.paper.brokers.alpaca.wire import OCO, prices_of
from bot.paper.store.rows import MERGED, OPEN, PROTECT, SENDING, Order

CLEARANCE = 0.01  # Alpaca wants a stop to be this far from the price
_REASONS = {words(reason): reason for reason in Reason}


def has_levels(exits: Exits | None) -> bool:
    return exits is not None and bool(exits.stop_price or exits.take_profit_price)


def protective_order(symbol: str, held: float, price: float, exits: Exits, own: list[Order], due: str) -> Order:
    """The order for a holding's stops, as yet without an id. `own` are the strategy's orders in the symbol."""
    stop_loss, take_profit = exits.stop_price, exits.take_profit_price
    stop = limit = None
    for order in own:
        if order.status == MERGED and order.due == due and order.shares * held < 0:
            if _is_nearer(order.stop_price, stop_loss, held):
                stop, stop_loss = order.stop_price, None
            if _is_nearer(order.limit_price, take_profit, -held):
                limit, take_profit = order.limit_price, None
    kind = "stop" if stop or stop_loss else "limit"
    # Beside an order on the other side, Alpaca refuses a lone one as a wash trade, but takes a pair.
    is_opposed = any(each.intent == OPEN and each.is_open and each.sent * held > 0 for each in own)
    if is_opposed or (kind == "stop" and (limit or take_profit)):
        kind = OCO
    reason = words(exits.stop_reason if stop or stop_loss else Reason.TAKE_PROFIT)
    terms = "", symbol, -held, price, reason, kind, limit, stop, due, 1, stop_loss, take_profit
    return Order(*terms, intent=PROTECT, status=SENDING)


def _is_nearer(price: float | None, level: float | None, side: float) -> bool:
    """Whether the market reaches `price` before `level`. A positive `side` means that both lie below the market."""
    return bool(price and (not level or side * (price - level) > 0))


def still_serves(order: Order, wanted: Order) -> bool:
    """One that has begun to trade is left to finish, and a pair needs no replacing when a lone order would do."""
    if order.filled or order.type == MARKET:
        return True
    is_alike = order.type in (wanted.type, OCO) and order.due == wanted.due
    return is_alike and (order.shares, _levels(order)) == (wanted.shares, _levels(wanted))


def is_passed(order: Order, price: float) -> bool:
    """Whether the price is at its stop or beyond, where Alpaca would not take it."""
    stop, side = prices_of(order)[1], -math.copysign(1, order.shares)
    return bool(stop and price and side * (price - stop) < (CLEARANCE if price >= 1 else CLEARANCE / 100) - 1e-9)


def fill_of(order: Order) -> Fill:
    """The price tells which leg traded, since a limit never fills worse than itself."""
    (limit, stop), fill = prices_of(order), Fill(order.symbol, order.filled, order.fill_price)
    if limit and (not stop or (order.fill_price - limit) * order.shares <= limit * 1e-6):
        return fill if order.limit_price else fill._replace(stop=Reason.TAKE_PROFIT, level=limit)
    return fill if order.stop_price else fill._replace(stop=_REASONS[order.reason], level=stop or order.fill_price)


def _levels(order: Order) -> tuple[float | None, ...]:
    return order.limit_price, order.stop_price, order.stop_loss_price, order.take_profit_price
