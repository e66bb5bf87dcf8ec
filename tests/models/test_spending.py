import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from mincontext import BudgetError, Connection, InputError
from mincontext_core.apis.tokens import attachments
from mincontext_core.apis.wires import WIRES
from mincontext_core.sampling.budget import Budget
from mincontext_core.sampling.prompt import Prompt
from mincontext_core.sampling.sender import Endpoint, Sender
from mincontext_core.sampling.session import Ledger, Session
from mincontext_core.trace.reply import Reply, Usage
from tests.support.model_server import FAILURE, ModelServer, Status, fails_with, prompt_of
from tests.support.reducing import CAUSE, causes, recorded, reduce_arguments, small_request, written

healthy = fails_with(CAUSE)


@pytest.mark.parametrize("max_n", [1, 10])
@pytest.mark.parametrize("cap", [1, 7, 23])
def test_max_calls_is_never_exceeded(cli, cap, max_n):
    with ModelServer(healthy, max_n=max_n) as model:
        assert cli(*reduce_arguments(model, "--max-calls", cap)).exit_code == 3
    assert max(model.samples, len(model.requests)) <= cap
    assert recorded("result.json")["cost"]["calls"] == model.samples


def test_choices_that_time_out_count_in_full(cli):
    def slow_with_n(request, draw):
        return model.closing.wait() and "" if "n" in request else healthy(request, draw)

    with ModelServer(slow_with_n, max_n=10) as model:
        flags = ("--max-calls", 40, "--timeout", 0.5, "--stats-mode", "mxn")
        assert cli(*reduce_arguments(model, *flags)).exit_code == 3
    assert sum(request.get("n", 1) for request in model.requests) == 40


def test_max_cost_is_never_exceeded(cli):
    with ModelServer(healthy) as model:
        run = cli(*reduce_arguments(model, "--max-cost", 1, "--price", "1000,0"))
    assert run.exit_code == 3
    cost = recorded("result.json")["cost"]
    billed = sum(len(prompt_of(r)) // 4 for r in model.requests if "n" not in r) / 1000
    assert 0.5 < cost["usd"] == pytest.approx(billed) and billed <= 1


def test_max_cost_needs_a_price(cli):
    with ModelServer(healthy) as model:
        run = cli(*reduce_arguments(model, "--max-cost", 1))
    assert (run.exit_code, model.requests) == (2, [])
    assert "--price" in run.stderr


def test_a_dry_run_spends_nothing_and_is_about_right(cli):
    with ModelServer(healthy) as model:
        arguments = reduce_arguments(model, "--model", "gpt-4o-mini")
        quote = json.loads(cli(*arguments, "--dry-run", "--json").stdout)
        assert "Price:" in cli(*arguments, "--dry-run").stdout
        assert not model.requests and not Path("reproducer").exists()
        cli(*arguments)
    cost = recorded("result.json")["cost"]
    assert quote["calls"]["low"] * 0.8 <= cost["calls"] <= quote["calls"]["high"]
    assert 0 < cost["usd"] <= quote["usd"]["high"]


@pytest.mark.parametrize(
    ("server", "largest_batch"),
    [({"max_n": 10}, 10), ({"max_n": 4}, 4), ({}, 1), ({"ignores_n": True}, 1)],
)
def test_n_is_used_as_far_as_the_endpoint_takes_it(cli, server, largest_batch):
    with ModelServer(healthy, **server) as model:
        assert cli(*reduce_arguments(model)).exit_code == 0
    assert causes() == [CAUSE]
    assert written("result.json")["cost"]["calls"] == model.samples
    assert model.requests[0] == small_request()
    batches = [request.get("n", 1) for request in model.requests]
    # The search may never want ten at once, but it does want more than the cautious four.
    assert max(size for size in batches if size <= largest_batch) >= min(largest_batch, 5)
    assert sum(size > largest_batch for size in batches) <= 2
    assert "n" not in written("request.json")


def test_a_recorded_seed_does_not_make_all_trials_one(cli):
    with ModelServer(fails_with(CAUSE, rate=0.9)) as model:
        run = cli(*reduce_arguments(model, request=small_request(seed=7)))
    assert "seed is not sent" in run.stderr
    assert not any("seed" in request for request in model.requests)


def test_replies_that_repeat_need_few_trials_and_get_no_interval(cli):
    with ModelServer(healthy) as model:
        assert cli(*reduce_arguments(model, request=small_request(temperature=0))).exit_code == 0
    assert causes() == [CAUSE]
    assert "interval" not in written("result.json")["rate"]
    assert written("manifest.json")["determinism"] == "deterministic"
    assert model.samples < 35


class Wordy(ModelServer):
    """A reply has 30,000 tokens unless the request's limit cuts it."""

    written = 0

    def answer(self, api, request, headers):
        body = super().answer(api, request, headers)
        tokens = min(30_000, request.get("max_tokens", 30_000))
        for choice in body["choices"] if tokens < 30_000 else ():
            choice["finish_reason"] = "length"
        said = tokens * len(body["choices"])
        self.written += said
        return body | {"usage": {"prompt_tokens": 1, "completion_tokens": said}}


@pytest.mark.parametrize("cap", [0.1, 1, 4])
def test_long_replies_do_not_pass_the_cap_and_a_cut_one_is_no_sample(cli, cap):
    with Wordy(healthy, max_n=10) as model:
        run = cli(*reduce_arguments(model, "--max-cost", cap, "--price", "0,10"))
    assert run.exit_code == 3 and "could pass the budget" in run.output
    assert 0 < model.written * 10 / 1e6 <= cap
    assert "token limit" not in run.output


def test_runs_side_by_side_do_not_pass_a_shared_cap():
    def draw(number):
        with suppress(BudgetError):
            prompt = Prompt(small_request(user=str(number)))
            Ledger(session).sampler("openai-chat").draw([(prompt, range(4))])

    with Wordy(healthy) as model:
        connection = Connection(base_url=model.base_url, max_cost=1, price=(0, 10), max_choices=1)
        with Session(connection) as session, ThreadPoolExecutor(8) as pool:
            list(pool.map(draw, range(8)))
    assert 0.5 < model.written * 10 / 1e6 <= 1


def encoded(content):
    return base64.b64encode(content + b" " * 1000).decode()


PDF = encoded(b"%PDF-1.4" + b"<</Type /Page>>" * 30)
PACKED_PDF = encoded(b"%PDF-1.7 <</Type /Page>> <</Type /ObjStm>>")
ATTACHED = [
    ("anthropic-messages", {"type": "document", "source": {"type": "base64", "data": PDF}}),
    ("anthropic-messages", {"type": "document", "source": {"type": "file", "file_id": "f"}}),
    ("openai-chat", {"type": "file", "file": {"file_data": f"data:;base64,{PACKED_PDF}"}}),
    ("openai-chat", {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}),
    ("openai-responses", {"type": "input_file", "file_url": "https://example.com/a.pdf"}),
    ("gemini", {"file_data": {"mime_type": "video/mp4", "file_uri": "gs://a/b"}}),
    ("gemini", {"inlineData": {"mimeType": "application/pdf", "data": PDF}}),
    ("bedrock-converse", {"document": {"name": "a", "format": "pdf", "source": {"bytes": PDF}}}),
]


class Bulky:
    """A provider that bills 45,000 tokens for each request."""

    address, max_choices, calls = "bulky", 1, 0

    def complete(self, request, index, count, reused):
        self.calls += 1
        return [Reply(text="Yes.", finish_reason="stop", usage=Usage(prompt_tokens=45_000))]


def sent_under(cap, api, *requests):
    """At a dollar for a million tokens."""
    connection = Connection(max_cost=cap, price=(1, 0))
    provider, budget = Bulky(), Budget.of(connection)
    sender = Sender(Endpoint(provider, WIRES[api]), budget, connection)
    try:
        for request in requests:
            sender.send(Prompt(request), range(1), threading.Event())
    except BudgetError as refusal:
        return provider.calls, budget.cost.usd, str(refusal)
    return provider.calls, budget.cost.usd, None


def holding(api, part, text="Where?"):
    request = WIRES[api].question("claude-sonnet-4-5", text)
    turn = WIRES[api].turns(request)[0]
    key = "parts" if api == "gemini" else "content"
    turn[key] = [part, {"text": text}]
    return request


@pytest.mark.parametrize(("api", "part"), ATTACHED)
def test_a_file_does_not_pass_the_cap_on_its_first_send(api, part):
    calls, _, refusal = sent_under(0.04, api, holding(api, part))
    assert calls == 0 and "images, files or hosted tools could cost up to $0." in refusal
    # Once the provider has counted it, other candidates that hold it use the cap to its end.
    calls, usd, _ = sent_under(0.5, api, *(holding(api, part, f"And {n}?") for n in range(20)))
    assert calls == 10 and usd <= 0.5


def test_neither_does_what_the_provider_holds():
    request = WIRES[api := "openai-responses"].question("deployment", "Where?")
    chained = request | {"previous_response_id": "resp_1"}
    assert [sent_under(0.04, api, each)[0] for each in (request, chained)] == [1, 0]


SEARCH = {"type": "web_search"}
CLAUDES_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
SEARCHED = {
    "openai-responses": {
        "usage": {"input_tokens": 9},
        "output": [{"type": "web_search_call"}] * 3 + [{"type": "file_search_call"}],
    },
    "anthropic-messages": {
        "usage": {"input_tokens": 9, "server_tool_use": {"web_search_requests": 3}}
    },
    "gemini": {
        "usageMetadata": {"promptTokenCount": 9},
        "candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "b", "c"]}}],
    },
}


class Searching:
    """A provider whose every reply takes three web searches. Its tokens are free."""

    address, max_choices, calls = "searching", 1, 0

    def __init__(self, api, model, fields, cap=None):
        self.wire, self.body = WIRES[api], SEARCHED[api] | {"modelVersion": model}
        self.request = self.wire.question(model, "Where?") | fields
        connection = Connection(max_cost=cap, price=(0, 0), allow_hosted_tools=True)
        self.budget, self.told = Budget.of(connection), []
        self.budget.tell = self.told.append
        self.sender = Sender(Endpoint(self, self.wire), self.budget, connection)

    def complete(self, request, index, count, reused):
        self.calls += 1
        usage = Usage(**{name: n for name, n in self.wire.usage(self.body).items() if n})
        return [Reply(text="Yes.", finish_reason="stop", usage=usage)]

    def send(self, times):
        for _ in range(times):
            self.sender.send(Prompt(self.request), range(1), threading.Event())


@pytest.mark.parametrize(
    ("api", "model", "tools", "usd"),
    [
        ("openai-responses", "gpt-5", [SEARCH, {"type": "file_search"}], 0.0325),
        ("anthropic-messages", "claude-sonnet-4-5", [CLAUDES_SEARCH], 0.03),
        ("gemini", "gemini-3-pro-preview", [{"google_search": {}}], 0.042),
        ("gemini", "gemini-2.5-pro", [{"google_search": {}}], 0.035),
        ("openai-responses", "gpt-5", [{"type": "image_generation"}], None),
    ],
)
def test_the_fees_of_searches_are_counted(api, model, tools, usd):
    provider = Searching(api, model, {"tools": tools})
    provider.send(2)
    assert provider.budget.cost.usd == (usd and pytest.approx(2 * usd))
    [told] = provider.told
    assert "only the cap on calls is sure" in told


@pytest.mark.parametrize(
    ("api", "model", "fields"),
    [
        ("openai-responses", "gpt-5", {"tools": [SEARCH], "max_tool_calls": 4}),
        ("anthropic-messages", "claude-sonnet-4-5", {"tools": [CLAUDES_SEARCH | {"max_uses": 4}]}),
    ],
)
def test_a_limit_on_searches_lets_a_cap_hold(api, model, fields):
    provider = Searching(api, model, fields, cap=0.11)
    with pytest.raises(BudgetError):
        provider.send(9)
    assert (provider.calls, provider.told) == (3, []) and provider.budget.cost.usd <= 0.11


def test_the_context_is_reserved_again_for_each_use():
    request = WIRES[api := "anthropic-messages"].question("claude-sonnet-4-5", "Where?")
    calls, _, refusal = sent_under(1, api, request | {"tools": [CLAUDES_SEARCH | {"max_uses": 4}]})
    # Five windows of 200,000 tokens, each written to the cache, and four fees.
    assert calls == 0 and "up to $1.29." in refusal


@pytest.mark.parametrize(
    ("api", "model", "fields", "says"),
    [
        ("openai-responses", "gpt-5", {"tools": [SEARCH]}, "max_tool_calls=N"),
        ("anthropic-messages", "claude-sonnet-4-5", {"tools": [CLAUDES_SEARCH]}, "max_uses"),
        ("gemini", "gemini-2.5-pro", {"tools": [{"url_context": {}}]}, "nothing limits"),
        ("openai-responses", "gpt-5", {"tools": [{"type": "mcp"}], "max_tool_calls": 1}, "limits"),
        ("openai-responses", "deployment", {"tools": [SEARCH], "max_tool_calls": 1}, "no fee"),
        ("openai-responses", "gpt-5", {"prompt": {"id": "pmpt_1"}}, "no fee"),
    ],
)
def test_a_cap_that_could_not_be_kept_is_refused(api, model, fields, says):
    provider = Searching(api, model, fields, cap=1000)
    with pytest.raises(InputError, match=says):
        provider.send(1)
    assert provider.calls == 0


def test_a_text_document_and_a_tools_arguments_are_no_files():
    document = {"type": "document", "source": {"type": "text", "data": "A rule."}}
    call = {"type": "tool_use", "input": {"type": "file", "content": [{"image": {}}]}}
    assert not attachments({"messages": [{"role": "user", "content": [document, call]}]})


def test_the_default_cap_is_twenty_dollars(cli):
    with Wordy(healthy, max_n=10) as model:
        run = cli(*reduce_arguments(model, "--price", "0,75"))
    assert run.exit_code == 3 and "budget of $20. That is the default" in run.output
    assert 10 < model.written * 75 / 1e6 <= 20


@pytest.mark.parametrize("answers", [[True, True], [True, False]])
def test_at_a_default_cap_the_user_is_asked_once(answers):
    asked, prompt = [], Prompt(small_request(max_tokens=30_000))
    with Wordy(healthy) as model:
        connection = Connection(base_url=model.base_url, price=(0, 100), max_choices=1)
        with Session(connection) as session:
            session.budget.ask = lambda question: asked.append(question) or answers[len(asked) - 1]
            with suppress(BudgetError):
                Ledger(session).sampler("openai-chat").draw([(prompt, range(15))])
    assert len(asked) == 2 and "Allow another $20?" in asked[0]
    assert 30 < model.written * 100 / 1e6 <= (60 if all(answers) else 40)


def test_a_request_that_the_cap_covers_goes_out_unchanged(cli):
    with ModelServer(healthy, max_n=10) as model:
        assert cli(*reduce_arguments(model, request=small_request(model="gpt-4o"))).exit_code == 0
    assert not any("max_tokens" in request for request in model.requests)


def test_the_judge_is_paid_from_the_budget_once_for_each_wording(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-model")

    def judge(request, draw):
        return "YES" if FAILURE in prompt_of(request) else "NO"

    with ModelServer(healthy) as model, ModelServer(judge) as judging:
        flags = ("--judge-base-url", judging.base_url, "--judge-model", "wise")
        run = cli(*reduce_arguments(model, *flags, predicate="judge:it cancels the order"))
    assert run.exit_code == 0
    assert causes() == [CAUSE]
    # One for each of the two replies, and one that asks what the bad reply goes against.
    assert [request["model"] for request in judging.requests] == ["wise"] * 3
    assert "authorization" not in judging.headers[0]
    assert written("result.json")["cost"]["calls"] == model.samples + 3


def test_a_recorded_cassette_replays_the_run(cli):
    with ModelServer(fails_with(CAUSE, rate=0.95, otherwise=0.05), max_n=10) as model:
        arguments = reduce_arguments(model)
        assert cli(*arguments, "--record", "tape.json").exit_code == 0
    assert cli(*arguments, "--cassette", "tape.json", "--out", "again").exit_code == 0
    assert written("result.json", "again")["rate"] == written("result.json")["rate"]
    other = cli(*arguments, "--cassette", "tape.json", "--model", "other")
    assert other.exit_code == 4
    assert "has no reply" in other.stderr


def test_a_high_token_limit_does_not_use_up_the_budget(cli):
    with ModelServer(healthy, max_n=10) as model:
        request = small_request(model="gpt-4o", max_tokens=16000)
        assert cli(*reduce_arguments(model, "--max-cost", 1, request=request)).exit_code == 0


def test_max_cost_holds_where_each_choice_pays_for_the_prompt(cli):
    class PerChoice(ModelServer):
        def answer(self, api, request, headers):
            answer = super().answer(api, request, headers)
            answer["usage"]["prompt_tokens"] *= len(answer["choices"])
            return answer

    with PerChoice(healthy, max_n=10) as model:
        flags = ("--max-cost", 1, "--price", "1000,0", "--stats-mode", "mxn")
        assert cli(*reduce_arguments(model, *flags)).exit_code == 3
    assert 0.5 < recorded("result.json")["cost"]["usd"] <= 1


def test_n_may_be_refused_with_any_status(cli):
    with ModelServer(
        lambda r, draw: Status(404) if "n" in r else healthy(r, draw), max_n=10
    ) as model:
        assert cli(*reduce_arguments(model)).exit_code == 0


@pytest.mark.parametrize(
    "flags",
    [
        ("--record", "failing.json"),
        ("--record", "failing.json/tape.json"),
        ("--results", "failing.json"),
        ("--out", "results"),
        ("--max-cost", "nan"),
        ("--timeout", "inf"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(cli, flags):
    with ModelServer(healthy) as model:
        assert cli(*reduce_arguments(model, *flags)).exit_code == 2
    assert not model.requests
