"""This module builds the Flask application, with the checks before every request and the headers on every answer."""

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
OPEN_TO_ALL = ("login", "static", "plotly")  # the endpoints that need no login


def create_app(log: Path, access: Access, clock: Clock) -> Flask:
    """Return the dashboard's Flask application for the trade log at `log`."""
    app = Flask(__name__, static_folder=STATIC)
    app.config.update(
        SECRET_KEY=secrets.token_bytes(),  # The key is new at each start, so a restart logs everyone out.
        SESSION_COOKIE_NAME="sinnbot",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
        SEND_FILE_MAX_AGE_DEFAULT=timedelta(days=1),
        MAX_CONTENT_LENGTH=10_000,
    )
    app.register_blueprint(reading_routes(log, clock))
    app.register_blueprint(command_routes(log, access, clock))

    @app.before_request
    def check_access() -> ResponseReturnValue | None:
        """Refuse a request for an unknown host or from another site, and ask for a login where one is needed.

        Flask calls this before every request. None lets the request go on.
        """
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
        """Log a reader in if the form has the secret, and redirect to the page that was asked for.

        Only the dashboard's own routes are followed, so that a crafted link cannot send the reader to another site.
        """
        destination = request.form.get("next", "/")
        if not access.accepts(request.form.get("secret")):
            return pages.login(destination, "That is not the secret."), 403
        session.permanent = True
        session["reader"] = True
        routes = {rule.rule for rule in app.url_map.iter_rules()} - {"/login"}
        is_ours = destination.partition("?")[0] in routes
        return redirect(destination if is_ours and destination.isprintable() else "/", 303)

    @app.get("/static/plotly.min.js")
    def plotly() -> Response:
        """Serve Plotly's JavaScript from the installed package, so that pages load nothing from another host."""
        return send_file(plotly_file())

    @app.errorhandler(HTTPException)
    def show_http_error(error: HTTPException) -> ResponseReturnValue:
        """Show an HTTP error, such as 404, as a page of the dashboard."""
        return pages.refusal(error.name, error.description or ""), error.code or 500

    @app.errorhandler(InputError)
    def show_unreadable_log(error: InputError) -> ResponseReturnValue:
        """Show a page that keeps retrying when the trade log is missing, damaged or locked, since that may pass."""
        return pages.refusal("The trade log cannot be read", redact(str(error)), retries=True), 503

    @app.after_request
    def add_headers(response: Response) -> Response:
        """Add the security headers to every response, and forbid caching unless the response has its own rule."""
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app
