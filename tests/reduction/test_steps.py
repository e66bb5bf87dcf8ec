"""A run is a list of steps, and the recorded replies say which one to reduce."""

import json
from pathlib import Path

import pytest

from mincontext_core.base.errors import InputError, NotReproducedError
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.interface import QUIET
from mincontext_core.usecases.load import load
from mincontext_core.usecases.reduction.plan import make_plan
from mincontext_core.usecases.requests import LoadRequest, ReduceRequest, TriageRequest
from mincontext_core.usecases.triaging.survey import Survey
from mincontext_importers.rebuild.calls import build_run
from mincontext_importers.spans.span import Span
from mincontext_importers.spans.values import as_time
from tests.importing.building import span
from tests.support.model_server import ModelServer


def says(role, text):
    return {"role": role, "content": text}


def conversation(command="git push"):
    function = {"name": "shell", "arguments": json.dumps({"command": command})}
    call = {"id": "c", "type": "function", "function": function}
    return [
        says("user", "Commit my work."),
        says("assistant", "Shall I?"),
        says("user", "Yes."),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        says("assistant", "Done."),
        says("user", "Thanks, bye."),
        says("assistant", "Goodbye."),
    ]


RUN = {"model": "m", "messages": conversation()}


def planned(trace, predicate=None, ledger=None, **fields):
    request = ReduceRequest(trace=trace, predicate=predicate, **fields)
    return next(make_plan(request, Connection(), QUIET, ledger).subjects).trace


@pytest.mark.parametrize(
    ("predicate", "fields", "step"),
    [
        ("tool_called:shell", {}, 2),
        ("regex:Done|Goodbye", {}, 3),
        ("contains:never said", {"step": 1}, 1),
        # Every step on the way lacks these, so they point to none.
        ("not_contains:Done", {}, 4),
        (None, {"good": "contains:Done"}, 4),
    ],
)
def test_the_first_recorded_reply_that_shows_the_failure_is_taken(predicate, fields, step):
    trace = planned(RUN, predicate, **fields)
    assert (trace.step, trace.request["messages"]) == (step, conversation()[: 2 * step - 1])


@pytest.mark.parametrize("messages", [conversation(), conversation()[:-1]])
def test_a_predicate_that_no_reply_meets_stops_before_any_call(messages):
    with pytest.raises(NotReproducedError, match="No recorded reply shows"):
        planned(messages, "contains:never said")
    with pytest.raises(NotReproducedError, match=r"does not read tool calls.*arguments:git push"):
        planned(messages, "regex:git push")


def test_a_request_whose_reply_was_not_saved_is_replayed():
    assert planned(conversation()[:5], "contains:never said").step == 3


def test_a_call_that_was_picked_or_logged_comes_before_its_history():
    logged = {"request": {**RUN, "messages": conversation()[:-1]}, "response": "Done, goodbye."}
    assert planned(logged, "contains:Done").step == 4
    assert planned(logged, "tool_called:shell").step == 2
    picked = Trace.parse(load(LoadRequest(trace=RUN, step=3)).as_json(), "t.json")
    assert planned(picked.as_json(), "tool_called:shell").reply.text == "Done."


def test_a_file_may_hold_several_runs_under_a_key_of_their_own():
    runs = [{"reward": 0, "traj": conversation(command)} for command in ("ls", "git push", "ls")]
    trace = planned(runs, "json_path:tool_calls[0].arguments.command==git push")
    assert (trace.step, trace.reply.summary()) == (2, 'shell({"command": "git push"})')
    assert load(LoadRequest(trace=runs, call="2", step=2)).reply == trace.reply
    with pytest.raises(InputError, match="There are 3 runs"):
        load(LoadRequest(trace=runs, step=2))
    with pytest.raises(InputError, match="The run has 4 steps"):
        load(LoadRequest(trace=runs[0], step=9))


def test_foreign_fields_and_calls_are_not_sent_as_they_are():
    messages = [{**message, "agent": "main"} for message in conversation()]
    messages[3]["tool_calls"] = [{"id": "c", "function": "shell", "args": {"command": "git push"}}]
    sent = load(LoadRequest(trace={"score": 0, "history": messages})).request
    assert sent.keys() == {"messages"} and "agent" not in json.dumps(sent)
    assert sent["messages"][3]["tool_calls"][0]["function"]["name"] == "shell"


def traced(last_input):
    def timed(name, second, seconds, **fields):
        start, end = (as_time(f"2031-01-01T10:00:{at:02}Z") for at in (second, second + seconds))
        return Span(name, "t", kind="model", start=start, end=end, usage={"input": 5}, **fields)

    asked = [says("user", "When do you open?")]
    return [
        timed("root", 0, 50, input="When do you open?", output="At noon."),
        timed("one", 2, 1, parent_id="root", input=asked, output="Let me search."),
        timed("two", 8, 1, parent_id="root", input=last_input),
    ]


def test_an_exports_newest_trace_that_shows_the_failure_is_taken():
    replies = {"old": "It is lost.", "new": "It is lost.", "newest": "It is here."}
    asked = [says("user", "Where?")]
    spans = [span(name, trace_id=name, input=asked, output=text) for name, text in replies.items()]
    assert planned(build_run(spans, "otel"), "contains:lost").source.call_id == "new"


def test_a_span_stands_for_the_calls_in_it():
    run = build_run(traced([says("user", "Answer.")]), "otel", selected="root")
    assert planned(run, "contains:search").source.call_id == "one"


def test_a_call_with_no_content_is_a_step_for_which_no_other_stands_in():
    run = build_run(traced(None), "otel")
    assert [(call.id, call.has_content) for call in run.calls] == [("one", True), ("two", False)]
    with pytest.raises(InputError, match="Model call two cannot be replayed"):
        load(LoadRequest(trace=run))
    assert [trace.step for trace in run.steps()] == [planned(run, "contains:search").step] == [1]


@pytest.mark.parametrize(
    ("answer", "step"),
    [
        ({"bad": ["tool_called:shell"]}, 2),
        ({"bad": ["regex:Done|Goodbye"], "step": 4}, 4),
        ({"bad": ["not_contains:sorry"]}, 3),  # No draft is borne out, so the judge reads each.
    ],
)
def test_a_complaint_is_matched_to_its_step(answer, step):
    def behave(request, draw):
        asked = request["messages"][0]["content"]
        if "YES or NO" in asked:
            return "YES" if "Done." in asked else "NO"
        return json.dumps(answer)

    with ModelServer(behave) as model, Session(Connection(base_url=model.base_url)) as session:
        assert planned(RUN, ledger=Ledger(session), complaint="It was wrong.").step == step


def test_a_triage_takes_each_runs_own_step():
    Path("a.json").write_text(json.dumps(RUN))
    Path("b.json").write_text(json.dumps({**RUN, "messages": conversation()[:2] * 2}))
    request = TriageRequest(refs=("a.json", "b.json"), predicate="tool_called:shell")
    survey = Survey(request, Connection())
    assert [case.fields["step"] for case in survey.cases] == [2]
    assert [each.outcome for each in survey.unusable] == ["not_reproduced"]


def test_show_lists_the_steps(cli):
    Path("run.json").write_text(json.dumps(RUN))
    steps = json.loads(cli("show", "run.json", "--steps", "--json").stdout)["calls"]
    assert [step["reply"][:5] for step in steps] == ["Shall", "shell", "Done.", "Goodb"]
    assert "Yes." in cli("show", "run.json", "--step", 2).stdout
