"""From a trade log to the status page. The daemon is handed this, so that it need not know about reports."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.paper.store.journal import Journal

RECENT_BARS = 10  # whose fills are shown


def write_page(path: Path, journal: "Journal") -> None:
    import pandas as pd

    from bot.paper import queries
    from bot.paper.clock import Clock
    from bot.paper.health import is_healthy
    from bot.report.pages import AccountStatus, status_page

    health, accounts, stopped = journal.outbox.health(), [], []
    hours, label = journal.hours(), journal.labels()
    for name, account in queries.status(journal, Clock().now())["accounts"].items():
        if account["stopped"]:  # its record ends sooner than the others', so it has no place in the standings
            stopped.append(f"{name} on {account['stopped'][:10]}, with {account['equity']:,.2f}")
            continue
        equity = {close.time: close.equity_cents / 100 for close in journal.account(name).equity()}
        fills = [
            fill._asdict() | {"time": label(fill.time)}
            for fill in journal.fills(name, start=list(equity)[-RECENT_BARS:][0])
        ]
        orders = [order | {"due": label(order["due"]) if order["due"] else None} for order in account["orders"]]
        times = pd.to_datetime(list(equity), format="ISO8601")
        accounts.append(
            AccountStatus(
                name,
                account["strategy"],
                pd.Series(equity.values(), hours.local(times.to_numpy()) if hours else times),
                account["cash"],
                positions=pd.DataFrame(account["positions"]),
                orders=pd.DataFrame(orders, columns=["symbol", "shares", "reason", "due", "status"]),
                fills=pd.DataFrame(fills[::-1], columns=["time", "symbol", "shares", "price", "fee", "reason"]),
                state=account["state"],
                facts={"Broker": account["broker"], "Profit": f"{account['profit']:+,.2f}"},
            )
        )
    facts = {
        "Health": "healthy" if is_healthy(health) else "unhealthy",
        "Last run": health.last_run or "never",
        "Next run": health.next_run or "when there is a new bar",
    }
    if hours:
        facts["Times of bars"] = hours.zone
    if stopped:
        facts["Stopped"] = "; ".join(stopped)
    status_page(path, accounts, facts, [f"{subject}: {text}" for subject, text in health.problems.items()])
