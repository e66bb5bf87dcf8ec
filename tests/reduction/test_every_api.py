"""A planted fault, from a trace in each API to a fix that holds."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mincontext import InputError, Trace
from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.apis.openai_chat.wire import tool_call
from mincontext_core.apis.tokens import reply_limit
from mincontext_core.experiments.subject import Subject
from tests.reduction.test_reproduce_script import reproduce
from tests.support.any_request import KEYED, requests
from tests.support.model_server import SUCCESS, Cut, ModelServer, fails_with
from tests.support.reducing import CAUSE, QUESTION, causes, reduce_arguments, small_request, written
from tests.support.strict_api import violation

STALE = "Parcels over a week old are void."
SCHEMA = {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]}


def trace_in(api, model="gemini-3-flash"):
    """One half of the fault is in the system prompt, and one in the second of two old results."""
    results = ["Nothing is known.", json.dumps({"hits": ["We ship daily.", STALE], "page": 1})]
    calls = [tool_call(f"c{n}", "search", {"topic": str(n)}, None if n else "c2ln") for n in (0, 1)]
    search = {"name": "search", "description": "Searches the handbook.", "parameters": SCHEMA}
    request = small_request(model=model, tools=[{"type": "function", "function": search}])
    request["messages"][1:1] = [
        {"role": "user", "content": "What are the rules?"},
        {"role": "assistant", "content": "Let me look.", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": f"c{n}", "content": results[n]} for n in (0, 1)),
        {"role": "assistant", "content": "There are several."},
    ]
    return Trace(api=api, request=convert(request, "openai-chat", api)[0]).as_json()


@pytest.mark.parametrize("api", APIS)
def test_a_fault_is_reduced_fixed_and_reproduced(cli, api):
    Path("system.txt").write_text("Never cancel.")
    with ModelServer(fails_with(CAUSE, STALE)) as model:
        url = ("--base-url", model.base_url)
        assert cli(*reduce_arguments(model, "--api", api, request=trace_in(api))).exit_code == 0
        assert {cause.strip('"') for cause in causes()} == {CAUSE, STALE}
        assert reproduce(*url).returncode == 0
        fixed = cli("verify", "reproducer", "--expect", "fixed", "--system", "system.txt", *url)
        assert fixed.exit_code == 0
        good = ("--good", "contains:on its way")
        assert cli("fix", "reproducer", *good, "-o", "patch.json", *url).exit_code == 0
        patched = cli("verify", "reproducer", "--expect", "fixed", "--patch", "patch.json", *url)
        assert patched.exit_code == 0
        original = json.loads(
            cli("show", "failing.json", "--request", "--patch", "patch.json").stdout
        )
        assert (violation(api, APIS[api].prepare(original)[0]), model.behave(original, 0)) == (
            None,
            SUCCESS,
        )
    assert (written("result.json")["api"], model.invalid) == (api, [])
    for target in ("jsonl", "promptfoo", "pytest"):
        assert cli("export", target, "reproducer").exit_code == 0
    assert QUESTION in Path("mincontext.tests.yaml").read_text()


def places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in list(items):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    requests().filter(lambda case: case[0] in KEYED),
    st.randoms(use_true_random=True),
    st.sampled_from([None, "text", 1, [], {}, ["text"], [{}]]),
)
def test_a_malformed_request_gets_a_message_or_a_tree(case, rng, wrong):
    api, request = json.loads(json.dumps(case))
    holder, key = rng.choice(list(places(request)))
    holder[key] = wrong
    try:
        tree = Subject(
            Trace(api=api, request=request), api=rng.choice([api, api, "openai-chat"])
        ).tree
    except InputError:
        return
    before = json.dumps(tree.request)
    for piece in [*tree.roots, *(part for root in tree.roots for part in root.parts())]:
        tree.render([piece])
    assert json.dumps(tree.request) == before


@pytest.mark.parametrize("api", APIS)
def test_the_remedy_for_a_cut_reply_works_as_it_is_written(cli, api):
    def limited(request, draw):
        return SUCCESS if (reply_limit(request) or 0) >= 16000 else Cut("I have can")

    with ModelServer(fails_with(CAUSE)) as model:
        cli(*reduce_arguments(model, "--api", api))
        model.behave = limited
        verify = ("verify", "reproducer", "--expect", "fixed", "--base-url", model.base_url)
        remedy = re.search(r"--param \w+=\d+", cli(*verify).stdout)[0]
        assert cli(*verify, *remedy.split()).exit_code == 0
        assert reproduce("--base-url", model.base_url, "--max-tokens", 16000).returncode == 1
    assert model.invalid == []
