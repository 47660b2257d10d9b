"""The routes that only read."""

import contextlib
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from flask import Blueprint, Response, abort, current_app, request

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
from bot.report.csv_export import write_csv
from bot.report.dashboard import pages
from bot.report.json_export import strict_json
from bot.web.slow_reads import SlowRead
from data.timeline import parse_time
from sinnbot_runtime.errors import InputError, unknown


def reading_routes(log: Path, clock: Clock) -> Blueprint:
    routes = Blueprint("reading", __name__)
    latest_standings, latest_audit = SlowRead(log, _standings), SlowRead(log, audit)

    def status_of(journal: Journal) -> dict[str, Any]:
        return read_status(journal, clock.now())

    def standings_of(journal: Journal) -> dict[str, Standing]:
        try:
            return latest_standings.answer(journal) or {}
        except InputError as error:  # the rest of the page matters most when something is wrong
            current_app.logger.warning("No yardstick: %s", error)
            return {}

    @routes.get("/")
    def overview() -> str:
        with Journal.visiting(log) as journal:
            return pages.overview(journal, status_of(journal), standings_of(journal))

    @routes.get("/account")
    def account() -> str:
        with Journal.visiting(log) as journal:
            status = status_of(journal)
            name = _account_asked(status)
            return pages.account(journal, status, name, standings_of(journal).get(name))

    @routes.get("/symbol")
    def symbol() -> str:
        with Journal.visiting(log) as journal:
            status = status_of(journal)
            with _not_found():
                chosen, day = known_symbol(journal, request.args["symbol"]), request.args.get("day")
                time = _bar_time(journal, day) if day else None
            return pages.symbol(journal, status, _account_asked(status), chosen, time)

    @routes.get("/audit")
    def audited() -> str:
        with Journal.visiting(log) as journal:
            status = status_of(journal)
            name = _account_asked(status)
            return pages.audit(journal, status, name, (latest_audit.answer(journal) or {}).get(name))

    @routes.get("/fills.csv")
    def fills() -> Response:
        with Journal.visiting(log) as journal:
            name = _account_asked(status_of(journal))
            made = list(Excerpts(journal, name).all_fills())
        return _download(f"{name}-fills", pd.DataFrame(made, columns=LoggedFill._fields))

    @routes.get("/equity.csv")
    def equity() -> Response:
        with Journal.visiting(log) as journal:
            name = _account_asked(status_of(journal))
            return _download(f"{name}-equity", AccountView.read(journal, name).closes.reset_index())

    @routes.get("/api/status")
    def api_status() -> Response:
        with Journal.visiting(log) as journal:
            return Response(redact(strict_json(status_of(journal))), mimetype="application/json")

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


def _account_asked(status: Mapping[str, Any]) -> str:
    if (name := request.args.get("account")) is None:
        abort(400, f"Add ?account=NAME to the address. The accounts are: {', '.join(status['accounts'])}.")
    if name not in status["accounts"]:
        abort(404, str(unknown("account", name, status["accounts"])))
    return name


@contextlib.contextmanager
def _not_found() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        abort(404, str(error))


def _download(name: str, table: pd.DataFrame) -> Response:
    text = io.StringIO()
    write_csv(table, text)
    file = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    return Response(
        text.getvalue(), mimetype="text/csv", headers={"Content-Disposition": f"attachment; filename={file}.csv"}
    )
