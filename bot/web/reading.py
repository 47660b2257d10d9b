"""The routes that only read."""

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
from bot.paper.store.excerpts import Excerpts
from bot.paper.store.journal import Journal
from bot.paper.store.rows import LoggedFill
from bot.paper.views.accounts import AccountView
from bot.paper.views.standings import Standing, standings
from bot.paper.views.status import read_status
from bot.report.csv_export import csv_text
from bot.report.dashboard import pages
from bot.report.dashboard.overview import Status
from bot.report.json_export import strict_json
from bot.web.slow_reads import SlowRead
from data.timeline import parse_time
from sinnbot_runtime.errors import InputError, unknown

View = Callable[[Journal, Status], ResponseReturnValue]


def reading_routes(log: Path, clock: Clock) -> Blueprint:
    routes = Blueprint("reading", __name__)
    latest_standings, latest_audit = SlowRead(log, _standings), SlowRead(log, audit)

    def page(address: str) -> Callable[[View], None]:
        """Route an address to a view, which is given the open trade log and its status."""

        def register(view: View) -> None:
            @routes.get(address, endpoint=view.__name__)
            def answer() -> ResponseReturnValue:
                with Journal.visiting(log) as journal:
                    return view(journal, read_status(journal, clock.now()))

        return register

    def standings_of(journal: Journal) -> dict[str, Standing]:
        try:
            return latest_standings.answer(journal) or {}
        except InputError as error:  # the rest of the page matters most when something is wrong
            current_app.logger.warning("No yardstick: %s", error)
            return {}

    @page("/")
    def overview(journal: Journal, status: Status) -> str:
        return pages.overview(journal, status, standings_of(journal))

    @page("/account")
    def account(journal: Journal, status: Status) -> str:
        name = _account_asked(status)
        return pages.account(journal, status, name, standings_of(journal).get(name))

    @page("/symbol")
    def symbol(journal: Journal, status: Status) -> str:
        day = request.args.get("day")
        try:
            chosen = known_symbol(journal, request.args["symbol"])
            time = _bar_time(journal, day) if day else None
        except InputError as error:
            abort(404, str(error))
        return pages.symbol(journal, status, _account_asked(status), chosen, time)

    @page("/audit")
    def audited(journal: Journal, status: Status) -> str:
        name = _account_asked(status)
        return pages.audit(journal, status, name, (latest_audit.answer(journal) or {}).get(name))

    @page("/fills.csv")
    def fills(journal: Journal, status: Status) -> Response:
        name = _account_asked(status)
        return _download(f"{name}-fills", pd.DataFrame(Excerpts(journal, name).all_fills(), columns=LoggedFill._fields))

    @page("/equity.csv")
    def equity(journal: Journal, status: Status) -> Response:
        name = _account_asked(status)
        return _download(f"{name}-equity", AccountView.read(journal, name).closes.reset_index())

    @page("/api/status")
    def api_status(journal: Journal, status: Status) -> Response:
        return Response(redact(strict_json(status)), mimetype="application/json")

    return routes


def _standings(journal: Journal) -> dict[str, Standing]:
    with journal.snapshot() as copy:
        return standings(copy, Archive(copy).bars)


def _bar_time(journal: Journal, text: str) -> str:
    """A date, or a time on the exchange's clock as the chart has it."""
    time, hours = parse_time(text), journal.hours()
    if hours and ":" in text:
        time = time.tz_localize(hours.zone, ambiguous=True, nonexistent="shift_forward").tz_convert(None)
    return stamp(time.to_datetime64())


def _account_asked(status: Status) -> str:
    if (name := request.args.get("account")) is None:
        abort(400, f"Add ?account=NAME to the address. The accounts are: {', '.join(status['accounts'])}.")
    if name not in status["accounts"]:
        abort(404, str(unknown("account", name, status["accounts"])))
    return name


def _download(name: str, table: pd.DataFrame) -> Response:
    file = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    return Response(
        csv_text(table), mimetype="text/csv", headers={"Content-Disposition": f"attachment; filename={file}.csv"}
    )
