"""From whatever names a trace (a file, a link, an id, a value) to its runs and their calls."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mincontext_core.apis import APIS
from mincontext_core.apis.detection import are_items, is_message
from mincontext_core.base import files, plugins
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth
from mincontext_core.base.jsonstream import json_values
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.base.records import Json
from mincontext_core.trace.labelled import compile_labelled, is_labelled
from mincontext_core.trace.last_message import with_likely_last_message
from mincontext_core.trace.logged import logged_calls
from mincontext_core.trace.loss import with_signs_of_loss
from mincontext_core.trace.supplying import supply
from mincontext_core.trace.trace import Call, Run, Trace
from mincontext_core.trace.unreadable import why_unreadable

Ref = str | Path | Json | list[Any] | Trace | Run
Tools = str | Path | list[Json] | None

_LINK = re.compile("https?://", re.IGNORECASE)
_FILE_NAME = re.compile(r"^[.~]?[/\\]|\.(jsonl?|ndjson|csv|tsv|parquet|pb|gz|txt|log)$")


def load_trace(
    ref: Ref,
    *,
    source: str | None = None,
    project: str | None = None,
    call: str | None = None,
    tools: Tools = None,
    params: Json | None = None,
) -> Trace:
    """One model call: the one that `call` or the link names, or else the last.

    `ref` is a file, a folder, `-`, a link, `SOURCE:ID`, an id on `source`, or a parsed value.
    `tools` and `params` supply what the tracer did not record.
    """
    run = load_run(ref, source=source, project=project, call=call)
    return supply(last_call(run, call), tools, params)


def fetch_trace(ref: str, *, source: str | None = None, project: str | None = None) -> Trace:
    """Like `load_trace`, for a `ref` from someone else: it is never taken as a file."""
    return last_call(fetch_run(ref, source=source, project=project))


def load_run(
    ref: Ref, *, source: str | None = None, project: str | None = None, call: str | None = None
) -> Run:
    """All model calls that `ref` leads to."""
    if isinstance(ref, Run):
        return ref
    if isinstance(ref, Trace):
        return _run_of([ref], is_saved=False)
    if isinstance(ref, dict | list):
        return _read_value(ref, source, call)
    if isinstance(ref, str) and not _exists(ref):
        prefix, _, rest = ref.partition(":")
        if rest and prefix in plugins.names("importers"):
            source, ref = prefix, rest
        if _LINK.match(ref) or (source and not _exists(ref) and not _FILE_NAME.search(ref)):
            return fetch_run(ref, source=source, project=project)
    if not _exists(ref):
        raise InputError(
            f"There is no file {str(ref)!r}. A trace is a file, a link from a platform's UI, or "
            "SOURCE:ID, such as langsmith:<run id>."
        )
    with files.on_disk(ref) as path:
        return _read(path, source, call)


def fetch_run(ref: str, *, source: str | None = None, project: str | None = None) -> Run:
    """The calls that a link, `SOURCE:ID` or an id on `source` leads to. Never reads a file."""
    ref = ref.strip()
    names = plugins.names("importers")
    prefix, _, rest = ref.partition(":")
    if rest and prefix in names:
        source, ref = prefix, rest
    if source is None and _LINK.match(ref):
        source = next((name for name, each in _importers() if each.recognises_link(ref)), None)
    if source is None:
        raise InputError(
            f"{one_line(ref.partition('?')[0])!r} is neither a link to a trace nor SOURCE:ID, "
            f"where SOURCE is one of: {', '.join(names)}."
        )
    run: Run = plugins.load("importers", source)().fetch(ref, project)
    return run


def runs_in(found: Run, call: str | None = None) -> list[Run]:
    """The runs among an importer's calls, the newest last, or the one that has `call`."""
    groups: dict[str | int | None, list[Call]] = {}
    for number, each in enumerate(found.calls):
        key = number if each.is_conversation else each.trace_id
        calls = groups.pop(key, []) if each.has_content else groups.get(key, [])
        calls.append(each)
        groups[key] = calls
    wanted = call or found.selected
    runs = [replace(found, calls=calls, selected=wanted) for calls in groups.values()]
    runs = [run for run in runs if run.meant]
    if not runs:
        which = f" {wanted!r}. `mincontext show --steps` lists the calls" if wanted else ""
        raise InputError(f"There is no model call{which}.")
    return sorted(runs, key=lambda run: any(each.has_content for each in run.calls))


def last_call(found: Run, call: str | None = None) -> Trace:
    """The call with this span id, or else the last in this span, this trace or the newest run."""
    return runs_in(found, call)[-1].last_step()


def _exists(ref: str | Path) -> bool:
    # Unlike Path.exists, this does not raise on a long link.
    return str(ref) == "-" or os.path.exists(ref)  # noqa: PTH110


def _importers(first: str | None = None) -> Iterator[tuple[str, Any]]:
    """A plugin that does not load stops only those who ask for it by name."""
    if first:
        yield first, plugins.load("importers", first)()
    for name in plugins.names("importers"):
        try:
            importer = plugins.load("importers", name)
        except InputError:
            continue
        if name != first:
            yield name, importer()


def _read(path: Path, source: str | None, call: str | None) -> Run:
    if (path / "request.json").is_file():
        path /= "request.json"
    if not path.is_dir() and files.starts_as_json(path) and (traces := _read_own(path)):
        return _run_of(traces, is_saved=not _is_a_package(path))
    for _, importer in _importers(source):
        run: Run | None = importer.read(path, call)
        if run is not None:
            return run
    raise InputError(why_unreadable(path))


def _is_a_package(path: Path) -> bool:
    return path.name == "request.json" and path.with_name("result.json").is_file()


def _read_own(path: Path) -> list[Trace]:
    values = json_values(path)
    start = list(islice(values, 1))
    if start and is_message(start[0]):
        for value in values:
            if not is_message(value):  # A program may print messages before its spans.
                return []
            start.append(value)
        start = [start]
    traces, is_package = [], _is_a_package(path)
    for value in chain(start, values):
        if not (found := _own_traces(value, f"{path}", was_sent=is_package)):
            return []
        traces += found
    return traces


def _read_value(value: Json | list[Any], source: str | None, call: str | None) -> Run:
    files.check_depth(value, "The trace")
    if traces := _own_traces(value, "The trace"):
        return _run_of(traces, is_saved=True)
    try:
        data = to_bytes(value)
    except TypeError as error:
        raise InputError(f"The trace must be plain JSON data: {error}.") from None
    with files.scratch_file("The trace") as path:
        path.write_bytes(data)
        return _read(path, source, call)


def _run_of(traces: list[Trace], is_saved: bool) -> Run:
    """`is_saved` is false for a call that was picked before, such as a package's request."""
    calls = [_call_of(trace, number, is_saved) for number, trace in enumerate(traces, 1)]
    was_picked = len(traces) == 1 and (traces[0].step or not is_saved)
    return Run(calls, selected=calls[0].id if was_picked else None)


def _call_of(trace: Trace, number: int, is_saved: bool) -> Call:
    source = trace.source
    was_logged = source or trace.step or (trace.reply and not trace.reply_turns)
    return Call(
        id=(source and source.call_id) or str(number),
        load=lambda: trace,
        model=str(trace.request.get("model") or "") or None,
        start_time=source.start_time if source else None,
        trace_id=source.trace_id if source else None,
        is_conversation=is_saved and not was_logged,
    )


def _own_traces(value: Any, origin: str, was_sent: bool = False) -> list[Trace]:
    """The inputs that need no importer: a trace file, a labelled context, a request, messages.

    Empty if `value` is in some tracer's form. `was_sent` is true of a package's request.
    """
    if isinstance(value, dict) and value.get("format") == "mincontext.trace":
        return [_checked(Trace.parse(value, origin), origin)]
    if is_labelled(value):
        return [_checked(compile_labelled(value, origin), origin)]
    if isinstance(value, list) and all(map(is_message, value)):
        value = {"input" if are_items(value) else "messages": value}
    traces = [_checked(trace, origin) for trace in logged_calls(value)]
    if not all(trace.request.get(APIS[trace.api].turns_key) for trace in traces):
        raise InputError(f"{origin} has no messages.")
    if was_sent:
        return traces
    return [with_signs_of_loss(with_likely_last_message(trace)) for trace in traces]


def _checked(trace: Trace, origin: str) -> Trace:
    check_depth(trace.request, origin)
    return trace
