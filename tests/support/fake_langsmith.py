"""A strict stand-in for a LangSmith server, written from its OpenAPI spec and its SDK."""

import email
import email.policy
import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fake_platform import FakePlatform, Refusal, Response, page, route
from tests.support.openapi import Spec

KEY = "lsv2_pt_fake_key_for_tests"
WORKSPACE = "5b1f0c52-7d0e-4a53-9a44-0c6f3e1d2a10"
_V1_NAMES = {"project_id": "session_id", "manifest": "serialized"}
_V1_FIELDS = (
    *("id", "name", "run_type", "status", "start_time", "end_time", "error", "extra", "inputs"),
    *("outputs", "serialized", "parent_run_id", "parent_run_ids", "trace_id", "dotted_order"),
    "tags",
)
_TOKENS = ("prompt_tokens", "completion_tokens")


def _amend(spec):
    """What SDK 0.18 sends, and the spec of June 2026 lacks."""
    paths, schemas = spec["paths"], spec["components"]["schemas"]
    for path in [path for path in paths if path.startswith("/v2/")]:
        paths[f"/api{path}"] = paths.pop(path)
    paths["/api/v1/platform/datasets/{dataset_id}/examples"] = paths.pop(
        "/v1/platform/datasets/{dataset_id}/examples"
    )
    trace = paths["/api/v2/traces/{trace_id}/runs"]["get"]["parameters"]
    for parameter in [*trace, *paths["/api/v2/runs/{run_id}"]["get"]["parameters"]]:
        if parameter["name"].endswith("start_time"):
            parameter["required"] = False
    trace += [{"name": name, "in": "query", "schema": {}} for name in ("page_size", "cursor")]
    by_project = [{"name": "project_id", "in": "query", "schema": {}}]
    paths["/api/v2/runs/rules"] = {"get": {"parameters": by_project, "responses": {"200": {}}}}
    examples = paths["/api/v1/examples"]["get"]["parameters"]
    examples.append({"name": "inline_s3_urls", "in": "query", "schema": {}})
    schemas["FeedbackCreateSchema"]["properties"]["extend_trace_retention"] = {"type": "boolean"}
    schemas["ExampleUpdate"]["properties"]["id"] = {"type": "string"}


def _now():
    return datetime.now(UTC).isoformat()


def _time(text):
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _find(table, key, noun):
    if key not in table:
        raise Refusal(404, f"{noun} not found")
    return table[key]


def _listing(request, rows):
    if int(request.param("limit", 100)) > 100:
        raise Refusal(422, "limit must be at most 100")
    return page(rows, request.param("offset"), int(request.param("limit", 100)))[0]


def _matching(request, rows, **fields):
    """The rows whose field is among the values of the query parameter, for each one given."""
    given = {name: field for name, field in fields.items() if name in request.params}
    return [r for r in rows if all(r.get(f) in request.params[n] for n, f in given.items())]


class FakeLangSmith(FakePlatform):
    """Laid out like a self-hosted server. The switches can be changed at any time."""

    spec = Spec("langsmith", _amend)

    def __init__(self):
        super().__init__()
        self.version = "0.17.2"
        self.v1_reads = False
        self.multipart = True
        self.out_of_line = False
        """v1 routes give a signed URL in place of inputs and outputs."""
        self.page_size = 100
        self.forbidden_projects = set()
        self.projects, self.runs, self.shared = {}, {}, {}
        self.datasets, self.examples, self.feedback, self.files = {}, {}, {}, {}
        self.deleted_examples, self.feedback_configs = set(), []
        self.environment = {"LANGSMITH_ENDPOINT": f"{self.url}/api/v1", "LANGSMITH_API_KEY": KEY}

    def become_old(self):
        self.version, self.v1_reads = "0.13.9", True

    def add_project(self, name, project_id=None, **fields):
        project_id = project_id or str(uuid.uuid5(uuid.NAMESPACE_DNS, name))
        project = {"id": project_id, "name": name, "tenant_id": WORKSPACE, "start_time": _now()}
        return self.projects.setdefault(project_id, project | fields)["id"]

    def add_runs(self, records, project="demo"):
        """Store runs of either API generation, as an export holds them."""
        for record in records:
            run = {_V1_NAMES.get(name, name): value for name, value in record.items()}
            project_id = self.add_project(project, run.get("session_id"))
            self.runs[run["id"]] = {name: run.get(name) for name in _V1_FIELDS} | {
                "run_type": run["run_type"].lower(),
                "status": (run.get("status") or "success").lower(),
                "parent_run_id": run.get("parent_run_id")
                or (run.get("parent_run_ids") or [None])[-1],
                "session_id": project_id,
                "app_path": f"/o/{WORKSPACE}/projects/p/{project_id}/r/{run['id']}",
            }
            self.runs[run["id"]] |= {name: run[name] for name in _TOKENS if run.get(name)}
            self.add_runs(run.get("child_runs") or [], project)

    def add_call(self, request, completion, *, parent=None, project="demo", start=None):
        """A run as `wrap_openai` records it, below `parent` or a new root. Returns its id."""
        start = start or datetime.now(UTC)
        parent = parent or self._add_run("chain", {}, {}, None, project, start)
        return self._add_run("llm", request, completion, self.runs[parent], project, start)

    def _add_run(self, run_type, inputs, outputs, parent, project, start):
        version_7 = f"{int(start.timestamp() * 1000):012x}7{uuid.uuid4().hex[13:]}"
        run_id = str(uuid.UUID(version_7))
        order = f"{start:%Y%m%dT%H%M%S%f}Z{run_id}"
        run = {
            "id": run_id,
            "name": "ChatOpenAI" if parent else "app",
            "run_type": run_type,
            "start_time": start.isoformat(),
            "end_time": (start + timedelta(microseconds=1)).isoformat(),
            "inputs": inputs,
            "outputs": outputs,
            "extra": {"metadata": {"ls_provider": "openai"}},
            "trace_id": parent["trace_id"] if parent else run_id,
            "parent_run_ids": [*parent["parent_run_ids"], parent["id"]] if parent else [],
            "dotted_order": f"{parent['dotted_order']}.{order}" if parent else order,
        }
        self.add_runs([run], project)
        return run_id

    def add_feedback(self, run_id, key, **fields):
        of_run = {name: self.runs.get(run_id, {}).get(name) for name in ("trace_id", "session_id")}
        row = {"id": str(uuid.uuid4()), "run_id": run_id, "key": key, **of_run, **fields}
        self.feedback[row["id"]] = {"created_at": _now(), "modified_at": _now(), **row}
        return self.feedback[row["id"]]

    def share(self, run_id):
        """The public link of a run's trace."""
        token = str(uuid.uuid4())
        self.shared[token] = self.runs[run_id]["trace_id"]
        return f"{self.url}/public/{token}/r"

    def link(self, run_id):
        return self.url + self.runs[run_id]["app_path"]

    def admit(self, request):
        path, key = request.path, request.headers.get("x-api-key")
        if "/public/" in path:
            if key:
                self.violations.append(f"{request} needs no key, and was sent one")
        elif key != KEY and not path.endswith("/info"):
            raise Refusal(401, "Invalid token")
        if request.headers.get("x-tenant-id", WORKSPACE) != WORKSPACE:
            raise Refusal(403, "Forbidden")
        if path.startswith("/api/v2/") and int(self.version.split(".")[1]) < 16:
            raise Refusal(404, "Not Found")

    @route("GET", "/api/v1/info")
    def get_info(self, request):
        flags = {"dataset_examples_multipart_enabled": self.multipart}
        return {"version": self.version, "instance_flags": flags}

    @route("GET", "/api/v1/sessions")
    def list_projects(self, request):
        rows = _matching(request, self.projects.values(), name="name", id="id")
        if request.param("reference_free", "").lower() == "true":
            rows = [row for row in rows if "reference_dataset_id" not in row]
        if request.param("sort_by") == "start_time":
            rows.sort(key=lambda row: row["start_time"], reverse=True)
        return _listing(request, rows)

    @route("GET", "/api/v1/public/download")
    def download(self, request):
        return Response(_find(self.files, request.param("jwt"), "File"))

    def _sign(self, content):
        token = uuid.uuid4().hex
        self.files[token] = content
        return {"presigned_url": f"/public/download?jwt={token}"}

    def _select(self, newest_first=True, **wanted):
        runs = [
            run
            for run in self.runs.values()
            if all(values is None or run[field] in values for field, values in wanted.items())
        ]
        return sorted(runs, key=lambda run: _time(run["start_time"]), reverse=newest_first)

    # Version 1 reads

    def _as_v1(self, run):
        if not self.v1_reads:
            raise Refusal(404, "Not Found")
        run = dict(run)
        for name in ("inputs", "outputs") if self.out_of_line else ():
            run[f"{name}_s3_urls"] = {"ROOT": self._sign(json.dumps(run[name]).encode())}
            run[name] = None
        return run

    @route("GET", "/api/v1/runs/{id}")
    def get_run_v1(self, request, run_id):
        return self._as_v1(_find(self.runs, run_id, "Run"))

    @route("POST", "/api/v1/runs/query")
    def query_v1(self, request):
        query = request.json
        if query.get("limit", 100) > 100:
            raise Refusal(422, "limit must be at most 100")
        runs = self._select(
            session_id=query.get("session"),
            id=query.get("id"),
            trace_id=query.get("trace") and [query["trace"]],
            run_type=query.get("run_type") and [query["run_type"]],
        )
        runs = self._of_kind(runs, query.get("is_root"), query.get("error"))
        if before := re.fullmatch(r'lt\(start_time, "(.*)"\)', query.get("filter", "")):
            runs = [run for run in runs if _time(run["start_time"]) < _time(before[1])]
        if query.get("start_time"):
            runs = [run for run in runs if _time(run["start_time"]) >= _time(query["start_time"])]
        runs, cursor = page(runs, query.get("cursor"), self.page_size)
        optional = {"inputs", "outputs", "inputs_s3_urls", "outputs_s3_urls", "extra", "serialized"}
        left_out = optional - set(query.get("select") or optional)
        rows = [{k: v for k, v in self._as_v1(run).items() if k not in left_out} for run in runs]
        return {"runs": rows, "cursors": {"next": cursor}}

    @route("POST", "/api/v1/public/{token}/runs/query")
    def query_shared_v1(self, request, token):
        runs = self._select(trace_id=[_find(self.shared, token, f"Share token {token}")])
        return {"runs": [self._as_v1(run) for run in runs], "cursors": {"next": None}}

    # Version 2 reads

    def _as_v2(self, run, selects):
        fields = {name.lower() for name in selects or []} | {"id"}
        run = run | {"run_type": run["run_type"].upper(), "status": run["status"].upper()}
        values = {name: run.get(_V1_NAMES.get(name, name)) for name in fields}
        return {name: value for name, value in values.items() if value is not None}

    def _v2_page(self, runs, selects, cursor):
        runs, cursor = page(runs, cursor, self.page_size)
        items = [self._as_v2(run, selects) for run in runs]
        return {"items": items, **({"next_cursor": cursor} if cursor else {})}

    @route("GET", "/api/v2/runs/{id}")
    def get_run(self, request, run_id):
        runs = self._select(id=[run_id], session_id=[request.param("project_id")])
        if not runs:
            raise Refusal(404, "Run not found")
        return self._as_v2(runs[0], request.params.get("selects"))

    @route("GET", "/api/v2/traces/{id}/runs")
    def list_trace(self, request, trace_id):
        bounds = [request.param("min_start_time"), request.param("max_start_time")]
        if any(bounds) != all(bounds) or int(request.param("page_size", 1)) > 100:
            raise Refusal(400, "Give both time bounds or neither, and a page size up to 100")
        runs = self._select(False, trace_id=[trace_id], session_id=[request.param("project_id")])
        if all(bounds):
            runs = self._within(runs, *map(_time, bounds))
        return self._v2_page(runs, request.params.get("selects"), request.param("cursor"))

    @route("POST", "/api/v2/runs/query")
    def query(self, request):
        query = request.json
        if not query.get("project_ids"):
            raise Refusal(400, "project_ids is required")
        if self.forbidden_projects & set(query["project_ids"]):
            raise Refusal(403, "Forbidden")
        end = _time(query.get("max_start_time") or _now())
        start = _time(query.get("min_start_time") or (end - timedelta(days=1)).isoformat())
        runs = self._select(
            session_id=query["project_ids"],
            id=query.get("ids"),
            run_type=query.get("run_type") and [query["run_type"].lower()],
        )
        runs = self._of_kind(runs, query.get("is_root"), query.get("has_error"))
        runs = self._within(runs, start, end)
        return self._v2_page(runs, query.get("selects"), query.get("cursor"))

    def _of_kind(self, runs, is_root, has_error):
        return [
            run
            for run in runs
            if is_root in (None, not run["parent_run_id"])
            if has_error in (None, bool(run["error"]))
        ]

    def _within(self, runs, start, end):
        if end - start > timedelta(days=401):
            raise Refusal(400, "The time window is longer than 401 days")
        return [run for run in runs if start <= _time(run["start_time"]) < end]

    @route("POST", "/api/v2/public/{token}/runs/query")
    def query_shared(self, request, token):
        selects = request.json.get("selects", [])
        if {"INPUTS", "OUTPUTS", "MANIFEST"} & set(selects):
            raise Refusal(400, "This field cannot be selected")
        runs = self._select(False, trace_id=[_find(self.shared, token, f"Share token {token}")])
        return {"items": [self._as_v2(run, selects) for run in runs]}

    @route("GET", "/api/v2/public/{token}/run/{id}")
    def get_shared_run(self, request, token, run_id):
        run = _find(self.runs, run_id, "Run")
        is_shared = self.shared.get(token) == run["trace_id"]
        if not is_shared or _time(request.param("start_time")) != _time(run["start_time"]):
            raise Refusal(404, "Run not found")
        return self._as_v2(run, request.params["selects"])

    # Feedback

    @route("GET", "/api/v1/feedback")
    def list_feedback(self, request):
        rows = _matching(
            request, self.feedback.values(), run="run_id", key="key", session="session_id"
        )
        since = _time(request.param("min_created_at", "2000-01-01"))
        return _listing(request, [row for row in rows if _time(row["created_at"]) >= since])

    @route("GET", "/api/v1/feedback-configs")
    def list_feedback_configs(self, request):
        return _matching(request, self.feedback_configs, key="feedback_key")

    @route("POST", "/api/v1/feedback-configs")
    def create_feedback_config(self, request):
        self.feedback_configs.append(request.json | {"tenant_id": WORKSPACE, "modified_at": _now()})
        return self.feedback_configs[-1]

    @route("POST", "/api/v1/feedback")
    def create_feedback(self, request):
        row = dict(request.json)
        run = _find(self.runs, row.get("run_id"), "Run")
        if row.get("session_id") != run["session_id"]:
            raise Refusal(400, "session_id is required")
        if row.get("id") in self.feedback:
            raise Refusal(409, "Feedback already exists")
        return self.add_feedback(**row)

    @route("PATCH", "/api/v1/feedback/{id}")
    def update_feedback(self, request, feedback_id):
        row = _find(self.feedback, feedback_id, "Feedback")
        row.update(request.json, modified_at=_now())
        return row

    # Datasets

    @route("GET", "/api/v1/datasets")
    def list_datasets(self, request):
        return _listing(request, _matching(request, self.datasets.values(), name="name", id="id"))

    @route("GET", "/api/v1/datasets/{id}")
    def get_dataset(self, request, dataset_id):
        return _find(self.datasets, dataset_id, "Dataset")

    @route("POST", "/api/v1/datasets")
    def create_dataset(self, request):
        if any(dataset["name"] == request.json["name"] for dataset in self.datasets.values()):
            raise Refusal(409, "Dataset with this name already exists.")
        dataset_id = str(uuid.uuid4())
        self.datasets[dataset_id] = {
            "id": dataset_id,
            "name": request.json["name"],
            "description": request.json.get("description"),
            "data_type": "kv",
            "tenant_id": WORKSPACE,
            "session_count": 0,
            "created_at": _now(),
            "modified_at": _now(),
        }
        return self.datasets[dataset_id]

    def _shown(self, example, attachments=True):
        urls = {f"attachment.{k}": self._sign(v) for k, v in example["attachments"].items()}
        shown = {name: value for name, value in example.items() if name != "attachments"}
        return shown | {"attachment_urls": urls if attachments else None}

    @route("GET", "/api/v1/examples")
    def list_examples(self, request):
        rows = _matching(request, self.examples.values(), dataset="dataset_id", id="id")
        attachments = "attachment_urls" in request.params.get("select", [])
        return [self._shown(example, attachments) for example in _listing(request, rows)]

    @route("GET", "/api/v1/examples/{id}")
    def get_example(self, request, example_id):
        return self._shown(_find(self.examples, example_id, "Example"))

    def _create_example(self, example_id, dataset_id, fields):
        _find(self.datasets, dataset_id, "Dataset")
        if example_id in self.examples or example_id in self.deleted_examples:
            raise Refusal(409, "Example already exists")
        self.examples[example_id] = {
            "id": example_id,
            "dataset_id": dataset_id,
            "name": example_id[:4],
            "source_run_id": fields.get("source_run_id"),
            "created_at": _now(),
            "outputs": None,
            "metadata": {},
            "attachments": {},
        }
        return self._update_example(example_id, fields)

    def _update_example(self, example_id, fields):
        example = _find(self.examples, example_id, "Example")
        example.update({k: fields[k] for k in ("inputs", "outputs", "metadata") if k in fields})
        example["attachments"].update(fields.get("attachments", {}))
        example["modified_at"] = _now()
        return self._shown(example)

    def _refuse_nul(self, text):
        if b"\\u0000" in text:
            raise Refusal(422, "Text cannot hold a NUL character")

    @route("POST", "/api/v1/examples")
    def create_example(self, request):
        self._refuse_nul(request.body)
        example_id = request.json.get("id") or str(uuid.uuid4())
        return self._create_example(example_id, request.json["dataset_id"], request.json)

    @route("PATCH", "/api/v1/examples/{id}")
    def update_example(self, request, example_id):
        self._refuse_nul(request.body)
        return self._update_example(example_id, request.json)

    @route("POST", "/api/v1/platform/datasets/{id}/examples")
    @route("PATCH", "/api/v1/platform/datasets/{id}/examples")
    def write_examples(self, request, dataset_id):
        if not self.multipart:
            raise Refusal(404, "Not Found")
        examples = self._parts(request)
        for example_id, fields in examples.items():
            if request.method == "POST":
                self._create_example(example_id, dataset_id, fields)
            else:
                self._update_example(example_id, fields)
        return Response({"count": len(examples), "example_ids": list(examples)}, 201)

    def _parts(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        examples = {}
        for part in email.message_from_bytes(head + request.body, policy=email.policy.HTTP).walk():
            if part.is_multipart():
                continue
            example_id, *field = part.get_param("name", header="content-disposition").split(".")
            fields, content = examples.setdefault(example_id, {}), part.get_payload(decode=True)
            if len(field) == 2 and field[0] == "attachment":
                if len(content) > 20_000_000:
                    raise Refusal(413, "Attachment too large")
                fields.setdefault("attachments", {})[field[1]] = content
            elif len(field) > 1:
                raise Refusal(422, "Invalid part name")
            else:
                self._refuse_nul(content)
                fields.update({field[0]: json.loads(content)} if field else json.loads(content))
        return examples


@pytest.fixture
def langsmith(monkeypatch):
    with FakeLangSmith() as fake:
        yield fake.configure(monkeypatch)
