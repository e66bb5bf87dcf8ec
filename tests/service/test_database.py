"""Tables of the first release are extended in place, on both databases."""

from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from mincontext_core.base.jsontext import to_bytes
from mincontext_core.frontends.service.database import Database, jobs
from mincontext_core.frontends.service.intake import submission
from mincontext_core.frontends.service.job import Asked, JobRequest, Submission
from mincontext_core.frontends.service.store import Store
from mincontext_core.trace.loading import load_trace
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
    assert store.count_by("status", "wool cancelled") == {"cancelled": 1}

    # As the last release left a job that waited out an outage.
    database.write(jobs.update().where(jobs.c.id == wool).values(status="failed", due_at=9e9))
    database.prepare()
    assert (wool, 2, None) in list(store.hand_over())
    store.reopen(wool, 2)
    assert store.get(wool).status == "queued"


def test_a_search_finds_a_files_name_and_the_end_of_a_long_question(store):
    trace = load_trace(returns_trace("So. " * 999 + "Is it tweed?"))
    store.index(*store.submit([submission("page", Asked(), "", trace, "monday.json")]))
    assert len(store.newest(9, search="tweed monday.json")) == 1
