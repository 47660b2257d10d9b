"""These are the rows of the trade log, as values. docs/trade-log.md says what each column means."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from bot.engine.state import AccountState

JsonObject = dict[str, Any]  # values by name, as they are printed as JSON or written to a table
JsonMapping = Mapping[str, Any]  # the same, where they are only read
Figures = Mapping[str, float]  # a strategy's forecasts, levels or signals for one symbol, by name
RequestFields = Mapping[str, float]  # what a step function asked for in one symbol, without the fields that are 0
Label = Callable[[str], str]  # a function that formats a bar's stored time for people to read

DEPOSIT = "deposit"
CORRECTED = "corrected data"  # the reason on the entries that follow a new edition of the bars
MOVES_SHARES = ("fill", "split", "correction")  # the kinds of ledger entry that change a holding
FLATTENED = "flattened"
NOT_A_MEMBER = "not a member"

# The causes of a `Freeze`. The feed has one more, for stale data.
PAUSED = "paused"
MISMATCH = "the broker disagrees"
NO_OPINION = "the strategy was not run"

RECORDED = "recorded"  # The order is in the log, and nowhere else.
SENDING = "sending"  # The order may or may not have reached the broker.
WITHDRAWN = "withdrawn"  # The order was taken back.
LAPSED = "lapsed"  # The order could not be sent in time.
CARRIED = "carried"  # The order's day is over but it rests on, so the next decision logs what is left of it.
MERGED = "merged"  # The order goes to the broker as a part of its holding's protective order.
STUCK = "stuck"  # The broker would neither end the order nor cancel it, so the books went on without it.
# Any other status, including one that we have never heard of, is open.
FINAL = frozenset(
    {"filled", "cut", "unfilled", "canceled", "expired", "rejected", "replaced"}
    | {WITHDRAWN, LAPSED, CARRIED, MERGED, STUCK}
)

# An order's intent says what it is for.
OPEN = "open"  # It opens a position, or adds to one.
CLOSE = "close"  # It closes a position, or reduces one.
PROTECT = "protect"  # It stands at an outside broker for a holding's stops, and is part of no decision.


class Order(NamedTuple):
    """An order, with the latest that is known of its progress. Negative shares sell."""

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
        """Whether the order may still fill. A status that we have never heard of counts as open."""
        return self.status not in FINAL

    @property
    def left(self) -> float:
        """The shares that were sent to the broker and have not filled. They are negative for a sale."""
        return round(self.sent - self.filled, 6)


class LedgerEntry(NamedTuple):
    """One movement of an account's cash or shares, or a note on why there was none."""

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
        """Whether this entry is the account's starting cash, the only deposit with no reason."""
        return self.kind == DEPOSIT and not self.reason


class LoggedFill(NamedTuple):
    """A fill as users see it, with its account and with its fee in money and not in cents."""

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
    """An account's cash and total value at one close."""

    time: str
    cash_cents: int
    equity_cents: int
    settings_id: int


class RecordedSettings(NamedTuple):
    """An account's strategy, rules and symbols, as the log stored them when they took effect."""

    id: int
    account: str
    values: JsonMapping  # as `Settings.record` gives them

    @property
    def version(self) -> str:
        """The version of sinnbot that recorded these settings. Version 1.0.0 did not record its own."""
        return str(self.values.get("version", "1.0.0"))


class Command(NamedTuple):
    """An instruction to one account, which waits in the log until a decision obeys it."""

    id: int
    word: str  # pause, resume, flatten, deposit, stop, start, adopt, buyout or rename
    at: str
    symbol: str | None = None  # None is the whole account
    price: float | None = None  # what a buyout paid for each share
    new_symbol: str | None = None  # the symbol's name after a rename
    amount: float | None = None  # the sum of a deposit, which is negative for a withdrawal

    def __str__(self) -> str:
        """Return the command as alerts and the audit show it, such as "flatten AAPL" or "withdraw 500.00"."""
        if self.amount:
            return f"{'deposit' if self.amount > 0 else 'withdraw'} {abs(self.amount):,.2f}"
        parts = self.word, self.symbol, self.price, self.new_symbol
        return " ".join(str(part) for part in parts if part)


class Action(NamedTuple):
    """What a command did to the books, just before a decision."""

    word: str  # flatten, resume, deposit, hold or rename
    symbol: str = ""
    shares: float = 0.0  # the shares to hold from now on
    price: float | None = None  # paid for the difference; None is the last close
    new_symbol: str = ""
    amount: float = 0.0  # the sum to deposit


class ManualAdjustment(NamedTuple):
    """An adjustment to prices or symbols that a user stated with `paper correct`."""

    id: int
    kind: str  # split, dividend, buyout, rename; or source, which asks to compare all past bars with the sources
    symbol: str | None
    value: float | None = None
    date: str | None = None
    new_symbol: str | None = None


class Origin(NamedTuple):
    """Where a symbol's bars come from."""

    source: str | None  # as the config named it; None if the log never knew
    dropped: bool = False  # whether the symbol is no longer to be traded


class Correction(NamedTuple):
    """A rebuild of an account on a newer edition (version) of the bars, after past bars were corrected."""

    edition: int
    start: str | None  # the snapshot from which it was rebuilt; None is its opening
    reached: str  # the account's last bar before the rebuild
    time: str  # its last bar after the rebuild, which differs if that bar was withdrawn
    was_cents: int  # its equity before the rebuild
    now_cents: int  # its equity after the rebuild
    at: str

    @property
    def changed_equity(self) -> bool:
        """Whether the rebuild changed the account's value, and so is worth telling the user about."""
        return self.was_cents != self.now_cents

    def __str__(self) -> str:
        return f"equity on {self.time} went from {self.was_cents / 100:,.2f} to {self.now_cents / 100:,.2f}"


class Decision(NamedTuple):
    """One run of an account's strategy on the bar at `time`, whose orders are for the session `due`."""

    id: int
    time: str
    due: str | None
    settings_id: int
    command_id: int | None  # the last command that the decision obeyed
    actions: Sequence[Action] | None  # The log's first format recorded none, and then this is None.
    rebalance: bool  # whether even unchanged targets were traded to
    edition: int  # the version of the bars that the decision saw
    at: str


class Freeze(NamedTuple):
    """Why a decision could make no order in a symbol. The log stores it as "cause: detail"."""

    cause: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause

    @classmethod
    def from_text(cls, text: str) -> "Freeze":
        """Read a freeze back from the text that the log stores for it."""
        return cls(*text.split(": ", 1))


class Target(NamedTuple):
    """What one decision saw and wanted in one symbol."""

    symbol: str
    price: float  # the last close
    held: float  # in shares
    target: float  # the weight that the strategy asked for
    wanted: float  # the weight after the account's rules
    frozen: Freeze | None  # why no order was allowed
    rule: str | None  # the rule that made `wanted` differ from `target`
    no_order: str | None  # why no order was made
    figures: Figures
    request: RequestFields | None = None  # A strategy of targets has None.


class Checkpoint(NamedTuple):
    """Where an account has got to: all that is needed to carry on from its last settled bar."""

    time: str  # the time of the last bar that the account settled
    settings: RecordedSettings
    decision: Decision | None  # the account's last decision
    pending: bool  # whether that decision's orders are still to be booked
    state: AccountState
    edition: int  # the version of the bars that the books agree with

    @property
    def holdings(self) -> dict[str, float]:
        """The shares that the account holds, by symbol. Symbols with no position are left out."""
        held = zip(self.state.symbols, self.state.positions["shares"], strict=True)
        return {symbol: shares for symbol, shares in held if shares}

    @property
    def equity_cents(self) -> int:
        """The account's cash plus its positions at their last prices, in whole cents."""
        held = zip(self.state.positions["shares"], self.state.prices, strict=True)
        return int(self.state.book["cash"]) + sum(round(shares * price * 100) for shares, price in held)


class Alert(NamedTuple):
    """A message to the user, which is queued in the log until a notification service has taken it."""

    id: int
    title: str
    body: str
    at: str


class Health(NamedTuple):
    """What the daemon last recorded about itself, for `paper status` and the dashboard."""

    last_run: str | None = None
    next_run: str | None = None  # when the next bar is due, on a live feed
    overdue_at: str | None = None
    running: bool = False
    problems: Mapping[str, str] = {}  # by subject
    announced: Mapping[str, int | str] = {}  # how far the alerts have got through each table


class IdlePeriod(NamedTuple):
    """A time in which a tick would find nothing to do, provided that its inputs stay the same."""

    inputs: str  # a digest of the tick's inputs
    since: str
    until: str
    next_run: str | None  # as in `Health`
    problems: Mapping[str, str]  # the problems that the last tick found, by subject
