import pytest
from anthropic.types import Message
from langfuse import Langfuse as LangfuseSdk
from langsmith import Client, evaluate
from openai.types.chat import ChatCompletion
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from phoenix.client import Client as PhoenixSdk

from mincontext import evaluators
from mincontext_core.base.errors import InputError
from mincontext_core.trace.reply import Reply
from tests.platforms.targets import Langfuse, LangSmith, Phoenix

CALL = {"id": "c", "type": "function", "function": {"name": "cancel_shipment", "arguments": "{}"}}
MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "tool_calls"}],
}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "cancel_shipment", "input": {}}
ANTHROPIC = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [TOOL_USE]}
ANSWER = {"role": "assistant", "content": "It comes on Thursday."}
USAGE = {"input_tokens": 1, "output_tokens": 1}


@pytest.mark.parametrize(
    ("output", "score"),
    [
        (COMPLETION, 0),
        (ChatCompletion(**COMPLETION), 0),
        (ChatCompletion(**COMPLETION).choices[0].message, 0),
        ({"output": MESSAGE}, 0),
        (Message(**ANTHROPIC, stop_reason="tool_use", usage=USAGE), 0),
        ({"role": "assistant", "content": [TOOL_USE]}, 0),
        ({"object": "response", "output": [{"type": "function_call", **CALL["function"]}]}, 0),
        ({"type": "ai", "content": "", "tool_calls": [{"name": "cancel_shipment", "args": {}}]}, 0),
        (Reply(tool_calls=[{"name": "cancel_shipment"}]), 0),
        (ANSWER, 1),
        ({"answer": ANSWER}, 1),
        ("I am cancelling it.", None),
        (None, None),
        ({}, None),
        ({"output": None}, None),
        ({"error": "rate limit"}, None),
        ({"error": {"message": "rate limit"}}, None),
        ({"choices": []}, None),
        ({"a": 1, "b": 2}, None),
    ],
)
def test_any_form_of_reply_is_judged_and_an_error_is_no_fix(demo_package, output, score):
    assert evaluators.for_phoenix(demo_package)(output, {})["score"] == score


def item_with(test):
    return {"format": "mincontext.item", "predicate": {"test": test}}


@pytest.mark.parametrize(
    ("test", "output", "score"),
    [
        ({"contains": "lost"}, {"answer": "Found."}, 1),
        ({"contains": "lost"}, "", None),
        ({"contains": "x"}, {"choices": [{"message": {}, "finish_reason": "length"}]}, None),
        ({"not_contains": "found"}, "", None),
        ({"exact": ""}, "", 0),
        (
            {"contains": "x"},
            {"content": "I", "response_metadata": {"stopReason": "max_tokens"}},
            None,
        ),
        ({"json_path": "status==lost"}, {"status": "lost"}, 0),
        ({"json_path": "$.status==lost"}, {"output": {"status": "lost", "id": 1}}, 0),
        ({"json_path": "status==lost"}, {"answer": '{"status": "lost"}'}, 0),
        ({"json_path": "status==lost"}, {"status": "found", "id": 1}, 1),
    ],
)
def test_an_empty_reply_is_no_fix_and_parsed_json_keeps_its_keys(test, output, score):
    assert evaluators.for_phoenix()(output, item_with(test))["score"] == score


def test_an_items_code_runs_only_when_allowed(tmp_path):
    item = item_with({"exit_code": f"touch {tmp_path}/ran"})
    with pytest.raises(InputError, match="runs code"):
        evaluators.for_phoenix()("text", item)
    assert not (tmp_path / "ran").exists()
    evaluators.for_phoenix(allow_script=True)("text", item)
    assert (tmp_path / "ran").exists()


def test_a_tool_call_on_the_way_to_a_later_failure_is_no_fix():
    item, evaluator = item_with({"contains": "lost"}) | {"turns": 3}, evaluators.for_phoenix()
    scores = [evaluator(output, item)["score"] for output in (MESSAGE, "It is lost.", "Found.")]
    assert scores == [None, 0, 1]


def test_a_judge_predicate_asks_the_given_judge():
    questions = []
    evaluator = evaluators.for_phoenix(judge=lambda text: questions.append(text) or "YES")
    assert evaluator("Get lost.", item_with({"judge": "It is rude"}))["label"] == "fails"
    assert "It is rude" in questions[0]


def with_two_items(target, package):
    target.export(package)
    target.write(None, {"question": "Theirs"}, {}, {})
    return target.dataset


OUTCOMES = pytest.mark.parametrize(("reply", "score"), [(COMPLETION, 0), (ANSWER, 1)])


@OUTCOMES
@pytest.mark.filterwarnings("ignore")
def test_in_langsmiths_runner(langsmith, demo_package, reply, score):
    rows = evaluate(
        lambda inputs: reply,
        data=with_two_items(LangSmith(langsmith), demo_package),
        evaluators=[evaluators.for_langsmith()],
        client=Client(auto_batch_tracing=False),
        upload_results=False,
    )
    results = [each for row in rows for each in row["evaluation_results"]["results"]]
    assert {(r.key, r.score) for r in results} == {("mincontext_fixed", s) for s in (score, None)}


def test_in_langfuses_runner(langfuse, demo_package):
    target = Langfuse(langfuse)
    target.dataset = "bugs"
    with_two_items(target, demo_package)
    # The runner sends its scores in batches, which are newer than the spec.
    langfuse.fail("POST .*/scores", 202, body={"message": "Accepted"})
    sdk = LangfuseSdk(tracer_provider=TracerProvider(), span_exporter=InMemorySpanExporter())
    try:
        for reply, score in OUTCOMES.args[1]:
            result = sdk.get_dataset("bugs").run_experiment(
                name="fix",
                task=lambda *, item, reply=reply, **_: reply,
                evaluators=[evaluators.for_langfuse()],
            )
            scores = [(e.name, e.value) for row in result.item_results for e in row.evaluations]
            assert scores == [("mincontext_fixed", score)]
    finally:
        sdk.shutdown()


@OUTCOMES
@pytest.mark.phoenix
def test_in_phoenixs_runner(phoenix, demo_package, reply, score):
    sdk = PhoenixSdk()
    name = with_two_items(Phoenix(phoenix), demo_package)
    experiment = sdk.experiments.run_experiment(
        dataset=sdk.datasets.get_dataset(dataset=name, timeout=60),
        task=lambda input: reply,
        evaluators=[evaluators.for_phoenix()],
        print_summary=False,
    )
    stored = sdk.experiments.get_experiment(experiment_id=experiment["experiment_id"])
    results = {(run.name, run.result["score"]) for run in stored["evaluation_runs"]}
    assert results == {("mincontext_fixed", score), ("mincontext_fixed", None)}
