"""Replies that were paid for, by endpoint, request hash and repeat index."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_fixed

from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.trace.reply import Reply

_VERSION = 1
_LOCK_SECONDS = 30


class ReplyCache(Protocol):
    """Called from several threads."""

    def get(self, endpoint: str, request_hash: str) -> dict[int, Reply]:
        """All stored replies to a request, by repeat index."""

    def put(self, endpoint: str, request_hash: str, replies: Mapping[int, Reply]) -> None:
        """Store durably. A reply that is already there stays."""


def default_cache_folder() -> Path:
    return Path(os.environ.get("MINCONTEXT_CACHE_DIR") or ".mincontext")


class DiskCache:
    """SQLite with a write-ahead log: it survives kill -9, and several runs can share it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / "replies.sqlite", threading.Lock()
        with self._guarded():
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                (folder / ".gitignore").write_text("*\n")
            self._database = sqlite3.connect(self._path, _LOCK_SECONDS, check_same_thread=False)
            # Switching the journal does not wait for another run's lock by itself.
            locked = retry_if_exception_message(match=".*locked")
            limit = stop_after_delay(_LOCK_SECONDS)
            Retrying(stop=limit, wait=wait_fixed(0.05), retry=locked, reraise=True)(self._set_up)

    def get(self, endpoint: str, request_hash: str) -> dict[int, Reply]:
        query = "SELECT repeat, reply FROM replies WHERE endpoint = ? AND request = ?"
        with self._guarded():
            rows = self._database.execute(query, (endpoint, request_hash)).fetchall()
            return {index: Reply.model_validate(json.loads(reply)) for index, reply in rows}

    def put(self, endpoint: str, request_hash: str, replies: Mapping[int, Reply]) -> None:
        rows = [(endpoint, request_hash, i, json.dumps(r.as_json())) for i, r in replies.items()]
        with self._guarded(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _set_up(self) -> None:
        if self._database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
            raise InputError(f"{self._path} was written by a newer mincontext. Upgrade it.")
        self._database.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS replies (
                endpoint TEXT, request TEXT, repeat INTEGER, reply TEXT NOT NULL,
                PRIMARY KEY (endpoint, request, repeat));
            PRAGMA user_version = {_VERSION};"""
        )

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
