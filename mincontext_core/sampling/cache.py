"""Replies that were paid for, by endpoint, request hash and repeat index.

The model behind a name can change, so a reply is kept only to resume an unfinished run, or to
repeat a recent search. The proof of a fix is stricter: it is stored apart, and is dropped when its
run finishes. From a search it takes over only what has just been drawn, and only once.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_fixed

from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.base.writing import create_private_folder
from mincontext_core.trace.reply import Reply

_VERSION = 2
_LOCK_SECONDS = 30
_JUST_DRAWN_SECONDS = 3600
_FINISHED_SECONDS = 24 * 3600
_UNFINISHED_SECONDS = 7 * 24 * 3600
_PROOF = "proof at "
_KEY = "endpoint = :endpoint AND request = :request"


class Stored(NamedTuple):
    reply: Reply
    drawn_at: datetime


class ReplyCache(Protocol):
    """Called from several threads."""

    def get(self, endpoint: str, request_hash: str, proof: bool) -> dict[int, Stored]:
        """The replies to a request that a search, or a `proof`, may use, by repeat index."""

    def put(
        self, endpoint: str, request_hash: str, replies: Mapping[int, Reply], proof: bool
    ) -> None:
        """Store durably. A reply that is already there stays."""


def default_cache_folder() -> Path:
    return Path(os.environ.get("MINCONTEXT_CACHE_DIR") or ".mincontext")


class DiskCache:
    """SQLite with a write-ahead log: it survives kill -9, and several runs can share it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / "replies.sqlite", threading.Lock()
        self._used: set[tuple[str, str]] = set()
        with self._guarded():
            create_private_folder(folder)
            self._database = sqlite3.connect(self._path, _LOCK_SECONDS, check_same_thread=False)
            # Switching the journal does not wait for another run's lock by itself.
            locked = retry_if_exception_message(match=".*locked")
            limit = stop_after_delay(_LOCK_SECONDS)
            Retrying(stop=limit, wait=wait_fixed(0.05), retry=locked, reraise=True)(self._set_up)

    def get(self, endpoint: str, request_hash: str, proof: bool) -> dict[int, Stored]:
        key = {"endpoint": _PROOF + endpoint if proof else endpoint, "request": request_hash}
        query = f"SELECT repeat, reply, drawn_at FROM replies WHERE {_KEY}"
        with self._guarded():
            self._used.add((key["endpoint"], request_hash))
            if proof:
                self._take_over(endpoint, request_hash)
            return {
                index: Stored(Reply.model_validate(json.loads(reply)), _date(drawn_at))
                for index, reply, drawn_at in self._database.execute(query, key).fetchall()
            }

    def put(
        self, endpoint: str, request_hash: str, replies: Mapping[int, Reply], proof: bool
    ) -> None:
        key, now = (_PROOF + endpoint if proof else endpoint, request_hash), time.time()
        rows = [
            (*key, index, json.dumps(reply.as_json()), now, now + _UNFINISHED_SECONDS)
            for index, reply in replies.items()
        ]
        insert = "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, 1)"
        with self._guarded(), self._database:
            self._database.executemany(insert, rows)

    def finish(self) -> None:
        """The runs that used this cache came to their end, so there is nothing to resume."""
        shorten = "UPDATE replies SET expires_at = min(expires_at, drawn_at + :kept) WHERE "
        with self._guarded(), self._database:
            for endpoint, request_hash in self._used:
                kept = 0 if endpoint.startswith(_PROOF) else _FINISHED_SECONDS
                values = {"endpoint": endpoint, "request": request_hash, "kept": kept}
                self._database.execute(shorten + _KEY, values)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _take_over(self, endpoint: str, request_hash: str) -> None:
        recent = f"{_KEY} AND may_prove AND drawn_at > :oldest"
        values = {"endpoint": endpoint, "request": request_hash, "proof": _PROOF + endpoint}
        with self._database:
            self._database.execute(
                "INSERT OR IGNORE INTO replies SELECT :proof, request, repeat, reply, drawn_at, "
                f"expires_at, 0 FROM replies WHERE {recent}",
                values | {"oldest": time.time() - _JUST_DRAWN_SECONDS},
            )
            self._database.execute(f"UPDATE replies SET may_prove = 0 WHERE {_KEY}", values)

    def _set_up(self) -> None:
        run, last_written = self._database.execute, self._path.stat().st_mtime
        run("PRAGMA journal_mode = WAL")
        run("PRAGMA synchronous = NORMAL")
        with self._database:
            run("BEGIN IMMEDIATE")
            [version] = run("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise InputError(f"{self._path} was written by a newer mincontext. Upgrade it.")
            if version < _VERSION:
                run(
                    """CREATE TABLE IF NOT EXISTS replies (
                    endpoint TEXT, request TEXT, repeat INTEGER, reply TEXT NOT NULL,
                    PRIMARY KEY (endpoint, request, repeat))"""
                )
                # Replies that were stored with no date may be old, so they prove no fix.
                dates = {"drawn_at": last_written, "expires_at": time.time() + _UNFINISHED_SECONDS}
                for column, value in (dates | {"may_prove": 0}).items():
                    run(f"ALTER TABLE replies ADD COLUMN {column} REAL DEFAULT {value}")
                run(f"PRAGMA user_version = {_VERSION}")
            run("DELETE FROM replies WHERE expires_at <= ?", (time.time(),))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise InputError(
                f"The reply cache {self._path} cannot be used: {error}. ",
                advice("Move it away, set MINCONTEXT_CACHE_DIR, or pass {no_cache}."),
            ) from None


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
