"""Tables of the first release are extended in place, on both databases."""

from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from mincontext_core.base.jsontext import to_bytes
from mincontext_core.frontends.service.database import Database
from mincontext_core.frontends.service.job import JobRequest, Submission
from mincontext_core.frontends.service.store import Store
from tests.support.postgres_server import running_postgres
from tests.support.returns import returns_trace


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request):
    with ExitStack() as stack:
        url = stack.enter_context(running_postgres()).url if request.param == "postgres" else None
        database = Database(url)
        stack.callback(database.close)
        database.prepare()
        yield database


def test_earlier_jobs_can_be_searched_and_cancelled(database):
    store, questions = Store(database, max_queue=5), ["Is it 100% wool\0?", "Is it 100 years old?"]
    uploads = [Submission(JobRequest(via="api"), to_bytes(returns_trace(q))) for q in questions]
    wool, _ = store.submit(uploads)
    for statement in (
        "DROP TABLE mincontext_ended_sessions",
        "DROP INDEX ix_mincontext_jobs_joined",
        *(f"ALTER TABLE mincontext_jobs DROP {name}" for name in ("joined", "question", "words")),
    ):
        database.write(sa.text(statement))

    database.prepare()
    store.index_the_rest()
    store.cancel(wool)
    for search, count in [("is IT", 2), ("100%", 1), ("wool\0", 1), ("wool old", 0), ("_", 0)]:
        assert len(store.newest(9, search=search)) == count
    assert store.count_by("status", "wool") == {"cancelled": 1}
