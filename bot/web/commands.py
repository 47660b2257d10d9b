"""The dashboard's commands ask for confirmation, and then go into the trade log as the command line's commands do."""

from pathlib import Path

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from bot.paper.clock import Clock
from bot.paper.commands import leave_command, still_in_force
from bot.paper.store.journal import Journal
from bot.report.dashboard import pages
from bot.report.decisions import command_recorded
from bot.web.access import Access
from sinnbot_runtime.errors import InputError


def command_routes(log: Path, access: Access, clock: Clock) -> Blueprint:
    """Return the routes that confirm and record the commands pause, resume, flatten and deposit."""
    routes = Blueprint("commands", __name__)

    @routes.get("/command")
    def confirmation_form(mistake: str = "") -> str:
        """Return the confirmation form for the command in the request. `mistake` says why an attempt was refused."""
        with Journal.visiting(log) as journal:
            return pages.confirmation(*_requested_command(), str(journal.latest_command_ids()), mistake)

    @routes.post("/command")
    def record() -> ResponseReturnValue:
        """Record the confirmed command in the trade log, for the daemon to act on, and return a receipt.

        The form is shown again if the secret is wrong, if the command is invalid, or if any command was recorded since
        the form was opened. The last check keeps a form that is sent twice from being recorded twice.
        """
        word, name, symbol = _requested_command()
        if not access.accepts(request.form.get("secret")):
            return confirmation_form("That is not the secret. Nothing was recorded."), 403
        amount = request.form.get("amount", type=float) if word == "deposit" else None
        try:
            with Journal.amending(log) as journal:
                if request.form.get("seen", str(journal.latest_command_ids())) != str(journal.latest_command_ids()):
                    raise InputError("A command was recorded since this page was opened, perhaps this very one.")
                names = leave_command(journal, word, clock.now(), name, symbol, amount)
                message = command_recorded(word, symbol, amount, names, journal.has_owner())
                if word == "resume":
                    message = " ".join([message, *still_in_force(journal, names)])
        except InputError as error:
            return confirmation_form(f"{error} Nothing was recorded now."), 400
        return pages.receipt(message, names)

    return routes


def _requested_command() -> tuple[str, str | None, str | None]:
    """Return the command, account and symbol in the current request, or abort if they make no valid command.

    The account is None for every account, and the symbol is None for every symbol.
    """
    word, name, symbol = (request.values.get(key) or None for key in ("word", "account", "symbol"))
    if word is None or word not in pages.EFFECTS:
        abort(404, f"The commands are {', '.join(pages.EFFECTS)}.")
    if symbol and word not in ("flatten", "resume"):
        abort(400, "Only flatten and resume take a symbol.")
    return word, name, symbol
