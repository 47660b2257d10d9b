"""These functions render each page of the dashboard, and the snapshot that holds all accounts in one file."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from bot.paper.audit.checks import Audit
from bot.paper.clock import instant
from bot.paper.store.journal import Journal
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standing, Standings
from bot.paper.views.status import read_status
from bot.report.dashboard import wording
from bot.report.dashboard.account import account_sections, audit_section, subtitle_of
from bot.report.dashboard.links import account_link, link
from bot.report.dashboard.overview import Status, health_banner, overview_section
from bot.report.dashboard.symbol import symbol_sections
from bot.report.html.blocks import Button, Buttons, Form, HealthBanner, Notes, Section
from bot.report.html.document import Destination, render, write_page

GRACE_PERIOD = timedelta(hours=3)  # A snapshot is out of date this long after the next run was due.
LONGEST_LIFE = timedelta(days=4)  # If the next run is not known, a snapshot lasts for a long weekend.
# The commands that the dashboard offers, and what each confirmation page says about the effect.
EFFECTS = {
    "pause": "The account makes no new orders, and takes back those whose open has not come. Holdings and stops stay.",
    "resume": "This lifts one thing: the pause, or else the flatten or the halt. A symbol has its own Resume.",
    "flatten": "The account sells or covers at the next open, and stays out until resumed.",
    "deposit": "The cash is added at the next close. A negative amount is a withdrawal.",
}


def snapshot(path: Destination, journal: Journal, standings: Standings, now: datetime) -> Path:
    """Write the overview and every account to one HTML file that needs no server, and return its path.

    The page carries the time by which the daemon should have replaced it. After that time, by the browser's clock, the
    page warns that it is out of date.
    """
    status = read_status(journal, now)
    accounts = [AccountView.read(journal, name) for name in status["accounts"]]
    sections = [overview_section(status, accounts, standings, live=False)]
    for account in accounts:
        name = account.name
        parts = account_sections(journal, account, status["accounts"][name], standings.get(name), live=False)
        sections.append(Section(name, [block for part in parts for block in part.blocks], subtitle_of(account)))
    due = datetime.fromisoformat(status["next_run"]) + GRACE_PERIOD if status["next_run"] else now + LONGEST_LIFE
    written = f"As written at {wording.shorten_timestamps(instant(now))}. For a live view, run `sinnbot paper serve`."
    health = health_banner(status, "was")._replace(expires=instant(max(due, now + GRACE_PERIOD)))
    return write_page(path, "Snapshot", "Paper accounts", written, sections, health)


def overview(journal: Journal, status: Status, standings: Standings) -> str:
    """Return the HTML of the dashboard's front page, which sums up every account."""
    accounts = [AccountView.read(journal, name) for name in status["accounts"]]
    return _live_page("Paper accounts", "", [overview_section(status, accounts, standings, live=True)], status)


def account(journal: Journal, status: Status, name: str, standing: Standing | None) -> str:
    """Return the HTML of the live page of the account `name`."""
    view = AccountView.read(journal, name)
    sections = account_sections(journal, view, status["accounts"][name], standing, live=True)
    return _live_page(name, subtitle_of(view), sections, status)


def symbol(journal: Journal, status: Status, name: str, symbol: str, day: str | None) -> str:
    """Return the HTML of the live page of one symbol in the account `name`.

    The page explains the decision on the bar `day`, or on the newest bar if `day` is None.
    """
    summary = status["accounts"][name]
    held = sum(each["shares"] for each in summary["positions"] if each["symbol"] == symbol)
    sections = symbol_sections(journal, name, summary, symbol, day)
    return _live_page(symbol, f"{name} holds {held:,.10g} shares", sections, status, name)


def audit(journal: Journal, status: Status, name: str, result: Audit | None) -> str:
    """Return the HTML of the page that shows the audit of the account `name`. `result` is None while it runs."""
    section = Section("The audit is running", [], "This page will show the result.")
    if result:
        section = audit_section(result, journal.labels())
    return _live_page("Audit", f"Of {name}", [section], status, name)


def confirmation(word: str, name: str | None, symbol: str | None, seen: str, mistake: str = "") -> str:
    """Return the HTML of the form that asks for the secret before the command `word` is recorded.

    `name` is the account, or None for every account. `seen` identifies the newest command in the log. The form sends it
    back, so that a form that is sent twice is recorded once. `mistake` says why the last attempt was refused.
    """
    whose = name or "every account"
    title = f"{word.capitalize()} {f'{symbol} in ' if symbol else ''}{'into ' if word == 'deposit' else ''}{whose}?"
    hidden = {"word": word, "account": name or "", "symbol": symbol or "", "seen": seen}
    inputs = {"amount": "number", "secret": "password"} if word == "deposit" else {"secret": "password"}
    form = Form(link("command"), word.capitalize(), hidden, inputs, method="post", cancel=account_link(name))
    return _form_page(title, EFFECTS[word], mistake, form, name)


def receipt(message: str, names: Sequence[str]) -> str:
    """Return the HTML of the page that confirms with `message` that a command was recorded for the accounts `names`."""
    back = Button("Back", account_link(names[0] if len(names) == 1 else None))
    return _served_page("Recorded", "", [Section("", [Notes([message]), Buttons([back])])])


def login(destination: str, mistake: str = "") -> str:
    """Return the HTML of the login form, which leads on to `destination`. `mistake` says why a login failed."""
    form = Form(link("login"), "Log in", {"next": destination}, {"secret": "password"}, method="post")
    return _form_page("Log in", "`sinnbot paper serve` says where the secret is as it starts.", mistake, form)


def refusal(title: str, reason: str, retries: bool = False) -> str:
    """Return the HTML of an error page.

    With `retries`, the page keeps asking for its address, and shows the real page once the server can make it.
    """
    return _served_page(title, "", [Section("", [Notes([reason], urgent=True)])], updates=retries)


def _live_page(
    title: str, subtitle: str, sections: Sequence[Section], status: Status, within: str | None = None
) -> str:
    """Render a dashboard page that starts with the daemon's health and updates itself in the browser.

    `within` names the account that the page belongs to, for the breadcrumb links.
    """
    return _served_page(title, subtitle, sections, within, health=health_banner(status), updates=True)


def _form_page(title: str, subtitle: str, mistake: str, form: Form, within: str | None = None) -> str:
    """Render a dashboard page that holds one form, under the error message `mistake` if there is one.

    The page does not update itself, so that nothing that the user has typed is lost.
    """
    return _served_page(
        title, subtitle, [Section("", [Notes([mistake] if mistake else [], urgent=True), form])], within
    )


def _served_page(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    within: str | None = None,
    health: HealthBanner | None = None,
    updates: bool = False,
) -> str:
    """Render any page of the live dashboard, with breadcrumb links to the overview and to the account `within`.

    `health` is the banner at the top, and `updates` makes the page keep itself up to date.
    """
    breadcrumbs = {link(""): "sinnbot · Dashboard"}
    if within:
        breadcrumbs[account_link(within)] = within
    return render(
        "served.html",
        title=title,
        subtitle=subtitle,
        sections=sections,
        breadcrumbs=breadcrumbs,
        health=health,
        updates=updates,
    )
