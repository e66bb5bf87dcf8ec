"""The three platforms behind one face, read without our exporters."""

import secrets

from mincontext_core.artifacts.exporter import Destination
from mincontext_core.artifacts.package import Package
from mincontext_core.base import plugins
from mincontext_core.base.jsontext import to_file_bytes
from mincontext_core.trace.trace import Source
from mincontext_importers.platforms.langfuse.client import LangfuseClient
from mincontext_importers.platforms.langsmith.client import LangSmithClient
from tests.platforms.samples import COMPLETION, MESSAGE, REQUEST


def edited(package, request=None, **result):
    """`package` with another request, or other fields in its result."""
    files = {
        "request.json": to_file_bytes(request or package.request),
        "result.json": to_file_bytes(package.result.model_copy(update=result).as_json()),
    }
    return Package(package.files | files)


class Target:
    """Holds one traced call, and names a dataset that does not exist yet."""

    def __init__(self, server):
        self.server, self.dataset = server, f"bugs/shop {secrets.token_hex(4)}"
        self.source = Source(platform=self.name, **self.trace())

    @property
    def exporter(self):
        return plugins.load("exporters", self.name)()

    def export(self, package, dataset=None):
        return self.exporter.export(package, Destination(dataset or self.dataset))


class LangSmith(Target):
    name = "langsmith"

    def trace(self):
        run = self.server.runs[self.server.add_call(REQUEST, COMPLETION)]
        return {"call_id": run["id"], "trace_id": run["trace_id"], "project_id": run["session_id"]}

    def items(self):
        return [
            (row["inputs"], row["outputs"], row["metadata"], row["source_run_id"])
            for row in self.server.examples.values()
            if self.server.datasets[row["dataset_id"]]["name"] == self.dataset
        ]

    def annotations(self):
        return [(row["key"], row["value"], row["comment"]) for row in self.server.feedback.values()]

    def write(self, item_id, input, output, metadata):
        with LangSmithClient().sdk() as sdk:
            if item_id:
                sdk.update_example(item_id, outputs=output, metadata=metadata)
            else:
                sdk.create_example(
                    input, dataset_name=self.dataset, reference_outputs=output, metadata=metadata
                )


class Langfuse(Target):
    name = "langfuse"

    def trace(self):
        row = self.server.observations[self.server.add_call(REQUEST, MESSAGE)]
        return {"call_id": row["id"], "trace_id": row["traceId"], "project_id": row["projectId"]}

    def items(self):
        return [
            (row["input"], row["expectedOutput"], row["metadata"], row["sourceObservationId"])
            for row in self.server.items.values()
            if row["datasetName"] == self.dataset
        ]

    def annotations(self):
        return [(row["name"], row["value"], row["comment"]) for row in self.server.scores.values()]

    def write(self, item_id, input, output, metadata):
        fields = {"id": item_id, "input": input, "expected_output": output, "metadata": metadata}
        LangfuseClient().call(
            lambda api: api.dataset_items.create(dataset_name=self.dataset, **fields)
        )


class Phoenix(Target):
    name = "phoenix"

    def trace(self):
        context = self.server.add_call(REQUEST, COMPLETION)["context"]
        return {"call_id": context["span_id"], "trace_id": context["trace_id"]}

    def items(self):
        return [
            (row["input"], row["output"], row["metadata"], (row["source"] or {}).get("span_id"))
            for row in self.server.examples(self.dataset)
        ]

    def annotations(self):
        return [
            (row["name"], row["result"]["label"], row["result"]["explanation"])
            for row in self.server.annotations(self.source.call_id)
        ]

    def write(self, item_id, input, output, metadata):
        columns = {"inputs": [input], "outputs": [output], "metadata": [metadata]}
        upload = {"action": "append", "name": self.dataset, "example_ids": [item_id or "theirs"]}
        self.server.post("/v1/datasets/upload?sync=true", upload | columns)
