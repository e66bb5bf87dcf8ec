"""A strict stand-in for a Langfuse server, written from its OpenAPI spec and its SDK."""

import base64
import hashlib
import json
import re
import secrets
from datetime import UTC, datetime

import pytest

from tests.support.fake_platform import FakePlatform, Refusal, Response, page, route
from tests.support.openapi import Spec

PUBLIC_KEY, SECRET_KEY = "pk-lf-fake", "sk-lf-fake-key-for-tests"
PROJECT = "cm0exampleproject00000001"
_GROUPS = {
    "core": ("id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type"),
    "basic": ("name", "level", "statusMessage", "version", "environment", "sessionId"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "model": ("model", "modelParameters"),
    "usage": ("usageDetails",),
    "prompt": ("promptId", "promptName", "promptVersion"),
}
_NO_PRICES = dict.fromkeys(("modelId", "inputPrice", "outputPrice", "totalPrice"))
_LEGACY_BLANKS = _NO_PRICES | {
    **dict.fromkeys(("completionStartTime", "promptId", "promptName", "promptVersion", "latency")),
    **dict.fromkeys(("calculatedInputCost", "calculatedOutputCost", "calculatedTotalCost")),
    "timeToFirstToken": None,
    "usage": {"input": 0, "output": 0, "total": 0, "unit": None},
    "costDetails": {},
}
_CONTROL = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f]")
_MEDIA_TOKEN = re.compile(r"@@@langfuseMedia:[^@]*?\|id=([^|]+)\|[^@]*@@@")


def _now():
    return datetime.now(UTC).isoformat()


def _stripped(value):
    if isinstance(value, dict):
        return {key: _stripped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stripped(item) for item in value]
    return _CONTROL.sub("", value) if isinstance(value, str) else value


def _parsed(text):
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        return text


def _meets(row, type, column, operator, value):
    if (type, operator) == ("arrayOptions", "any of"):
        return bool(set(row[column]) & set(value))
    if type == "datetime" and operator in (">=", "<"):
        is_before = datetime.fromisoformat(row[column]) < datetime.fromisoformat(value)
        return is_before == (operator == "<")
    assert (type, operator) == ("string", "=")
    return row[column] == value


def _media_id(digest):
    return base64.urlsafe_b64encode(digest).decode()[:22]


class FakeLangfuse(FakePlatform):
    """Langfuse 4, until `legacy` is set. The switches can be changed at any time."""

    spec = Spec("langfuse", lambda spec: None)

    def __init__(self):
        super().__init__()
        self.legacy = False
        self.has_bucket = True
        self.page_size = 1000
        self.empty_pages = False
        """Every other page of observations is empty."""
        self.cuts_metadata = False
        self.response_limit, self.body_limit = 5_000_000, 4_500_000
        self.observations, self.scores, self.comments = {}, {}, []
        self.datasets, self.items, self.media = {}, {}, {}
        self.owners = {}
        """The dataset of each item id that was ever used."""
        self.environment = {
            "LANGFUSE_BASE_URL": self.url,
            "LANGFUSE_PUBLIC_KEY": PUBLIC_KEY,
            "LANGFUSE_SECRET_KEY": SECRET_KEY,
        }

    def add_observations(self, records):
        """Store observations of either API generation, as an export holds them."""
        for record in records:
            row = {name: record.get(name) for group in _GROUPS.values() for name in group}
            for name in ("input", "output"):
                if not isinstance(row[name], str | None):
                    row[name] = json.dumps(row[name], ensure_ascii=False)
            row["usageDetails"] = row["usageDetails"] or {}
            row["level"] = row["level"] or "DEFAULT"
            # The server stores numbers as JavaScript does.
            row["modelParameters"] = row["modelParameters"] and {
                name: int(value) if isinstance(value, float) and value.is_integer() else value
                for name, value in row["modelParameters"].items()
            }
            row["environment"] = row["environment"] or "default"
            row["traceTags"] = record.get("traceTags", [])
            self.observations[row["id"]] = row | {"projectId": PROJECT}

    def rename_dataset(self, old, new):
        self.datasets[new] = self.datasets.pop(old) | {"name": new}

    def add_call(self, request, message, *, trace_id=None, **fields):
        """A generation as `langfuse.openai` records a chat call. Returns its id."""
        content = {name: request[name] for name in ("messages", "tools") if name in request}
        row = {
            "id": secrets.token_hex(8),
            "traceId": trace_id or secrets.token_hex(16),
            "type": "GENERATION",
            "name": "OpenAI-generation",
            "startTime": _now(),
            "endTime": _now(),
            "input": content if "tools" in content else content["messages"],
            "output": message,
            "model": request["model"],
            "modelParameters": {k: v for k, v in request.items() if k not in (*content, "model")},
            "metadata": {},
        }
        self.add_observations([row | fields])
        return (row | fields)["id"]

    def add_media(self, content, content_type):
        """The token that stands for `content` in a trace."""
        media_id = _media_id(hashlib.sha256(content).digest())
        self.media[media_id] = {"type": content_type, "content": content, "confirmed": True}
        return f"@@@langfuseMedia:type={content_type}|id={media_id}|source=base64_data_uri@@@"

    def add_score(self, **fields):
        """Takes the fields of the create route."""
        row = {"id": secrets.token_hex(8), "dataType": "NUMERIC"} | fields
        self.scores[row["id"]] = row
        return row["id"]

    def add_comment(self, object_type, object_id, content):
        row = {"objectType": object_type, "objectId": object_id, "content": content}
        self.comments.append(row | self._stamped() | {"id": secrets.token_hex(8)})
        return self.comments[-1]["id"]

    def link(self, observation_id):
        trace_id = self.observations[observation_id]["traceId"]
        return f"{self.url}/project/{PROJECT}/traces/{trace_id}?observation={observation_id}"

    def admit(self, request):
        sent = request.headers.get("Authorization")
        expected = "Basic " + base64.b64encode(f"{PUBLIC_KEY}:{SECRET_KEY}".encode()).decode()
        if request.path.startswith("/bucket/"):
            if sent:
                self.violations.append(f"{request} is a signed URL, and was sent the keys")
        elif sent != expected and not request.path.endswith("/health"):
            raise Refusal(401, "Invalid credentials. Confirm that you've configured the host.")
        elif len(request.body) > self.body_limit:
            raise Refusal(413, "Body exceeded the limit")
        if self.legacy and request.path.endswith(("/v2/observations", "/v3/scores")):
            raise Refusal(404, "Not Found")
        if not self.legacy and re.match("/api/public/(traces|observations)", request.path):
            raise Refusal(404, "Not Found")

    def _stamped(self):
        return {"projectId": PROJECT, "createdAt": _now(), "updatedAt": _now()}

    def _numbered(self, request, rows):
        number, limit = int(request.param("page", 1)), int(request.param("limit", 50))
        if limit > 100:
            raise Refusal(400, "limit must be at most 100")
        limit = min(limit, self.page_size)
        counts = {"totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        meta = {"page": number, "limit": limit, **counts}
        return {"data": page(rows, (number - 1) * limit, limit)[0], "meta": meta}

    @route("GET", "/api/public/health")
    def get_health(self, request):
        return {"version": "3.150.0" if self.legacy else "4.59.0", "status": "OK"}

    @route("GET", "/api/public/projects")
    def get_projects(self, request):
        organization = {"id": "org", "name": "Example"}
        return {
            "data": [{"id": PROJECT, "name": "demo", "organization": organization, "metadata": {}}]
        }

    # Observations

    def _select(self, request):
        wanted = {n: request.param(n) for n in ("traceId", "sessionId", "type") if request.param(n)}
        conditions = json.loads(request.param("filter", "[]"))
        end = datetime.fromisoformat(request.param("toStartTime", "9999-01-01T00:00Z"))
        rows = [
            row
            for row in self.observations.values()
            if wanted.items() <= row.items() and datetime.fromisoformat(row["startTime"]) < end
            if all(_meets(row, **condition) for condition in conditions)
        ]
        return sorted(rows, key=lambda row: row["startTime"], reverse=True)

    @route("GET", "/api/public/v2/observations")
    def list_observations(self, request):
        limit, cursor = int(request.param("limit", 50)), request.param("cursor", "0")
        if limit > 1000 or request.param("parseIoAsJson") == "true":
            raise Refusal(400, "Invalid request data")
        if self.empty_pages and not cursor.endswith("!"):
            return {"data": [], "meta": {"cursor": f"{cursor}!"}}
        rows, cursor = page(self._select(request), cursor.rstrip("!"), min(limit, self.page_size))
        groups = ["core", *request.param("fields", "basic").split(",")]
        data = [{n: row[n] for g in groups for n in _GROUPS[g]} | _NO_PRICES for row in rows]
        whole = request.param("expandMetadata", "").split(",")
        for row in data:
            if self.cuts_metadata and row.get("metadata"):
                row["metadata"] = {
                    key: value if key in whole else self._cut(value)
                    for key, value in row["metadata"].items()
                }
        if len(json.dumps(data)) > self.response_limit:
            raise Refusal(413, "The response is too large")
        return {"data": data, "meta": {"cursor": cursor} if cursor else {}}

    def _cut(self, value):
        return _parsed((value if isinstance(value, str) else json.dumps(value))[:200])

    def _as_legacy(self, row):
        io = {name: _parsed(row[name]) for name in ("input", "output")}
        return row | io | _LEGACY_BLANKS | {"usagePricingTierName": None}

    @route("GET", "/api/public/observations")
    def list_legacy_observations(self, request):
        return self._numbered(request, [self._as_legacy(row) for row in self._select(request)])

    @route("GET", "/api/public/observations/{id}")
    def get_legacy_observation(self, request, observation_id):
        if observation_id not in self.observations:
            raise Refusal(404, "Observation not found within authorized project")
        return self._as_legacy(self.observations[observation_id])

    @route("GET", "/api/public/traces/{id}")
    def get_legacy_trace(self, request, trace_id):
        rows = [row for row in self.observations.values() if row["traceId"] == trace_id]
        if not rows:
            raise Refusal(404, f"Trace {trace_id} not found within authorized project")
        scores = [self._score_v1(s) for s in self.scores.values() if s["traceId"] == trace_id]
        return dict.fromkeys(("name", "sessionId", "release", "version", "userId")) | {
            "id": trace_id,
            "timestamp": rows[0]["startTime"],
            "tags": [],
            "public": False,
            "environment": "default",
            "htmlPath": f"/project/{PROJECT}/traces/{trace_id}",
            "observations": [self._as_legacy(row) for row in rows],
            "scores": scores,
        }

    # Scores and comments

    def _score(self, score):
        fixed = {"source": "API", "timestamp": _now(), "environment": "default", "comment": None}
        return fixed | self._stamped() | score

    def _score_v1(self, score):
        row = dict.fromkeys(("authorUserId", "metadata", "configId", "queueId")) | self._score(
            score
        )
        is_text = isinstance(score["value"], str)
        return row | ({"value": 0, "stringValue": score["value"]} if is_text else {})

    @route("GET", "/api/public/v3/scores")
    def list_scores(self, request):
        limit, groups = int(request.param("limit", 50)), request.param("fields", "").split(",")
        if limit > 100:
            raise Refusal(400, "limit must be at most 100")
        wanted = {n: request.param(n) for n in ("traceId", "name", "id") if request.param(n)}
        scores = [self._score(s) for s in self.scores.values() if wanted.items() <= s.items()]
        for name, operator in (("fromTimestamp", ">="), ("toTimestamp", "<")):
            if bound := request.param(name):
                scores = [s for s in scores if _meets(s, "datetime", "timestamp", operator, bound)]
        rows, cursor = page(scores, request.param("cursor"), min(limit, self.page_size))
        for row in rows:
            trace_id, observation_id = row.pop("traceId", None), row.pop("observationId", None)
            session_id = row.pop("sessionId", None)
            if "details" not in groups:
                del row["comment"]
            if "subject" in groups and observation_id:
                row["subject"] = {"kind": "observation", "id": observation_id, "traceId": trace_id}
            elif "subject" in groups and not trace_id:
                row["subject"] = {"kind": "session", "id": session_id}
            elif "subject" in groups:
                row["subject"] = {"kind": "trace", "id": trace_id}
        return {"data": rows, "meta": {"limit": limit, **({"cursor": cursor} if cursor else {})}}

    @route("POST", "/api/public/scores")
    def create_score(self, request):
        """Like the real server, this takes a score for a trace that does not exist."""
        score = {name: value for name, value in request.json.items() if value is not None}
        is_text = score.get("dataType") in ("CATEGORICAL", "TEXT")
        if "traceId" not in score or is_text != isinstance(score["value"], str):
            raise Refusal(400, "Invalid request data")
        return {"id": self.add_score(**score)}

    @route("GET", "/api/public/comments")
    def list_comments(self, request):
        wanted = {n: request.param(n) for n in ("objectType", "objectId") if request.param(n)}
        return self._numbered(request, [c for c in self.comments if wanted.items() <= c.items()])

    @route("POST", "/api/public/comments")
    def create_comment(self, request):
        body = request.json
        key = "traceId" if body["objectType"] == "TRACE" else "id"
        if body["projectId"] != PROJECT or not 1 <= len(body["content"]) <= 5000:
            raise Refusal(400, "Invalid request data")
        if not any(row[key] == body["objectId"] for row in self.observations.values()):
            raise Refusal(404, "Reference object not found")
        return {"id": self.add_comment(body["objectType"], body["objectId"], body["content"])}

    # Datasets

    @route("POST", "/api/public/v2/datasets")
    def upsert_dataset(self, request):
        blank = dict.fromkeys(("description", "metadata", "inputSchema", "expectedOutputSchema"))
        new = blank | self._stamped() | {"id": secrets.token_hex(8)}
        dataset = self.datasets.setdefault(request.json["name"], new)
        dataset.update({name: value for name, value in request.json.items() if value is not None})
        return dataset

    @route("GET", "/api/public/v2/datasets/{name}")
    def get_dataset(self, request, name):
        if name not in self.datasets:
            raise Refusal(404, "Dataset not found")
        return self.datasets[name]

    @route("POST", "/api/public/dataset-items")
    def upsert_item(self, request):
        given = {name: value for name, value in request.json.items() if value is not None}
        dataset = self.get_dataset(request, given["datasetName"])
        item_id = given.get("id") or secrets.token_hex(8)
        blank = dict.fromkeys(
            ("input", "expectedOutput", "metadata", "sourceTraceId", "sourceObservationId")
        )
        new = {"id": item_id, "datasetId": dataset["id"], "status": "ACTIVE", "mediaReferences": []}
        item = self.items.get(item_id, blank | new | self._stamped())
        if self.owners.setdefault(item_id, item["datasetId"]) != dataset["id"]:
            raise Refusal(409, "The item's id exists in another dataset")
        if len(item_id) > 255 or set(_MEDIA_TOKEN.findall(json.dumps(given))) - set(self.media):
            raise Refusal(400, "Invalid id, or a reference to unknown media")
        self.items[item_id] = item | _stripped(given)
        return self.items[item_id]

    @route("GET", "/api/public/dataset-items")
    def list_items(self, request):
        dataset = self.get_dataset(request, request.param("datasetName"))
        items = [item for item in self.items.values() if item["datasetId"] == dataset["id"]]
        return self._numbered(request, items)

    @route("GET", "/api/public/dataset-items/{id}")
    def get_item(self, request, item_id):
        if item_id not in self.items:
            raise Refusal(404, "Dataset item not found")
        return self.items[item_id]

    # Media

    @route("POST", "/api/public/media")
    def start_upload(self, request):
        if not self.has_bucket:
            raise Refusal(500, "Media upload to blob storage not enabled or no bucket configured")
        media_id = _media_id(base64.b64decode(request.json["sha256Hash"]))
        media = self.media.setdefault(media_id, {"type": request.json["contentType"]})
        url = None if media.get("confirmed") else f"{self.url}/bucket/{media_id}?signature=s3cret"
        return {"mediaId": media_id, "uploadUrl": url}

    @route("PUT", "/bucket/{id}")
    def upload(self, request, media_id):
        digest, media = hashlib.sha256(request.body).digest(), self.media[media_id]
        signed = (media["type"], base64.b64encode(digest).decode())
        if (request.headers["Content-Type"], request.headers["x-amz-checksum-sha256"]) != signed:
            raise Refusal(403, "SignatureDoesNotMatch")
        media["content"] = request.body
        return Response(b"")

    @route("PATCH", "/api/public/media/{id}")
    def finish_upload(self, request, media_id):
        self.media[media_id]["confirmed"] = request.json["uploadHttpStatus"] in (200, 201)
        return Response(status=204)

    @route("GET", "/api/public/media/{id}")
    def get_media(self, request, media_id):
        media = self.media.get(media_id, {})
        if not media.get("confirmed"):
            raise Refusal(404, "Media not yet uploaded")
        return {
            "mediaId": media_id,
            "contentType": media["type"],
            "contentLength": len(media["content"]),
            "uploadedAt": _now(),
            "url": f"{self.url}/bucket/{media_id}?signature=s3cret",
            "urlExpiry": _now(),
        }

    @route("GET", "/bucket/{id}")
    def download(self, request, media_id):
        return Response(self.media[media_id]["content"])


@pytest.fixture
def langfuse(monkeypatch):
    with FakeLangfuse() as fake:
        yield fake.configure(monkeypatch)
