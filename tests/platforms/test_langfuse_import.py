import base64
import json

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import fetch_run, fetch_trace
from mincontext_importers.platforms import connection
from tests.platforms import samples
from tests.platforms.samples import MESSAGE, REQUEST, asking
from tests.support.fake_langfuse import PROJECT


@pytest.fixture(params=["v4", "v3"])
def server(request, langfuse, pauses):
    langfuse.legacy = request.param == "v3"
    return langfuse


def test_a_trace_id_an_observation_id_and_a_link_all_work(server):
    first = server.add_call(REQUEST, MESSAGE, trace_id="order/7 a")
    last = server.add_call(asking("And now?"), MESSAGE, trace_id="order/7 a")
    assert fetch_trace("langfuse:order/7 a").source.call_id == last
    trace = fetch_trace(f"langfuse:{first}")
    assert trace.request == REQUEST
    assert trace.source.project_id == PROJECT
    assert fetch_trace(trace.source.url).source.call_id == first


def test_the_link_of_the_traces_own_row_takes_its_last_call(server):
    call = server.add_call(REQUEST, MESSAGE, trace_id="t1")
    assert fetch_trace(server.link(call).replace(call, "trace-t1")).source.call_id == call


def test_short_and_empty_pages_do_not_end_the_trace(langfuse):
    calls = [langfuse.add_call(asking(str(n)), MESSAGE, trace_id="t") for n in range(5)]
    langfuse.page_size, langfuse.empty_pages = 2, True
    assert [call.id for call in fetch_run("langfuse:t").calls] == calls
    assert fetch_trace(f"langfuse:{calls[1]}").request == asking("1")


def test_pages_shrink_to_fit_the_limit_on_a_response(langfuse):
    for number in range(12):
        langfuse.add_call(asking(f"{number} " + "word " * 1000), MESSAGE, trace_id="t")
    langfuse.response_limit = 20_000
    assert len(fetch_run("langfuse:t").calls) == 12


def test_metadata_that_came_cut_short_is_asked_for_again(langfuse):
    tools = [{"type": "function", "function": {"name": "track", "description": "Long. " * 50}}]
    metadata = {"attributes.gen_ai.tool.definitions": tools}
    call = langfuse.add_call(REQUEST, MESSAGE, metadata=metadata)
    langfuse.cuts_metadata = True
    assert fetch_trace(langfuse.link(call)).request["tools"] == tools


def test_an_image_and_an_overflowed_input_are_read_from_media(server):
    def with_image(url):
        return asking([{"type": "image_url", "image_url": {"url": url}}])

    call = server.add_call(with_image(server.add_media(b"\x89PNG", "image/png")), MESSAGE)
    data_url = "data:image/png;base64," + base64.b64encode(b"\x89PNG").decode()
    assert fetch_trace(server.link(call)).request == with_image(data_url)

    token = server.add_media(json.dumps(REQUEST["messages"]).encode(), "text/plain")
    overflowed = token.replace("base64_data_uri", "field_size_limit")
    call = server.add_call(REQUEST, MESSAGE, input=overflowed)
    assert fetch_trace(server.link(call)).request == REQUEST


def test_scores_and_comments_on_the_call_and_the_trace_come_along(server):
    other = server.add_call(REQUEST, MESSAGE, trace_id="t")
    call = server.add_call(REQUEST, MESSAGE, trace_id="t")
    server.add_score(traceId="t", name="helpful", value=0, comment="on the trace")
    server.add_score(traceId="t", observationId=call, name="safe", value=0, comment="on the call")
    server.add_score(traceId="t", observationId=other, name="safe", value=1, comment="elsewhere")
    server.add_score(traceId="t", name="mincontext_result", value=1, comment="ours")
    server.add_comment("OBSERVATION", call, "a remark")
    server.add_comment("TRACE", "t", "another")
    comments = {each.comment for each in fetch_trace("langfuse:t").feedback}
    assert comments == {"on the trace", "on the call", "a remark", "another"}


def test_history_kept_by_the_provider_is_found_in_an_earlier_trace(server):
    server.add_call(REQUEST, samples.FIRST_RESPONSE, input=samples.FIRST_TURN)
    call = server.add_call(REQUEST, samples.SECOND_RESPONSE, input=samples.SECOND_TURN)
    samples.assert_has_first_turn(call, "langfuse")


def test_a_session_link_takes_the_last_trace_and_says_so(langfuse):
    langfuse.add_call(REQUEST, MESSAGE, sessionId="s")
    last = langfuse.add_call(asking("Still there?"), MESSAGE, sessionId="s")
    trace = fetch_trace(f"{langfuse.url}/project/{PROJECT}/sessions/s")
    assert trace.source.call_id == last
    assert "last trace was taken" in trace.warnings[0]


def test_a_call_that_is_still_being_ingested_is_waited_for(server, monkeypatch):
    server.add_call(asking("An earlier call"), MESSAGE, trace_id="t")
    call = server.add_call(REQUEST, MESSAGE, trace_id="t")
    link, arriving = server.link(call), server.observations.pop(call)
    monkeypatch.setattr(connection, "pause", lambda _: server.add_observations([arriving]))
    assert fetch_trace(link).request == REQUEST


def test_an_unknown_id_is_waited_for_within_the_smallest_rate_limit(server, pauses, monkeypatch):
    with pytest.raises(InputError, match="project 'demo' has nothing with the id 'typo'"):
        fetch_trace("langfuse:typo")
    assert sum(pauses) == 30 and len(server.requests) <= 30
    monkeypatch.setenv("MINCONTEXT_TRACE_WAIT", "0")
    pauses.clear()
    with pytest.raises(InputError):
        fetch_trace("langfuse:typo")
    assert not pauses


def test_a_link_into_another_project_names_the_keys(server):
    with pytest.raises(InputError, match="keys belong to the project 'demo'"):
        fetch_trace(f"{server.url}/project/other/traces/t")
