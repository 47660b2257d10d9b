"""Alerts are made from the trade log's new rows, queued there, and sent after trading, so they cannot delay it."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

import requests

from bot.engine.kernel.codes import Reason, words
from bot.paper.clock import instant
from bot.paper.secrets import ALERT_URLS, HEARTBEAT_URL, secret
from bot.paper.settings import differences
from bot.paper.store.journal import Journal, Label, relabelled
from bot.paper.store.outbox import Bookmarks, Unannounced
from bot.paper.store.rows import PROTECT, STUCK, LedgerEntry, Order, RecordedSettings
from data.quality.reconciler import simple_ratio
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

Notifier = Callable[[str, str], bool]
"""A function that sends an alert's title and body, and returns whether they arrived."""

PATIENCE = timedelta(minutes=10)  # If no service takes an alert for this long, only its title is sent.
HEARTBEAT_SECONDS = 10.0
NOT_FILLED = ("rejected", "expired", "canceled", "lapsed", STUCK)
_SUMMED_UP = "summed up "  # Before a table's name, this is the key of the last id that an intraday summary covered.
Announcement = tuple[str, list[str]]  # a title and its lines


def apprise_notifier() -> Notifier:
    """Return a notifier for the Apprise URLs in the environment. Without any, alerts are only logged."""
    if not (urls := secret(ALERT_URLS).split()):
        return lambda title, body: True
    import apprise

    logging.getLogger("apprise").disabled = True  # its messages quote URLs, which hold tokens
    services = [apprise.Apprise.instantiate(url) for url in urls]
    if None in services:
        raise InputError(f"URL number {services.index(None) + 1} in {ALERT_URLS} is not one that Apprise knows.")
    for service in services:
        assert service
        service.overflow_mode = apprise.OverflowMode.SPLIT  # A service would refuse an alert that is too long.

    def notify(title: str, body: str) -> bool:
        """Send an alert to every service. One arrival is enough, since a retry would repeat it on the others."""
        sent = [apprise.Apprise(each).notify(body, f"sinnbot: {title}", body_format="text") for each in services]
        return any(sent)

    return notify


def announcements(
    journal: Journal, announced: Bookmarks, close: str | None = None
) -> tuple[list[Announcement], Bookmarks]:
    """Return the alerts for the trade log's rows after the bookmarks `announced`, and the new bookmarks.

    The caller must commit the two together. Intraday, `close` is the time of the last bar of the newest session that is
    over. Routine events, such as fills, then get no alerts of their own, and are counted in that session's summary.
    """
    rows = journal.outbox.unannounced(announced)
    label = journal.labels()
    alerts = _urgent_alerts(rows, label)
    bookmarks = {**announced, **rows.reached}
    summarised = str(announced.get("summary", ""))
    if close is None:
        alerts = _routine_alerts(rows, label) + alerts
        valued = {each.time for log in journal.accounts() for each in log.latest_equity(2)}
        close = max(valued, default="")
        previous = max(valued - {close}, default="")
        if close != summarised:
            alerts.append((f"Summary for {close}", _equity_lines(journal, previous, close)))
    elif close != summarised and (lines := _equity_lines(journal, summarised, close)):
        covered = {name.removeprefix(_SUMMED_UP): at for name, at in announced.items() if name.startswith(_SUMMED_UP)}
        rows = journal.outbox.unannounced(covered, (summarised, close))
        lines += [
            f"{title}: {len(each):,}. The last: {each[-1]}" for title, each in _routine_alerts(rows, label) if each
        ]
        alerts.append((f"Summary for {_days_covered(journal, summarised, close, label)}", lines))
        bookmarks |= {_SUMMED_UP + name: at for name, at in rows.reached.items()}
    return alerts, bookmarks | {"summary": close}


def deliver(journal: Journal, notifier: Notifier, now: datetime) -> bool:
    """Send the queued alerts in order until one fails, and return whether all were sent. The rest stay queued.

    An alert that has been refused for 10 minutes is sent without its text, so that it cannot block the queue for good.
    """
    for alert in journal.outbox.unsent_alerts(50):
        is_sent = try_to_send(notifier, alert.title, alert.body)
        if not is_sent and alert.at <= instant(now - PATIENCE):
            body = f"Its text was refused. It is alert {alert.id} in the trade log."
            is_sent = try_to_send(notifier, alert.title[:40], body)
        if not is_sent:
            return False
        journal.outbox.mark_sent(alert, instant(now))
    return True


def heartbeat_url() -> str:
    """Return the URL of the user's monitoring service from the environment, or "" if there is none."""
    url = secret(HEARTBEAT_URL)
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{HEARTBEAT_URL} must begin with http:// or https://.")
    return url


def send_heartbeat(url: str) -> bool:
    """Tell the user's monitoring service that the daemon is well, and return whether the service answered."""
    try:
        return requests.get(url, timeout=HEARTBEAT_SECONDS, allow_redirects=False).ok
    except requests.RequestException:
        return False


def try_to_send(notifier: Notifier, title: str, body: str) -> bool:
    """Send one alert, and return whether it arrived. A failure is logged and never raised."""
    try:
        if notifier(title, body):
            return True
        reason = "no service took it"
    except Exception as error:
        reason = type(error).__name__
    log.warning("Could not send the alert %r (%s). It will be tried again.", title, reason)
    return False


def _changed_settings(old: RecordedSettings, new: RecordedSettings) -> list[str]:
    """Return the lines of an alert about an account's new settings, beginning with any upgrade of sinnbot."""
    changes = differences(old.values, new.values)
    if old.version == new.version:
        return changes
    return [f"sinnbot from {old.version} to {new.version}, with its defaults for what the config leaves out", *changes]


def _routine_alerts(rows: Unannounced, label: Label) -> list[Announcement]:
    """Return the alerts that can wait for an intraday summary: fills, splits, failed orders and corrected data."""
    alerts = []
    for account, entries in sorted(rows.entries.items()):
        alerts.append((f"Fills in {account}", [_fill_line(each) for each in entries if each.kind == "fill"]))
        alerts.append((f"Splits in {account}", [_split_line(each) for each in entries if each.kind == "split"]))
    failed = [order for order in rows.order_events if order.status in NOT_FILLED]
    alerts.append(("Orders not filled", [_unfilled_line(each) for each in failed if each.intent != PROTECT]))
    alerts.append(("Stops not in place", [_lost_stop_line(each) for each in failed if each.intent == PROTECT]))
    alerts.append(("Revised or late data", [f"{symbol}: {detail}" for symbol, detail in rows.revisions]))
    corrections: dict[str, list[str]] = {}
    for account, correction, detail in rows.corrections:
        if correction.changed_equity:
            corrections.setdefault(f"Correction in {account}", []).append(f"The {correction}, because {detail}.")
    alerts += corrections.items()
    return [(title, [relabelled(line, label) for line in lines]) for title, lines in alerts]


def _urgent_alerts(rows: Unannounced, label: Label) -> list[Announcement]:
    """Return the alerts that are sent at once even on intraday bars: halts, new settings and commands."""
    alerts = []
    for account, entries in sorted(rows.entries.items()):
        halts = [f"{label(each.time)}: {each.reason}; closing all." for each in entries if each.kind == "halt"]
        alerts.append((f"Halt in {account}", halts))
    alerts += [(f"New settings in {new.account}", _changed_settings(old, new)) for old, new in rows.settings]
    alerts.append(("Commands", [f"{account}: {command}" for account, command in rows.commands]))
    return alerts


def _equity_lines(journal: Journal, start: str, end: str) -> list[str]:
    """Return a summary's line for each account that was valued after `start`: its equity and cash at the time `end`.

    The line also gives the change in equity since `start`, apart from deposits and withdrawals.
    """
    lines = []
    for log in sorted(journal.accounts(), key=lambda log: log.name):
        for last in log.latest_equity(1, end):
            change = ""
            for first in log.latest_equity(1, start):
                paid = sum(each.cash_cents for each in log.deposits() if first.time < each.time <= last.time)
                moved = f", apart from {abs(paid) / 100:,.2f} {'paid in' if paid > 0 else 'taken out'}" if paid else ""
                change = f" ({(last.equity_cents - paid - first.equity_cents) / 100:+,.2f}{moved})"
            if last.time > start:
                money = f"equity {last.equity_cents / 100:,.2f}{change}, cash {last.cash_cents / 100:,.2f}"
                lines.append(f"{log.name}: {money}")
    return lines


def _days_covered(journal: Journal, start: str, end: str, label: Label) -> str:
    """Return the date of the intraday bars after `start` and up to `end`, or after downtime their range of dates."""
    valued = (each.time for log in journal.accounts() for each in log.equity(start, 2) if each.time > start)
    first = label(min([end, *valued]))[:10]
    last = label(end)[:10]
    return last if first == last else f"{first} to {last}"


def _fill_line(entry: LedgerEntry) -> str:
    """Return an alert's line for a fill, such as "2024-01-03: bought 10 IBM at 160.0000 (target)"."""
    side = "bought" if entry.shares > 0 else "sold"
    return f"{entry.time}: {side} {abs(entry.shares):,.10g} {entry.symbol} at {entry.price:,.4f} ({entry.reason})"


def _unfilled_line(order: Order) -> str:
    """Return an alert's line for an order that ended without filling in full.

    If the order was cut for want of cash and then sent, the cut is left out, since it does not explain the failure.
    """
    part = f" after {abs(order.filled):,.10g} of {abs(order.sent):,.10g} shares had filled" if order.filled else ""
    detail = "" if order.sent and order.detail == words(Reason.NOT_ENOUGH_CASH) else order.detail
    return f"{order.symbol}: {order.status}{part}. {detail}".strip()


def _lost_stop_line(order: Order) -> str:
    """Return an alert's line for a stop order that an outside broker ended, which left a holding unprotected."""
    said = f"{order.symbol}: its protective order ended as {order.status}. {order.detail}".strip()
    return said if order.status == STUCK else f"{said} Another is tried if the holding still needs one."


def _split_line(entry: LedgerEntry) -> str:
    """Return an alert's line for a split in a holding. The ledger entry's price is the split's ratio."""
    odd = "" if simple_ratio(entry.price) else " The ratio is odd, as for a spin-off; the value is kept in shares."
    return f"{entry.time}: {entry.symbol} split {entry.price:g} for 1.{odd}"
