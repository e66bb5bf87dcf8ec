"""The service's tables, in SQLite or PostgreSQL. DBOS keeps its own beside them."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.writing import create_private_folder
from mincontext_core.sampling.cache import default_cache_folder

VERSION = 1
_LOCK_ID = 0x6D696E63
_LOCK_SECONDS = 30
_tables = sa.MetaData()
# Text from outside goes into JSON columns: PostgreSQL's text cannot hold a NUL.
_Json = sa.JSON(none_as_null=True)


def _counter(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default="0")


formats = sa.Table("mincontext_format", _tables, sa.Column("version", sa.Integer, primary_key=True))
jobs = sa.Table(
    "mincontext_jobs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("outcome", sa.Text),
    sa.Column("request", _Json, nullable=False),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("due_at", sa.Double, index=True),
    sa.Column("resumes_at", sa.Double),
    sa.Column("lease", sa.Text),
    sa.Column("subject", sa.Text, index=True),
    sa.Column("replies_id", sa.Text),
    sa.Column("answered", sa.Text),
    *(sa.Column(name, _Json) for name in ("source", "project", "predicate", "progress")),
    *(sa.Column(name, _Json) for name in ("message", "warnings", "result", "item_url")),
    *(sa.Column(name, sa.Text, index=True) for name in ("place", "work", "joined", "fix_of")),
    *(sa.Column(name, _Json) for name in ("question", "reply")),
    sa.Column("words", sa.Text),
    *(sa.Column(name, sa.Text, index=True) for name in ("scope", "call", "cause")),
    *(sa.Column(name, _Json) for name in ("evidence", "tried")),
    sa.Column("is_added", sa.Boolean),
    *map(_counter, ("attempt", "counted_calls", "failed_calls")),
    *map(_counter, ("calls", "prompt_tokens", "completion_tokens", "unpriced", "estimated")),
    _counter("usd", sa.Double),
    _counter("counted_usd", sa.Double),
)
"""`key` is equal for equal requests, and `place` for clicks on the same thing. `work` is known
after the fetch, and is equal for the same failure of the same call. `words` is for searching.
`attempt` numbers the job's workflows, of which only the last counts, and `due_at` is set until
DBOS has been told of that one. DBOS keeps the time of a pause: `resumes_at` is a copy to show."""
NEXT_ATTEMPT = {"attempt": jobs.c.attempt + 1, "due_at": 0.0, "lease": None}
marks = sa.Table(
    "mincontext_marks",
    _tables,
    sa.Column("mark", sa.Text, primary_key=True),
    sa.Column("job_id", sa.Text, nullable=False, index=True),
)
"""The clicks that a job serves: the one that started it, and those that joined it."""
files = sa.Table(
    "mincontext_files",
    _tables,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
replies = sa.Table(
    "mincontext_replies",
    _tables,
    sa.Column("replies_id", sa.Text, primary_key=True),
    sa.Column("endpoint", sa.Text, primary_key=True),
    sa.Column("request", sa.Text, primary_key=True),
    sa.Column("repeat", sa.BigInteger, primary_key=True),
    sa.Column("reply", _Json, nullable=False),
)
days = sa.Table(
    "mincontext_days",
    _tables,
    sa.Column("day", sa.Text, primary_key=True),
    *map(_counter, ("counted_calls", "calls", "prompt_tokens", "completion_tokens")),
    _counter("usd", sa.Double),
    _counter("counted_usd", sa.Double),
)
workers = sa.Table(
    "mincontext_workers",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.Double, nullable=False),
)
ended_sessions = sa.Table(
    "mincontext_ended_sessions",
    _tables,
    sa.Column("session", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)


class Database:
    def __init__(self, url: str | None) -> None:
        address = _address(url)
        self.url = address.render_as_string(hide_password=False)
        self.shown_url = address.set(query={}).render_as_string()
        self.is_sqlite = address.drivername == "sqlite"
        # SQLite lets a waiting writer sleep ever longer. Threads take turns here instead.
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )
        self._engine = sa.create_engine(
            address if self.is_sqlite else address.set(drivername="postgresql+psycopg"),
            connect_args={"timeout": _LOCK_SECONDS} if self.is_sqlite else {"connect_timeout": 10},
            pool_pre_ping=not self.is_sqlite,
            pool_size=5,
            max_overflow=5,
            pool_timeout=300,
            hide_parameters=True,
        )

    def prepare(self) -> None:
        """Create or extend the tables, and refuse those of a later release."""
        try:
            if self.is_sqlite:
                _create_private(Path(str(self._engine.url.database)))
                self.rows(sa.text("PRAGMA journal_mode = WAL"))
            with self.writing(alone=True) as connection:
                formats.create(connection, checkfirst=True)
                found = connection.scalar(sa.select(sa.func.max(formats.c.version)))
                if found is None:
                    connection.execute(formats.insert().values(version=VERSION))
                if (found or VERSION) <= VERSION:
                    _add_what_is_missing(connection)
                    # Earlier releases kept a retry's time in `due_at`, and told DBOS only then.
                    waiting = jobs.update().where(jobs.c.status == "failed", jobs.c.due_at > 0)
                    connection.execute(waiting.values(resumes_at=jobs.c.due_at, **NEXT_ATTEMPT))
        except (sa.exc.DBAPIError, OSError) as error:
            reason = one_line(str(getattr(error, "orig", error)), 300)
            raise EndpointError(f"The database {self.shown_url} cannot be used: {reason}") from None
        if found and found > VERSION:
            raise InputError(
                f"The database {self.shown_url} has format version {found}, and this release "
                f"reads up to {VERSION}. Upgrade mincontext."
            )

    def rows(self, query: sa.Executable) -> list[Any]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def value(self, query: sa.Executable) -> Any:
        with self._engine.connect() as connection:
            return connection.scalar(query)

    def write(self, statement: sa.Executable) -> int:
        """Returns the number of rows that changed."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    @contextmanager
    def writing(self, alone: bool = False) -> Iterator[sa.Connection]:
        """A transaction. Those that are `alone` run one at a time, across all workers."""
        with self._turn, self._engine.begin() as connection:
            if alone and self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_ID)))
            yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can say what happens on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def clock(self) -> sa.ColumnElement[float]:
        """The one time that all workers agree on."""
        if self.is_sqlite:
            return sa.literal(time.time())
        return sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)

    def close(self) -> None:
        self._engine.dispose()


def _add_what_is_missing(connection: sa.Connection) -> None:
    """A new table, or a new column that may be null, needs no new version."""
    _tables.create_all(connection)
    for table in _tables.tables.values():
        present = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                definition = sa.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)


def _create_private(path: Path) -> None:
    """It will hold whole traces."""
    create_private_folder(path.parent)
    if not path.exists():
        path.touch(mode=0o600)


def _address(url: str | None) -> sa.URL:
    if url is None:
        url = f"sqlite:///{default_cache_folder() / 'service.sqlite'}"
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = sa.URL.create("unknown")
    kind = address.get_backend_name()
    if kind in ("postgres", "postgresql"):
        return address.set(drivername="postgresql")
    if kind == "sqlite" and address.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=str(Path(address.database or "").absolute()))
    raise InputError("--database takes sqlite:///FILE or postgresql://USER@HOST/NAME.")
