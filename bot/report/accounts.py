"""A paper account's part of the status page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from bot.report import charts
from bot.report.blocks import Block, Facts, Notes, Section, Tiles, table_of
from bot.report.figures import number
from bot.report.palette import inks

MOST_ROWS = 200
FORMS = dict.fromkeys(("price", "value", "fee", "cash", "profit"), ",.2f") | {
    "shares": ",.10g",
    "weight": ".1%",
    "target": ".1%",
}


@dataclass(frozen=True)
class AccountStatus:
    """The frames may have any columns, and are shown as given, without their index."""

    name: str
    strategy: str
    equity: "pd.Series[float]"  # by time; may be empty
    cash: float
    positions: pd.DataFrame = field(default_factory=pd.DataFrame)
    orders: pd.DataFrame = field(default_factory=pd.DataFrame)  # pending
    fills: pd.DataFrame = field(default_factory=pd.DataFrame)  # recent
    health: str = "ok"
    alerts: Sequence[str] = ()
    last_run: object = None  # a time or a text
    next_run: object = None
    facts: Mapping[str, object] = field(default_factory=dict)  # anything else worth a line


def account_section(account: AccountStatus) -> Section:
    name, equity = account.strategy, account.equity
    if isinstance(equity.index, pd.DatetimeIndex):
        equity = equity.set_axis(equity.index.tz_localize(None))
    tiles = {
        "Health": account.health,
        "Equity": number(equity.iloc[-1] if len(equity) else account.cash, ",.2f"),
        "Cash": number(account.cash, ",.2f"),
    }
    facts = {"Strategy": name, "Last run": account.last_run, "Next run": account.next_run, **account.facts}
    return Section(
        account.name,
        [
            Tiles(tiles),
            Notes(account.alerts, urgent=True),
            Facts({label: "-" if value is None else str(value) for label, value in facts.items()}),
            charts.lines("Equity", {name: equity}, inks([name]), charts.axis(",.2f")) if len(equity) else None,
            _listed("Positions", account.positions),
            _listed("Pending orders", account.orders),
            _listed("Recent fills", account.fills),
        ],
    )


def _listed(title: str, table: pd.DataFrame) -> Block:
    if table.empty:
        return Notes([f"No {title.lower()}."])
    note = f"The first {MOST_ROWS} of {len(table):,}." if len(table) > MOST_ROWS else ""
    return table_of(title, table.head(MOST_ROWS), FORMS, note=note, long=True)
