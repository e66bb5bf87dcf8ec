"""One click on the trace of a real agent framework leads to the prompt of its sub-agent."""

import itertools
import json
import secrets

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.frontends.service.job import Submission
from mincontext_core.sampling.connection import Connection
from mincontext_importers.platforms.langfuse.trigger import LangfuseTrigger
from mincontext_importers.platforms.langsmith.trigger import LangSmithTrigger
from mincontext_importers.platforms.phoenix.trigger import PhoenixTrigger
from tests.service.world import Watching, run_due
from tests.support import agent_team
from tests.support.agent_team import CAUSE, COMPLAINT, MAIL
from tests.support.fake_langfuse import PROJECT
from tests.support.running_service import until


class Model(Watching):
    """As OpenAI does, it repeats the instructions and the tools, which tracers read there."""

    def __init__(self, store, trigger):
        super().__init__(store, trigger, None)
        self.behave, self._numbers = agent_team.behave, itertools.count()

    def answer(self, api, request, headers):
        body, number = super().answer(api, request, headers), next(self._numbers)
        if api != "openai-responses" or not isinstance(body, dict):
            return body
        item = body["output"][-1] | {"id": f"item_{number}", "status": "completed"}
        if item["type"] == "message":
            item |= {"role": "assistant", "content": [item["content"][0] | {"annotations": []}]}
        else:
            item["call_id"] = f"call_{number}"
        usage = body["usage"] | {
            "total_tokens": sum(body["usage"].values()),
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            **{"id": f"resp_{number}", "object": "response", "created_at": 0, "usage": usage},
            **{"tool_choice": "auto", "parallel_tool_calls": True, "status": "completed"},
            **{name: request.get(name) for name in ("model", "instructions", "tools")},
            "output": [item],
        }


def assert_followed_back(job, model, item, answer):
    result = job.result
    assert (job.outcome, model.invalid) == ("reduced", []), job.message
    assert (result.step, [link.step for link in result.chain], result.fair) == (2, [3], True)
    assert [(each.text, each.author) for each in result.cause] == [(CAUSE, "application")]
    assert item["metadata"]["cause"] == [CAUSE]
    given = json.dumps(item.get("input") or item["inputs"])
    assert CAUSE in given and MAIL in given and "Be brief" not in given
    assert CAUSE in answer


@pytest.mark.phoenix
def test_on_phoenix(phoenix, store):
    project = f"team-{secrets.token_hex(4)}"
    with Model(store, PhoenixTrigger()) as model:
        spans = agent_team.openinference_spans(model, project)
        OTLPSpanExporter(f"{phoenix.url}/v1/traces", headers=phoenix.headers).export(spans)
        stored = f"/v1/projects/{project}/spans"
        until(lambda: phoenix.http.get(stored).text.count('"span_kind"') == len(spans))

        model.clicked = trace_id = f"{spans[0].context.trace_id:032x}"
        click = {"trace_id": trace_id, "name": "mincontext", "annotator_kind": "HUMAN"}
        result = {"label": "minimize", "explanation": COMPLAINT}
        phoenix.post("/v1/trace_annotations?sync=true", {"data": [click | {"result": result}]})
        [job] = model.work()
    [item] = [each for each in phoenix.examples("mincontext") if trace_id in json.dumps(each)]
    on_trace = phoenix.get(f"/v1/projects/{project}/trace_annotations", trace_ids=trace_id)
    [answer] = [each["result"]["explanation"] for each in on_trace if each["name"] == RESULT_KEY]
    assert_followed_back(job, model, item, answer)


def test_on_langsmith(langsmith, store):
    with Model(store, LangSmithTrigger()) as model:
        runs = agent_team.langsmith_runs(model)
        langsmith.add_runs(runs)
        model.clicked = root = runs[0]["trace_id"]
        langsmith.add_feedback(root, "minimize", score=1, comment=COMPLAINT)
        [job] = model.work()
    [item] = langsmith.examples.values()
    on_root = [row for row in langsmith.feedback.values() if row["run_id"] == root]
    [answer] = [row["comment"] for row in on_root if row["key"] == RESULT_KEY]
    assert_followed_back(job, model, item, answer)


def test_on_langfuse(langfuse, store):
    trigger = LangfuseTrigger()
    with Model(store, trigger) as model:
        observations = list(map(agent_team.as_observation, agent_team.openinference_spans(model)))
        langfuse.add_observations(observations)
        trace_id = observations[0]["traceId"]
        langfuse.add_comment("TRACE", trace_id, f"mincontext: {COMPLAINT}")
        clicked = {"projectId": PROJECT, "traceId": trace_id, "observationId": None}
        [click] = trigger.clicks({"version": 1, "items": [clicked | {"sessionId": None}]})
        store.submit([Submission.of(click)])
        [job] = run_due(store, Connection(base_url=model.base_url))
    [item] = langfuse.items.values()
    scores = [row for row in langfuse.scores.values() if row["name"] == RESULT_KEY]
    [answer] = [r["comment"] for r in scores if r["observationId"] == item["sourceObservationId"]]
    assert_followed_back(job, model, item, answer)
