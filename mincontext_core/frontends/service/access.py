"""Who may ask: whoever has the token, or a browser session that was opened with it.

What was typed into a form survives a sign-in, and is never acted on.
"""

import hmac
import re
import secrets
import time
from contextlib import suppress

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import Database, ended_sessions
from mincontext_core.frontends.service.forms import Form, read_form
from mincontext_core.frontends.service.views import page

COOKIE = "mincontext_session"
SESSION_SECONDS = 7 * 86_400
_LONGEST_UNSIGNED_FORM = 2**20
_WITH_FIELDS = re.compile(r"/new|/jobs/\w+/again")


class StaleFormError(HTTPException):
    """The form is from another session, or from another site."""

    def __init__(self) -> None:
        super().__init__(403, "Nothing was done, as this form is older than your sign-in.")


class TokenError(HTTPException):
    def __init__(self, alternative: str = "") -> None:
        message = f"Send the service's token as `Authorization: Bearer TOKEN`{alternative}."
        super().__init__(401, message, {"WWW-Authenticate": "Bearer"})


class Access:
    def __init__(self, token: str, database: Database, config: Config) -> None:
        self._token, self._database, self._config = token, database, config

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(given.strip(), self._token)

    async def require_token(self, request: Request) -> None:
        if not self.has_token(request):
            raise TokenError

    def _has_session(self, request: Request) -> bool:
        session = request.session.get("id")
        ended = ended_sessions.select().where(ended_sessions.c.session == session)
        return bool(session) and not self._database.rows(ended)

    def routes(self) -> APIRouter:
        router = APIRouter()
        router.add_api_route("/login", self._show, methods=["GET"])
        router.add_api_route("/login", self._log_in, methods=["POST"])
        private = [Depends(self.admit)]
        router.add_api_route("/logout", self._log_out, methods=["POST"], dependencies=private)
        return router

    async def admit(self, request: Request) -> None:
        """Leaves `form` and `form_key` in the request's state."""
        has_token, state = self.has_token(request), request.state
        if has_session := await run_in_threadpool(self._has_session, request):
            state.form_key = request.session["form_key"]
        if not (has_token or has_session):
            if request.method == "POST":
                with suppress(HTTPException):
                    state.form = await read_form(request, _LONGEST_UNSIGNED_FORM)
            raise HTTPException(401, "Sign in.")
        if request.method == "POST":
            state.form = await read_form(request, self._config.max_body_bytes)
            if not (has_token or _same(state.form["form_key"], state.form_key)):
                raise StaleFormError

    def ask_to_sign_in(self, request: Request) -> Response:
        path, form = request.url.path, getattr(request.state, "form", Form())
        if request.method == "GET":
            return _login_page(request, 401, f"{path}?{request.url.query}".rstrip("?"))
        if _WITH_FIELDS.fullmatch(path):
            return _login_page(request, 401, path, form)
        return _login_page(request, 401, path.rpartition("/")[0] or "/")

    def origin(self, request: Request) -> str:
        return self._config.public_url or str(request.base_url).rstrip("/")

    def _show(self, request: Request) -> Response:
        is_in = self._has_session(request)
        return RedirectResponse("/", 303) if is_in else _login_page(request, 200, "/")

    async def _log_in(self, request: Request) -> Response:
        form = await read_form(request, 2 * _LONGEST_UNSIGNED_FORM)
        back = form["back"] if re.fullmatch(r"/(?![/\\])[!-~]*", form["back"]) else "/"
        if not _same(form["token"], self._token):
            return _login_page(request, 401, back, form, "That is not the token.")
        # The browser posts the fields again. They have no form key, so they are only shown.
        resend = any(form.typed.values()) and _WITH_FIELDS.fullmatch(back)
        # Every form carries the key, which another site cannot make a browser send.
        request.session.update(id=secrets.token_hex(16), form_key=secrets.token_hex(16))
        if resend:
            return RedirectResponse(back, 307)
        return RedirectResponse(back.removesuffix("/again"), 303)

    def _log_out(self, request: Request) -> Response:
        """A copy of the cookie stays validly signed, so it is listed until it would expire."""
        if session := request.session.get("id"):
            now, ended = time.time(), self._database.insert(ended_sessions).on_conflict_do_nothing()
            self._database.write(ended.values(session=session, expires_at=now + SESSION_SECONDS))
            self._database.write(ended_sessions.delete().where(ended_sessions.c.expires_at < now))
        request.session.clear()
        return RedirectResponse("/login", 303)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "backslashreplace"), expected.encode())


def _login_page(
    request: Request, status: int, back: str, form: Form | None = None, error: str | None = None
) -> Response:
    return page(request, "login", status, back=back, typed=form.typed if form else {}, error=error)
