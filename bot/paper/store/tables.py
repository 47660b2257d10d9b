"""The trade log's tables and views in the newest format. docs/trade-log.md says what each column means.

The migrations create them, with their constraints, indexes and triggers, and a test keeps this file in step with the
migrations. A column has the name of the field in `rows.py` that it holds.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import BLOB, INTEGER, REAL, TEXT, Boolean, Column, MetaData, Table
from sqlalchemy.types import UserDefinedType

from bot.paper.store import state
from bot.paper.store.rows import Action

FIGURE_DIGITS = 7  # of a forecast or a signal. More would only fill the disk

metadata = MetaData()
_DECODER = json.JSONDecoder()  # an audit decodes every target's figures, and `json.loads` adds checks to each


class Encoded(UserDefinedType[Any]):
    """A text column that holds a Python value. `write` is never given None, but `read` is given NULL as None."""

    cache_ok = True

    def __init__(self, write: Callable[[Any], str | None], read: Callable[[Any], Any]) -> None:
        self.write = write
        self.read = read

    def result_processor(self, dialect: object, coltype: object) -> Callable[[Any], Any]:
        return self.read


def _figures_as_text(figures: Mapping[str, float]) -> str | None:
    short = {
        name: value if isinstance(value, bool) else float(f"{value:.{FIGURE_DIGITS}g}")
        for name, value in figures.items()
    }
    return json.dumps(short, separators=(",", ":")) if short else None


def _table(name: str, /, **columns: Any) -> Table:
    """Each keyword gives a column's type. A whole `Column` is given where the stored name differs from the keyword."""
    declared = (each if isinstance(each, Column) else Column(key, each) for key, each in columns.items())
    return Table(name, metadata, *declared)


def _checkpoints(name: str, **more: Any) -> Table:
    return _table(
        name,
        account=TEXT,
        time=TEXT,
        settings_id=INTEGER,
        decision_id=INTEGER,
        pending=Boolean,
        state=Column("books", Encoded(state.encode, state.decode), key="state"),
        edition=INTEGER,
        **more,
    )


JSON = Encoded(json.dumps, lambda text: text and json.loads(text))
FIGURES = Encoded(_figures_as_text, lambda text: _DECODER.raw_decode(text)[0] if text else {})
ACTIONS = Encoded(json.dumps, lambda text: [Action(*each) for each in json.loads(text)])

BAR_VALUES = dict.fromkeys(("open", "high", "low", "close", "volume", "dividend", "split"), REAL)
_MOVEMENT = {
    "id": INTEGER,
    "account": TEXT,
    "time": TEXT,
    "symbol": TEXT,
    "shares": REAL,
    "price": REAL,
    "reason": TEXT,
    "order_id": TEXT,
    "decided": TEXT,
}
_CLOSE = {"account": TEXT, "time": TEXT, "cash_cents": INTEGER, "equity_cents": INTEGER, "settings_id": INTEGER}
_ORDER = {
    "id": TEXT,
    "decision_id": INTEGER,
    "symbol": TEXT,
    "shares": REAL,
    "price": REAL,
    "reason": TEXT,
    "type": TEXT,
    "limit_price": REAL,
    "stop_price": REAL,
    "good_for": INTEGER,
    "stop_loss_price": REAL,
    "take_profit_price": REAL,
    "priority": REAL,
    "intent": TEXT,
    "session": TEXT,
}
_PROGRESS = {"status": TEXT, "sent": REAL, "filled": REAL, "fill_price": REAL, "detail": TEXT, "price_cap": REAL}

# Prices, and what else the strategies see.
symbols = _table("symbols", id=INTEGER, symbol=TEXT, history=BLOB)
bars = _table("bars", time=TEXT, symbol=TEXT, edition=INTEGER, at=TEXT, **BAR_VALUES)
corrected_bars = _table("corrected_bars", id=INTEGER, time=TEXT, symbol=TEXT, edition=INTEGER, **BAR_VALUES)
editions = _table("editions", id=INTEGER, since=TEXT, detail=TEXT, at=TEXT)
revisions = _table(
    "revisions", id=INTEGER, symbol=TEXT, time=TEXT, field=TEXT, was=REAL, now=REAL, detail=TEXT, at=TEXT
)
membership = _table("membership", id=INTEGER, edition=INTEGER, time=TEXT, symbol=TEXT, member=Boolean)
origins = _table("origins", id=INTEGER, symbol=TEXT, source=TEXT, dropped=Boolean, at=TEXT)
statements = _table("statements", id=INTEGER, kind=TEXT, symbol=TEXT, value=REAL, date=TEXT, new_symbol=TEXT, at=TEXT)
inputs = _table("inputs", id=INTEGER, kind=TEXT, name=TEXT, settings=JSON, dropped=Boolean, at=TEXT)
observations = _table(
    "observations", id=INTEGER, name=TEXT, symbol=TEXT, seen=TEXT, added=BLOB, withdrawn=BLOB, at=TEXT
)
watched = _table("watched", id=INTEGER, symbol=TEXT, seen=TEXT, bars=BLOB, at=TEXT)

# Accounts.
settings = _table(
    "settings",
    id=INTEGER,
    account=TEXT,
    values=Column("settings", Encoded(lambda values: json.dumps(values, sort_keys=True), json.loads), key="values"),
    at=TEXT,
)
commands = _table(
    "commands",
    id=INTEGER,
    account=TEXT,
    word=Column("command", TEXT, key="word"),
    symbol=TEXT,
    price=REAL,
    new_symbol=TEXT,
    amount=REAL,
    at=TEXT,
)
decisions = _table(
    "decisions",
    id=INTEGER,
    account=TEXT,
    time=TEXT,
    due=TEXT,
    settings_id=INTEGER,
    command_id=INTEGER,
    actions=ACTIONS,
    rebalance=Boolean,
    edition=INTEGER,
    at=TEXT,
)
targets = _table(
    "targets",
    decision_id=INTEGER,
    symbol=TEXT,
    price=REAL,
    held=REAL,
    target=REAL,
    wanted=REAL,
    frozen=TEXT,
    rule=TEXT,
    no_order=TEXT,
    figures=FIGURES,
    request=JSON,
)
orders = _table("orders", **_ORDER)
order_events = _table("order_events", id=INTEGER, order_id=TEXT, at=TEXT, **_PROGRESS)
order_status = _table("order_status", account=TEXT, time=TEXT, due=TEXT, **_ORDER, **_PROGRESS)  # a view
ledger = _table("ledger", kind=TEXT, fee_cents=INTEGER, cash_cents=INTEGER, edition=INTEGER, **_MOVEMENT)
fills = _table("fills", fee=REAL, **_MOVEMENT)  # a view
corrected_fills = _table("corrected_fills", fee=REAL, **_MOVEMENT)
equity = _table("equity", edition=INTEGER, **_CLOSE)
corrected_equity = _table("corrected_equity", **_CLOSE)
corrections = _table(
    "corrections",
    id=INTEGER,
    account=TEXT,
    edition=INTEGER,
    start=TEXT,
    reached=TEXT,
    time=TEXT,
    was_cents=INTEGER,
    now_cents=INTEGER,
    at=TEXT,
)
states = _checkpoints("states")
snapshots = _checkpoints("snapshots")
upgrades = _checkpoints("upgrades", id=INTEGER)

# The daemon.
meta = _table("meta", key=TEXT, value=TEXT)
alerts = _table("alerts", id=INTEGER, title=TEXT, body=TEXT, at=TEXT, sent_at=TEXT)
lull = _table("lull", id=INTEGER, inputs=TEXT, since=TEXT, until=TEXT, next_run=TEXT, problems=JSON)
health = _table(
    "health", id=INTEGER, last_run=TEXT, next_run=TEXT, overdue_at=TEXT, running=Boolean, problems=JSON, announced=JSON
)
