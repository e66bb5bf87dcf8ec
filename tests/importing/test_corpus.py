"""Every case in its own form, and in each other form that its producer's spans can arrive in."""

import gzip
from pathlib import Path

import pytest

from mincontext_core.apis import APIS
from mincontext_core.apis.conversion import convert
from mincontext_core.base.errors import InputError
from mincontext_core.trace.loading import load_run, load_trace
from mincontext_importers.platforms import otel
from mincontext_importers.platforms.langfuse import records as langfuse
from mincontext_importers.platforms.langsmith import records as langsmith
from mincontext_importers.platforms.phoenix import records as phoenix
from tests.importing import forms
from tests.importing.corpus import Case, cases
from tests.importing.faithful import differences
from tests.support.programs import ROOT
from tests.support.strict_api import violation

READERS = {"otel": otel, "phoenix": phoenix, "langfuse": langfuse, "langsmith": langsmith}
FORMS = {"langfuse": forms.LANGFUSE_FORMS, "langsmith": forms.LANGSMITH_FORMS}


@pytest.mark.parametrize("case", cases())
def test_the_request_is_the_one_that_was_sent(case):
    if trace := case.check(case.export):
        assert trace.source.platform == case.about["importer"]


@pytest.mark.parametrize("case", cases())
def test_the_import_names_all_that_differs(case):
    if trace := case.check(case.export):
        # What a traced function adds by itself leaves no sign.
        unseen = ["tools"] * case.name.startswith("langsmith/traceable-custom")
        assert list(differences(case.wire, trace.request, trace.unrecorded + unseen)) == []


@pytest.mark.parametrize("case", cases())
def test_the_file_form_makes_no_difference(case):
    platform = case.about["importer"]
    for name, write in FORMS.get(platform, forms.SPAN_FORMS).items():
        spans = forms.spans_in(case.export, READERS[platform].spans_of)
        if name == "langfuse" and any(span.events for span in spans):
            continue  # Langfuse takes no log records.
        Path(name).write_bytes(write(spans))
        try:
            case.check(Path(name))
        except BaseException as error:
            error.add_note(f"in the form {name}")
            raise


@pytest.mark.parametrize("case", cases())
def test_gzipped_on_standard_input(case, cli):
    packed = gzip.compress(case.export.read_bytes())
    result = cli("import", case.about["importer"], "-", "-o", "trace.json", input=packed)
    if case.refusal:
        assert result.exit_code == 2
        assert case.refusal.lower() in result.stderr.lower()
    else:
        case.check("trace.json")


@pytest.mark.parametrize(
    "name",
    [
        "langsmith/wrap-anthropic-coding-agent",
        "langsmith/wrap-openai-responses-travel",
        "langsmith/wrap-openai-stream-sql",
        "phoenix/anthropic-parallel-results-df-csv",
        "phoenix/openai-responses-tools-df-parquet",
        "phoenix/openai-stream-image-otlpv1",
    ],
)
def test_a_request_that_was_recorded_whole_comes_back_equal(name):
    case = Case(name)
    assert load_trace(case.export).request == case.wire


def test_the_agents_sdk_is_known_without_its_scope():
    trace = load_trace(Case("phoenix/openai-agents-handoff-ui-jsonl").export)
    assert not any("no profile" in warning for warning in trace.warnings)


@pytest.mark.parametrize("case", cases("otel"))
def test_the_id_of_a_duplicate_span_names_the_same_call(case):
    for span_id in [case.about["call_id"], *case.about.get("duplicate_call_ids", [])]:
        case.check(case.export, call=span_id)


PUBLIC = ROOT.parent / "shared" / "corpus" / "public"
needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs others' traces")


@needs_public
@pytest.mark.parametrize(
    ("name", "call", "turns", "tools"),
    [
        ("autogen", "83517f9062f5ada4", 2, 0),
        ("crewai", "231c43964b7e7e63", 2, 0),
        ("google-adk", "bded677884f031ce", 3, 1),
        ("google-vertex", "vertex-gemini-obs-001", 3, 5),
        ("koog", "e44e72cf2d221781", 6, 0),
        ("langgraph-js", "0856a1825ccee968", 3, 0),
        ("langgraph-python", "5ba09605e0929d78", 4, 1),
        ("microsoft-agent", "b0913e7cd82d72b8", 3, 1),
        ("openai-agents", "90d94774e8e3724d", 3, 1),
        ("pydantic-ai-2025", "5cb389a3bdd21a6e", 2, 0),
        ("pydantic-ai-tools", "eb0cc14cf7943ad5", 2, 1),
        ("vercel", "91a17a2274bfd23f", 1, 1),
        ("rag_earnings", "19c9ad380e6da405", 1, 0),
        ("smol_deep", "d6f413732b60ddc3", 6, 0),
        ("pxi_turn", "s18", 25, 0),
    ],
)
def test_public_traces(name, call, turns, tools):
    trace = load_trace(next(PUBLIC.glob(f"*/{name}*.json")))
    request = trace.request
    assert trace.source.call_id == call
    assert len(request[APIS[trace.api].turns_key]) == turns
    assert len(convert(request, trace.api, "openai-chat")[0].get("tools", [])) == tools
    assert violation(trace.api, APIS[trace.api].prepare(request)[0]) is None


@needs_public
def test_a_public_trace_that_lacks_its_prompt():
    path = next(PUBLIC.glob("*/claude-agent*.json"))
    assert load_run(path).calls[0].load().request
    with pytest.raises(InputError, match="holds no messages"):
        load_trace(path)
