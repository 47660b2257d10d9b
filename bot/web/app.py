"""The Flask application: what is checked before every request, and added to every answer."""

import secrets
from datetime import timedelta
from pathlib import Path

from flask import Flask, Response, abort, redirect, request, send_file, session
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from bot.paper.clock import Clock
from bot.paper.secrets import redact
from bot.report.dashboard import pages
from bot.report.html.document import plotly_file
from bot.report.html.palette import STATIC
from bot.web.access import Access, is_cross_site
from bot.web.commands import command_routes
from bot.web.reading import reading_routes
from sinnbot_runtime.errors import InputError

HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
OPEN_TO_ALL = ("login", "static", "plotly")


def create_app(log: Path, access: Access, clock: Clock) -> Flask:
    app = Flask(__name__, static_folder=STATIC)
    app.config.update(
        SECRET_KEY=secrets.token_bytes(),  # so a restart logs everyone out
        SESSION_COOKIE_NAME="sinnbot",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
        SEND_FILE_MAX_AGE_DEFAULT=timedelta(days=1),
        MAX_CONTENT_LENGTH=10_000,
    )
    app.register_blueprint(reading_routes(log, clock))
    app.register_blueprint(command_routes(log, access, clock))

    @app.before_request
    def guard() -> ResponseReturnValue | None:
        if not access.knows_host(request):
            abort(400, "This host name is not known here. If it is yours, start the dashboard with --allow-host NAME.")
        if is_cross_site(request):
            abort(403, "Requests from other sites are refused.")
        bearer = request.authorization.token if request.authorization else None
        if access.is_private or request.endpoint in OPEN_TO_ALL or session.get("reader") or access.accepts(bearer):
            return None
        return pages.login(request.full_path), 401, {"WWW-Authenticate": "Bearer"}

    @app.post("/login")
    def login() -> ResponseReturnValue:
        destination = request.form.get("next", "/")
        if not access.accepts(request.form.get("secret")):
            return pages.login(destination, "That is not the secret."), 403
        session.permanent, session["reader"] = True, True
        is_ours = destination.partition("?")[0] in {rule.rule for rule in app.url_map.iter_rules()} - {"/login"}
        return redirect(destination if is_ours and destination.isprintable() else "/", 303)

    @app.get("/static/plotly.min.js")
    def plotly() -> Response:
        return send_file(plotly_file())

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        return pages.refusal(error.name, error.description or ""), error.code or 500

    @app.errorhandler(InputError)
    def unreadable(error: InputError) -> ResponseReturnValue:
        """The log is missing, damaged or locked, any of which may pass."""
        return pages.refusal("The trade log cannot be read", redact(str(error)), retries=True), 503

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app
