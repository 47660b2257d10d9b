"""The status page: the paper accounts side by side, and then each alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from bot.report.formatting import PRICE, number
from bot.report.html import charts
from bot.report.html.blocks import Block, Facts, Notes, Section, Tiles, table_of
from bot.report.html.palette import SeriesStyle

MOST_ROWS = 200
FORMS = dict.fromkeys(("value", "fee", "equity"), ",.2f") | {
    "price": PRICE,
    "shares": ",.10g",
    "return": "+.2%",
}


@dataclass(frozen=True)
class AccountStatus:
    """The frames may have any columns, and are shown as given, without their index."""

    name: str
    strategy: str
    equity: "pd.Series[float]"  # by bar time; may be empty
    cash: float
    positions: pd.DataFrame = field(default_factory=pd.DataFrame)
    orders: pd.DataFrame = field(default_factory=pd.DataFrame)  # pending
    fills: pd.DataFrame = field(default_factory=pd.DataFrame)  # recent
    state: str = "trading"
    facts: Mapping[str, str] = field(default_factory=dict)  # anything else worth a line

    @property
    def worth(self) -> float:
        return float(self.equity.iloc[-1]) if len(self.equity) else self.cash


def overview_section(
    accounts: Sequence[AccountStatus],
    styles: Mapping[str, SeriesStyle],
    facts: Mapping[str, str],
    problems: Sequence[str],
) -> Section:
    """Accounts differ in cash and age, so they are compared by their return since the youngest opened."""
    blocks: list[Block] = [Notes(problems, urgent=True), Facts(facts)]
    if opened := [account for account in accounts if len(account.equity)]:
        since = max(account.equity.index[0] for account in opened)
        returns = {
            account.name: curve / curve.iloc[0] - 1
            for account in opened
            if len(curve := account.equity[since:]) and curve.iloc[0] > 0
        }
        last = {name: curve.iloc[-1] for name, curve in returns.items()}
        rows = [(each.name, each.state, each.worth, last.get(each.name)) for each in opened]
        table = pd.DataFrame(rows, columns=["account", "state", "equity", "return"])
        note = f"Since {since:%Y-%m-%d}, when the youngest account opened."
        blocks += [
            charts.lines("Return", returns, styles, charts.axis(".2%"), note=note),
            table_of("Standings", table.sort_values("return", ascending=False), FORMS, left=2),
        ]
    return Section("All accounts", blocks)


def account_section(account: AccountStatus, styles: Mapping[str, SeriesStyle]) -> Section:
    tiles = {"State": account.state, "Equity": number(account.worth, ",.2f"), "Cash": number(account.cash, ",.2f")}
    curves = {account.name: account.equity}
    return Section(
        account.name,
        [
            Tiles(tiles),
            Facts({"Strategy": account.strategy, **account.facts}),
            charts.lines("Equity", curves, styles, charts.axis(",.2f")) if len(account.equity) else None,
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
