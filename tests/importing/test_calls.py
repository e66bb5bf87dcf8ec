"""Which call is taken, and what the rest of its run adds to it."""

import base64
import json

import pytest

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.trace.loading import load_run, load_trace
from mincontext_core.trace.trace import Feedback
from mincontext_importers.rebuild.calls import Server, build_run
from tests.importing.building import request, span, trace_of, user
from tests.importing.corpus import Case


def server(**hooks):
    made = Server()
    vars(made).update(hooks)
    return made


def test_any_span_stands_for_the_last_call_below_it_or_before_it():
    spans = [
        span("root", "other"),
        span("step", "other", parent_id="root"),
        span("first", parent_id="step", input=request(user("1"))),
        span("tool", "tool", parent_id="root"),
        span("second", parent_id="root", input=request(user("2"))),
    ]
    names = ("root", "step", "tool", "t", None)
    taken = [trace_of(*spans, call=name).source.call_id for name in names]
    assert taken == ["second", "first", "first", "second", "second"]
    assert trace_of(*spans, selected="step").source.call_id == "first"


def test_concurrent_calls_with_one_response_id_stay_apart():
    reply = {"id": "cached", "choices": [{"message": {"role": "assistant", "content": "ok"}}]}
    first = span("a", input=request(user("1")), output=reply)
    second = span("b", input=request(user("2")), output=reply, start=first.start)
    assert [call.id for call in build_run([first, second], "otel").calls] == ["a", "b"]


def test_a_call_that_lost_only_its_prompt_is_refused_rather_than_skipped():
    with pytest.raises(InputError, match="Model call late cannot be replayed"):
        trace_of(span("early", input=request(user("1"))), span("late", output="An answer."))


def test_a_parent_that_is_its_own_ancestor_ends_the_walk():
    one = span("a", parent_id="b", input=request(user("1")))
    assert trace_of(one, span("b", "other", parent_id="a")).source.call_id == "a"


def test_a_trace_without_a_model_call_says_so():
    with pytest.raises(InputError, match="Found 1 span, but no model call"):
        trace_of(span("a", "other"))


def test_an_earlier_call_has_the_results_that_came_later():
    case = Case("langsmith/wrap-openai-support-refund")
    trace = load_run(case.export).calls[0].load()
    sent = [message["content"] for message in case.wire["messages"] if message["role"] == "tool"]
    assert [result.name for result in trace.later_results[:2]] == ["get_order", "get_policy"]
    assert [result.output for result in trace.later_results[:2]] == sent


def test_a_tool_span_gives_a_result_that_no_prompt_has():
    tool = span("b", "tool", name="add", input={"x": 1}, output={"output": 2})
    call = span("a", input=request(user("1")), start=tool.start.replace(year=2025))
    [result] = trace_of(call, tool).later_results
    assert (result.name, result.arguments, result.output) == ("add", '{"x":1}', "2")


def test_the_recorded_error_is_kept_without_its_traceback():
    reply = load_trace(Case("langsmith/wrap-openai-error-orphan-result").export).reply
    assert "400" in reply.error
    assert "Traceback" not in reply.error


@pytest.mark.parametrize(
    "name", ["langsmith/wrap-openai-responses-previous-id", "otel/langfuse-responses-chained"]
)
def test_a_history_that_the_provider_held_is_put_back(name):
    sent = load_trace(Case(name).export).request
    assert "previous_response_id" not in sent
    assert sent["input"][0]["role"] == "user"
    calls = [item["call_id"] for item in sent["input"] if item.get("type") == "function_call"]
    assert calls == [item["call_id"] for item in sent["input"] if "output" in item] != []


def test_a_history_in_another_trace_is_asked_of_the_server():
    answer = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "B"}],
    }
    earlier = span(
        "a",
        trace_id="old",
        input={"model": "m", "input": "A"},
        output={"id": "resp_1", "output": [answer]},
    )
    call = span("b", input={"model": "m", "input": "C", "previous_response_id": "resp_1"})
    assert trace_of(call).request["previous_response_id"] == "resp_1"
    trace = trace_of(call, server=server(earlier=lambda response, asker: [earlier]))
    assert trace.request == {"model": "m", "input": [user("A"), answer, user("C")]}


def test_media_is_fetched_and_a_failure_is_a_warning():
    url = "@@@langfuseMedia:type=image/png|id=abc|source=base64_data_uri@@@"
    call = span("a", input=request(user([{"type": "image_url", "image_url": {"url": url}}])))
    trace = trace_of(call, server=server(media={"abc": b"png"}.get))
    [part] = trace.request["messages"][0]["content"]
    assert part["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(b'png').decode()}"

    def unreachable(media_id):
        raise EndpointError("no route")

    assert any(
        "no route" in text for text in trace_of(call, server=server(media=unreachable)).warnings
    )


def test_feedback_in_a_download_is_kept_but_not_our_own_answer():
    export = json.loads(Case("langfuse/openai-stream-long-history-ui-download").export.read_bytes())
    export["scores"] = [
        {"name": "correct", "value": 0, "comment": "I am vegetarian."},
        {"name": "mincontext_result", "value": 1},
    ]
    assert load_trace(export).feedback == [
        Feedback(name="correct", value=0, comment="I am vegetarian.")
    ]


def test_a_log_that_was_delivered_twice_counts_once(tmp_path):
    case = Case("otel/openai-v2-log-events")
    (tmp_path / "twice").write_bytes(case.export.read_bytes() * 2)
    case.check(tmp_path / "twice")
