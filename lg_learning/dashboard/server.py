"""The dashboard's server and Flask app. It admits only a browser on this machine that has the token."""

import re
import secrets
from threading import Thread
from typing import Any, Self

from flask import Flask, Response, request, url_for
from jinja2 import Environment, PackageLoader
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from lg_learning.dashboard import actions, records, review, runs, site, users
from lg_learning.dashboard.site import Guard
from lg_learning.display.html import environment, stylesheet
from lg_learning.errors import ConfigurationError, InvalidInputError, LearningError, NotFoundError
from lg_learning.machine import LearningMachine
from lg_learning.retrieval.context import lesson_line
from lg_learning.runtime.http import LOOPBACK, is_token, listen


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """Each address holds the token, so none is logged."""


class Dashboard:
    """A web dashboard for a machine, served on 127.0.0.1 from a background thread until it is closed.

    Args:
        machine: The machine whose store is shown and changed.
        port: The port to listen on. 0 takes a free one.
        guard: Called before each change with its name, such as `"approve"`, and its record or `None`.
            It refuses the change by raising a `LearningError`.

    Attributes:
        url: The address to open. It holds the access token: whoever has it can read and change the store.

    Raises:
        ConfigurationError: The port cannot be used.

    Example:
        ```python
        with Dashboard(machine) as dashboard:
            input(f"Open {dashboard.url}, and press Enter to stop.")
        ```
    """

    def __init__(self, machine: LearningMachine, *, port: int = 0, guard: Guard | None = None) -> None:
        token = secrets.token_urlsafe(24)
        app = create_app(machine, token, guard)
        listening, url = listen(LOOPBACK, port)  # Werkzeug would exit the process if it could not bind.
        with listening:
            self.url = f"{url}/?token={token}"
            self._server = make_server(
                LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listening.fileno()
            )
        self._thread = Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.name = "lg-learning-dashboard"
        self._thread.start()

    def close(self) -> None:
        """Stop serving. The machine stays open.

        Example:
            ```python
            dashboard = Dashboard(machine)
            dashboard.close()
            ```
        """
        self._server.shutdown()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_MAX_REQUEST_BYTES = 2_000_000
_MAX_TEXT = 20_000
_TYPED = re.compile(r"field\.|reason$")
_BLUEPRINTS = (
    runs.overview_pages,
    runs.trace_pages,
    records.lesson_pages,
    records.record_pages,
    review.review_pages,
    users.user_pages,
    users.playground_pages,
)
_FAILURES = (
    (NotFoundError, 404, "Not found"),
    (InvalidInputError, 400, "That cannot be done"),
    (ConfigurationError, 409, "That needs another set-up"),
    (LearningError, 503, "The store did not answer"),
)


def create_app(machine: LearningMachine, token: str, guard: Guard | None = None) -> Flask:
    """Build the Flask app. Every request to it must carry `token` in its query."""
    app = Flask(__package__)
    app.config.update(MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=_MAX_REQUEST_BYTES)
    app.extensions.update(site=site.Site(machine, guard, _templates(token)), results=actions.Results())
    _protect(app, token)
    app.url_defaults(_keep_filters)
    for blueprint in _BLUEPRINTS:
        app.register_blueprint(blueprint)
    app.add_url_rule("/display.css", "stylesheet", lambda: Response(stylesheet(), mimetype="text/css"))
    app.register_error_handler(LearningError, _explain)
    app.register_error_handler(HTTPException, _explain_http)
    return app


def _templates(token: str) -> Environment:
    templates = environment(PackageLoader(__package__), link=_link, text_limit=_MAX_TEXT)
    templates.globals.update(
        request=request,
        token=token,
        url_for=url_for,
        here=site.here,
        user_url=site.user_url,
        NO_TENANT=site.NO_TENANT,
        nonce=secrets.token_hex,
        last_result=actions.last_result,
        fingerprint=actions.fingerprint,
        lesson_line=lesson_line,
    )
    for name in templates.list_templates():  # Compiled now, so that the first page does not wait for it.
        templates.get_template(name)
    return templates


def _keep_filters(endpoint: str, values: dict[str, Any]) -> None:
    if "." in endpoint:  # A page, and not a file.
        values.update({name: site.arg(name) for name in site.FILTERS if name not in values})


def _link(kind: str, id: int | str, tenant: str | None) -> str:
    """Ids of traces and users go in the query, since they may hold slashes and dots."""
    match kind:
        case "agent":
            return url_for("overview.show", agent=id)
        case "user":
            return site.user_url("users.show", tenant, id=id)
        case "failure":
            return url_for("traces.show", id=id, failure=1, _anchor="failure")
    return url_for(f"{kind}s.show", id=id)


def _explain(error: LearningError) -> tuple[str, int]:
    status, title = next((status, title) for kind, status, title in _FAILURES if isinstance(error, kind))
    # Such as an edit of a record that has been deleted meanwhile.
    typed = {name: text for name, text in request.form.items() if _TYPED.match(name) and text.strip()}
    return _error_page(title, actions.refused(error), typed), status


def _explain_http(error: HTTPException) -> tuple[str, int]:
    return _error_page(error.name, actions.Notice(error.description or ""), {}), error.code or 500


def _error_page(title: str, error: actions.Notice, typed: dict[str, str]) -> str:
    """Render an error without reading the store, which may be what failed."""
    return site.render("error.html", title=title, error=error, typed=typed, to_review=0)


_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # Any port, for the sake of SSH tunnels.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _protect(app: Flask, token: str) -> None:
    """Require the token in every URL. A cookie would also be sent to every other port of this host."""

    @app.url_defaults
    def add_token(_endpoint: str, values: dict[str, Any]) -> None:
        values["token"] = token

    @app.before_request
    def check() -> Response | None:
        refusal = _refusal(token)
        return Response(f"{refusal}\n", 403, mimetype="text/plain") if refusal else None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _refusal(token: str) -> str | None:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        return "The dashboard answers only as 127.0.0.1 or localhost."
    if request.headers.get("Origin") not in (None, f"http://{host}"):
        return "The dashboard takes no requests from other sites."
    if not is_token(request.args.get("token", ""), token):
        return "Open the whole address that `lg-learning ui` printed. Its token changes at each start."
    return None
