"""The records that the compiled steps read and write.

Money is whole cents and shares are whole lots, both kept in floats: sums are exact, so the order of
the symbols cannot matter, and nothing wraps around.
"""

from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, TargetError

Floats = NDArray[np.float64]
Array = NDArray[Any]
R = TypeVar("R", covariant=True)


class Records(Protocol[R]):
    """A numpy array of one kind of `Record`, as compiled code sees it."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> R: ...


class Record:
    """A subclass's annotations are the fields of its numpy `dtype`. A record of zeros is a valid start."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, _stored_as(kind)) for name, kind in cls.__annotations__.items()], align=True)


def _stored_as(kind: type) -> Any:
    if issubclass(kind, Record):
        return kind.dtype
    if kind is float:
        return np.float64
    return np.bool_ if kind is bool else np.int32


class Terms(Record):
    """The user's `Rules`, with 0 for off, and what follows from them."""

    cash: float
    fee_bps: float
    fee_per_share: float
    min_fee: float
    slippage_bps: float
    shares: float
    max_volume: float
    interest: float
    borrow_fee: float
    stop_loss: float
    trailing_stop: float
    take_profit: float
    max_position: float
    max_exposure: float
    gross_limit: float
    halt_drawdown: float
    band: float
    lots_per_share: float
    min_order: float  # in cents
    cooldown: int
    short: bool
    has_impact: bool  # `slippage_bps` is only the least
    buy_once: bool  # the strategy's own setting
    has_stops: bool
    watches_holdings: bool  # a holding can lead to an order on any bar, whatever the targets do


class Order(Record):
    """What is to be traded in one symbol, and what became of it."""

    status: OrderStatus
    type: OrderType
    shares: float  # negative sells
    limit_price: float
    stop_price: float
    filled: float
    fill_price: float
    good_for: int  # the bars left until it expires
    reason: Reason  # why it was made
    obstacle: Reason  # why it did not trade in full, or why there is no order


class Position(Record):
    """All that an account knows of one symbol. What each bar reads comes first, to share a cache line."""

    shares: float
    target: float  # the strategy's standing weight
    next_change: int  # the row on which that changes
    quiet: bool  # nothing here needs a decision until the target changes or an event falls
    unfinished: bool  # its last order is to be sized again
    delisted: bool
    frozen: bool  # set from outside: make no order
    order: Order
    wanted: float  # the target after caps, locks and halts
    traded_to: float  # the wanted weight that was last acted on
    dividend_cash: float  # waiting to be reinvested
    reserved_cash: float  # set aside for its first purchase, by a strategy that buys once
    delisted_shares: float  # those that were cashed out, in case it trades again
    entry_price: float  # on average
    best_price: float  # since the entry, for the trailing stop
    volume_used: float  # shares traded on the bar of `last_fill_row`
    last_fill_row: int
    constraint: Reason  # why `wanted` is not the target
    last_cut: Reason  # why the last order fell short, so that its retries say it once
    stopped_side: int  # 1 or -1 while locked by a stop
    stop_reason: Reason
    cooldown: int  # the bars for which it stays locked
    rebalancing: bool  # to be traded back to its target, changed or not


class Book(Record):
    """All that an account knows apart from its positions."""

    cash: float
    peak: float
    accrued_interest: float  # fractions of a cent, carried to the next day
    accrued_borrow_fee: float
    reserved_cash: float  # the sum of the positions'
    closed_trades: int
    halted: Reason  # why everything is being closed
    opened: bool  # whether it has seen a close
    allotted: bool  # whether the starting cash has been shared out
    entries: int  # made in this run, whether or not the ledger had room for them
    error: TargetError
    error_symbol: int


# Fields that mean nothing from one run of the steps to the next. All the others are an account's state.
SCRATCH = frozenset(
    {"next_change", "quiet", "frozen", "volume_used", "last_fill_row", "entries", "error", "error_symbol"}
)


class Entry(Record):
    """A line of the ledger."""

    shares: float
    price: float
    cash: float  # the whole movement, fee included
    fee: float
    row: int
    symbol: int  # -1 for the account as a whole
    kind: Kind
    reason: Reason


class Event(Record):
    """A split's ratio, a dividend per share, or the start or end of a delisting."""

    value: float
    row: int
    symbol: int
    kind: Kind


class Buy(Record):
    """One of the purchases that share the cash."""

    shares: float
    asked: float  # the shares before any cut for cash
    price: float  # with slippage
    symbol: int


class Market(NamedTuple):
    """As-traded prices, `symbol × row`."""

    open: Floats  # NaN where nothing can fill
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    impact: NDArray[np.float32]  # the price moves by this times the root of the shares; 0 without a volume
    mark: Floats  # the last close known, 0 before the first
    day: NDArray[np.int64]  # each row's date, as a count of days
    events: Records[Event]  # in row order, ending with one past the last row


def of_kinds(ledger: Array, *kinds: Kind) -> Array:
    wanted = np.zeros(len(Kind), bool)
    wanted[list(kinds)] = True
    return ledger.take(np.flatnonzero(wanted[ledger["kind"]]))
