"""One account: what it holds, what it is about to do, and what it has done."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bot.engine.words.orders import describe_levels
from bot.paper.audit.checks import Audit
from bot.paper.secrets import redact
from bot.paper.store.excerpts import Excerpts
from bot.paper.store.journal import Journal, Label
from bot.paper.store.rows import FINAL, LoggedFill
from bot.paper.views.accounts import AccountView
from bot.paper.views.reasons import fill_reasons, order_reasons
from bot.paper.views.standings import Standing
from bot.report.dashboard import wording
from bot.report.dashboard.links import command_button, link
from bot.report.formatting import PRICE, number, settings
from bot.report.html import charts
from bot.report.html.blocks import Block, Button, Buttons, Cell, Facts, Form, Notes, Section, Tile, Tiles, table_of
from bot.report.html.palette import YARDSTICK, series_styles

LATEST_FILLS = 200
LATEST_DECISIONS = 10  # whose unfilled orders are listed
FORMS = (
    dict.fromkeys(("value", "profit", "fee", "amount", "equity was", "equity became"), ",.2f")
    | dict.fromkeys(("price", "cost", "stop", "take profit"), PRICE)
    | {"return": "+.1%", "weight": ".1%", "target": ".1%"}
)
COST_NOTE = "Cost is the average price paid, adjusted for splits and dividends since. Profit is on it."


def account_sections(
    journal: Journal, account: AccountView, summary: Mapping[str, Any], standing: Standing | None, live: bool
) -> list[Section]:
    """`summary` is its part of the status. `live` adds the links and commands that only a server can answer."""
    name = account.name

    def listed(title: str, table: pd.DataFrame, **details: Any) -> Block:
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

    stops = {each["symbol"]: (each["stop_price"], each["take_profit_price"]) for each in summary["positions"]}
    deposits = pd.DataFrame(
        [(each.time, each.cash_cents / 100) for each in account.deposits], columns=["time", "amount"]
    )
    labels = {"fills.csv": "All fills, CSV", "equity.csv": "Equity, CSV", "audit": "Audit the books"}
    downloads = [Button(label, link(page, account=name)) for page, label in labels.items()]
    return [
        Section("Standing", [*_standing(account, summary, standing), _commands(name) if live else None]),
        Section(
            "Positions",
            [
                listed("Positions", account.positions(stops), note=COST_NOTE),
                _symbol_form(account) if live else None,
            ],
        ),
        Section(
            "Orders",
            [
                listed("Next orders", _next_orders(journal, account, summary), left=5),
                listed(
                    "Unfilled orders",
                    _unfilled_orders(journal, name),
                    note=f"Of the last {LATEST_DECISIONS} decisions. Negative shares are sales.",
                    left=2,
                    words=3,
                ),
            ],
        ),
        Section(
            "History",
            [
                listed("Fills", _fills(journal, name), note=f"The last {LATEST_FILLS}, at most.", left=2, words=1),
                listed("Deposits", deposits.iloc[::-1]),
                listed("Corrections", _corrections(journal, name), words=1),
                Buttons(downloads) if live else None,
            ],
        ),
    ]


def audit_section(audit: Audit, label: Label) -> Section:
    versus = "No backtest was run."
    if audit.backtest_equity is not None:
        versus = "A backtest has the same."
    if audit.first_difference:
        equity = number(audit.backtest_equity, ",.2f")
        versus = f"A backtest has {equity}. The two first differ on {label(audit.first_difference)}."
    causes = {name: redact(text) for name, text in audit.causes.items()}
    return Section(
        "The books are faulty" if audit.faults else "The books add up",
        [
            Notes([*map(redact, audit.faults)], urgent=True),
            Facts(causes),
            Notes([*map(wording.with_moments, audit.corrections)]),
        ],
        f"Equity is {audit.equity:,.2f}. {versus}",
    )


def subtitle_of(account: AccountView) -> str:
    record, time = account.saved.settings.values, account.label(account.saved.time)
    return f"{record['strategy']} {settings(record['set'])} · {record['broker']} broker · as of {time}"


def _standing(account: AccountView, summary: Mapping[str, Any], standing: Standing | None) -> list[Block]:
    name, out = account.name, summary["kept_out"]
    cash = f"{number(summary['cash'], ',.2f')} in cash"
    if summary["announced"]:
        cash += f", and {number(summary['announced'], '+,.2f')} to come in all"
    tiles = {
        "Equity": Tile(number(summary["equity"], ",.2f"), cash),
        "Profit": Tile(number(summary["profit"], "+,.2f"), f"day's change {wording.days_change(account)}"),
        "Return": Tile(wording.total_return(account), wording.lead(standing)),
        "State": Tile(
            summary["state"], f"kept out of {', '.join(out)}" if out else f"opened {account.label(summary['opened'])}"
        ),
    }
    curves, styles = {name: account.closes["equity"]}, series_styles([name])
    if standing:
        other = f"{standing.yardstick.name} (yardstick)"
        curves[other], styles[other] = standing.equity, YARDSTICK
    note = "The yardstick is given the same deposits." if standing and account.deposits else ""
    curves = {label: account.on_clock(curve) for label, curve in curves.items()}
    return [
        Tiles(tiles),
        Notes([standing.verdict.sentence] if standing else []),
        charts.lines(f"Equity of {name}", curves, styles, charts.axis(",.2f"), note=note),
    ]


def _commands(name: str) -> Buttons:
    words = ("pause", "resume", "flatten", "deposit")
    return Buttons([command_button(word, account=name) for word in words])


def _symbol_form(account: AccountView) -> Form:
    choices = {"symbol": sorted(account.saved.state.symbols)}
    return Form(link("symbol"), "Open", hidden={"account": account.name}, choices=choices)


def _next_orders(journal: Journal, account: AccountView, summary: Mapping[str, Any]) -> pd.DataFrame:
    prices = dict(zip(account.saved.state.symbols, account.saved.state.prices, strict=True))
    orders = [each for each in summary["orders"] if each["status"] not in FINAL]
    reasons = order_reasons(journal, account.name, [(each["id"], each["reason"]) for each in orders])
    rows = []
    for order, reason in zip(orders, reasons, strict=True):
        sentence = wording.order_sentence(order, prices[order["symbol"]], account.label)
        rows.append((order["symbol"], sentence, order["due"], reason, order["status"]))
    return pd.DataFrame(rows, columns=["symbol", "order", "due", "reason", "status"])


def _unfilled_orders(journal: Journal, name: str) -> pd.DataFrame:
    rows = []
    for time, order in Excerpts(journal, name).unfilled_orders(LATEST_DECISIONS):
        terms = ", ".join(describe_levels(order._asdict())) or order.type
        rows.append((order.symbol, time, order.shares, order.filled, terms, order.status, wording.obstacle(order)))
    return pd.DataFrame(rows, columns=["symbol", "decided", "shares", "filled", "terms", "status", "reason"])


def _fills(journal: Journal, name: str) -> pd.DataFrame:
    fills = Excerpts(journal, name).latest_fills(LATEST_FILLS)
    table = pd.DataFrame(fills, columns=LoggedFill._fields)[["symbol", "time", "shares", "price", "fee"]]
    return table.assign(reason=fill_reasons(journal, name, fills))


def _corrections(journal: Journal, name: str) -> pd.DataFrame:
    rows = [
        (each.time, each.was_cents / 100, each.now_cents / 100, detail)
        for each, _, detail in journal.account(name).explained_corrections()
        if each.was_cents != each.now_cents
    ]
    return pd.DataFrame(rows[::-1], columns=["time", "equity was", "equity became", "because"])
