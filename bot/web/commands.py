"""Pause, resume, flatten and deposit: a page that asks, and then the command line's own recorded command."""

from pathlib import Path

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from bot.paper.clock import Clock
from bot.paper.commands import leave_command, leave_deposit
from bot.paper.store.journal import Journal
from bot.report.dashboard import pages
from bot.report.decisions import describe_deposit
from bot.web.access import Access
from sinnbot_runtime.errors import InputError


def command_routes(log: Path, access: Access, clock: Clock) -> Blueprint:
    routes = Blueprint("commands", __name__)

    def ask(mistake: str = "") -> str:
        with Journal.visiting(log) as journal:
            return pages.confirmation(*_asked(), str(journal.last_word()), mistake)

    @routes.get("/command")
    def confirm() -> str:
        return ask()

    @routes.post("/command")
    def record() -> ResponseReturnValue:
        word, name, symbol = _asked()
        if not access.accepts(request.form.get("secret")):
            return ask("That is not the secret. Nothing was recorded."), 403
        try:
            with Journal.amending(log) as journal:
                if request.form.get("seen", str(journal.last_word())) != str(journal.last_word()):
                    raise InputError("A command was recorded since this page was opened, perhaps this very one.")
                if word == "deposit":
                    what = describe_deposit(_amount())
                    names = leave_deposit(journal, _amount(), clock.now(), name)
                else:
                    what = f"{word} {symbol}" if symbol else word
                    names = leave_command(journal, word, clock.now(), name, symbol)
                is_running = journal.has_owner()
        except InputError as error:
            return ask(f"{error} Nothing was recorded now."), 400
        return pages.receipt(what, names, is_running)

    return routes


def _asked() -> tuple[str, str | None, str | None]:
    word, name, symbol = (request.values.get(key) or None for key in ("word", "account", "symbol"))
    if word is None or word not in pages.EFFECTS:
        abort(404, f"The commands are {', '.join(pages.EFFECTS)}.")
    if symbol and word not in ("flatten", "resume"):
        abort(400, "Only flatten and resume take a symbol.")
    return word, name, symbol


def _amount() -> float:
    amount = request.form.get("amount", type=float)
    if amount is None:
        raise InputError("The amount must be a number.")
    return amount
