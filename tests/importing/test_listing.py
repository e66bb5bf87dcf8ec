"""One call for each trace of a file or a folder."""

import json
from pathlib import Path

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.trace.listing import calls_in
from mincontext_importers.formats import exports
from tests.importing.building import request, user


def run(trace, number):
    start = f"2026-01-01T00:{trace:02}:{number:02}"
    ids = {"id": f"run-{trace}-{number}", "trace_id": f"trace-{trace}"}
    return ids | {"run_type": "llm", "start_time": start, "inputs": request(user(ids["id"]))}


def save(name, *records):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(map(json.dumps, records)))


def questions(calls):
    return {call.id: call.load().request["messages"][0]["content"] for call in calls}


@pytest.mark.parametrize("large", [1, exports.LARGE_EXPORT_BYTES])
def test_an_export_gives_each_traces_last_call_in_a_few_passes(monkeypatch, large):
    monkeypatch.setattr(exports, "LARGE_EXPORT_BYTES", large)
    save("runs.jsonl", *(run(trace, number) for number in (2, 1) for trace in range(20)))
    calls, passes, read = calls_in("runs.jsonl"), [], exports.file_records
    monkeypatch.setattr(exports, "file_records", lambda *given: passes.append(1) or read(*given))
    assert questions(calls) == {f"run-{n}-2": f"run-{n}-2" for n in range(20)}
    assert len(passes) <= 1


def test_a_folder_of_any_forms_and_a_damaged_file_stops_nothing():
    save("bad/a.json", request(user("A")))
    save("bad/b.jsonl", request(user("B1")), request(user("B2")))
    save("bad/c.json", run(1, 1))
    save("bad/d1.json", run(2, 1))
    save("bad/d2.json", run(2, 2))
    Path("bad/e.json").write_text('{"messages": [')
    *whole, damaged = calls_in("bad")
    assert questions(whole) == {
        **{"bad/a.json": "A", "bad/b.jsonl#1": "B1", "bad/b.jsonl#2": "B2"},
        **{"bad/c.json": "run-1-1", "trace-2": "run-2-2"},
    }
    assert damaged.id == "bad/e.json"
    with pytest.raises(InputError, match="cut off"):
        damaged.load()
