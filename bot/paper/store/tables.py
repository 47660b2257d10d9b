"""This module names the trade log's tables, views and columns for SQLAlchemy. docs/trade-log.md explains them.

The migrations create the tables, with their types, constraints, indexes and triggers, and a test keeps this file in
step with the migrations. Most columns are the fields of a row type in `rows.py`. A column is given a type here only
if its values must be converted on their way to or from SQLite.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Boolean, Column, MetaData, Table
from sqlalchemy.types import UserDefinedType

from bot.paper.store import state
from bot.paper.store.rows import (
    Action,
    Alert,
    Command,
    Correction,
    Decision,
    Equity,
    Figures,
    Freeze,
    Health,
    IdlePeriod,
    LedgerEntry,
    LoggedFill,
    ManualAdjustment,
    Origin,
    Target,
)

FIGURE_DIGITS = 7  # A forecast or a signal is stored to this many digits, since more would only fill the disk.

metadata = MetaData()
_DECODER = json.JSONDecoder()  # An audit decodes every target's figures, and `json.loads` adds checks to each call.


@dataclass(eq=False)
class Encoded(UserDefinedType[Any]):
    """A text column that holds a Python value. `write` is never given None, but `read` is given NULL as None."""

    cache_ok = True

    write: Callable[[Any], str | None]
    read: Callable[[Any], Any]

    def result_processor(self, dialect: object, coltype: object) -> Callable[[Any], Any]:
        """Return the function that decodes this column's text. This is SQLAlchemy's hook for reading a custom type."""
        return self.read


def _figures_as_text(figures: Figures) -> str | None:
    """Return a strategy's figures for one symbol as compact JSON with rounded numbers, or None if there are none."""
    short = {
        name: value if isinstance(value, bool) else float(f"{value:.{FIGURE_DIGITS}g}")
        for name, value in figures.items()
    }
    return json.dumps(short, separators=(",", ":")) if short else None


def _table(name: str, /, *fields: str, **types: Any) -> Table:
    """Declare a table with a column for each of the `fields`, and for each keyword, whose value is its type."""
    columns = dict.fromkeys(fields) | types
    return Table(name, metadata, *(Column(_STORED_AS.get(key, key), kind, key=key) for key, kind in columns.items()))


JSON = Encoded(json.dumps, lambda text: text and json.loads(text))
FIGURES = Encoded(_figures_as_text, lambda text: _DECODER.raw_decode(text)[0] if text else {})
ACTIONS = Encoded(json.dumps, lambda text: text and [Action(*each) for each in json.loads(text)])
FREEZE = Encoded(str, lambda text: text and Freeze.from_text(text))
STATE = Encoded(state.encode, state.decode)

BAR_VALUES = "open", "high", "low", "close", "volume", "dividend", "split"
_STORED_AS = {"state": "books", "values": "settings", "word": "command"}  # the fields whose columns have other names
_CHECKPOINT = "account", "time", "settings_id", "decision_id", "edition"
_ORDER = (
    "id", "decision_id", "symbol", "shares", "price", "reason", "type", "limit_price", "stop_price", "good_for",
    "stop_loss_price", "take_profit_price", "priority", "intent", "session",
)  # fmt: skip
ORDER_PROGRESS = "status", "sent", "filled", "fill_price", "detail", "price_cap"

# These tables hold prices, and whatever else the strategies see.
symbols = _table("symbols", "id", "symbol", "history")
bars = _table("bars", "time", "symbol", "edition", "at", *BAR_VALUES)
corrected_bars = _table("corrected_bars", "id", "time", "symbol", "edition", *BAR_VALUES)
editions = _table("editions", "id", "since", "detail", "at")
revisions = _table("revisions", "id", "symbol", "time", "field", "was", "now", "detail", "at")
membership = _table("membership", "id", "edition", "time", "symbol", member=Boolean)
origins = _table("origins", "id", "symbol", "at", *Origin._fields, dropped=Boolean)
statements = _table("statements", "at", *ManualAdjustment._fields)
inputs = _table("inputs", "id", "kind", "name", "at", settings=JSON, dropped=Boolean)
observations = _table("observations", "id", "name", "symbol", "seen", "added", "withdrawn", "at")
watched = _table("watched", "id", "symbol", "seen", "bars", "at")

# These tables hold the accounts.
settings = _table("settings", "id", "account", "at", values=JSON)
commands = _table("commands", "account", *Command._fields)
decisions = _table("decisions", "account", *Decision._fields, actions=ACTIONS, rebalance=Boolean)
targets = _table("targets", "decision_id", *Target._fields, frozen=FREEZE, figures=FIGURES, request=JSON)
orders = _table("orders", *_ORDER)
order_events = _table("order_events", "id", "order_id", "at", *ORDER_PROGRESS)
order_status = _table("order_status", "account", "time", "due", *_ORDER, *ORDER_PROGRESS)  # a view
ledger = _table("ledger", "id", "account", "edition", *LedgerEntry._fields)
fills = _table("fills", "id", *LoggedFill._fields)  # a view
corrected_fills = _table("corrected_fills", "id", *LoggedFill._fields)
equity = _table("equity", "account", "edition", *Equity._fields)
corrected_equity = _table("corrected_equity", "account", *Equity._fields)
corrections = _table("corrections", "id", "account", *Correction._fields)
states = _table("states", *_CHECKPOINT, pending=Boolean, state=STATE)
snapshots = _table("snapshots", *_CHECKPOINT, pending=Boolean, state=STATE)
upgrades = _table("upgrades", "id", *_CHECKPOINT, pending=Boolean, state=STATE)

# These tables hold the daemon's own state.
meta = _table("meta", "key", "value")
alerts = _table("alerts", "sent_at", *Alert._fields)
lull = _table("lull", "id", *IdlePeriod._fields, problems=JSON)
health = _table("health", "id", *Health._fields, running=Boolean, problems=JSON, announced=JSON)

# SQLite and Alembic keep these two tables.
sqlite_master = _table("sqlite_master", "name")
alembic_version = _table("alembic_version", "version_num")
