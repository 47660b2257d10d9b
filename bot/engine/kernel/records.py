"""The records that the compiled steps read and write.

Money is whole cents and shares are whole lots, both kept in floats: sums are exact, so the order of
the symbols cannot matter, and nothing wraps around.
"""

from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, StrategyError
from strategies.stepping import orders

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
    if kind is int:
        return np.int32
    return np.bool_ if kind is bool else np.int8  # a code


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
    leverage: float  # the most that positions may be worth, in multiples of equity
    margin_rate: float
    maintenance_margin: float
    halt_drawdown: float
    band: float
    lots_per_share: float
    min_order: float  # in cents
    cooldown: int
    max_positions: int
    short: bool
    per_bar: bool  # the strategy has a step function
    rations_shorts: bool  # a short sale needs buying power and a place, as a buy does
    interest_varies: bool  # then `interest` is 1, and the rate is the market's
    accrues: bool  # some rate is paid or earned by the day
    has_impact: bool  # `slippage_bps` is only the least
    buy_once: bool  # the strategy's own setting
    has_stops: bool
    watches_holdings: bool  # a holding can lead to an order on any bar, whatever the targets do


class Order(Record):
    """What is to be traded in one symbol, and what became of it."""

    status: OrderStatus
    type: OrderType
    reason: Reason  # why it was made
    obstacle: Reason  # why it did not trade in full, or why there is no order
    follows_target: bool  # it brings the holding to its wanted weight
    triggered: bool  # the price has reached its stop
    shares: float  # negative sells
    filled: float
    fill_price: float
    limit_price: float  # 0 for none, as for the next three
    stop_price: float
    stop_loss_price: float  # for the position that it opens
    take_profit_price: float
    priority: float
    good_for: int  # the bars left until it expires
    row: int  # at whose close it was made


class Position(Record):
    """All that an account knows of one symbol. What each bar reads comes first, to share a cache line."""

    shares: float
    target: float  # the strategy's standing weight
    next_change: int  # the row on which that changes
    quiet: bool  # nothing here needs a decision until the target changes or an event falls
    unfinished: bool  # its last order is to be sized again
    delisted: bool
    frozen: bool  # set from outside: make no order
    paused: bool  # frozen, but not for the sales that a withdrawal or a debt forces
    kept_out: bool  # likewise: hold none
    order: Order
    later_change: int  # the row after `next_change` on which the target changes again
    wanted: float  # the target after caps, locks and halts
    traded_to: float  # the wanted weight that was last acted on
    dividend_cash: float  # waiting to be reinvested
    deposit_cash: float  # its share of deposits, likewise
    reserved_cash: float  # set aside for its first purchase, by a strategy that buys once
    delisted_shares: float  # those that were cashed out, in case it trades again
    entry_price: float  # on average
    best_price: float  # since the entry, for the trailing stop
    last_fill_price: float
    stop_loss_price: float  # its own, beside those of the rules; 0 for none
    take_profit_price: float
    next_stop_loss_price: float  # where a decision has moved those two, until its orders are due; 0 for not
    next_take_profit_price: float
    entry_level: float  # where it was entered, if that was during the bar of `last_fill_row`
    volume_used: float  # shares traded on the bar of `last_fill_row`
    last_fill_row: int
    entries: int  # the orders that opened or added to it
    bars_held: int
    constraint: Reason  # why `wanted` is not the target
    last_cut: Reason  # why the last order fell short, so that its retries say it once
    stopped_side: int  # 1 or -1 while locked by a stop
    stop_reason: Reason
    cooldown: int  # the bars for which it stays locked
    rebalancing: bool  # to be traded back to its target, changed or not


class Book(Record):
    """All that an account knows apart from its positions."""

    cash: float
    equity: float  # at the last close
    peak: float
    deposited: float  # since the start, less withdrawals
    inflow: float  # deposited since the last decision
    arriving: float  # a deposit that the owner has announced, and arrives at the next close
    leaving: float  # a withdrawal that is being sold for, and leaves at the next close
    accrued_margin_interest: float
    accrued_interest: float  # fractions of a cent, carried to the next day
    accrued_borrow_fee: float
    reserved_cash: float  # the sum of the positions'
    closed_trades: int
    halted: Reason  # why everything is being closed
    opened: bool  # whether it has seen a close
    per_bar: bool  # whether its last decision was a step function's
    allotted: bool  # whether the starting cash has been shared out
    lines: int  # the entries made in this run, whether or not the ledger had room for them
    error: StrategyError
    error_symbol: int


# Fields that mean nothing from one run of the steps to the next. All the others are an account's state.
SCRATCH = frozenset(
    {"next_change", "quiet", "frozen", "paused", "kept_out", "entry_level", "volume_used", "last_fill_row"}
    | {"later_change", "lines", "error", "error_symbol"}
)


class Entry(Record):
    """A line of the ledger."""

    shares: float
    price: float
    cash: float  # the whole movement, fee included
    fee: float
    row: int
    symbol: int  # -1 for the account as a whole
    decided: int  # the row at whose close its order was made
    kind: Kind
    reason: Reason


class Event(Record):
    """A split's ratio, a dividend per share, or the start or end of a delisting."""

    value: float
    row: int
    symbol: int
    kind: Kind


class Flow(Record):
    """A deposit, or if negative a withdrawal."""

    amount: float
    paid: float  # what did come in on this row, less what left
    row: int


class Opening(Record):
    """One of the orders that share the buying power: a buy or a short sale, in shares above 0."""

    shares: float
    asked: float  # the shares before any cut
    level: float  # the price before slippage
    price: float
    priority: float
    symbol: int
    obstacle: Reason  # to blame for a cut


REQUEST = np.dtype([(name, np.float64) for name in orders.Request._fields])  # as a step function writes it
Request = Any  # a record of that type


class Stepper(NamedTuple):
    """How to ask a per-bar strategy. Prices are total-return, `symbol × row`."""

    address: int  # of its step function. With 0, the `requests` are followed as they stand
    inputs: Floats  # what the step reads: the position, the account, the bar's prices, its signals, its numbers
    requests: Records[Request]  # the last for each symbol
    signals: Floats  # `array × symbol × row`
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats


class Market(NamedTuple):
    """As-traded prices, `symbol × row`."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    impact: NDArray[np.float32]  # times the root of the shares, moves the price. 0 without a volume; NaN: no trading
    mark: Floats  # the last close known, 0 before the first
    day: NDArray[np.int64]  # each row's date, as a count of days
    name_rank: NDArray[np.int64]  # each symbol's place in the alphabet
    events: Records[Event]  # in row order, ending with one past the last row
    interest: Floats  # the yearly rate for the time up to each row, if it varies; else empty
    risk_free: Floats  # likewise, but for one bar


def of_kinds(ledger: Array, *kinds: Kind) -> Array:
    wanted = np.zeros(len(Kind), bool)
    wanted[list(kinds)] = True
    return ledger.take(np.flatnonzero(wanted[ledger["kind"]]))
