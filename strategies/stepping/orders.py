"""This module holds the orders that a step function may return. They work both in Python and in compiled code."""

import math
from enum import IntEnum
from typing import NamedTuple

from numba.extending import register_jitable

_NOT_GIVEN = (0.0, 0.0)  # the size of an order without weight and shares, or the exits of one that sets none


class RequestAction(IntEnum):
    """What a step function's request asks the engine to do."""

    NONE = 0
    BUY = 1
    SELL = 2
    FLATTEN = 3
    MOVE_STOPS = 4


class Request(NamedTuple):
    """An order as a step function asks for it, before the engine sizes it. A size or a price that was not given is 0.

    Every field is a float, so that a request can be handed to the engine as a row of numbers.
    """

    action: float  # the value of an `RequestAction`
    weight: float
    shares: float
    limit_price: float
    stop_price: float
    stop_loss_price: float
    take_profit_price: float
    at_close: float  # 1 to fill at the next close, and otherwise 0
    good_for: float  # the number of bars for which the order stays open
    priority: float


@register_jitable  # type: ignore[untyped-decorator]
def buy(
    _: None = None,
    weight: float | None = None,
    shares: float | None = None,
    limit_price: float | None = None,
    stop_price: float | None = None,
    stop_loss_price: float | None = None,
    take_profit_price: float | None = None,
    at_close: bool = False,
    good_for: int = 1,
    priority: float = 0.0,
) -> Request:
    """Return an order to buy this `weight` of equity, or this many `shares`, on top of what is held.

    Give every argument by keyword. Without a `limit_price` or a `stop_price` the order fills at the next open, or with
    `at_close` at the next close. It stays open for `good_for` bars. `stop_loss_price` and `take_profit_price` set exits
    for the position. If cash or places for positions are scarce, the order with the higher `priority` comes first.
    """
    _keywords_only(_)
    size = _checked_size(weight, shares)
    exits = _checked_price(stop_loss_price), _checked_price(take_profit_price)
    return _make_request(
        RequestAction.BUY,
        size,
        _checked_price(limit_price),
        _checked_price(stop_price),
        exits,
        at_close,
        good_for,
        priority,
    )


@register_jitable  # type: ignore[untyped-decorator]
def sell(
    _: None = None,
    weight: float | None = None,
    shares: float | None = None,
    limit_price: float | None = None,
    stop_price: float | None = None,
    stop_loss_price: float | None = None,
    take_profit_price: float | None = None,
    at_close: bool = False,
    good_for: int = 1,
    priority: float = 0.0,
) -> Request:
    """Return an order to sell this `weight` of equity, or this many `shares`. Selling more than is held goes short.

    Give every argument by keyword. The other arguments mean what they do for `buy`.
    """
    _keywords_only(_)
    size = _checked_size(weight, shares)
    exits = _checked_price(stop_loss_price), _checked_price(take_profit_price)
    return _make_request(
        RequestAction.SELL,
        size,
        _checked_price(limit_price),
        _checked_price(stop_price),
        exits,
        at_close,
        good_for,
        priority,
    )


@register_jitable  # type: ignore[untyped-decorator]
def flatten(
    _: None = None,
    limit_price: float | None = None,
    stop_price: float | None = None,
    at_close: bool = False,
    good_for: int = 1,
    priority: float = 0.0,
) -> Request:
    """Return an order to close the position, long or short. With no position, it only cancels the symbol's open order.

    Give every argument by keyword. They mean what they do for `buy`.
    """
    _keywords_only(_)
    limit = _checked_price(limit_price)
    stop = _checked_price(stop_price)
    return _make_request(RequestAction.FLATTEN, _NOT_GIVEN, limit, stop, _NOT_GIVEN, at_close, good_for, priority)


@register_jitable  # type: ignore[untyped-decorator]
def move_stops(_: None = None, stop_loss_price: float | None = None, take_profit_price: float | None = None) -> Request:
    """Return an order to set the position's stop-loss or take-profit, or those of the entry order that is still open.

    Give the prices by keyword. A price that is not given stays as it is.
    """
    _keywords_only(_)
    if stop_loss_price is None and take_profit_price is None:
        raise ValueError("move_stops needs stop_loss_price or take_profit_price")
    exits = _checked_price(stop_loss_price), _checked_price(take_profit_price)
    return _make_request(RequestAction.MOVE_STOPS, _NOT_GIVEN, 0.0, 0.0, exits, False, 1.0, 0.0)


def _keywords_only(first: None) -> None:
    """Raise `ValueError` if an order function got a positional argument, which lands in its dummy first parameter.

    This stands in for a `*` in the signature, which numba cannot compile.
    """
    if first is not None:
        raise ValueError("say what each number of an order is, as in weight=0.2, shares=100 or stop_price=95")


def _make_request(
    action: RequestAction,
    size: tuple[float, float],
    limit: float,
    stop: float,
    exits: tuple[float, float],
    at_close: bool,
    good_for: float,
    priority: float,
) -> Request:
    """Check an order's timing and priority, and return the order as a `Request`.

    Raise `ValueError` if they are invalid.

    `size` is (weight, shares) and `exits` is (stop-loss price, take-profit price). A value that was not given is 0.
    """
    if at_close and (limit or stop):
        raise ValueError("an order at the close takes no limit_price or stop_price")
    if not (1 <= good_for <= 1e9 and good_for % 1 == 0):
        raise ValueError("good_for must be a whole number of bars, at least 1")
    if math.isnan(priority):
        raise ValueError("priority must be a number, not NaN")
    timing = 1.0 if at_close else 0.0
    weight, shares = size
    stop_loss, take_profit = exits
    return Request(
        float(action.value),
        weight,
        shares,
        limit,
        stop,
        stop_loss,
        take_profit,
        timing,
        float(good_for),
        float(priority),
    )


def _checked_size(weight: float | None, shares: float | None) -> tuple[float, float]:
    """Return an order's (weight, shares), with 0 for the one not given.

    Raise `ValueError` unless exactly one is given.
    """
    if (weight is None) == (shares is None):
        raise ValueError("an order needs either weight or shares")
    return _checked_amount(weight), _checked_amount(shares)


def _checked_amount(amount: float | None) -> float:
    """Return an order's weight or number of shares as a float, and 0 for None. Raise `ValueError` if it is invalid."""
    if amount is None:
        return 0.0
    if not 0 <= amount < 1e15:
        raise ValueError("a size must be a number that is not negative")
    return float(amount)


def _checked_price(price: float | None) -> float:
    """Return an order's price as a float, and 0 for None. Raise `ValueError` unless the price is finite and above 0."""
    if price is None:
        return 0.0
    if not 0 < price < math.inf:
        raise ValueError("a price must be a number above 0")
    return float(price)


for _helper in _keywords_only, _make_request, _checked_size, _checked_amount, _checked_price:
    register_jitable(_helper)
