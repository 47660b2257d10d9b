"""The records that the compiled steps read and write.

Money is whole cents and shares are whole lots, both kept in floats: sums are exact, so the order of
the symbols cannot matter, and nothing wraps around.
"""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Record: TypeAlias = Any
Records: TypeAlias = NDArray[Any]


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


class Reason(IntEnum):
    """Why an order was made, or why it was cut."""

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


class Fault(IntEnum):
    """What is wrong with a strategy's targets."""

    NONE = 0
    INFINITE = 1
    SHORT = 2
    GROSS = 3


def words(code: IntEnum) -> str:
    """A kind or reason as users read it."""
    return code.name.lower().replace("_", " ") if code.name != "NONE" else ""


def of_kinds(ledger: Records, *kinds: Kind) -> Records:
    wanted = np.zeros(len(Kind), bool)
    wanted[list(kinds)] = True
    return ledger.take(np.flatnonzero(wanted[ledger["kind"]]))


def _record(floats: str, integers: str = "") -> np.dtype[Any]:
    return np.dtype([(name, "f8") for name in floats.split()] + [(name, "i4") for name in integers.split()], align=True)


# The user's rules, with 0 for off, and what follows from them.
TERMS = _record(
    "cash fee_bps fee_per_share min_fee slippage_bps shares max_volume interest short borrow_fee stop_loss "
    "trailing_stop take_profit max_position max_exposure gross_limit halt_drawdown band lots_per_share min_order",
    "cooldown has_stops watches_holdings",
)

BOOK = _record(
    "cash peak accrued_interest accrued_borrow_fee",  # fractions of a cent, carried to the next day
    "closed_trades entries "
    "halted "  # the Reason that everything is being closed
    "fault fault_symbol",
)

POSITION = _record(
    "shares "
    "order "  # shares to trade at the next open
    "target "  # the strategy's standing weight
    "wanted "  # the same after caps, locks and halts
    "acted "  # the wanted weight that was last traded to
    "idle "  # dividends waiting to be reinvested
    "entry best "  # average entry price and best price since, for the stops
    "filled",  # shares traded on this bar, for the volume cap
    "change "  # the next row on which the target changes
    "settled "  # nothing about it can change before its target does, or an event falls
    "reason "  # for the order
    "blocked "  # the Reason that the last order did not trade, so that retries note it once
    "stopped cooldown "  # the side that a stop closed, and the bars it stays locked
    "delisted "
    "frozen",  # set from outside: make no order
)

# `cash` is the whole movement, fee included.
ENTRY = _record("shares price cash fee", "row symbol kind reason")

EVENT = _record("value", "row symbol kind")
