"""This module cuts the orders that open positions to the cash and to `max_positions`.

A backtest takes an order's cash when it fills. Alpaca sets the cash aside from the moment that the order is sent.
"""

import itertools
import math
from collections.abc import Sequence

from bot.engine.account import affordable
from bot.engine.kernel.codes import Reason, words
from bot.paper.brokers.alpaca.account import AlpacaAccount
from bot.paper.brokers.alpaca.blotter import Blotter
from bot.paper.brokers.alpaca.schedule import is_priced
from bot.paper.brokers.alpaca.sizing import needs_whole_shares
from bot.paper.brokers.alpaca.wire import round_to_tick
from bot.paper.store.rows import OPEN, SENDING, Order

# A buy without a price is sent with a limit, its cap. These bound the cap, as multiples of the last close.
LEAST_HEADROOM = 1.03
MOST_HEADROOM = 1.5
SHORT_COVER = 1.03  # For a short sale, Alpaca sets aside this multiple of the price.


def fund(orders: Sequence[Order], blotter: Blotter, account: AlpacaAccount) -> list[Order]:
    """Return the orders with `sent` cut to what the account can afford, and with a `detail` if that is less.

    Orders of the same rank are cut in the same proportion.
    """
    rules = blotter.setup.rules
    on_order = [each for each in blotter.orders() if each.intent == OPEN and each.is_open and each.sent]
    cash = _free_cash(blotter, account) - sum(abs(each.left) * cost_per_share(each) for each in on_order)
    taken = {symbol for symbol, shares in blotter.held.items() if shares} | {each.symbol for each in on_order}
    funded = []
    for _, equals in itertools.groupby(sorted(orders, key=lambda each: (_rank(each), each.symbol)), _rank):
        admitted = []
        for order in equals:
            if order.symbol in taken or len(taken) < (rules.max_positions or math.inf):
                admitted.append(order)
                taken.add(order.symbol)
            else:
                funded.append(order._replace(sent=0.0, detail=words(Reason.TOO_MANY_POSITIONS)))
        afforded = affordable([abs(each.sent) for each in admitted], list(map(cost_per_share, admitted)), cash, rules)
        for order, count in zip(admitted, afforded, strict=True):
            shares = math.copysign(math.trunc(count) if needs_whole_shares(order, account) else count, order.sent) + 0.0
            cash -= abs(shares) * cost_per_share(order)
            detail = "" if shares == order.sent else words(Reason.NOT_ENOUGH_CASH)
            funded.append(order._replace(status=SENDING, sent=shares, detail=detail))
    return _with_caps(funded, max(cash, 0.0))


def cost_per_share(order: Order) -> float:
    """Return the most buying power that one share of an opening order can take."""
    if order.shares < 0:
        return max(order.price, order.limit_price or 0.0) * SHORT_COVER
    if _needs_cap(order):
        return order.price_cap or order.price * LEAST_HEADROOM
    stop = order.stop_price or 0.0
    return order.limit_price or stop * (1.04 if stop < 50 else 1.025)  # Alpaca gives a buy stop a limit of its own.


def _needs_cap(order: Order) -> bool:
    """Return whether a buy could fill at any price: it has no limit, and no stop that lies above the last close."""
    return not order.limit_price and (order.stop_price or 0.0) <= order.price


def _free_cash(blotter: Blotter, account: AlpacaAccount) -> float:
    """Return the cash in our books or at Alpaca, whichever is less, without what short positions tie up.

    What Alpaca has set aside for buys that are not ours is not free either.
    """
    ours = {order.id for order in blotter.orders()}
    set_aside = sum(
        (float(each["qty"] or 0) - float(each["filled_qty"])) * float(each.get("limit_price") or 0)
        for order_id, each in account.listed_orders().items()
        if order_id not in ours and each["side"] == "buy"
    )
    # The proceeds of a short sale cannot be spent, and the position needs as much cash again.
    short_value = sum(min(shares, 0.0) * blotter.prices[symbol] for symbol, shares in blotter.held.items())
    return float(min(blotter.cash, account.verify() - set_aside) + 2 * short_value)


def _rank(order: Order) -> tuple[bool, float]:
    """Return an order's place in the queue for cash. As in a backtest, orders without a price come first."""
    return is_priced(order), -order.priority


def _with_caps(orders: Sequence[Order], spare: float) -> list[Order]:
    """Give each buy without a price a limit, so that no gap can overdraw the account. The `spare` cash raises them."""
    buys = {order.id: order.sent * order.price for order in orders if order.sent > 0 and _needs_cap(order)}
    headroom = min(LEAST_HEADROOM + spare / (sum(buys.values()) or 1), MOST_HEADROOM)
    return [
        order._replace(price_cap=round_to_tick(order.price * headroom, up=False)) if order.id in buys else order
        for order in orders
    ]
