"""These are the kernel's enumerations. Paper accounts store their numbers, so a number never changes its meaning."""

from enum import IntEnum


class Kind(IntEnum):
    """The kind of a ledger entry, or of a market event."""

    FILL = 0
    DIVIDEND = 1
    SPLIT = 2
    INTEREST = 3
    BORROW_FEE = 4
    CUT = 5  # shares of an order that did not trade; this moves no cash and no shares
    HALT = 6
    DELISTING = 7
    RELISTING = 8
    CORRECTION = 9  # shares and cash put right without a trade, as when a delisted symbol trades again
    DEPOSIT = 10  # or a withdrawal
    MARGIN_INTEREST = 11


class Reason(IntEnum):
    """The reason why an order was made, cut or not made."""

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
    """When, and at what price, an order may trade."""

    MARKET = 0  # at the open
    LIMIT = 1
    STOP = 2
    STOP_LIMIT = 3
    AT_CLOSE = 4


class OrderStatus(IntEnum):
    """Whether a symbol has an order, and what became of it."""

    NONE = 0  # there is no order
    OPEN = 1
    FILLED = 2
    CUT = 3  # it traded in part
    UNFILLED = 4
    SUSPENDED = 5  # its symbol is taken to be delisted. The order is open again if the symbol trades again


class StrategyError(IntEnum):
    """What is wrong with what a strategy asked for."""

    NONE = 0
    INFINITE = 1
    SHORT = 2
    GROSS = 3
    STEP_FAILED = 4
    STOP_LOSS_ON_THE_WRONG_SIDE = 5
    TAKE_PROFIT_ON_THE_WRONG_SIDE = 6


# The text of each code, at the index of its number. The trade log stores this text, so changing any needs a migration.
WORDS: dict[type, tuple[str, ...]] = {
    Kind: (
        "fill", "dividend", "split", "interest", "borrow fee", "cut", "halt", "delisting", "relisting", "correction",
        "deposit", "margin interest",
    ),
    Reason: (
        "", "target", "reinvestment", "stop loss", "trailing stop", "take profit", "delisted", "drawdown halt",
        "bankrupt", "flattened", "not enough cash", "volume cap", "no trading", "too small", "frozen",
        "position or exposure cap", "locked after a stop", "at target", "within the band", "target unchanged",
        "last buy was cut", "rebalance", "trading again", "signal", "no signal", "expired", "not a member",
        "too many positions", "deposit", "withdrawal", "margin call", "overdrawn", "stated",
    ),
    OrderType: ("market", "limit", "stop", "stop limit", "at close"),
    OrderStatus: ("", "open", "filled", "cut", "unfilled", "suspended"),
}  # fmt: skip


def words(code: IntEnum) -> str:
    """Return the text that users read, and that the trade log stores, for a code."""
    return WORDS[type(code)][code]
