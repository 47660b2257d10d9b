"""What a `step` function may return. These work the same as plain Python and inside compiled code."""

import math
from enum import IntEnum
from typing import NamedTuple

from numba.extending import register_jitable


class Action(IntEnum):
    NONE = 0
    BUY = 1
    SELL = 2
    FLATTEN = 3
    MOVE_STOPS = 4


class Request(NamedTuple):
    """An order as a strategy asks for it. A size or a price that was not given is 0."""

    action: float  # an `Action`. All fields are floats, so that a request is a row of numbers
    weight: float
    shares: float
    limit_price: float
    stop_price: float
    stop_loss_price: float
    take_profit_price: float
    at_close: float
    good_for: float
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
    """Buy this `weight` of equity, or this many `shares`, on top of what is held.

    With no price it fills at the next open, or `at_close` at the next close. The order works for `good_for` bars.
    A higher `priority` gets scarce cash or places first.
    """
    _keywords_only(_)
    size = _size(weight, shares)
    exits = _price(stop_loss_price), _price(take_profit_price)
    return _order(Action.BUY, size, _price(limit_price), _price(stop_price), exits, at_close, good_for, priority)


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
    """The mirror of `buy`. Selling more than is held opens a short position."""
    _keywords_only(_)
    size = _size(weight, shares)
    exits = _price(stop_loss_price), _price(take_profit_price)
    return _order(Action.SELL, size, _price(limit_price), _price(stop_price), exits, at_close, good_for, priority)


@register_jitable  # type: ignore[untyped-decorator]
def flatten(
    _: None = None,
    limit_price: float | None = None,
    stop_price: float | None = None,
    at_close: bool = False,
    good_for: int = 1,
    priority: float = 0.0,
) -> Request:
    """Close the position, long or short. With none, it only takes back the order that is resting."""
    _keywords_only(_)
    nothing = 0.0, 0.0
    limit, stop = _price(limit_price), _price(stop_price)
    return _order(Action.FLATTEN, nothing, limit, stop, nothing, at_close, good_for, priority)


@register_jitable  # type: ignore[untyped-decorator]
def move_stops(_: None = None, stop_loss_price: float | None = None, take_profit_price: float | None = None) -> Request:
    """Set the stop-loss or the take-profit of the position, or of the entry that is resting. The other one stays."""
    _keywords_only(_)
    if stop_loss_price is None and take_profit_price is None:
        raise ValueError("move_stops needs stop_loss_price or take_profit_price")
    exits = _price(stop_loss_price), _price(take_profit_price)
    return _order(Action.MOVE_STOPS, (0.0, 0.0), 0.0, 0.0, exits, False, 1.0, 0.0)


def _keywords_only(first: None) -> None:
    """In place of `*` in the signature, which numba cannot compile."""
    if first is not None:
        raise ValueError("say what each number of an order is, as in weight=0.2, shares=100 or stop_price=95")


def _order(
    action: Action,
    size: tuple[float, float],
    limit: float,
    stop: float,
    exits: tuple[float, float],
    at_close: bool,
    good_for: float,
    priority: float,
) -> Request:
    if at_close and (limit or stop):
        raise ValueError("an order at the close takes no limit_price or stop_price")
    if not (1 <= good_for <= 1e9 and good_for % 1 == 0):
        raise ValueError("good_for must be a whole number of bars, at least 1")
    if math.isnan(priority):
        raise ValueError("priority must be a number, not NaN")
    timing = 1.0 if at_close else 0.0
    weight, shares = size
    return Request(
        float(action.value), weight, shares, limit, stop, exits[0], exits[1], timing, float(good_for), float(priority)
    )


def _size(weight: float | None, shares: float | None) -> tuple[float, float]:
    if (weight is None) == (shares is None):
        raise ValueError("an order needs either weight or shares")
    return _amount(weight), _amount(shares)


def _amount(amount: float | None) -> float:
    if amount is None:
        return 0.0
    if not 0 <= amount < 1e15:
        raise ValueError("a size must be a number that is not negative")
    return float(amount)


def _price(price: float | None) -> float:
    if price is None:
        return 0.0
    if not 0 < price < math.inf:
        raise ValueError("a price must be a number above 0")
    return float(price)


for _helper in _keywords_only, _order, _size, _amount, _price:
    register_jitable(_helper)
