"""Each page of the dashboard, and the snapshot that has them all in one file."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from bot.paper.audit.checks import Audit
from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standing
from bot.paper.views.status import read_status
from bot.report.dashboard import wording
from bot.report.dashboard.account import account_sections, audit_section, subtitle_of
from bot.report.dashboard.links import home_of, link
from bot.report.dashboard.overview import Status, health_of, overview_section
from bot.report.dashboard.symbol import symbol_sections
from bot.report.decisions import command_recorded
from bot.report.html.blocks import Button, Buttons, Form, Notes, Section
from bot.report.html.document import Destination, render, write_page

LATEST_REWRITE = timedelta(hours=3)  # after a run is due
LONGEST_LIFE = timedelta(days=4)  # of a snapshot that does not know when the next run is: a long weekend
EFFECTS = {
    "pause": "It makes no new orders, and takes back those whose open has not come. Holdings and stops stay.",
    "resume": "It trades again after a pause, a flatten or a drawdown halt.",
    "flatten": "It closes at the next open, and stays out until resumed.",
    "deposit": "The cash is added at the next close. A negative amount is a withdrawal.",
}


def snapshot(path: Destination, journal: Journal, standings: Mapping[str, Standing], now: datetime) -> Path:
    """It tells by the browser's clock when it should have been rewritten."""
    status = read_status(journal, now)
    accounts = [AccountView.read(journal, name) for name in status["accounts"]]
    sections = [overview_section(status, accounts, standings, live=False)]
    for account in accounts:
        name = account.name
        parts = account_sections(journal, account, status["accounts"][name], standings.get(name), live=False)
        sections.append(Section(name, [block for part in parts for block in part.blocks], subtitle_of(account)))
    due = datetime.fromisoformat(status["next_run"]) + LATEST_REWRITE if status["next_run"] else now + LONGEST_LIFE
    written = f"As written at {wording.moment(instant(now))}. For a live view, run `sinnbot paper serve`."
    health = health_of(status, "was")._replace(expires=instant(max(due, now + LATEST_REWRITE)))
    return write_page(path, "Snapshot", "Paper accounts", written, sections, health)


def overview(journal: Journal, status: Status, standings: Mapping[str, Standing]) -> str:
    accounts = [AccountView.read(journal, name) for name in status["accounts"]]
    return _live("Paper accounts", "", [overview_section(status, accounts, standings, live=True)], status)


def account(journal: Journal, status: Status, name: str, standing: Standing | None) -> str:
    view = AccountView.read(journal, name)
    sections = account_sections(journal, view, status["accounts"][name], standing, live=True)
    return _live(name, subtitle_of(view), sections, status)


def symbol(journal: Journal, status: Status, name: str, symbol: str, day: str | None) -> str:
    summary = status["accounts"][name]
    held = sum(each["shares"] for each in summary["positions"] if each["symbol"] == symbol)
    sections = symbol_sections(journal, name, summary, symbol, day)
    return _live(symbol, f"{name} holds {held:,.10g} shares", sections, status, name)


def audit(journal: Journal, status: Status, name: str, found: Audit | None) -> str:
    """`found` is None while it runs."""
    section = Section("The audit is running", [], "This page will show the result.")
    if found:
        section = audit_section(found, journal.labels())
    return _live("Audit", f"Of {name}", [section], status, name)


def confirmation(word: str, name: str | None, symbol: str | None, seen: str, mistake: str = "") -> str:
    """`seen` goes back with the answer, so that a form that is sent twice is recorded once."""
    whose = name or "every account"
    title = f"{word.capitalize()} {f'{symbol} in ' if symbol else ''}{'into ' if word == 'deposit' else ''}{whose}?"
    hidden = {"word": word, "account": name or "", "symbol": symbol or "", "seen": seen}
    inputs = {"amount": "number", "secret": "password"} if word == "deposit" else {"secret": "password"}
    form = Form(link("command"), word.capitalize(), hidden, inputs, method="post", cancel=home_of(name))
    return _still(title, EFFECTS[word], mistake, form, name)


def receipt(what: str, names: Sequence[str], is_running: bool) -> str:
    back = Button("Back", home_of(names[0] if len(names) == 1 else None))
    told = Notes([command_recorded(what, names, is_running)])
    return _served("Recorded", "", [Section("", [told, Buttons([back])])])


def login(destination: str, mistake: str = "") -> str:
    form = Form(link("login"), "Log in", {"next": destination}, {"secret": "password"}, method="post")
    return _still("Log in", "`sinnbot paper serve` says where the secret is as it starts.", mistake, form)


def refusal(title: str, reason: str, retries: bool = False) -> str:
    """If it `retries`, it gives way to the page that was asked for once that can be had."""
    return _served(title, "", [Section("", [Notes([reason], urgent=True)])], updates=retries)


def _live(title: str, subtitle: str, sections: Sequence[Section], status: Status, within: str | None = None) -> str:
    return _served(title, subtitle, sections, within, health=health_of(status), updates=True)


def _still(title: str, subtitle: str, mistake: str, form: Form, within: str | None = None) -> str:
    return _served(title, subtitle, [Section("", [Notes([mistake] if mistake else [], urgent=True), form])], within)


def _served(title: str, subtitle: str, sections: Sequence[Section], within: str | None = None, **more: Any) -> str:
    trail = {link(""): "sinnbot · Dashboard"}
    if within:
        trail[home_of(within)] = within
    details = {"health": None, "updates": False} | more
    return render("served.html", title=title, subtitle=subtitle, sections=sections, trail=trail, **details)
