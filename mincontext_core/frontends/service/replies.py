"""Paid replies, in the database so that any worker can resume a job for free.

They are kept in sets. A set is named by a ULID, which tells its age: a model behind the same name
can change, so a new job must not be answered from an old set.
"""

import time
from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa
from ulid import ULID

from mincontext_core.frontends.service.database import Database, jobs, replies
from mincontext_core.frontends.service.job import ACTIVE
from mincontext_core.frontends.service.lease import Lease
from mincontext_core.sampling.cache import Stored
from mincontext_core.trace.reply import Reply

SHARED_SECONDS = 3600
"""How long other jobs for the same request use a set."""
KEPT_SECONDS = 24 * 3600
"""How long a job that has ended keeps its set for a retry."""


class StoredReplies:
    def __init__(self, lease: Lease, subject: str, share: bool) -> None:
        """The job's own set, else a recent one for this `subject`, else a new one."""
        self._database = database = lease.database
        own = sa.select(jobs.c.replies_id).where(jobs.c.id == lease.job.id)
        recent = sa.select(sa.func.max(jobs.c.replies_id)).where(
            jobs.c.subject == subject, jobs.c.replies_id > _made_ago(SHARED_SECONDS)
        )
        self._id = database.value(own) or (share and database.value(recent)) or str(ULID())
        self._job_id = lease.job.id
        lease.update(subject=subject, replies_id=self._id)

    def get(self, endpoint: str, request_hash: str, proof: bool) -> dict[int, Stored]:
        """The first job that proves a fix takes over the search's replies. Later ones draw anew."""
        query = sa.select(replies.c.endpoint, replies.c.repeat, replies.c.reply).where(
            replies.c.replies_id == self._id, replies.c.request == request_hash
        )
        found: defaultdict[str, dict[int, Reply]] = defaultdict(dict)
        for filed_under, index, reply in self._database.rows(query):
            found[filed_under][index] = Reply.model_validate(reply)
        if proof and found.keys() == {endpoint}:
            self.put(endpoint, request_hash, found[endpoint], proof)
            proof = False
        drawn_at = ULID.from_str(self._id).datetime
        own = found[self._name(endpoint, proof)]
        return {index: Stored(reply, drawn_at) for index, reply in own.items()}

    def put(self, endpoint: str, request_hash: str, new: Mapping[int, Reply], proof: bool) -> None:
        name = self._name(endpoint, proof)
        key = {"replies_id": self._id, "endpoint": name, "request": request_hash}
        rows = [key | {"repeat": index, "reply": reply.as_json()} for index, reply in new.items()]
        with self._database.writing() as connection:
            connection.execute(self._database.insert(replies).on_conflict_do_nothing(), rows)

    def _name(self, endpoint: str, proof: bool) -> str:
        return f"proof of {self._job_id} at {endpoint}" if proof else endpoint


def forget_stale_replies(database: Database) -> None:
    oldest = _made_ago(KEPT_SECONDS)
    ended = jobs.update().where(jobs.c.status.not_in(ACTIVE), jobs.c.replies_id < oldest)
    in_use = sa.select(jobs.c.replies_id).where(jobs.c.replies_id < oldest)
    with database.writing(alone=True) as connection:
        connection.execute(ended.values(replies_id=None))
        connection.execute(
            replies.delete().where(
                replies.c.replies_id < oldest, replies.c.replies_id.not_in(in_use)
            )
        )


def _made_ago(seconds: float) -> str:
    """The first ten characters of a ULID are its time."""
    return str(ULID.from_timestamp(time.time() - seconds))[:10]
