"""These are the records that the compiled steps read and write.

Money is whole cents and shares are whole lots, both kept in floats: sums are exact, so the order of
the symbols cannot matter, and nothing wraps around.

`bot.engine.state` lists the fields that are kept between runs. A new field must be added there, unless it is in
`Scratch`, `Opening` or `Progress`.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from numba import types
from numba.extending import lower_cast
from numpy.typing import NDArray

from bot.engine.kernel.codes import Kind, OrderStatus, OrderType, Reason, StrategyError
from strategies.stepping import orders, signals

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Array = NDArray[Any]
# An order moves the price by this fraction times the root of its shares. 0 without a volume, and NaN if nobody traded.
Impacts = NDArray[np.float32]
R = TypeVar("R", covariant=True)


class Records(Protocol[R]):
    """The type of a numpy array of one kind of `KernelRecord`, as compiled code sees it."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[R]: ...
    def __getitem__(self, index: int, /) -> R: ...


class KernelRecord:
    """The base of the kernel's record types. A subclass's annotations become the fields of its numpy `dtype`.

    The classes are never instantiated: they describe numpy records to readers and to mypy. A record of zeros is a valid
    start.
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        """Build the subclass's numpy `dtype` from its annotations."""
        cls.dtype = np.dtype([(name, _stored_as(kind)) for name, kind in cls.__annotations__.items()], align=True)


def _stored_as(kind: type) -> Any:
    """Return the numpy type of a field with this annotation. An enumeration takes one byte."""
    return kind.dtype if issubclass(kind, KernelRecord) else {float: "f8", int: "i4", bool: "?"}.get(kind, "i1")


class Terms(KernelRecord):
    """The user's `Rules`, with 0 for a rule that is off, and the settings that follow from them."""

    cash: float
    fee_bps: float
    fee_per_share: float
    min_fee: float
    slippage_bps: float
    shares: float
    max_volume: float
    interest: float  # this, `borrow_fee` and `margin_rate` are multiplied by the market's `rates`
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
    min_upkeep: float  # in cents: an order that the strategy did not ask for must be worth more than this
    cooldown: int
    max_positions: int
    short: bool
    per_bar: bool  # the strategy has a step function
    rations_shorts: bool  # a short sale needs buying power and a place, as a buy does
    accrues: bool  # some rate is paid or earned by the day
    has_impact: bool  # a large order slips by more than `slippage_bps`
    buy_once: bool  # each symbol's share of the starting cash is spent once, and never resized
    has_stops: bool
    watches_holdings: bool  # a holding can lead to an order on any bar, whatever the targets do


class OrderRecord(KernelRecord):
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
    stop_loss_price: float  # for the holding that the order opens
    take_profit_price: float
    priority: float
    good_for: int  # the bars left until it expires
    row: int  # the row at whose close the order was made


class Holding(KernelRecord):
    """The shares that an account owns in one symbol, and their history since the entry."""

    entry_price: float  # the average price of the fills that built the holding
    best_price: float  # since the entry, for the trailing stop
    last_fill_price: float
    stop_loss_price: float  # set by a step function, beside the stops of the rules; 0 for none
    take_profit_price: float
    next_stop_loss_price: float  # where the last decision moved the stop, until that decision is due; 0 for no move
    next_take_profit_price: float
    entries: int  # the orders that opened the holding or added to it
    bars_held: int
    shares: float  # negative if short


class StandingRequest(KernelRecord):
    """The weight that the strategy asks for in one symbol, and how far the account has followed it."""

    target: float
    wanted: float  # the target after halts, locks and caps
    traded_to: float  # the wanted weight that was last acted on
    unfinished: bool  # the last order fell short, and is to be sized again
    rebalancing: bool  # the holding is to be traded back to the target, even if the target has not changed
    constraint: Reason  # the rule that overruled the strategy at the last decision
    last_cut: Reason  # why the last order fell short, so that its retries do not repeat that in the ledger


class RiskLock(KernelRecord):
    """After a stop, this keeps the strategy from going straight back into the symbol."""

    side: int  # 1 if a long holding was stopped out, -1 if a short one was, and 0 if there is no lock
    cooldown: int  # the bars for which the lock can still last
    reason: Reason  # which stop was hit


class Earmarks(KernelRecord):
    """Parts of the account's cash that wait to be invested in one symbol."""

    dividends: float
    deposits: float
    reserved: float  # for the first purchase of a strategy that buys once. No other symbol may spend this


class Delisting(KernelRecord):
    """A symbol that has had no bar for a long time is cashed out. If it trades again, its shares are given back."""

    shares: float  # the shares that were cashed out
    in_force: bool


class Scratch(KernelRecord):
    """Working values for one symbol. They are never stored."""

    next_change: int  # the row on which the strategy's target next changes
    quiet: bool  # the symbol needs no decision until its target changes or it has an event
    frozen: bool  # the caller of this decision forbids orders
    paused: bool  # although the symbol is frozen, a withdrawal or a debt may force a sale
    kept_out: bool  # the caller of this decision wants no holding
    last_fill_row: int
    volume_used: float  # the shares traded on `last_fill_row`
    entry_level: float  # the price of an entry between the open and the close of `last_fill_row`; else 0


class Opening(KernelRecord):
    """The part of an order that opens or adds to a position, while the buying power is shared out. Never stored."""

    shares: float  # above 0 for a buy and for a short sale
    asked: float  # the shares before any cut
    level: float  # the price before slippage
    price: float
    obstacle: Reason  # the reason to give if the shares are cut
    is_upkeep: bool  # the order invests dividends or deposits, or corrects drift, and so can wait


class Position(KernelRecord):
    """All that an account knows of one symbol.

    Every bar reads `holding.shares`, `standing.target`, the start of `scratch` and `order.status`. The fields are
    ordered to keep those close together in the processor's cache.
    """

    holding: Holding
    standing: StandingRequest
    scratch: Scratch
    order: OrderRecord
    lock: RiskLock
    earmarks: Earmarks
    delisting: Delisting
    opening: Opening


class Progress(KernelRecord):
    """How far one run of the loop has come. It is never stored."""

    next_event: int  # an index into the market's events
    next_flow: int  # an index into the deposits and withdrawals
    next_rebalance: int  # an index into the plan's rebalancing rows
    next_decision: int  # the next row whose close needs a decision. The rows before it are only valued
    order_types: int  # a bit for each `OrderType` of which an order may be open
    lines: int  # the ledger entries made, whether or not the ledger had room for them
    error: StrategyError
    error_symbol: int


class Book(KernelRecord):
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
    reserved_cash: float  # the sum of the positions' `earmarks.reserved`
    closed_trades: int
    halted: Reason  # why everything is being closed
    opened: bool  # whether the account has seen a close
    per_bar: bool  # whether the last decision was a step function's
    allotted: bool  # whether the starting cash has been shared out
    progress: Progress


class Entry(KernelRecord):
    """One line of the ledger: a movement of cash or shares, or a note of a cut order or a halt. Money is in cents."""

    shares: float
    price: float
    cash: float  # the whole movement, fee included
    fee: float
    row: int
    symbol: int  # -1 for the account as a whole
    decided: int  # the row at whose close its order was made
    kind: Kind
    reason: Reason


class Event(KernelRecord):
    """A split's ratio, a dividend per share, or the start or end of a delisting, for one symbol on one row."""

    value: float
    row: int
    symbol: int
    kind: Kind


class Flow(KernelRecord):
    """A scheduled deposit, or a withdrawal if the amount is negative."""

    amount: float  # the cents that are scheduled for this row
    cash: float  # the cents that did come in on this row, less those that left
    row: int


class Rates(KernelRecord):
    """The yearly rates for the time up to one row, each of which is multiplied by the field of its name in `Terms`.

    A rate that follows a series has its value here and 1 in `Terms`. A fixed rate has 1 here and its value in `Terms`.
    """

    interest: float
    borrow_fee: float
    margin_rate: float


Positions = Records[Position]  # one for each symbol
Ledger = Records[Entry]

REQUEST = np.dtype([(name, np.float64) for name in orders.Request._fields])  # as a step function writes it
Request = Any  # a record of that type
# A step function's inputs begin with these values. Its signals and its numbers follow.
_SEEN_NAMES = *signals.StepPosition._fields, *signals.StepAccount._fields, *signals.PRICES
SEEN = np.dtype([(name, np.float64) for name in _SEEN_NAMES])
FIRST_SIGNAL = len(_SEEN_NAMES)


class BarIndex(NamedTuple):
    """Where one symbol's bar is in the market. It indexes any `symbol × row` array, as in `market.close[bar]`."""

    symbol: int
    row: int


@lower_cast(types.NamedUniTuple, types.UniTuple)  # type: ignore[untyped-decorator]
def _to_plain_tuple(context: Any, builder: Any, named: Any, plain: Any, value: Any) -> Any:
    """Teach numba to index an array with a `BarIndex`. Otherwise it takes only plain tuples as indexes."""
    return context.cast(builder, value, types.Tuple(named.types), plain)


class Stepper(NamedTuple):
    """What the kernel needs to call a per-bar strategy's step function. Prices are total-return, `symbol × row`."""

    address: int  # of the step function. With 0, the `requests` are followed as they stand
    inputs: Floats  # what the step reads: the position, the account, the bar's prices, its signals, its numbers
    seen: Records[Any]  # one `SEEN` record, which is a view of the start of `inputs`
    requests: Records[Request]  # the latest request in each symbol
    signals: Floats  # `array × symbol × row`
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats


class Market(NamedTuple):
    """The bars as the kernel reads them. Prices are as traded, `symbol × row`."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    impact: Impacts
    mark: Floats  # the last close known, 0 before the first
    day: Indices  # each row's date, as a count of days
    name_rank: Indices  # each symbol's place in the alphabet
    events: Records[Event]  # in row order, ending with one past the last row
    rates: Records[Rates]  # for each row


def fields_of(record: Any) -> dict[str, Any]:
    """Return one numpy record's fields by name, as plain Python values."""
    return dict(zip(record.dtype.names, record.tolist(), strict=True))


def of_kinds(ledger: Array, *kinds: Kind) -> Array:
    """Return a copy of the ledger's entries that are of these kinds."""
    return ledger.compress(np.isin(ledger["kind"], kinds))
