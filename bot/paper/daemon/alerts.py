"""Alerts are made from what the log says happened, queued in it, and sent last. They cannot hold up a trade."""

import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

from bot.paper.secrets import ALERT_URLS, secret
from bot.paper.settings import differences
from bot.paper.store.journal import Journal, Row
from data.quality.revisions import simple_ratio
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

Notifier = Callable[[str, str], bool]
"""Takes a title and a body, and says whether they arrived."""

MOST_LINES = 25
_Alerts = Iterator[tuple[str, list[str]]]


def apprise_notifier() -> Notifier:
    """For the URLs in the environment. With none, the daemon's own log is the only place an alert goes."""
    if not (urls := secret(ALERT_URLS).split()):
        return lambda title, body: True
    import apprise

    logging.getLogger("apprise").disabled = True  # its messages quote URLs, which hold tokens
    services = [apprise.Apprise.instantiate(url) for url in urls]
    if None in services:
        raise InputError(f"URL number {services.index(None) + 1} in {ALERT_URLS} is not one that Apprise knows.")

    def notify(title: str, body: str) -> bool:
        # One arrival is enough: trying again would repeat it on the services that work.
        sent = [apprise.Apprise(each).notify(body, f"sinnbot: {title}", body_format="text") for each in services]
        return any(sent)

    return notify


def announce(journal: Journal, reached: Mapping[str, int | str], at: str) -> dict[str, int | str]:
    """Queue alerts for all that is new in the log. Returns how far that was, to be committed with them."""
    further = dict(reached)
    for table, (query, describe) in _WATCHED.items():
        if rows := journal.rows(query, after=reached.get(table, 0)):
            further[table] = rows[-1].id
            for title, lines in describe(rows):
                queue(journal, title, lines, at)
    # CROSS makes SQLite start from the small table.
    days = journal.rows("SELECT e.* FROM states CROSS JOIN equity e USING (account, time) ORDER BY account")
    if days and (newest := max(day.time for day in days)) != reached.get("summary"):
        further["summary"] = newest
        queue(journal, f"Summary for {newest}", [_summary(journal, day) for day in days if day.time == newest], at)
    return further


def queue(journal: Journal, title: str, lines: Sequence[str], at: str) -> None:
    if lines:
        more = [f"and {len(lines) - MOST_LINES:,} more"] * (len(lines) > MOST_LINES)
        journal.add("alerts", [{"title": title, "body": "\n".join([*lines[:MOST_LINES], *more]), "at": at}])


def deliver(journal: Journal, notifier: Notifier, at: str) -> None:
    """In order, up to the first failure. The next tick goes on from there."""
    sent = []
    for alert in journal.rows("SELECT * FROM alerts WHERE sent_at IS NULL ORDER BY id LIMIT 50"):
        if not arrives(notifier, alert.title, alert.body):
            break
        sent.append(alert.id)
    if sent:
        with journal.writing():
            journal.run("UPDATE alerts SET sent_at = :at WHERE sent_at IS NULL AND id <= :last", at=at, last=sent[-1])


def arrives(notifier: Notifier, title: str, body: str) -> bool:
    try:
        if notifier(title, body):
            return True
        reason = "no service took it"
    except Exception as error:
        reason = type(error).__name__
    log.warning("Could not send the alert %r (%s). It will be tried again.", title, reason)
    return False


def _entries(rows: Sequence[Row]) -> _Alerts:
    for account, own in itertools.groupby(sorted(rows, key=lambda row: row.account), lambda row: row.account):
        entries = list(own)
        yield f"Fills in {account}", [_fill(entry) for entry in entries if entry.kind == "fill"]
        yield f"Splits in {account}", [_split(entry) for entry in entries if entry.kind == "split"]
        yield (
            f"Halt in {account}",
            [f"{each.time}: {each.reason}; closing all." for each in entries if each.kind == "halt"],
        )


def _fill(entry: Row) -> str:
    side = "bought" if entry.shares > 0 else "sold"
    return f"{entry.time}: {side} {abs(entry.shares):,.10g} {entry.symbol} at {entry.price:,.4f} ({entry.reason})"


def _split(entry: Row) -> str:
    odd = "" if simple_ratio(entry.price) else " The ratio is odd, as for a spin-off; the value is kept in shares."
    return f"{entry.time}: {entry.symbol} split {entry.price:g} for 1.{odd}"


def _failures(rows: Sequence[Row]) -> _Alerts:
    failed = (row for row in rows if row.status in ("rejected", "expired", "lapsed"))
    yield "Orders not filled", [f"{row.symbol}: {row.status}. {row.detail}".strip() for row in failed]


def _revisions(rows: Sequence[Row]) -> _Alerts:
    yield "Revised or late data", [f"{row.symbol}: {row.detail}; the log keeps what it first saw" for row in rows]


def _changes(rows: Sequence[Row]) -> _Alerts:
    for row in rows:
        if row.before:
            yield f"New settings in {row.account}", differences(json.loads(row.before), json.loads(row.settings))


def _summary(journal: Journal, day: Row) -> str:
    before = journal.value(
        "SELECT equity_cents FROM equity WHERE account = :account AND time < :time ORDER BY time DESC LIMIT 1",
        account=day.account,
        time=day.time,
    )
    change = f" ({(day.equity_cents - before) / 100:+,.2f})" if before else ""
    return f"{day.account}: equity {day.equity_cents / 100:,.2f}{change}, cash {day.cash_cents / 100:,.2f}"


_WATCHED = {
    "ledger": ("SELECT * FROM ledger WHERE id > :after ORDER BY id", _entries),
    "order_events": (
        "SELECT e.*, o.symbol FROM order_events e JOIN orders o ON o.id = e.order_id WHERE e.id > :after ORDER BY e.id",
        _failures,
    ),
    "revisions": ("SELECT * FROM revisions WHERE id > :after ORDER BY id", _revisions),
    "settings": (
        """SELECT * FROM (SELECT *, lag(settings) OVER (PARTITION BY account ORDER BY id) AS before FROM settings)
        WHERE id > :after ORDER BY id""",
        _changes,
    ),
}
