"""The finding over OTLP/HTTP: a span linked to the failing call, and an evaluation event on it."""

import os
import re
from datetime import datetime
from typing import Any

from mincontext_core import __version__
from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import digest, to_bytes
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Source
from mincontext_exporters.datasets import refuse_file
from mincontext_exporters.item import causes, storable
from mincontext_exporters.otlp import Receiver, pairs
from mincontext_importers.platforms.connection import RefusedError

_EVENT = "gen_ai.evaluation.result"
_CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SPAN_KIND_INTERNAL = 1
_NO_SUCH_SIGNAL = (404, 405, 415, 501)


class OtelExporter:
    def preview(self, package: Package, destination: Destination) -> Json:
        """Both requests as OTLP/JSON. Ids and times come from the package, so repeats are equal."""
        refuse_file("otel", destination)
        source = package.result.source or Source(platform="")
        time, ids = _nanoseconds(package), _own_ids(package)
        evaluated = _source_ids(source)
        evaluation = _attributes(_evaluation(package, source))
        span = {
            **ids,
            "name": "mincontext.reduce",
            "kind": _SPAN_KIND_INTERNAL,
            "startTimeUnixNano": time,
            "endTimeUnixNano": time,
            "attributes": _attributes(_finding(package, source)),
            # For backends that keep no logs.
            "events": [{"timeUnixNano": time, "name": _EVENT, "attributes": evaluation}],
            "links": [evaluated] if evaluated else [],
        }
        record = {
            **(evaluated or ids),
            "timeUnixNano": time,
            "eventName": _EVENT,
            "attributes": evaluation,
        }
        return {
            "traces": _request("Spans", "spans", span),
            "logs": _request("Logs", "logRecords", record),
        }

    def export(self, package: Package, destination: Destination) -> Exported:
        requests, traces = self.preview(package, destination), Receiver("traces")
        traces.send(requests["traces"])
        warnings = []
        if not _source_ids(package.result.source or Source(platform="")):
            warnings.append("The source has no OpenTelemetry ids, so the span links to nothing.")
        logs = Receiver("logs")
        try:
            if logs.is_configured or not traces.is_configured:
                logs.send(requests["logs"])
        except RefusedError as error:
            if error.status not in _NO_SUCH_SIGNAL:
                raise
            warnings.append("The receiver takes no logs, so the event is only on the span.")
        trace_id = _own_ids(package)["traceId"]
        return Exported(f"trace {trace_id} at {traces.shown_url}", trace_id, warnings)


def _finding(package: Package, source: Source) -> Json:
    result = package.result
    rate, interval = result.rate, (result.rate and result.rate.interval) or (None, None)
    facts: Json = {
        "id": result.id,
        "status": result.status,
        "finding": result.headline(),
        "predicate": result.predicate,
        "model": result.model,
        "units.before": result.before.units,
        "units.after": result.after.units,
        "tokens.before": result.before.tokens,
        "tokens.after": result.after.tokens,
        "tokens.estimated": result.before.estimated or result.after.estimated,
        "rate": rate and rate.value,
        "rate.samples": rate and rate.samples,
        "rate.low": interval[0],
        "rate.high": interval[1],
        "source.platform": source.platform or None,
        "source.trace_id": source.trace_id,
        "source.span_id": source.call_id,
        "source.url": source.url,
    }
    if os.environ.get(_CONTENT_SWITCH, "").lower() in ("true", "span_only", "span_and_event"):
        # Not under gen_ai.*, or backends would take the span for a model call.
        facts |= {
            "cause": "\n".join(causes(package)),
            "request": to_bytes(package.request).decode(),
        }
    return {f"mincontext.{name}": value for name, value in facts.items()}


def _evaluation(package: Package, source: Source) -> Json:
    result = package.result
    return {
        "gen_ai.evaluation.name": RESULT_KEY,
        "gen_ai.evaluation.score.label": result.status,
        "gen_ai.evaluation.score.value": result.rate and result.rate.value,
        "gen_ai.evaluation.explanation": result.headline(),
        "gen_ai.response.id": source.response_id,
    }


def _request(signal: str, key: str, entry: Json) -> Json:
    resource = {"service.name": "mincontext", **pairs("OTEL_RESOURCE_ATTRIBUTES")}
    resource["service.name"] = os.environ.get("OTEL_SERVICE_NAME") or resource["service.name"]
    scoped = {"scope": {"name": "mincontext", "version": __version__}, key: [entry]}
    described = {"resource": {"attributes": _attributes(resource)}, f"scope{signal}": [scoped]}
    return {f"resource{signal}": [described]}


def _attributes(values: Json) -> list[Json]:
    return [{"key": k, "value": _any_value(v)} for k, v in values.items() if v is not None]


def _any_value(value: Any) -> Json:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue": value} if isinstance(value, float) else {"stringValue": storable(value)}


def _own_ids(package: Package) -> dict[str, str]:
    own = digest([package.fingerprint, package.result.id])
    return {"traceId": own[:32], "spanId": own[32:48]}


def _source_ids(source: Source) -> dict[str, str] | None:
    trace, span = (source.trace_id or "").lower(), (source.call_id or "").lower()
    is_otel = re.fullmatch("[0-9a-f]{32}", trace) and re.fullmatch("[0-9a-f]{16}", span)
    return {"traceId": trace, "spanId": span} if is_otel else None


def _nanoseconds(package: Package) -> str:
    try:
        seconds = datetime.fromisoformat(package.result.created_at).timestamp()
    except ValueError:
        raise InputError(f"{package.origin}: result.json: created_at is not a time.") from None
    return str(max(0, int(seconds)) * 10**9)
