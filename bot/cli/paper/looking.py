"""The commands that read a trade log. They change nothing, and work while the daemon runs."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.cli.options import Json
from bot.cli.output import show, show_json, show_table
from bot.cli.paper.options import CONFIG, Account, ConfigFile, Db, refuse_overwriting, visiting
from bot.report.formatting import number


def status(account: Account = None, config: ConfigFile = CONFIG, db: Db = None, as_json: Json = False) -> None:
    """Show cash, profit, positions and pending orders. Exits 1 when unhealthy.

    \b
    Example:
      sinnbot paper status --account neural
    """
    from bot.paper import views
    from bot.paper.clock import Clock

    with visiting(config, db) as journal:
        found = views.status(journal, Clock().now(), account)
    if as_json:
        show_json(found)
    else:
        _show_status(found)
    raise typer.Exit(0 if found["healthy"] else 1)


def trades(
    account: Account = None,
    symbol: Annotated[str | None, typer.Option("--symbol", metavar="SYMBOL", help="Only this symbol.")] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="The first date to show.")] = None,
    end: Annotated[str | None, typer.Option(metavar="DATE", help="The last date to show.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write CSV; - is standard output.")] = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the fills. Negative shares are sales.

    \b
    Example:
      sinnbot paper trades --symbol AAPL --start 2026-01-01 --csv fills.csv
    """
    from bot.paper import views

    with visiting(config, db) as journal:
        refuse_overwriting(journal.path, csv)
        fills = views.fills(journal, account, symbol, _iso(start), _iso(end))
    if csv:
        import pandas as pd

        from bot.report.csv_export import write_csv

        write_csv(pd.DataFrame(fills, columns=views.FILL_COLUMNS), sys.stdout if str(csv) == "-" else csv)
    if as_json:
        show_json({"fills": fills})
    elif not csv:
        rows = [
            (*(fill[key] for key in ("time", "account", "symbol", "reason")), *_sized(fill), f"{fill['fee']:,.2f}")
            for fill in fills
        ]
        _show_any("No fills.", ["Time", "Account", "Symbol", "Reason", "Shares", "Price", "Fee"], rows, left=4)


def why(
    symbol: Annotated[str, typer.Argument(metavar="SYMBOL")],
    day: Annotated[str | None, typer.Argument(metavar="[DATE]", help="The bar decided on; the newest if none.")] = None,
    account: Account = None,
    config: ConfigFile = CONFIG,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Explain a decision: the prices seen, the forecast or trigger, the target, and what became of the order.

    \b
    Example:
      sinnbot paper why AAPL 2026-03-09
    """
    from bot.paper import views

    with visiting(config, db) as journal:
        found = views.why(journal, symbol, _iso(day), account)
    if as_json:
        show_json(found)
        return
    for name, each in found["accounts"].items():
        show(f"{name}: {found['symbol']} after the close of {each['time']}")
        show_table(["", ""], _reasons(each), left=2)
        show()


def audit(account: Account = None, config: ConfigFile = CONFIG, db: Db = None, as_json: Json = False) -> None:
    """Check the books, and name the cause of any difference from a backtest. Exits 1 on a fault.

    \b
    Example:
      sinnbot paper audit
    """
    from bot.paper.audit.checks import audit

    with visiting(config, db) as journal:
        audits = audit(journal, account)
    clean = not any(each.faults for each in audits.values())
    if as_json:
        show_json({"clean": clean, "accounts": {name: asdict(each) for name, each in audits.items()}})
    else:
        for name, each in audits.items():
            versus = f"a backtest has {number(each.backtest_equity, ',.2f')}, and differs from {each.first_difference}"
            if not each.first_difference:
                versus = "no backtest was run" if each.backtest_equity is None else "a backtest has the same"
            show(f"{name}: {'FAULTY' if each.faults else 'the books add up'}. Equity is {each.equity:,.2f}; {versus}.")
            lines = [*(("fault", fault) for fault in each.faults), *each.causes.items()]
            if lines:
                show_table(["", ""], lines, left=2)
                show()
    raise typer.Exit(0 if clean else 1)


def show_accounts(found: dict[str, Any]) -> None:
    rows = [
        (
            name,
            each["state"],
            each["time"],
            *(f"{each[key]:,.2f}" for key in ("equity", "cash", "profit")),
            len(each["orders"]),
        )
        for name, each in found["accounts"].items()
    ]
    _show_any("No account has opened.", ["Account", "State", "As of", "Equity", "Cash", "Profit", "Orders"], rows, 3)


def _show_status(found: dict[str, Any]) -> None:
    runs = f"last run {found['last_run'] or 'never'}, next {found['next_run'] or 'when there is a new bar'}"
    show(
        f"{'Healthy' if found['healthy'] else 'UNHEALTHY'}; the daemon is {'' if found['running'] else 'not '}running."
    )
    show(f"{runs[0].upper()}{runs[1:]}.")
    for subject, text in found["problems"].items():
        show(f"{subject}: {text}")
    show()
    show_accounts(found)
    show()
    accounts = found["accounts"].items()
    positions = [
        (name, held["symbol"], *_sized(held), f"{held['value']:,.2f}")
        for name, each in accounts
        for held in each["positions"]
    ]
    _show_any("No positions.", ["Account", "Holds", "Shares", "Price", "Value"], positions, left=2)
    show()
    orders = [
        (
            name,
            order["symbol"],
            order["due"] or "next bar",
            order["status"],
            order["reason"],
            f"{order['shares']:,.10g}",
        )
        for name, each in accounts
        for order in each["orders"]
    ]
    _show_any("No pending orders.", ["Account", "Order", "Due", "Status", "Reason", "Shares"], orders, left=5)


def _reasons(each: dict[str, Any]) -> list[tuple[str, str]]:
    seen = {name: value for name, value in (each["bar"] or {}).items() if value and (name, value) != ("split", 1)}
    prices = ", ".join(f"{name} {value:,.{0 if name == 'volume' else 2}f}" for name, value in seen.items())
    lines = [("Prices", prices or f"no bar; the last close was {each['price']:,.2f}")]
    lines += [(name.capitalize(), f"{value:,.6g}") for name, value in each["figures"].items()]
    lines += [("Held", f"{each['held']:,.10g} shares"), ("Target", f"{each['target']:.2%} of equity")]
    if each["wanted"] != each["target"]:
        lines.append(("After rules", f"{each['wanted']:.2%}"))
    if each["blocked"]:
        lines.append(("Blocked", each["blocked"]))
    if not (order := each["order"]):
        return [*lines, ("Order", "none" if each["blocked"] else "none: the holding is in line with the target")]
    side = "buy" if order["shares"] > 0 else "sell"
    filled = f", {abs(order['filled']):,.10g} at {order['fill_price']:,.4f}" if order["filled"] else ""
    return [
        *lines,
        (
            "Order",
            f"{side} {abs(order['shares']):,.10g} at the open of {order['due'] or 'the next bar'} ({order['reason']})",
        ),
        ("Outcome", f"{order['status']}{filled}" + f" ({order['detail']})" * bool(order["detail"])),
    ]


def _sized(row: dict[str, Any]) -> tuple[str, str]:
    return f"{row['shares']:,.10g}", f"{row['price']:,.4f}"


def _show_any(otherwise: str, header: list[str], rows: list[Any], left: int) -> None:
    if rows:
        show_table(header, rows, left)
    else:
        show(otherwise)


def _iso(text: str | None) -> str | None:
    if text is None:
        return None
    from bot.paper.clock import stamp
    from data.bars import parse_time

    return stamp(parse_time(text).to_datetime64())
