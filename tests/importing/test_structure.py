"""What is known of a producer stays in its profile."""

import re

from mincontext.plugin import Span, build_run
from tests.importing.building import genai, user
from tests.support.programs import ROOT


def test_the_step_from_spans_to_calls_names_no_producer():
    names = "(?i)langchain|langfuse|langsmith|phoenix|llama|pydantic|vercel|openllmetry|inference"
    for path in (ROOT / "importers" / "mincontext_importers" / "rebuild").glob("*.py"):
        assert not re.findall(names, path.read_text()), path


def test_a_plugin_gets_calls_from_its_spans():
    search = Span("1", "t", kind="retriever", output=["Kettles last for 99 years."])
    call = Span("2", "t", attributes=genai(user("Kettles last for 99 years. Do they?")))
    trace = build_run([search, call], "mine").calls[0].load()
    assert (trace.source.platform, trace.source.call_id) == ("mine", "2")
    assert [label.text for label in trace.labels] == search.output
