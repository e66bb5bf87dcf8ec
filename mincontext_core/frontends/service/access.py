"""Who may ask: whoever has the token, or a browser session that was opened with it."""

import hmac
import secrets
import time

from fastapi import Request

from mincontext_core.frontends.service.database import Database, ended_sessions

COOKIE = "mincontext_session"
SESSION_SECONDS = 7 * 86_400


class Access:
    """Sessions are signed with the token, so every worker knows them and a new token ends them."""

    def __init__(self, token: str, database: Database) -> None:
        self._token, self._database = token, database

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self._token)

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def new_session(self) -> str:
        session = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{session}.{self._signature('session', session)}"

    def has_session(self, request: Request) -> bool:
        session, _, signature = request.cookies.get(COOKIE, "").rpartition(".")
        is_ours = _same(signature, self._signature("session", session))
        if not (is_ours and int(session.partition(".")[0]) > time.time()):
            return False
        ended = ended_sessions.select().where(ended_sessions.c.session == session)
        return not self._database.rows(ended)

    def end_session(self, request: Request) -> None:
        """A copy of the cookie stays validly signed, so it is listed until it would expire."""
        if self.has_session(request):
            session, now = request.cookies[COOKIE].rpartition(".")[0], time.time()
            ended = self._database.insert(ended_sessions).on_conflict_do_nothing()
            self._database.write(ended.values(session=session, expires_at=now + SESSION_SECONDS))
            self._database.write(ended_sessions.delete().where(ended_sessions.c.expires_at < now))

    def form_key(self, request: Request) -> str:
        """Every form carries it. Another site can make a browser send our cookie, but not this."""
        return self._signature("form", request.cookies.get(COOKIE, ""))

    def is_form_key(self, request: Request, given: str) -> bool:
        return _same(given, self.form_key(request))

    def _signature(self, purpose: str, text: str) -> str:
        return hmac.new(self._token.encode(), _bytes(f"{purpose}:{text}"), "sha256").hexdigest()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))
