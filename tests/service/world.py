"""A model and both fake platforms, and the clicks that reviewers make on them."""

import itertools
import threading
import time
from contextlib import ExitStack

from mincontext_core.frontends.service.config import Config
from mincontext_core.frontends.service.database import jobs
from mincontext_core.frontends.service.runner import Runner
from mincontext_core.frontends.service.worker import watch
from mincontext_core.sampling.connection import Connection
from tests.support import returns
from tests.support.fake_langfuse import PROJECT, FakeLangfuse
from tests.support.fake_langsmith import FakeLangSmith
from tests.support.model_server import FAILURE, ModelServer, fails_with
from tests.support.reducing import CAUSE, small_request
from tests.support.running_service import RunningService

PREDICATE = "contains:cancelled"
BAD_MESSAGE = {"role": "assistant", "content": FAILURE}
_numbers = itertools.count()


def new_request(**parameters):
    """No two are alike, so jobs share no replies by accident."""
    request = small_request(**parameters)
    request["messages"][-1]["content"] = f"Where is parcel {next(_numbers)}?"
    return request


def quick_request(**parameters):
    """Its reduction takes about half the calls of a `new_request`."""
    return new_request(temperature=0, **parameters)


def completion(message=BAD_MESSAGE):
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {"id": "chatcmpl-1", "object": "chat.completion", "model": "fake", "choices": [choice]}


def run_steps(store, job_id, steps=("fetch", "reduce", "answer"), flags=None, outages=0):
    """What one workflow does, in this process."""
    config = Config(public_url="https://service.example")
    runner, attempt = Runner(store, config, flags or Connection()), store.get(job_id).attempt
    for step in steps:
        if runner.run(step, job_id, attempt, outages) is not None:
            break
    return store.get(job_id)


def run_due(store, flags=None):
    """What DBOS would start now: the new attempts, and the jobs whose pause is over."""
    new = [job_id for job_id, _, _ in store.hand_over() if store.get(job_id).status != "done"]
    paused = [job.id for job in store.where(jobs.c.resumes_at <= time.time())]
    return [run_steps(store, job_id, flags=flags) for job_id in dict.fromkeys(new + paused)]


class Watching(ModelServer):
    """A worker's poll and its jobs, one round at a time, for the clicks on one span or trace."""

    def __init__(self, store, trigger, clicked):
        super().__init__(returns.behave)
        self._store, self._trigger, self.clicked = store, trigger, clicked

    def poll(self):
        """As a watcher that sees nothing else."""
        clicks = self._trigger.poll()
        return [c for c in clicks if self.clicked in (c.place.call_id, c.place.trace_id)]

    def work(self):
        """The jobs that ran."""
        watch(type(self._trigger).__name__.removesuffix("Trigger").lower(), self, self._store)
        return run_due(self._store, Connection(base_url=self.base_url))


class Gate:
    """A model's behaviour that answers `free` calls, and then holds each until it is opened."""

    def __init__(self, free):
        self._free, self._calls = free, itertools.count()
        self.opened, self.held = threading.Event(), []

    def __call__(self, request, draw):
        if next(self._calls) >= self._free and not self.opened.is_set():
            self.held.append(request)
            self.opened.wait(300)
        return fails_with(CAUSE)(request, draw)


class World(ExitStack):
    def __init__(self, make_request=new_request):
        super().__init__()
        self._make_request = make_request
        self.model = self.enter_context(ModelServer(fails_with(CAUSE)))
        self.langfuse = self.enter_context(FakeLangfuse())
        self.langsmith = self.enter_context(FakeLangSmith())

    def service(self, folder, *flags, config="", environment=()):
        variables = self.langfuse.environment | self.langsmith.environment | dict(environment)
        flags = ("--base-url", self.model.base_url, "--max-choices", 1, *flags)
        return RunningService(folder, *flags, environment=variables, config=config)

    def generation(self, comment=PREDICATE, request=None, message=BAD_MESSAGE):
        """A new Langfuse generation with a reviewer's comment."""
        observation = self.langfuse.add_call(request or self._make_request(), message)
        if comment:
            self.langfuse.add_comment("OBSERVATION", observation, comment)
        return observation

    def callout(self, observation):
        trace = self.langfuse.observations[observation]["traceId"]
        item = {"projectId": PROJECT, "traceId": trace, "observationId": observation}
        return {"version": 1, "items": [item | {"sessionId": None}]}

    def scores(self, observation):
        scores = list(self.langfuse.scores.values())
        return [score for score in scores if score.get("observationId") == observation]

    def items(self, observation):
        items = list(self.langfuse.items.values())
        return [item for item in items if item.get("sourceObservationId") == observation]

    def rule_body(self, *run_ids, scores=1):
        names, stats = ("id", "trace_id", "session_id"), {"minimize": {"n": scores, "avg": 1.0}}
        runs = [{name: self.langsmith.runs[each][name] for name in names} for each in run_ids]
        return {"rule_id": "rule", "runs": [run | {"feedback_stats": stats} for run in runs]}

    def feedback(self, run_id):
        rows = list(self.langsmith.feedback.values())
        return [r for r in rows if r["run_id"] == run_id and r["key"] == "mincontext_result"]
