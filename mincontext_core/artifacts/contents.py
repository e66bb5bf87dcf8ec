"""Making a package's files."""

import ast
import re
import threading
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Literal

from mincontext_core.artifacts.cxs import Manifest
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.readme import readme
from mincontext_core.artifacts.result import Result
from mincontext_core.base.jsontext import to_bytes, to_file_bytes
from mincontext_core.base.records import Json, Record
from mincontext_core.experiments.subject import Candidate
from mincontext_core.predicates import PredicateFile
from mincontext_core.sampling.playback import without_bookkeeping
from mincontext_core.trace.reply import Reply
from mincontext_core.trace.trace import RecordedResult

# In Python 3.11, two threads that parse at once can raise SystemError.
_PARSING = threading.Lock()
_SCRIPT_PARTS = (
    "base/jsontext.py",
    "apis/clouds.py",
    "apis/wire.py",
    "apis/faults.py",
    "apis/effects.py",
    "apis/openai_chat/wire.py",
    "apis/openai_responses/wire.py",
    "apis/anthropic_messages/wire.py",
    "apis/gemini/wire.py",
    "apis/bedrock_converse/wire.py",
    "apis/wires.py",
    "predicates/jsonpath.py",
    "predicates/calls.py",
    "predicates/checks.py",
    "predicates/onward.py",
    "sampling/playback.py",
    "sampling/turns.py",
    "artifacts/script.py",
)
"""The portable modules. They run both in mincontext and, pasted together, as reproduce.py, so the
two cannot disagree about what a reply says or whether it fails. Each is marked as a part. They
import each other by `from ... import name`, since they share one namespace.
"""
_SCRIPT_HEAD = '''#!/usr/bin/env python3
"""Replays request.json and counts how often the failure in predicate.json shows.

    python3 reproduce.py --base-url http://localhost:8080/v1 [--model NAME]
    python3 reproduce.py --cassette FILE

Needs only the standard library of Python 3.9 or later. The same in every package of a release.
"""

from __future__ import annotations

'''
_SCRIPT_END = '\n\n\nif __name__ == "__main__":\n    sys.exit(main(Path(__file__).parent))\n'


class TurnsFile(Record):
    """turns.json: what is left of the recorded tool results that answer the model's calls."""

    format: Literal["mincontext.turns"] = "mincontext.turns"
    version: Literal[1] = 1
    results: list[RecordedResult]
    passing: list[RecordedResult] | None = None
    """Those of the passing side."""


def build_package(
    result: Result,
    request: Json,
    predicate: PredicateFile,
    *,
    observed: Sequence[Reply],
    manifest: Manifest,
    later_results: Sequence[Json] = (),
    passing: Candidate | None = None,
    good: Sequence[Reply] = (),
) -> Package:
    replies, good = (
        [r.model_copy(update={"usage": None}) for r in each] for each in (observed, good)
    )
    contents = {
        "request.json": to_file_bytes(without_bookkeeping(request)),
        "predicate.json": to_file_bytes(predicate.as_json()),
        "result.json": to_file_bytes(result.as_json()),
        "observed.jsonl": json_lines(replies),
        "manifest.json": to_file_bytes(manifest.as_json()),
        "reproduce.py": reproduce_script().encode(),
    }
    if passing:
        contents["passing.json"] = to_file_bytes(without_bookkeeping(passing.prompt.request))
    if good:
        contents["good.jsonl"] = json_lines(good)
    if result.turns > 1:
        turns = TurnsFile.model_validate(
            {"results": later_results, "passing": passing and passing.results}
        )
        contents["turns.json"] = to_file_bytes(turns.as_json())
    return with_result(Package(contents), result)


def with_result(package: Package, result: Result) -> Package:
    files = package.files | {"result.json": to_file_bytes(result.as_json())}
    earlier = files.get("README.md", b"").decode(errors="surrogateescape")
    page = readme(Package(files, package.origin).finding, earlier)
    return Package(files | {"README.md": page.encode(errors="surrogateescape")}, package.origin)


def later_results(package: Package, of_passing_side: bool = False) -> list[Json]:
    if "turns.json" not in package.files:
        return []
    turns = TurnsFile.parse(package.document("turns.json"), f"{package.origin}: turns.json")
    results = turns.passing if of_passing_side else turns.results
    return [result.as_json() for result in results or ()]


def json_lines(records: Iterable[Record]) -> bytes:
    return b"".join(to_bytes(record.as_json()) + b"\n" for record in records)


@cache
def reproduce_script() -> str:
    """The portable modules, pasted together. No text of any trace goes into it."""
    core = resources.files("mincontext_core")
    sources = [core / part for part in _SCRIPT_PARTS]
    imports: set[str] = set()
    bodies = []
    for source in sources:
        text = source.read_text("utf-8")
        with _PARSING:
            module = ast.parse(text)
        found = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found}
        body = "\n".join(text.splitlines()[found[-1].end_lineno :]).strip()
        bodies.append(f"# --- {ast.get_docstring(module)}\n\n{body}")
    outside = [line for line in imports if not re.match("from (mincontext_core|__future__)", line)]
    outside.sort(key=lambda line: (line.startswith("from"), line))
    return _SCRIPT_HEAD + "\n\n\n".join(["\n".join(outside), *bodies]) + _SCRIPT_END
