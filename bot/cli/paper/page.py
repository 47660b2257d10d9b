"""From a trade log to the status page. The daemon is handed this, so that it need not know about reports."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.paper.journal import Journal

RECENT_BARS = 10  # whose fills are shown


def write_page(path: Path, journal: "Journal") -> None:
    import pandas as pd

    from bot.paper import views
    from bot.paper.clock import Clock
    from bot.paper.health import Health
    from bot.report.pages import AccountStatus, status_page

    health, accounts = Health.read(journal), []
    found = views.status(journal, Clock().now())["accounts"]
    curves = {name: views.equity(journal, name) for name in found}
    since, returns = views.compared(curves)
    standings = ", ".join(f"{name} {returns[name]:+.2%}" for name in sorted(returns, key=lambda name: -returns[name]))
    for name, account in found.items():
        equity = curves[name]
        fills = views.fills(journal, name, start=list(equity)[-RECENT_BARS:][0])
        accounts.append(
            AccountStatus(
                name,
                account["strategy"],
                pd.Series(equity.values(), pd.to_datetime(list(equity), format="ISO8601")),
                account["cash"],
                positions=pd.DataFrame(account["positions"]),
                orders=pd.DataFrame(account["orders"], columns=["symbol", "shares", "reason", "due", "status"]),
                fills=pd.DataFrame(fills[::-1], columns=["time", "symbol", "shares", "price", "fee", "reason"]),
                health=account["state"] if health.is_good else "unhealthy",
                alerts=[f"{subject}: {text}" for subject, text in health.problems.items()],
                last_run=health.last_run,
                next_run=health.next_run,
                facts={
                    "Broker": account["broker"],
                    "Profit": f"{account['profit']:+,.2f}",
                    f"Since {since}": standings,
                },
            )
        )
    status_page(path, accounts)
