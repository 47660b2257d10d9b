"""Orders that open positions, cut to the cash and the places. Alpaca wants each covered from when it is sent."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

from bot.engine.account import affordable
from bot.engine.kernel.codes import Reason, words
from bot.engine.rules import Rules
from bot.paper.brokers.alpaca.hours import is_priced
from bot.paper.brokers.alpaca.wire import on_a_tick
from bot.paper.store.rows import SENDING, Order

HEADROOM = 1.03  # a buy without a price may cost at least this much more than the close that it was sized on
MOST_HEADROOM = 1.5  # and up to this, if there is cash to spare
SHORT_COVER = 1.03  # what Alpaca sets aside for a short sale, in multiples of the price


def cost_of_a_share(order: Order) -> float:
    """The most that it can take of the buying power."""
    if order.shares < 0:
        return max(order.price, order.limit_price or 0.0) * SHORT_COVER
    if order.stop_price and not order.limit_price:  # Alpaca gives a buy stop a limit of its own
        return order.stop_price * (1.04 if order.stop_price < 50 else 1.025)
    return order.limit_price or order.price_cap or order.price * HEADROOM


def fund(
    orders: Sequence[Order], cash: float, held: Mapping[str, float], whole: Collection[str], rules: Rules
) -> list[Order]:
    """Each with the shares to send, and a `detail` if it was cut. `held` counts what is on order as well."""
    places = (rules.max_positions or math.inf) - sum(shares != 0 for shares in held.values())
    funded = []
    for _, equals in itertools.groupby(sorted(orders, key=lambda each: (_turn(each), each.symbol)), _turn):
        placed = []
        for order in equals:
            if held.get(order.symbol) or places > 0:
                placed.append(order)
                places -= not held.get(order.symbol)
            else:
                funded.append(order._replace(sent=0.0, detail=words(Reason.TOO_MANY_POSITIONS)))
        afforded = affordable([abs(each.sent) for each in placed], list(map(cost_of_a_share, placed)), cash, rules)
        for order, count in zip(placed, afforded, strict=True):
            shares = math.copysign(math.trunc(count) if order.symbol in whole else count, order.sent) + 0.0
            cash -= abs(shares) * cost_of_a_share(order)
            detail = "" if shares == order.sent else words(Reason.NOT_ENOUGH_CASH)
            funded.append(order._replace(status=SENDING, sent=shares, detail=detail))
    return _with_caps(funded, max(cash, 0.0))


def _turn(order: Order) -> tuple[bool, float]:
    """Those for the open come first, as they do in a backtest."""
    return is_priced(order), -order.priority


def _with_caps(orders: Sequence[Order], spare: float) -> list[Order]:
    """Limits that share out the spare cash among the buys without a price, so that no gap overdraws the account."""
    buys = {order.id: order.sent * order.price for order in orders if order.sent > 0 and not is_priced(order)}
    headroom = min(HEADROOM + spare / sum(buys.values()), MOST_HEADROOM) if buys else HEADROOM
    return [
        order._replace(price_cap=on_a_tick(order.price * headroom, up=False)) if order.id in buys else order
        for order in orders
    ]
