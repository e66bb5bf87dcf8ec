"""Files as people save them, the limits, and exports too large to hold."""

import csv
import gzip
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from mincontext_core.apis.conversion import convert
from mincontext_core.base import files, jsonstream
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.trace.loading import fetch_trace, load_run, load_trace
from mincontext_importers.formats import exports
from mincontext_importers.spans.values import decoded
from tests.importing import forms
from tests.importing.building import request, user
from tests.importing.corpus import Case, cases

RESAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: re.sub("\r?\n", "\r\n", text).encode(),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "utf-16, gzipped": lambda text: gzip.compress(text.encode("utf-16")),
}
LINES = Case("otel/genai-openai-mixed-traces")
TABLE = Case("phoenix/anthropic-parallel-results-df-csv")


def saved(data):
    Path("file").write_bytes(data if isinstance(data, bytes) else to_bytes(data))
    return Path("file")


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
@pytest.mark.parametrize(
    "case",
    [
        LINES,
        TABLE,
        Case("langfuse/langchain-rag-batch-csv"),
        Case("otel/genai-openai-responses-stream-console"),
    ],
    ids=lambda case: case.name,
)
def test_encodings_and_line_ends(case, resave):
    case.check(saved(resave(case.export.read_bytes().decode())))


def resaved_table(delimiter=",", above="", change=str):
    text = io.StringIO()
    rows = csv.reader(io.StringIO(TABLE.export.read_bytes().decode(), newline=""))
    csv.writer(text, delimiter=delimiter).writerows([*map(change, row), ""] for row in rows)
    return saved(f"{above}{text.getvalue()}{delimiter * 9}\r\n".encode())


@pytest.mark.parametrize(
    ("delimiter", "above"), [(";", "sep=;\r\n"), ("\t", ""), (",", "Spans,,\r\n\r\n")]
)
def test_a_spreadsheets_delimiters_and_title_rows(delimiter, above):
    TABLE.check(resaved_table(delimiter, above))


def test_times_that_a_spreadsheet_rewrote_do_not_pick_a_call_by_chance():
    path = resaved_table(
        change=lambda cell: re.sub(r"^2026-12-25 (..:..).*", r"12/25/2026 \1", cell)
    )
    with pytest.raises(InputError, match=f"spreadsheet.*{TABLE.about['call_id']}"):
        load_trace(path)
    TABLE.check(path, call=TABLE.about["call_id"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<!doctype html>", "is a web page"),
        (b"hello\n", "is plain text"),
        (b'```json\n{"messages": [{"role": "user", "content": "a"}]}\n```', "Markdown fence"),
        (b"Id,Type,Name,Input\n1,2,3,4\n", "Keep the header"),
        (b'{"role": "user", "content": "a"}\n{"role": "us', "is cut off"),
        (b'{"a": 1}', "is not a trace"),
        (b'{"messages": []}', "has no messages"),
        (b'{"messages": [{"role": "user"', "is cut off"),
        (b'{\n"messages": [,]\n, "model": "m"}', "line 2"),
        (b"{'messages': []}", "as Python prints"),
        ('{"messages": [{"role": "user", "content": "Köln"}]}'.encode("cp1252"), "not UTF-8"),
        (b"\x28\xb5\x2f\xfd....", "zstd"),
        (b"PK\x03\x04....", "zip"),
        (b"PAR1....", "Parquet"),
        (gzip.compress(b'{"a": "' + bytes(range(48, 90)) * 9)[:-12], "gzip"),
        (Case("otel/langfuse-sdk-openai-tools").export.read_bytes()[:-9], "protobuf"),
        (b'{"a":' * 100_000, "nested more than 100"),
        (b'{"model": "m", "input": "a", "text": ' + b"[" * 200 + b"]" * 200 + b"}", "nested more"),
        (gzip.compress(b" " * 40_000_000), "expands more than 500 times"),
        (b'{"format": "mincontext.trace", "version": 9}', "Upgrade"),
        (b'[{"id": "a", "timestamp": "2026", "userId": null}]', "traces table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        load_trace(saved(data))


def test_one_record_has_a_size_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_VALUE_BYTES", 2 * files.MEGABYTE)
    with pytest.raises(InputError, match="larger than 2 MB"):
        load_trace(saved(request(user("a" * 5_000_000))))


def test_a_cut_last_line_is_a_warning_and_a_broken_middle_line_is_refused():
    data = LINES.export.read_bytes()
    assert "cut off" in LINES.check(saved(data + data[:200])).warnings[0]
    with pytest.raises(InputError, match=r"not valid JSON.*line 2"):
        load_trace(saved(data[:200] + b"\n" + data))


def test_a_record_with_a_damaged_start_is_not_skipped_in_silence():
    data = LINES.export.read_bytes()
    assert "skipped" in LINES.check(saved(data + data[1:].splitlines()[0])).warnings[0]


@pytest.mark.parametrize("large", [1, jsonstream.LARGE_ARRAY_BYTES])
@pytest.mark.parametrize("odd", ["\x1b[0m", "\ud83d.", "😀", 1e999, 2**70, 0.1])
def test_every_layout_and_size_gives_the_same_values(monkeypatch, large, odd):
    values = [{"text": "é\\" * size, "flag": True} for size in range(0, 3000, 113)] + [{"a": odd}]
    monkeypatch.setattr(jsonstream, "LARGE_ARRAY_BYTES", large)
    monkeypatch.setattr(jsonstream, "_CHUNK", 97)
    indented = [json.dumps(value, indent=1) for value in values]
    for text in (
        json.dumps(values),
        json.dumps(values, indent=1),
        "".join(map(json.dumps, values)),
        "\r\n".join(map(json.dumps, values)),
        "".join(indented),
        "\n{\n  printed: 1\n}\n".join(indented),
    ):
        path = saved(text.replace("\\u001b", "\x1b").encode())
        assert list(jsonstream.json_values(path, note=pytest.fail)) == values


@pytest.mark.parametrize(
    "line", ["{'role': 'user', 'content': 'Hi'}", 'role": "user"}', "Hello", '{"role": ']
)
@pytest.mark.parametrize("message", [user("Hi"), {"type": "human", "content": "Hi"}])
@pytest.mark.parametrize("after", [0, 1])
def test_a_damaged_line_among_messages_is_refused(message, line, after):
    whole = json.dumps(message)
    with pytest.raises(InputError, match="line 3"):
        load_trace(saved("\n".join([whole, whole, line, *[whole] * after]).encode()))


def test_messages_that_a_program_printed_do_not_stand_in_for_its_spans():
    case = Case("otel/genai-openai-responses-stream-console")
    for printed in (request(user("Hi")), [user("Hi")]):
        case.check(saved(to_bytes(printed) + b"\n" + case.export.read_bytes()))


def test_a_folder_is_read_as_one_export(tmp_path):
    (tmp_path / "day=1").mkdir()
    for number, line in enumerate(LINES.export.read_bytes().splitlines()):
        (tmp_path / "day=1" / f"{number}.json").write_bytes(line)
    (tmp_path / "notes.txt").write_text("Not a trace.")
    LINES.check(tmp_path)


@pytest.mark.parametrize("case", cases())
def test_a_large_export_gives_the_same_trace(case, monkeypatch):
    monkeypatch.setattr(exports, "LARGE_EXPORT_BYTES", 0)
    case.check(case.export)
    case.check(case.export, call=case.about["call_id"])


def test_a_large_export_lists_and_loads_the_calls_of_its_other_traces(monkeypatch):
    whole = load_run(LINES.export).calls
    monkeypatch.setattr(exports, "LARGE_EXPORT_BYTES", 0)
    assert [call.load() for call in load_run(LINES.export).calls] == [call.load() for call in whole]


@pytest.mark.parametrize(
    ("value", "api"),
    [
        (request(user("Hi")), "openai-chat"),
        (request(user("Hi"), system="Be brief.", max_tokens=9), "anthropic-messages"),
        ({"model": "m", "input": "Hi"}, "openai-responses"),
    ],
)
def test_a_plain_request_is_kept_as_it_is(value, api):
    for ref in (value, saved(value)):
        trace = load_trace(ref)
        assert (trace.api, trace.request) == (api, value)


def test_bare_messages_and_inputs_copied_from_a_ui():
    langchain = {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Hi"}}
    vercel = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    arguments = {"messages": [user("Hi")], "extra_headers": {"Authorization": "secret"}}
    for value in ([user("Hi")], {"messages": [[langchain]]}, [vercel], arguments):
        trace = load_trace(saved(value))
        assert (trace.request, trace.source) == ({"messages": [user("Hi")]}, None)


@pytest.mark.parametrize("ref", ["export.json", "otel:export.json", "-", "otel:-"])
def test_a_ref_from_someone_else_is_never_a_file(ref):
    shutil.copy(LINES.export, "export.json")
    with pytest.raises(InputError):
        fetch_trace(ref)


EVERY_CASE = st.sampled_from([each.values[0] for each in cases()])
ODD_VALUES = st.sampled_from(
    [None, 0, -1, 1e999, True, "", "{", "\ud83d", [], {}, [None], [[]], {"role": 1}, "[{}]"]
)


def loads_or_is_refused(path):
    try:
        trace = load_trace(path)
        for api in ("openai-chat", "openai-responses", "anthropic-messages"):
            to_bytes(convert(trace.request, trace.api, api)[0])
    except InputError as error:
        return bool(str(error))
    return load_trace(json.loads(to_bytes(trace.as_json()))).api == trace.api


@settings(max_examples=150)
@given(EVERY_CASE, st.floats(0, 1), st.integers(0, 300), st.binary(max_size=4))
def test_changed_bytes_never_give_a_traceback(tmp_path_factory, case, where, cut, inserted):
    data = case.export.read_bytes()
    at = int(where * len(data))
    path = tmp_path_factory.getbasetemp() / "changed"
    path.write_bytes(data[:at] + inserted + data[at + cut :])
    assert loads_or_is_refused(path)


def with_one_value_replaced(value, random, odd):
    if isinstance(value, str) and decoded(value) != value:
        return json.dumps(with_one_value_replaced(decoded(value), random, odd))
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return odd
    keys = list(value) if isinstance(value, dict) else range(len(value))
    [key] = random.choices(keys, [1 + len(str(value[key])) for key in keys])
    value[key] = with_one_value_replaced(value[key], random, odd)
    return value


@settings(max_examples=300)
@given(EVERY_CASE, st.randoms(use_true_random=True), ODD_VALUES)
def test_changed_values_never_give_a_traceback(tmp_path_factory, case, random, odd):
    records = json.loads(forms.document(list(exports.file_records(case.export))))
    path = tmp_path_factory.getbasetemp() / "changed"
    path.write_text(json.dumps(with_one_value_replaced(records, random, odd)))
    assert loads_or_is_refused(path)


def test_a_protobuf_body_of_short_logs_is_not_taken_for_spans():
    logs = LogsData()
    record = (
        logs.resource_logs.add()
        .scope_logs.add()
        .log_records.add(trace_id=b"t" * 16, span_id=b"s" * 8, event_name="gen_ai.user.message")
    )
    record.body.kvlist_value.values.add(key="content").value.string_value = "Hi"
    Path("logs.pb").write_bytes(logs.SerializeToString())
    assert load_trace("logs.pb").request["messages"] == [{"role": "user", "content": "Hi"}]


def test_a_spans_attributes_copied_from_phoenix():
    sent = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "seed": 1}
    copied = {"openinference": {"span": {"kind": "LLM"}}, "input": {"value": json.dumps(sent)}}
    assert load_trace(copied).request == sent


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"data": [], "meta": {}}', "empty list"),
        ("[]", "empty list"),
        ('{"items": [{"id": "a"}], "next_cursor": null}', "selects"),
        ('{"items": [{"id": "a", "run_type": null}], "next_cursor": null}', "selects"),
        ("# Thread\n\n## Turn 1\n", "Markdown, such as a thread"),
    ],
)
def test_a_download_without_calls_says_why(text, cause):
    Path("download").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_trace("download")
