"""The rows of the trade log, as values. docs/trade-log.md says what each column means."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bot.engine.state import AccountState

DEPOSIT = "deposit"

RECORDED = "recorded"  # in the log, and nowhere else
SENDING = "sending"  # may or may not have reached the broker
WITHDRAWN = "withdrawn"
LAPSED = "lapsed"
# Any other status, including one that we have never heard of, is open.
FINAL = frozenset({"filled", "cut", "unfilled", "canceled", "expired", "rejected", "replaced", WITHDRAWN, LAPSED})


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
    good_for: int  # the bars for which it works
    status: str = RECORDED
    sent: float = 0.0
    filled: float = 0.0
    fill_price: float = 0.0
    detail: str = ""

    @property
    def is_open(self) -> bool:
        return self.status not in FINAL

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


class LoggedFill(NamedTuple):
    time: str
    account: str
    symbol: str
    shares: float
    price: float
    fee: float
    reason: str
    order_id: str | None


class Equity(NamedTuple):
    time: str
    cash_cents: int
    equity_cents: int
    settings_id: int


class RecordedSettings(NamedTuple):
    id: int
    account: str
    values: Mapping[str, Any]  # as `Settings.record` gives them


class Command(NamedTuple):
    id: int
    word: str  # pause, resume or flatten
    at: str


class Decision(NamedTuple):
    id: int
    time: str
    due: str | None
    settings_id: int
    command_id: int | None
    command: str | None  # its word
    rebalance: bool  # whether even unchanged targets were traded to
    at: str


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


class Checkpoint(NamedTuple):
    """Where an account has got to."""

    time: str  # of the last bar that it settled
    settings: RecordedSettings
    decision: Decision | None  # its last
    pending: bool  # whether that decision's orders are still to be booked
    state: AccountState


class Alert(NamedTuple):
    id: int
    title: str
    body: str


class Health(NamedTuple):
    """What the daemon last said of itself."""

    last_run: str | None = None
    next_run: str | None = None  # when the next bar is due, on a live feed
    overdue_at: str | None = None
    running: bool = False
    problems: Mapping[str, str] = {}  # by subject
    announced: Mapping[str, int | str] = {}  # how far the alerts have got through each table
