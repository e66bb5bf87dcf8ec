"""A complaint in plain words becomes predicates, which the trace has to bear out."""

import json
from pathlib import Path

import pytest

import mincontext
from mincontext_core.predicates.drafting import Case, draft
from mincontext_core.trace.reply import Reply, ToolCall
from tests.support.model_server import ModelServer
from tests.support.reducing import written
from tests.support.returns import BAD, COMPLAINT, STALE, behave, is_draft, returns_trace

CASE = Case(
    COMPLAINT, "How long?", {1: Reply(text=BAD)}, ["track", "cancel"], "You have sixty days."
)


def drafted(answer, case=CASE):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return tuple(each and str(each) for each in draft(case, lambda question: text)[:2])


@pytest.mark.parametrize(
    ("bad", "good", "expected"),
    [
        ("contains:14 days", "contains:60 days", ("words:14 days", "words:60 days")),
        (["contains:41 days", "regex:(", "regex:14"], None, (r"regex:\b14\b", None)),
        # The good reply would meet these too.
        (["contains:days", "not_contains:60"], ["contains:60 days"], (None, "words:60 days")),
        # These hold for the bad reply, hold for silence, or are made up.
        ([], ["contains:days", "not_contains:14", "contains:90 days"], (None, None)),
        ([], ["tool_called:refund", "contains:sixty days"], (None, "words:sixty days")),
        ([], ["regex:60days", "error:too short", "regex:(?i)SIXTY"], (None, "regex:(?i)SIXTY")),
        (["judge:it is wrong", {"test": {"contains": "14"}}, 7, [], None], {}, (None, None)),
    ],
)
def test_only_a_draft_that_the_trace_bears_out_is_taken(bad, good, expected):
    assert drafted({"bad": bad, "good": good}) == expected


def test_the_models_own_good_reply_must_not_count_as_bad():
    answer = {"bad": ["contains:You have", "contains:14"], "good_reply": "You have two months."}
    assert drafted(answer) == ("words:14", None)


@pytest.mark.parametrize(
    ("corrected", "expected"),
    [
        ("You have 60 days.", ("words:14 days", "words:60 days")),
        ("You have 90 days.", (None, None)),
        ("We give you 60 days or so.", (None, None)),
    ],
)
def test_a_corrected_reply_stands_in_for_faulty_drafts(corrected, expected):
    answer = {"bad": ["contains:14days"], "good": ["regex:60days"], "good_reply": corrected}
    assert drafted(answer) == expected


def test_a_tool_call_is_drafted_with_its_arguments():
    reply = Reply(tool_calls=[ToolCall(name="track", arguments='{"id": 1}')])
    bad, good = ({"tool_called": {"name": "track", "arguments": {"id": n}}} for n in (1, 2))
    case = Case("wrong parcel", "Where is 2?", {1: reply}, ["track"], "")
    assert all(drafted({"bad": [bad], "good": ["tool_called:track", good]}, case))


@pytest.mark.parametrize(
    "wrapping", ["```json\n%s\n```", 'Sure: %s Or {"a": 1}.', '<think>{"bad": []}</think>%s']
)
def test_the_answer_is_found_in_what_surrounds_it(wrapping):
    assert drafted(wrapping % '{"bad": ["contains:14"]}') == ("words:14", None)


def test_a_draft_never_runs_code():
    source = "open('ran', 'w')\ndef f(reply): return True"
    script = {"script": {"source": source, "function": "f"}}
    drafts = ["exit_code:touch ran", script, {"any": ["contains:14", script]}]
    assert drafted({"bad": drafts, "good": drafts}) == (None, None)
    assert not Path("ran").exists()


def reduce(cli, model, *flags):
    Path("trace.json").write_text(json.dumps(returns_trace()))
    return cli(
        "reduce", "trace.json", "--complaint", COMPLAINT, "--base-url", model.base_url, *flags
    )


def test_the_drafts_are_used_shown_and_labelled(cli):
    with ModelServer(behave) as model:
        assert "not both" in reduce(cli, model, "-p", "contains:14").stderr
        assert reduce(cli, model, "--dry-run").exit_code == 0 and not model.requests
        done = reduce(cli, model, "--judge-model", "drafter")
    assert [request["model"] for request in model.requests if is_draft(request)] == ["drafter"]
    assert "Bad: words:14 days" in done.stderr and "Good: words:60 days" in done.stderr
    assert STALE in done.stdout and "Drafted by drafter" in done.stderr
    result = written("result.json")
    assert result["complaint"] == {"drafted_by": "drafter"}
    assert not any(COMPLAINT in file.read_text() for file in Path("reproducer").iterdir())
    assert result["cost"]["calls"] == model.samples


def test_a_judge_takes_over_when_no_draft_passes():
    def talks_nonsense(request, draw):
        return "As an AI, I love shoes." if is_draft(request) else behave(request, draw)

    with ModelServer(talks_nonsense) as model:
        to = mincontext.Connection(base_url=model.base_url)
        result = mincontext.reduce(returns_trace(), complaint=COMPLAINT, connection=to).result
    assert (result.predicate, result.complaint.drafted_by) == (f"judge:{COMPLAINT}", None)
    assert [piece.text for unit in result.causes for piece in unit.causes] == [STALE]
