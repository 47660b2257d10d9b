"""Alerts are made from what the log says happened, queued in it, and sent last. They cannot hold up a trade."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta

import requests

from bot.engine.kernel.codes import Reason, words
from bot.paper.clock import instant
from bot.paper.secrets import ALERT_URLS, HEARTBEAT_URL, secret
from bot.paper.settings import differences
from bot.paper.store.accounts import AccountLog
from bot.paper.store.journal import Journal, Label, relabelled
from bot.paper.store.outbox import News
from bot.paper.store.rows import PROTECT, STUCK, Alert, Equity, LedgerEntry, Order, RecordedSettings
from data.quality.reconciler import simple_ratio
from sinnbot_runtime.errors import InputError

log = logging.getLogger(__name__)

Notifier = Callable[[str, str], bool]
"""Takes a title and a body, and says whether they arrived."""

PATIENCE = timedelta(minutes=10)  # with an alert that no service takes, before only its title is sent
HEARTBEAT_SECONDS = 10.0
NOT_FILLED = ("rejected", "expired", "canceled", "lapsed", STUCK)
_SUMMED_UP = "summed up "  # with a table's name, the key of how far the last intraday summary went
Announcement = tuple[str, list[str]]  # a title and its lines


def apprise_notifier() -> Notifier:
    """For the URLs in the environment. With none, the daemon's own log is the only place an alert goes."""
    if not (urls := secret(ALERT_URLS).split()):
        return lambda title, body: True
    import apprise

    logging.getLogger("apprise").disabled = True  # its messages quote URLs, which hold tokens
    services = [apprise.Apprise.instantiate(url) for url in urls]
    if None in services:
        raise InputError(f"URL number {services.index(None) + 1} in {ALERT_URLS} is not one that Apprise knows.")
    for service in services:
        assert service
        service.overflow_mode = apprise.OverflowMode.SPLIT  # or one that is over its limit would refuse it

    def notify(title: str, body: str) -> bool:
        # One arrival is enough: trying again would repeat it on the services that work.
        sent = [apprise.Apprise(each).notify(body, f"sinnbot: {title}", body_format="text") for each in services]
        return any(sent)

    return notify


def announcements(
    journal: Journal, announced: Mapping[str, int | str], close: str | None = None
) -> tuple[list[Announcement], dict[str, int | str]]:
    """For all that is new in the log; and how far that was, to be committed with them.

    Intraday, `close` is the time of the last bar of the newest session that is over. What is routine waits for the
    next such time, and comes in that session's summary.
    """
    news, label = journal.outbox.news(announced), journal.labels()
    found, further = _pressing(news, label), {**announced, **news.reached}
    if close is None:
        closes = {log.name: log.latest_equity(2) for log in journal.accounts()}
        found = [*_routine(news, label), *found]
        if closes and (newest := max(each[0].time for each in closes.values())) != announced.get("summary"):
            further["summary"] = newest
            lines = [
                _summary(journal.account(name), closes[name])
                for name in sorted(closes)
                if closes[name][0].time == newest
            ]
            found.append((f"Summary for {newest}", lines))
    elif close != announced.get("summary"):
        summed_up = {name.removeprefix(_SUMMED_UP): at for name, at in announced.items() if name.startswith(_SUMMED_UP)}
        if lines := _day_summaries(journal, close, close_before := str(announced.get("summary", ""))):
            news = journal.outbox.news(summed_up, (close_before, close))
            lines += [
                f"{title}: {len(listed):,}. The last: {listed[-1]}" for title, listed in _routine(news, label) if listed
            ]
            found.append((f"Summary for {_span(journal, close_before, close, label)}", lines))
            further |= {_SUMMED_UP + name: at for name, at in news.reached.items()}
        further["summary"] = close
    return found, further


def deliver(journal: Journal, notifier: Notifier, now: datetime) -> bool:
    """In order, up to the first failure. The next tick goes on from there. Returns whether there was none."""
    waiting, sent = journal.outbox.unsent_alerts(50), []
    for alert in waiting:
        if not (arrives(notifier, alert.title, alert.body) or _arrives_in_short(notifier, alert, now)):
            break
        sent.append(alert)
    if sent:
        journal.outbox.mark_sent(sent[-1], instant(now))
    return sent == waiting


def heartbeat_url() -> str:
    url = secret(HEARTBEAT_URL)
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"{HEARTBEAT_URL} must begin with http:// or https://.")
    return url


def send_heartbeat(url: str) -> bool:
    try:
        return requests.get(url, timeout=HEARTBEAT_SECONDS, allow_redirects=False).ok
    except requests.RequestException:
        return False


def arrives(notifier: Notifier, title: str, body: str) -> bool:
    try:
        if notifier(title, body):
            return True
        reason = "no service took it"
    except Exception as error:
        reason = type(error).__name__
    log.warning("Could not send the alert %r (%s). It will be tried again.", title, reason)
    return False


def _arrives_in_short(notifier: Notifier, alert: Alert, now: datetime) -> bool:
    """One alert that a service refuses must not hold up the rest for good."""
    body = f"Its text was refused. It is alert {alert.id} in the trade log."
    return alert.at <= instant(now - PATIENCE) and arrives(notifier, alert.title[:40], body)


def _changes(old: RecordedSettings, new: RecordedSettings) -> list[str]:
    changes = differences(old.values, new.values)
    if old.version == new.version:
        return changes
    return [f"sinnbot from {old.version} to {new.version}, with its defaults for what the config leaves out", *changes]


def _routine(news: News, label: Label) -> list[Announcement]:
    found = []
    for account, entries in sorted(news.entries.items()):
        found.append((f"Fills in {account}", [_fill(each, label) for each in entries if each.kind == "fill"]))
        found.append((f"Splits in {account}", [_split(each, label) for each in entries if each.kind == "split"]))
    failed = [order for order in news.order_events if order.status in NOT_FILLED]
    found.append(("Orders not filled", [_failure(each) for each in failed if each.intent != PROTECT]))
    found.append(("Stops not in place", [_lost_stop(each) for each in failed if each.intent == PROTECT]))
    found.append(("Revised or late data", [f"{symbol}: {detail}" for symbol, detail in news.revisions]))
    corrections: dict[str, list[str]] = {}
    for account, correction, detail in news.corrections:
        if correction.changed_equity:
            corrections.setdefault(f"Correction in {account}", []).append(f"The {correction}, because {detail}.")
    found += corrections.items()
    return [(title, [relabelled(line, label) for line in lines]) for title, lines in found]


def _pressing(news: News, label: Label) -> list[Announcement]:
    found = []
    for account, entries in sorted(news.entries.items()):
        halts = [f"{label(each.time)}: {each.reason}; closing all." for each in entries if each.kind == "halt"]
        found.append((f"Halt in {account}", halts))
    found += [(f"New settings in {new.account}", _changes(old, new)) for old, new in news.settings]
    found.append(("Commands", [f"{account}: {command}" for account, command in news.commands]))
    return found


def _day_summaries(journal: Journal, close: str, close_before: str) -> list[str]:
    """Of each account that has been valued since the summary before."""
    lines = []
    for log in sorted(journal.accounts(), key=lambda log: log.name):
        closes = [*log.latest_equity(1, close), *log.latest_equity(1, close_before)]
        if closes and closes[0].time > close_before:
            lines.append(_summary(log, closes))
    return lines


def _span(journal: Journal, close_before: str, close: str, label: Label) -> str:
    """After downtime, a summary covers several days."""
    valued = (each.time for log in journal.accounts() for each in log.equity(close_before, 2))
    begins = min([close, *(time for time in valued if time > close_before)])
    first, last = label(begins)[:10], label(close)[:10]
    return last if first == last else f"{first} to {last}"


def _fill(entry: LedgerEntry, label: Label) -> str:
    side = "bought" if entry.shares > 0 else "sold"
    return (
        f"{label(entry.time)}: {side} {abs(entry.shares):,.10g} {entry.symbol} at {entry.price:,.4f} ({entry.reason})"
    )


def _failure(order: Order) -> str:
    """An order that was cut for want of cash keeps that as its detail, though it is not why the rest went unfilled."""
    part = f" after {abs(order.filled):,.10g} of {abs(order.sent):,.10g} shares had filled" if order.filled else ""
    detail = "" if order.sent and order.detail == words(Reason.NOT_ENOUGH_CASH) else order.detail
    return f"{order.symbol}: {order.status}{part}. {detail}".strip()


def _lost_stop(order: Order) -> str:
    said = f"{order.symbol}: its protective order ended as {order.status}. {order.detail}".strip()
    return said if order.status == STUCK else f"{said} Another is tried if the holding still needs one."


def _split(entry: LedgerEntry, label: Label) -> str:
    odd = "" if simple_ratio(entry.price) else " The ratio is odd, as for a spin-off; the value is kept in shares."
    return f"{label(entry.time)}: {entry.symbol} split {entry.price:g} for 1.{odd}"


def _summary(log: AccountLog, closes: Sequence[Equity]) -> str:
    """From its last two closes, newest first."""
    last, change = closes[0], ""
    if len(closes) > 1:
        paid = sum(each.cash_cents for each in log.deposits() if closes[1].time < each.time <= last.time)
        moved = f", apart from {abs(paid) / 100:,.2f} {'paid in' if paid > 0 else 'taken out'}" if paid else ""
        change = f" ({(last.equity_cents - paid - closes[1].equity_cents) / 100:+,.2f}{moved})"
    return f"{log.name}: equity {last.equity_cents / 100:,.2f}{change}, cash {last.cash_cents / 100:,.2f}"
