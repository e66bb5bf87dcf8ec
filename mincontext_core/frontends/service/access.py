"""Who may ask: whoever has the token, or a browser session that was opened with it."""

import hmac
import secrets
import time

from fastapi import Request

from mincontext_core.frontends.service.database import Database, ended_sessions

COOKIE = "mincontext_session"
SESSION_SECONDS = 7 * 86_400


class Access:
    def __init__(self, token: str, database: Database) -> None:
        self._token, self._database = token, database

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self._token)

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def start_session(self, request: Request) -> None:
        """Every form carries the key, which another site cannot make a browser send."""
        request.session.update(id=secrets.token_hex(16), form_key=secrets.token_hex(16))

    def has_session(self, request: Request) -> bool:
        session = request.session.get("id")
        ended = ended_sessions.select().where(ended_sessions.c.session == session)
        return bool(session) and not self._database.rows(ended)

    def end_session(self, request: Request) -> None:
        """A copy of the cookie stays validly signed, so it is listed until it would expire."""
        if session := request.session.get("id"):
            now, ended = time.time(), self._database.insert(ended_sessions).on_conflict_do_nothing()
            self._database.write(ended.values(session=session, expires_at=now + SESSION_SECONDS))
            self._database.write(ended_sessions.delete().where(ended_sessions.c.expires_at < now))
        request.session.clear()

    def is_form_key(self, request: Request, given: str) -> bool:
        return _same(given, request.session["form_key"])


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))
