import json

import pytest

from mincontext_core.trace.loading import load_trace
from tests.importing.building import request, span, trace_of, user
from tests.importing.corpus import Case

TEXT = (
    'Returns take "30 days".\nThe café keeps receipts for a year, and asks for no reason. ' * 2
    + "End."
)


def labels_in(message, retrieved):
    retriever = span("r", "retriever", input="How long?", output=retrieved)
    return trace_of(retriever, span("m", input=request(message))).labels


def test_documents_and_memories_keep_their_ids_and_scores():
    trace = load_trace(Case("otel/genai-openai-rag-memory-protobuf").export)
    found = [(label.kind, label.id, label.score) for label in trace.labels]
    assert sorted(found) == [
        *(("document", "kb-0", 0.9), ("document", "kb-1", 0.8), ("document", "kb-2", 0.7)),
        *(("memory", "m0", 0.8), ("memory", "m1", 0.8)),
    ]
    assert trace.question.startswith("Order A-1042")


@pytest.mark.parametrize(
    "retrieved",
    [
        [TEXT],
        {"documents": [[TEXT]], "ids": [["a"]]},
        {"output": [{"page_content": TEXT, "metadata": {"source": "a"}}]},
        [{"lc": 1, "kwargs": {"page_content": TEXT}}],
        {"nodes": [{"node": {"text": TEXT}, "score": 1}]},
        json.dumps({"matches": [{"id": "a", "metadata": {"text": TEXT}}]}),
    ],
)
def test_the_shapes_that_retrievers_return(retrieved):
    assert [label.text for label in labels_in(user(f"{TEXT}\n\nHow long?"), retrieved)] == [TEXT]


@pytest.mark.parametrize(
    "pasted",
    [repr(TEXT)[1:-1], json.dumps(TEXT)[1:-1], " ".join(TEXT.split()), TEXT[:120]],
    ids=["repr", "json", "respaced", "shortened"],
)
def test_a_label_has_the_text_as_the_prompt_has_it(pasted):
    [label] = labels_in(user(f"Context: {pasted}\n\nHow long?"), [{"text": TEXT}])
    assert label.text == pasted.rstrip()


def test_a_document_inside_a_tools_json_is_found_unescaped():
    result = {"role": "tool", "tool_call_id": "c", "content": json.dumps({"hits": [TEXT]})}
    assert [label.text for label in labels_in(result, [TEXT])] == [TEXT]


def test_neither_an_unused_document_nor_the_question_is_labelled():
    similar = TEXT[:120] + " but then it goes on differently."
    assert labels_in(user(f"{TEXT}\n\nHow long?"), [similar, "How long?", "Unused text."]) == []


@pytest.mark.parametrize(
    ("output", "hit_id"),
    [
        ({"matches": [{"id": "a", "metadata": {"text": "Returns take 30 days."}}]}, "a"),
        ([{"doc_id": "a", "title": "A b", "excerpt": "Returns take 30 days."}], "a"),
        ({"output": "Returns take 30 days."}, None),
        ("Returns take 30 days.", None),
    ],
)
def test_a_retriever_with_a_form_of_its_own(output, hit_id):
    call = span("a", input=request(user("Context: Returns take 30 days. How long?")))
    retriever = span("r", "retriever", output=output, start=call.start)
    [label] = trace_of(retriever, call).labels
    assert (label.text, label.id) == ("Returns take 30 days.", hit_id)
