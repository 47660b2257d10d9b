"""These routes of the dashboard only read the trade log: the pages, the CSV downloads and the status API."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from flask import Blueprint, Response, abort, current_app, request
from flask.typing import ResponseReturnValue

from bot.paper.audit.checks import audit
from bot.paper.clock import Clock, stamp
from bot.paper.commands import known_symbol
from bot.paper.secrets import redact
from bot.paper.store.bars import Archive
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LoggedFill
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standings, standings
from bot.paper.views.status import read_status
from bot.report.csv_export import csv_text
from bot.report.dashboard import pages
from bot.report.dashboard.overview import Status
from bot.report.json_export import strict_json
from bot.web.slow_reads import SlowRead
from data.timeline import parse_time
from sinnbot_runtime.errors import InputError, unknown_name_error

View = Callable[[Journal, Status], ResponseReturnValue]


def reading_routes(log: Path, clock: Clock) -> Blueprint:
    """Return the dashboard's read-only routes for the trade log at `log`."""
    routes = Blueprint("reading", __name__)
    latest_standings = SlowRead(log, _standings)
    latest_audit = SlowRead(log, audit)

    def page(address: str) -> Callable[[View], None]:
        """Return a decorator that routes GET requests for `address` to a view.

        The view is called with the open trade log and the daemon's status, both fresh for each request.
        """

        def register(view: View) -> None:
            """Add `view` to the routes, under its own name."""

            @routes.get(address, endpoint=view.__name__)
            def answer() -> ResponseReturnValue:
                """Open the trade log for one request, and call the view with the log and the daemon's status."""
                with Journal.visiting(log) as journal:
                    return view(journal, read_status(journal, clock.now()))

        return register

    def standings_of(journal: Journal) -> Standings:
        """Return how each account compares with its yardstick, or {} if that is not ready or has failed."""
        try:
            return latest_standings.answer(journal) or {}
        except InputError as error:  # When something is wrong, the rest of the page is needed all the more.
            current_app.logger.warning("No yardstick: %s", error)
            return {}

    @page("/")
    def overview(journal: Journal, status: Status) -> str:
        """Serve the front page, which sums up every account."""
        return pages.overview(journal, status, standings_of(journal))

    @page("/account")
    def account(journal: Journal, status: Status) -> str:
        """Serve the page of the account that the query names."""
        name = _requested_account(status)
        return pages.account(journal, status, name, standings_of(journal).get(name))

    @page("/symbol")
    def symbol(journal: Journal, status: Status) -> str:
        """Serve the page of the query's symbol and account, explaining the decision on its `day` if one is given."""
        day = request.args.get("day")
        try:
            chosen = known_symbol(journal, request.args["symbol"])
            time = _bar_time(journal, day) if day else None
        except InputError as error:
            abort(404, str(error))
        return pages.symbol(journal, status, _requested_account(status), chosen, time)

    @page("/audit")
    def audit_page(journal: Journal, status: Status) -> str:
        """Serve the audit of the account that the query names, or a waiting page while the audit runs."""
        name = _requested_account(status)
        return pages.audit(journal, status, name, (latest_audit.answer(journal) or {}).get(name))

    @page("/fills.csv")
    def fills(journal: Journal, status: Status) -> Response:
        """Serve all the fills of the account that the query names, as a CSV download."""
        name = _requested_account(status)
        # A reader blocks the daemon's commits, so the fills are read a month at a time.
        months = sorted({close.time[:7] for close in journal.account(name).equity()})
        rows = (fill for month in months for fill in journal.fills(name, start=month, end=month))
        return _csv_download(f"{name}-fills", pd.DataFrame(rows, columns=LoggedFill._fields))

    @page("/equity.csv")
    def equity(journal: Journal, status: Status) -> Response:
        """Serve the equity at each close of the account that the query names, as a CSV download."""
        name = _requested_account(status)
        return _csv_download(f"{name}-equity", AccountView.read(journal, name).closes.reset_index())

    @page("/api/status")
    def api_status(journal: Journal, status: Status) -> Response:
        """Serve the JSON of `paper status --json`, with any secrets blanked out."""
        return Response(redact(strict_json(status)), mimetype="application/json")

    return routes


def _standings(journal: Journal) -> Standings:
    """Compare every account with its yardstick. This is slow, so it runs in a process of its own.

    The work is done on a copy of the trade log, so that the daemon is not locked out meanwhile.
    """
    with journal.snapshot() as copy:
        return standings(copy, Archive(copy).bars)


def _bar_time(journal: Journal, text: str) -> str:
    """Convert a date or time from a page's query to the form in which the trade log stores a bar's time.

    A time of day is taken to be on the exchange's clock, as the charts show it, and is converted to UTC.
    """
    time = parse_time(text)
    hours = journal.hours()
    if hours and ":" in text:
        time = time.tz_localize(hours.zone, ambiguous=True, nonexistent="shift_forward").tz_convert(None)
    return stamp(time.to_datetime64())


def _requested_account(status: Status) -> str:
    """Return the name of the account in the request's query, or abort with 400 if it is missing or 404 if unknown."""
    if (name := request.args.get("account")) is None:
        abort(400, f"Add ?account=NAME to the address. The accounts are: {', '.join(status['accounts'])}.")
    if name not in status["accounts"]:
        abort(404, str(unknown_name_error("account", name, status["accounts"])))
    return name


def _csv_download(name: str, table: pd.DataFrame) -> Response:
    """Return a response that makes the browser save `table` as a CSV file, named after `name`."""
    file = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    return Response(
        csv_text(table), mimetype="text/csv", headers={"Content-Disposition": f"attachment; filename={file}.csv"}
    )
