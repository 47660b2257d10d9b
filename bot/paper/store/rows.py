"""The rows of the trade log, as values. docs/trade-log.md says what each column means."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bot.engine.state import AccountState

DEPOSIT = "deposit"
CORRECTED = "corrected data"  # the reason on the entries that follow a new edition of the bars
MOVES_SHARES = ("fill", "split", "correction")  # the kinds of ledger entry that change a holding
FLATTENED = "flattened"
NOT_A_MEMBER = "not a member"

# The causes of a `Freeze`. The feed has one more, for stale data.
PAUSED = "paused"
MISMATCH = "the broker disagrees"
NO_OPINION = "the strategy was not run"

RECORDED = "recorded"  # in the log, and nowhere else
SENDING = "sending"  # may or may not have reached the broker
WITHDRAWN = "withdrawn"
LAPSED = "lapsed"
CARRIED = "carried"  # its day is over but it rests on, so the next decision logs what is left of it
MERGED = "merged"  # it goes to the broker as a part of its holding's protective order
STUCK = "stuck"  # the broker would neither end it nor cancel it, so the books went on without it
# Any other status, including one that we have never heard of, is open.
FINAL = frozenset(
    {"filled", "cut", "unfilled", "canceled", "expired", "rejected", "replaced"}
    | {WITHDRAWN, LAPSED, CARRIED, MERGED, STUCK}
)

# What an order is for.
OPEN = "open"  # a position, or add to one
CLOSE = "close"  # one, or reduce it
PROTECT = "protect"  # it stands at an outside broker for a holding's stops, and is part of no decision


class Order(NamedTuple):
    """An order, and the last that is known of it. Negative shares sell."""

    id: str
    symbol: str
    shares: float
    price: float  # the close that it was sized on
    reason: str
    type: str
    limit_price: float | None
    stop_price: float | None
    due: str | None  # the session in which it starts to work; None is whichever bar comes next
    good_for: int  # the bars for which it may still rest
    stop_loss_price: float | None = None  # for the position that it opens
    take_profit_price: float | None = None
    priority: float = 0.0
    intent: str = OPEN
    status: str = RECORDED
    sent: float = 0.0
    filled: float = 0.0
    fill_price: float = 0.0
    detail: str = ""
    price_cap: float | None = None  # the most that an outside broker may pay for a share

    @property
    def is_open(self) -> bool:
        return self.status not in FINAL

    @property
    def left(self) -> float:
        """Of the shares that were sent."""
        return round(self.sent - self.filled, 6)

    def is_due(self, time: str) -> bool:
        return self.due is None or self.due <= time


class LedgerEntry(NamedTuple):
    time: str
    symbol: str | None
    kind: str
    shares: float = 0.0
    price: float = 0.0
    fee_cents: int = 0
    cash_cents: int = 0
    reason: str = ""
    order_id: str | None = None
    decided: str | None = None  # for the fill of a step function's order, the bar on which it asked

    @property
    def is_opening_deposit(self) -> bool:
        return self.kind == DEPOSIT and not self.reason


class LoggedFill(NamedTuple):
    time: str
    account: str
    symbol: str
    shares: float
    price: float
    fee: float
    reason: str
    order_id: str | None
    decided: str | None


class Equity(NamedTuple):
    time: str
    cash_cents: int
    equity_cents: int
    settings_id: int


class RecordedSettings(NamedTuple):
    id: int
    account: str
    values: Mapping[str, Any]  # as `Settings.record` gives them

    @property
    def version(self) -> str:
        """Of sinnbot. 1.0.0 recorded none."""
        return str(self.values.get("version", "1.0.0"))


class Command(NamedTuple):
    id: int
    word: str  # pause, resume, flatten, deposit, stop, start, adopt, buyout or rename
    at: str
    symbol: str | None = None  # None is the whole account
    price: float | None = None  # of a buyout
    new_symbol: str | None = None  # of a rename
    amount: float | None = None  # of a deposit

    def __str__(self) -> str:
        if self.amount:
            return f"{'deposit' if self.amount > 0 else 'withdraw'} {abs(self.amount):,.2f}"
        parts = self.word, self.symbol, self.price, self.new_symbol
        return " ".join(str(part) for part in parts if part)


class Action(NamedTuple):
    """What a command did to the books, just before a decision."""

    word: str  # flatten, resume, deposit, hold or rename
    symbol: str = ""
    shares: float = 0.0  # to hold
    price: float | None = None  # paid for the difference; None is the last close
    new_symbol: str = ""
    amount: float = 0.0  # to deposit


class Statement(NamedTuple):
    """What a user said with `paper correct`."""

    id: int
    kind: str  # split, dividend, buyout, rename; or source, for "take the source's word"
    symbol: str | None
    value: float | None = None
    date: str | None = None
    new_symbol: str | None = None


class Origin(NamedTuple):
    """Where a symbol's bars come from."""

    source: str | None  # as the config named it; None if the log never knew
    dropped: bool = False  # it is no longer to be traded


class Correction(NamedTuple):
    """An account's move to a newer edition of the bars."""

    edition: int
    start: str | None  # the snapshot from which it was rebuilt; None is its opening
    reached: str  # its last bar before
    time: str  # and after; they differ if that bar was withdrawn
    was_cents: int  # its equity there
    now_cents: int
    at: str

    @property
    def changed_equity(self) -> bool:
        return self.was_cents != self.now_cents

    def __str__(self) -> str:
        return f"equity on {self.time} went from {self.was_cents / 100:,.2f} to {self.now_cents / 100:,.2f}"


class Decision(NamedTuple):
    id: int
    time: str
    due: str | None
    settings_id: int
    command_id: int | None  # the last that it obeyed
    actions: Sequence[Action]
    rebalance: bool  # whether even unchanged targets were traded to
    edition: int  # of the bars that it saw
    at: str


class Freeze(NamedTuple):
    """Why a decision could make no order in a symbol. The log stores its text, in `Target.frozen`."""

    cause: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause

    @classmethod
    def from_text(cls, text: str) -> "Freeze":
        return cls(*text.split(": ", 1))


class Target(NamedTuple):
    """One symbol in a decision."""

    symbol: str
    price: float
    held: float
    target: float
    wanted: float
    frozen: str | None
    rule: str | None
    no_order: str | None
    figures: Mapping[str, float]
    request: Mapping[str, float] | None = None  # what a step function asked for, without its fields that are 0


class Checkpoint(NamedTuple):
    """Where an account has got to."""

    time: str  # of the last bar that it settled
    settings: RecordedSettings
    decision: Decision | None  # its last
    pending: bool  # whether that decision's orders are still to be booked
    state: AccountState
    edition: int  # of the bars that the books agree with

    @property
    def holdings(self) -> dict[str, float]:
        held = zip(self.state.symbols, self.state.positions["shares"], strict=True)
        return {symbol: shares for symbol, shares in held if shares}

    @property
    def equity_cents(self) -> int:
        held = zip(self.state.positions["shares"], self.state.prices, strict=True)
        return int(self.state.book["cash"]) + sum(round(shares * price * 100) for shares, price in held)


class Alert(NamedTuple):
    id: int
    title: str
    body: str
    at: str


class Health(NamedTuple):
    """What the daemon last said of itself."""

    last_run: str | None = None
    next_run: str | None = None  # when the next bar is due, on a live feed
    overdue_at: str | None = None
    running: bool = False
    problems: Mapping[str, str] = {}  # by subject
    announced: Mapping[str, int | str] = {}  # how far the alerts have got through each table


class Lull(NamedTuple):
    """A time in which a tick would find nothing to do, provided that its inputs stay the same."""

    inputs: str  # a digest of them
    since: str
    until: str
    next_run: str | None  # as in `Health`
    problems: Mapping[str, str]  # those that the last tick found
