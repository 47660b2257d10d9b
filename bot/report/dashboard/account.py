"""An account's page shows what the account holds, what it is about to do, and what it has done."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bot.engine.words.orders import describe_levels
from bot.paper.audit.checks import Audit
from bot.paper.secrets import redact
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal
from bot.paper.store.rows import FINAL, JsonMapping, Label, LoggedFill
from bot.paper.views.accounts import AccountView, on_clock
from bot.paper.views.ranges import ACTUAL, returns_in_range
from bot.paper.views.reasons import fill_reasons, order_reasons
from bot.paper.views.standings import Standing
from bot.report.dashboard import wording
from bot.report.dashboard.links import command_button, link
from bot.report.formatting import PRICE, number, settings
from bot.report.html import charts
from bot.report.html.blocks import Block, Button, Buttons, Cell, Facts, Form, Notes, Section, Tile, Tiles, table_of
from bot.report.html.palette import YARDSTICK, SeriesStyle, series_styles, style_of
from bot.report.sections.outcomes import fan_chart
from bot.research.monte_carlo import FLOOR

LATEST_FILLS = 200
LATEST_DECISIONS = 10  # Unfilled orders are listed for this many of an account's decisions.
# The format of the numbers in each column of an account's tables.
FORMS = (
    dict.fromkeys(("value", "profit", "fee", "amount", "equity was", "equity became"), ",.2f")
    | dict.fromkeys(("price", "cost", "stop", "take profit"), PRICE)
    | {"return": "+.1%", "weight": ".1%", "target": ".1%"}
)
COST_NOTE = "Cost is the average price paid, adjusted for splits and dividends since. Profit is measured from it."


def account_sections(
    journal: Journal, account: AccountView, summary: JsonMapping, standing: Standing | None, live: bool
) -> list[Section]:
    """Return the sections of an account's page: its standing, positions, orders and history.

    `summary` is the account's entry in `read_status`. `standing` compares the account with its yardstick, and is None
    until that has been worked out. `live` adds the links and commands that only a server can answer.
    """
    name = account.name

    def table_block(title: str, table: pd.DataFrame, **details: Any) -> Block:
        """Return one of the account's tables as a block, or a note such as "No fills." if it is empty.

        Times are formatted for the reader. On a live page, each symbol in the first column links to the symbol's page.
        """
        if table.empty:
            return Notes([f"No {title.lower()}."])
        for column in table.columns.intersection(["time", "decided", "due"]):
            table = table.assign(**{column: table[column].map(account.label, na_action="ignore")})
        block = table_of(f"{title} of {name}", table, FORMS, long=True, **details)
        if not (live and table.columns[0] == "symbol"):
            return block
        rows = [
            [Cell(str(symbol), link=link("symbol", account=name, symbol=str(symbol))), *rest]
            for symbol, *rest in block.rows
        ]
        return replace(block, rows=rows)

    log = journal.account(name)
    deposits = pd.DataFrame(
        [(each.time, each.cash_cents / 100) for each in account.deposits], columns=["time", "amount"]
    )
    labels = {"fills.csv": "All fills, CSV", "equity.csv": "Equity, CSV", "audit": "Audit the books"}
    downloads = [Button(label, link(page, account=name)) for page, label in labels.items()]
    commands = [command_button(word, account=name) for word in ("pause", "resume", "flatten", "deposit")]
    choices = {"symbol": sorted(account.saved.state.symbols)}
    return [
        Section(
            "Standing",
            [
                *_standing_blocks(account, summary, standing),
                _range_chart(journal, account),
                Buttons(commands) if live else None,
            ],
        ),
        Section(
            "Positions",
            [
                table_block("Positions", account.positions(summary), note=COST_NOTE),
                Form(link("symbol"), "Open", hidden={"account": name}, choices=choices) if live else None,
            ],
        ),
        Section(
            "Orders",
            [
                table_block("Next orders", _next_orders(log, account, summary), left_columns=5),
                table_block(
                    "Unfilled orders",
                    _unfilled_orders(log),
                    note=f"Of the last {LATEST_DECISIONS} decisions. Negative shares are sales.",
                    left_columns=2,
                    prose_columns=3,
                ),
            ],
        ),
        Section(
            "History",
            [
                table_block(
                    "Fills",
                    _fills(log),
                    note=f"The last {LATEST_FILLS}, at most.",
                    left_columns=2,
                    prose_columns=1,
                ),
                table_block("Deposits", deposits.iloc[::-1]),
                table_block("Corrections", _corrections(log), prose_columns=1),
                Buttons(downloads) if live else None,
            ],
        ),
    ]


def audit_section(audit: Audit, label: Label) -> Section:
    """Return the section that shows an audit: faults in the books, and how and why a backtest differs.

    `label` formats a bar's time for the reader.
    """
    comparison = "No backtest was run."
    if audit.backtest_equity is not None:
        comparison = "A backtest has the same."
    if audit.first_difference:
        equity = number(audit.backtest_equity, ",.2f")
        comparison = f"A backtest has {equity}. The two first differ on {label(audit.first_difference)}."
    causes = {name: redact(text) for name, text in audit.causes.items()}
    return Section(
        "The books are faulty" if audit.faults else "The books add up",
        [
            Notes([*map(redact, audit.faults)], urgent=True),
            Facts(causes),
            Notes([*map(wording.shorten_timestamps, audit.corrections)]),
        ],
        f"Equity is {audit.equity:,.2f}. {comparison}",
    )


def subtitle_of(account: AccountView) -> str:
    """Return the line under an account's name: its strategy, settings and broker, and the time of its last bar."""
    config = account.saved.settings.values
    time = account.label(account.saved.time)
    return f"{config['strategy']} {settings(config['set'])} · {config['broker']} broker · as of {time}"


def _standing_blocks(account: AccountView, summary: JsonMapping, standing: Standing | None) -> list[Block]:
    """Return the top of an account's page: its main figures, its verdict, and a chart of its equity.

    The verdict and the yardstick's curve are left out while `standing` is None.
    """
    name = account.name
    kept_out = summary["kept_out"]
    cash = f"{number(summary['cash'], ',.2f')} in cash"
    if summary["announced"]:
        cash += f", and {number(summary['announced'], '+,.2f')} to come in all"
    tiles = {
        "Equity": Tile(number(summary["equity"], ",.2f"), cash),
        "Profit": Tile(number(summary["profit"], "+,.2f"), f"day's change {wording.days_change(account)}"),
        "Return": Tile(wording.total_return(account), wording.lead(standing)),
        "State": Tile(
            summary["state"],
            f"kept out of {', '.join(kept_out)}" if kept_out else f"opened {account.label(summary['opened'])}",
        ),
    }
    curves = {name: account.closes["equity"]}
    styles = series_styles([name])
    if standing:
        yardstick = f"{standing.yardstick.name} (yardstick)"
        curves[yardstick] = standing.equity
        styles[yardstick] = YARDSTICK
    note = "The yardstick is given the same deposits." if standing and account.deposits else ""
    curves = {label: on_clock(curve, account.hours) for label, curve in curves.items()}
    return [
        Tiles(tiles),
        Notes([wording.verdict(standing)] if standing else []),
        charts.lines(f"Equity of {name}", curves, styles, charts.axis(",.2f"), note=note),
    ]


def _range_chart(journal: Journal, account: AccountView) -> Block | None:
    """Return a chart of the account's return inside the range that its backtest gave, or None if it has no range."""
    table = returns_in_range(journal, account)
    if table is None:
        return None
    table = on_clock(table, account.hours).rename(columns={ACTUAL: "this account", FLOOR: "alert level"})
    style = style_of(account.name)
    note = "The paths come from a backtest on the bars before this chart begins. One in 1,000 is under the alert level."
    lines = {"this account": style, "alert level": SeriesStyle("--amber", "dot")}
    return fan_chart(
        f"Return of {account.name}, in its backtest's range", table, style, charts.axis(".2%"), note, **lines
    )


def _next_orders(log: AccountLog, account: AccountView, summary: JsonMapping) -> pd.DataFrame:
    """Return a table of the account's orders that are still open, each in words and with its reason."""
    prices = dict(zip(account.saved.state.symbols, account.saved.state.prices, strict=True))
    orders = [each for each in summary["orders"] if each["status"] not in FINAL]
    reasons = order_reasons(log, [(each["id"], each["reason"]) for each in orders])
    rows = []
    for order, reason in zip(orders, reasons, strict=True):
        sentence = wording.order_sentence(order, prices[order["symbol"]], account.label)
        rows.append((order["symbol"], sentence, order["due"], reason, order["status"]))
    return pd.DataFrame(rows, columns=["symbol", "order", "due", "reason", "status"])


def _unfilled_orders(log: AccountLog) -> pd.DataFrame:
    """Return a table of the recent orders of an account that did not fill in full, and why not."""
    rows = []
    for time, order in log.unfilled_orders(LATEST_DECISIONS):
        terms = ", ".join(describe_levels(order._asdict())) or order.type
        rows.append(
            (order.symbol, time, order.shares, order.filled, terms, order.status, wording.unfilled_reason(order))
        )
    return pd.DataFrame(rows, columns=["symbol", "decided", "shares", "filled", "terms", "status", "reason"])


def _fills(log: AccountLog) -> pd.DataFrame:
    """Return a table of the latest fills of an account, each with the reason for the trade."""
    fills = log.latest_fills(LATEST_FILLS)
    table = pd.DataFrame(fills, columns=LoggedFill._fields)[["symbol", "time", "shares", "price", "fee"]]
    return table.assign(reason=fill_reasons(log, fills))


def _corrections(log: AccountLog) -> pd.DataFrame:
    """Return a table of the corrections that changed the equity of an account, newest first."""
    rows = [
        (each.time, each.was_cents / 100, each.now_cents / 100, detail)
        for each, _, detail in log.explained_corrections()
    ]
    return pd.DataFrame(rows[::-1], columns=["time", "equity was", "equity became", "because"])
