"""The kernel's enumerations. Paper accounts store their numbers, so a number never changes its meaning."""

from enum import IntEnum


class Kind(IntEnum):
    """What a ledger entry, or a market event, is."""

    FILL = 0
    DIVIDEND = 1
    SPLIT = 2
    INTEREST = 3
    BORROW_FEE = 4
    CUT = 5  # shares of an order that did not trade; moves nothing
    HALT = 6
    DELISTING = 7
    RELISTING = 8
    CORRECTION = 9  # of cash and shares that were booked on a wrong belief
    DEPOSIT = 10  # or a withdrawal
    MARGIN_INTEREST = 11


class Reason(IntEnum):
    """Why an order was made, cut or not made."""

    NONE = 0
    TARGET = 1
    REINVESTMENT = 2
    STOP_LOSS = 3
    TRAILING_STOP = 4
    TAKE_PROFIT = 5
    DELISTED = 6
    DRAWDOWN_HALT = 7
    BANKRUPT = 8
    FLATTENED = 9
    NOT_ENOUGH_CASH = 10
    VOLUME_CAP = 11
    NO_TRADING = 12
    TOO_SMALL = 13
    FROZEN = 14
    POSITION_OR_EXPOSURE_CAP = 15
    LOCKED_AFTER_A_STOP = 16
    AT_TARGET = 17
    WITHIN_THE_BAND = 18
    TARGET_UNCHANGED = 19
    LAST_BUY_WAS_CUT = 20
    REBALANCE = 21
    TRADING_AGAIN = 22
    SIGNAL = 23
    NO_SIGNAL = 24
    EXPIRED = 25
    NOT_A_MEMBER = 26
    TOO_MANY_POSITIONS = 27
    DEPOSIT = 28
    WITHDRAWAL = 29
    MARGIN_CALL = 30
    OVERDRAWN = 31
    STATED = 32


class OrderType(IntEnum):
    MARKET = 0  # at the open
    LIMIT = 1
    STOP = 2
    STOP_LIMIT = 3
    AT_CLOSE = 4


class OrderStatus(IntEnum):
    NONE = 0  # there is no order
    OPEN = 1
    FILLED = 2
    CUT = 3  # it traded in part
    UNFILLED = 4


class StrategyError(IntEnum):
    """What is wrong with what a strategy asked for."""

    NONE = 0
    INFINITE = 1
    SHORT = 2
    GROSS = 3
    STEP_FAILED = 4
    STOP_LOSS_ON_THE_WRONG_SIDE = 5
    TAKE_PROFIT_ON_THE_WRONG_SIDE = 6


def words(code: IntEnum) -> str:
    """A code as users read it."""
    return "" if code.name == "NONE" else code.name.lower().replace("_", " ")
