"""The overview shows whether the daemon is alive, and how each account is doing."""

from collections.abc import Sequence

from bot.paper.secrets import redact
from bot.paper.store.rows import JsonMapping
from bot.paper.views.accounts import AccountView, on_clock
from bot.paper.views.standings import Standings
from bot.report.dashboard import wording
from bot.report.dashboard.links import account_link, command_button
from bot.report.formatting import number
from bot.report.html import charts
from bot.report.html.blocks import Buttons, Card, Cards, HealthBanner, Section
from bot.report.html.palette import YARDSTICK, series_styles

Status = JsonMapping  # what `read_status` returns, which is the JSON of `paper status --json`


def health_banner(status: Status, verb: str = "is") -> HealthBanner:
    """Return the banner that says whether the daemon is running, when it runs next, and what its problems are.

    `verb` is "is" on a live page and "was" in a snapshot.
    """
    problems = [
        wording.shorten_timestamps(redact(f"{subject}: {text}")) for subject, text in status["problems"].items()
    ]
    if status["replay"]:
        return HealthBanner(
            "This is a replay", "Its trades were made on past prices.", problems, status["healthy"], idle=True
        )
    last_run = wording.shorten_timestamps(status["last_run"] or "never")
    next_run = wording.shorten_timestamps(status["next_run"] or "when there is a new bar")
    if status["running"]:
        headline = f"The daemon {verb} running" + ("" if status["healthy"] else ", with problems")
        return HealthBanner(headline, f"Last run {last_run}. Next run {next_run}.", problems, status["healthy"])
    detail = f"Last run {last_run}. Nothing trades until the next `paper once` or `paper run`."
    if status["next_run"]:
        detail += f" A run is due at {next_run}."
    return HealthBanner(f"The daemon {verb} not running", detail, problems, status["healthy"], idle=True)


def overview_section(status: Status, accounts: Sequence[AccountView], standings: Standings, live: bool) -> Section:
    """Return the overview: a card for each account, and a chart of their returns.

    The chart also has the first account's yardstick, if that is in `standings`. `live` adds the links and commands that
    only a server can answer.
    """
    if not accounts:
        return Section("Accounts", [], "No account has opened yet.")
    styles = series_styles(account.name for account in accounts)
    cards = []
    for account in accounts:
        name = account.name
        standing = standings.get(name)
        summary = status["accounts"][name]
        facts = {
            "Day's change": wording.days_change(account),
            f"Since {summary['opened'][:10]}": wording.total_return(account),
            "Yardstick": wording.lead(standing),
            "Luck": wording.luck(standing),
        }
        state = f"stopped on {summary['stopped'][:10]}" if summary["stopped"] else summary["state"]
        address = account_link(name) if live else ""
        cards.append(Card(name, state, number(summary["equity"], ",.2f"), facts, styles[name], address))

    curves = {account.name: on_clock(account.growth - 1, account.hours) for account in accounts}
    note = "Each account's return since the day that it opened, without deposits."
    if oldest := standings.get(accounts[0].name):
        name = f"yardstick of {accounts[0].name}"
        curves[name] = on_clock(oldest.yardstick - 1, accounts[0].hours)
        styles[name] = YARDSTICK
    commands = [command_button(word, "all") for word in ("pause", "resume", "flatten")]
    return Section(
        "Accounts",
        [
            Cards(cards),
            charts.lines("Return", curves, styles, charts.axis(".2%"), note=note),
            Buttons(commands) if live else None,
        ],
    )
