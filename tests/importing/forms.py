"""Writes spans in each platform's records and containers, as their documentation has them."""

import base64
import csv
import io
import json
import re

import pyarrow
import pyarrow.parquet
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mincontext_importers.formats.exports import file_records
from mincontext_importers.spans.span import Log
from mincontext_importers.spans.values import as_dict, nested, under
from mincontext_importers.tracers import interpreted


def spans_in(path, spans_of):
    """A file's spans, with its log records as span events."""
    everything = [span for record in file_records(path) for span in spans_of(record)]
    spans = {span.id: span for span in everything if not isinstance(span, Log)}
    for log in everything:
        if isinstance(log, Log):
            for event in log.events:
                event.fields = {k: plain(v) for k, v in event.fields.items() if v is not None}
            spans[log.id].events += log.events
    for span in spans.values():
        span.attributes = {key: plain(value) for key, value in span.attributes.items()}
    return list(spans.values())


def plain(value):
    nested = isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value))
    return json.dumps(value) if nested else value


def lines(records):
    return "".join(json.dumps(record, default=str) + "\n" for record in records).encode()


def document(value):
    return json.dumps(value, indent=2, ensure_ascii=False, default=str).encode()


def table(rows, cell=json.dumps, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: 0 for row in rows for key in row}), **dialect)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: cell(v) if isinstance(v, dict | list) else v for k, v in row.items()})
    return text.getvalue().encode()


def parquet(rows):
    """Objects are stored as JSON text."""
    names = list({key: 0 for row in rows for key in row})
    columns = {
        name: [v if isinstance(v := row.get(name), str | None) else json.dumps(v) for row in rows]
        for name in names
    }
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def _any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    slot = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
    return {slot[type(value)]: value}


def _pairs(attributes):
    return [
        {"key": key, "value": _any_value(value)}
        for key, value in attributes.items()
        if value is not None
    ]


def _micros(time):
    return round(time.timestamp() * 1e6)


def _attributes(span):
    """Phoenix keeps the kind apart."""
    kind = {"model": "LLM", "retriever": "RETRIEVER", "tool": "TOOL"}.get(span.kind)
    return {**span.attributes, **({"openinference.span.kind": kind} if kind else {})}


def otlp(spans, write_id=str):
    records = [
        {
            "traceId": write_id(span.trace_id),
            "spanId": write_id(span.id),
            "parentSpanId": write_id(span.parent_id or ""),
            "name": span.name,
            "startTimeUnixNano": f"{_micros(span.start)}000",
            "endTimeUnixNano": f"{_micros(span.end)}000",
            "attributes": _pairs(_attributes(span)),
            "events": [{"name": e.name, "attributes": _pairs(e.fields)} for e in span.events],
        }
        for span in spans
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": records}]}]}


def _message(spans):
    as_base64 = otlp(spans, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
    return ParseDict(as_base64, TracesData())


def _framed(spans):
    bodies = (_message([span]).SerializeToString() for span in spans)
    return b"".join(len(body).to_bytes(4, "big") + body for body in bodies)


def _plain_span(span, prefix=""):
    return {
        "name": span.name,
        "context": {"trace_id": prefix + span.trace_id, "span_id": prefix + span.id},
        "parent_id": span.parent_id and prefix + span.parent_id,
        "start_time": span.start.isoformat(),
        "end_time": span.end.isoformat(),
        "attributes": _attributes(span),
        "events": [{"name": event.name, "attributes": event.fields} for event in span.events],
    }


def _console(spans):
    noise = b"[INFO] answering {user}\n{'a': 1}\n"
    return b"".join(noise + document(_plain_span(span, "0x")) + b"\n" for span in spans)


def _jaeger(spans):
    def tags(values):
        texts = {k: json.dumps(v) if isinstance(v, list) else v for k, v in values.items()}
        return [{"key": key, "value": value} for key, value in texts.items()]

    records = [
        {
            "traceID": span.trace_id,
            "spanID": span.id,
            "operationName": span.name,
            "references": [{"refType": "CHILD_OF", "spanID": span.parent_id}],
            "startTime": _micros(span.start),
            "duration": _micros(span.end) - _micros(span.start),
            "tags": tags(_attributes(span)),
            "logs": [{"fields": tags({"event": e.name, **e.fields})} for e in span.events],
        }
        for span in spans
    ]
    return document({"data": [{"traceID": spans[0].trace_id, "spans": records}]})


def phoenix_span(span):
    record = _plain_span(span)
    return {**record, "span_kind": record["attributes"].pop("openinference.span.kind", "UNKNOWN")}


def _dataframe_row(span):
    row = phoenix_span(span)
    row |= {f"context.{key}": value for key, value in row.pop("context").items()}
    for key, value in row.pop("attributes").items():
        if match := re.fullmatch(r"(.*?)\.(\d+)\.(.*)", key):
            items = row.setdefault(f"attributes.{match[1]}", {})
            items.setdefault(int(match[2]), {})[match[3]] = value
        else:
            row[f"attributes.{key}"] = value
    return {k: [v[n] for n in sorted(v)] if isinstance(v, dict) else v for k, v in row.items()}


def _graphql(spans):
    nodes = [
        {
            "spanId": span.id,
            "parentId": span.parent_id,
            "trace": {"traceId": span.trace_id},
            "name": span.name,
            "startTime": span.start.isoformat(),
            "endTime": span.end.isoformat(),
            "attributes": json.dumps(
                _with_lists(nested({"openinference.span.kind": "UNKNOWN", **_attributes(span)}))
            ),
            "events": _plain_span(span)["events"],
        }
        for span in spans
    ]
    return document({"data": {"node": {"spans": {"edges": [{"node": node} for node in nodes]}}}})


def _by_column(rows):
    names = {name: None for row in rows for name in row}
    return {name: {row["context.span_id"]: row.get(name) for row in rows} for name in names}


_MOVED = {
    "input": (
        *("langfuse.observation.input", "ai.prompt.messages", "input.value"),
        *("gen_ai.prompt.", "gen_ai.input.messages", "llm.input_messages."),
    ),
    "output": (
        *("langfuse.observation.output", "ai.response.text", "ai.response.toolCalls"),
        *("output.value", "gen_ai.completion.", "llm.output_messages.", "gen_ai.output.messages"),
    ),
}


def _take(attributes, keys):
    """The first convention that is there. The server deletes the others."""
    found = []
    for key in keys:
        names = [
            name
            for name in attributes
            if name.startswith(key) and "." in (key[-1], name[len(key) :] or ".")
        ]
        taken = {name.removeprefix(key): attributes.pop(name) for name in names}
        if taken:
            found.append(json.dumps(_with_lists(nested(taken))) if key[-1] == "." else taken[""])
    return next(filter(None, found), None)


def _with_lists(value):
    """Numbered keys become a list, with a null for each missing number."""
    if not isinstance(value, dict):
        return value
    if value and all(key.isdecimal() for key in value):
        return [_with_lists(value.get(str(n))) for n in range(max(map(int, value)) + 1)]
    return {key: _with_lists(member) for key, member in value.items()}


def _as_texts(values, kept=str):
    return {k: v if isinstance(v, kept) else json.dumps(v) for k, v in values.items()}


def _observation(span):
    """The server moves the first convention that it finds into `input`, with system and tools."""
    attributes = _attributes(span)
    prompt = _take(attributes, _MOVED["input"])
    if prompt and prompt == span.attributes.get("gen_ai.input.messages") and prompt.endswith("]"):
        instructions = json.loads(attributes.pop("gen_ai.system_instructions", "[]"))
        system = [{"role": "system", "content": part["content"]} for part in instructions]
        tools = json.loads(attributes.pop("gen_ai.tool.definitions", "[]"))
        prompt = json.dumps({"messages": system + json.loads(prompt), "tools": tools})
    settings = under(attributes, "gen_ai.request") or as_dict(
        attributes.get("llm.invocation_parameters")
    )
    return {
        "id": span.id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id,
        "type": {"model": "GENERATION", "retriever": "RETRIEVER"}.get(
            interpreted(span).kind, "SPAN"
        ),
        "name": span.name,
        "startTime": span.start.isoformat(timespec="milliseconds"),
        "endTime": span.end.isoformat(timespec="milliseconds"),
        "level": "ERROR" if span.error else "DEFAULT",
        "input": prompt,
        "output": _take(attributes, _MOVED["output"]),
        "modelParameters": _as_texts(settings, str | int | float),
        "metadata": {f"attributes.{k}": v for k, v in _as_texts(attributes).items()},
    }


SPAN_FORMS = {
    "otlp-json": lambda spans: document(otlp(spans)),
    "otlp-lines": lambda spans: lines(otlp([span]) for span in spans),
    "otlp-snake": lambda spans: document(
        MessageToDict(_message(spans), preserving_proto_field_name=True)
    ),
    "protobuf": lambda spans: _message(spans).SerializeToString(),
    "protobuf-framed": _framed,
    "tempo": lambda spans: document({"batches": MessageToDict(_message(spans))["resourceSpans"]}),
    "jaeger-v3": lambda spans: document({"result": otlp(spans)}),
    "jaeger": _jaeger,
    "console": _console,
    "phoenix-rest": lambda spans: document({"data": [*map(phoenix_span, spans)]}),
    "phoenix-cli": lambda spans: document([{"traceId": "t", "spans": [*map(phoenix_span, spans)]}]),
    "phoenix-graphql": _graphql,
    "phoenix-rows": lambda spans: lines(map(_dataframe_row, spans)),
    "phoenix-columns": lambda spans: document(_by_column([*map(_dataframe_row, spans)])),
    "phoenix-csv": lambda spans: table([*map(_dataframe_row, spans)], repr),
    "langfuse": lambda spans: document({"data": [*map(_observation, spans)], "meta": {}}),
}


def langfuse_row(span, snake=False):
    row = {
        "id": span.id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id or "",
        "type": {"model": "GENERATION", "retriever": "RETRIEVER"}.get(span.kind, "SPAN"),
        "name": span.name,
        "startTime": span.start.strftime("%Y-%m-%d %H:%M:%S.%f"),
        "endTime": span.end.strftime("%Y-%m-%d %H:%M:%S.%f"),
        "input": span.input if isinstance(span.input, str | None) else json.dumps(span.input),
        "output": span.output,
        "providedModelName": span.model,
        "modelParameters": json.dumps(span.parameters),
        "metadata": {**span.metadata, "attributes": span.attributes},
    }
    return {re.sub("([A-Z])", r"_\1", k).lower() if snake else k: v for k, v in row.items()}


def _encoded_twice(row):
    return {**row, "input": json.dumps(row["input"])}


def _typed_parquet(spans, metadata_type=None):
    """With metadata as a map or a struct, and text as bytes."""
    rows = [langfuse_row(span, snake=True) for span in spans]
    flat = [
        _as_texts({**span.metadata, **{f"attributes.{k}": v for k, v in span.attributes.items()}})
        for span in spans
    ]
    table = pyarrow.parquet.read_table(io.BytesIO(parquet(rows))).drop_columns("metadata")
    table = table.set_column(0, "id", table["id"].cast(pyarrow.binary()))
    file = io.BytesIO()
    pyarrow.parquet.write_table(
        table.append_column("metadata", pyarrow.array(flat, metadata_type)), file
    )
    return file.getvalue()


LANGFUSE_FORMS = {
    "blob-parquet-map": lambda spans: _typed_parquet(
        spans, pyarrow.map_(pyarrow.string(), pyarrow.string())
    ),
    "blob-parquet-struct": _typed_parquet,
    "batch-json": lambda spans: document([*map(langfuse_row, spans)]),
    "batch-csv": lambda spans: table([*map(langfuse_row, spans)], quoting=csv.QUOTE_ALL),
    "old-csv": lambda spans: table([_encoded_twice(langfuse_row(span)) for span in spans]),
    "download": lambda spans: document({"observations": [*map(langfuse_row, spans)], "scores": []}),
    "blob-lines": lambda spans: lines(langfuse_row(span, snake=True) for span in spans),
    "blob-parquet": lambda spans: parquet([langfuse_row(span, snake=True) for span in spans]),
}


def langsmith_run(span):
    return {
        "id": span.id,
        "trace_id": span.trace_id,
        "parent_run_id": span.parent_id,
        "run_type": {"model": "llm", "other": "chain"}.get(span.kind, span.kind),
        "name": span.name,
        "start_time": span.start.replace(tzinfo=None).isoformat(),
        "end_time": span.end.replace(tzinfo=None).isoformat(),
        "inputs": span.input,
        "outputs": span.output,
        "error": span.error,
        "extra": {"invocation_params": span.parameters, "metadata": span.metadata},
    }


LANGSMITH_FORMS = {
    "lines": lambda spans: lines(map(langsmith_run, reversed(spans))),
    "query": lambda spans: document({"runs": [*map(langsmith_run, spans)], "cursors": {}}),
    "items": lambda spans: document({"items": [*map(langsmith_run, spans)]}),
    "csv": lambda spans: table([*map(langsmith_run, spans)]),
    "parquet": lambda spans: parquet([*map(langsmith_run, spans)]),
}
