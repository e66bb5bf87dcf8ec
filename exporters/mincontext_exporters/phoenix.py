"""Phoenix: a dataset example that holds its package, and an annotation on the span."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.trace.reply import ToolCall
from mincontext_core.trace.trace import Source
from mincontext_exporters.datasets import DatasetExporter, Stored
from mincontext_exporters.item import Item, storable
from mincontext_importers.platforms.connection import Tolerate, segment
from mincontext_importers.platforms.phoenix import links
from mincontext_importers.platforms.phoenix.client import PhoenixClient


class PhoenixExporter(DatasetExporter):
    platform = "phoenix"
    steps = (
        "open the Playground, empty the prompt, and set the experiment's \"Appended dataset "
        'messages path" to `messages`'
    )
    distortions: ClassVar = {"tools": "ignores the item's tools", "parts": "drops images and files"}

    @cached_property
    def _client(self) -> PhoenixClient:
        return PhoenixClient()

    def annotate(self, source: Source, label: str, text: str, key: str = RESULT_KEY) -> None:
        kind, target = ("span", source.call_id) if source.call_id else ("trace", source.trace_id)
        # The UI shows the lines of an explanation as one paragraph.
        text = re.sub(r"(?<![·\s])\n", " ·\n", text)
        annotation = {
            f"{kind}_id": target,
            "name": key,
            "annotator_kind": "CODE",
            "identifier": "mincontext",
            # With a score, the UI would show that in place of the label.
            "result": {"label": label, "explanation": storable(text)},
        }
        with Tolerate(404):
            path = f"/v1/{kind}_annotations"
            self._client.request("POST", path, {"sync": True}, {"data": [annotation]})
            return
        raise InputError(f"Phoenix at {self._client.ui_url} has no {kind} {target}.")

    def answer_on(self, source: Source) -> tuple[str, str] | None:
        kind, target = ("span", source.call_id) if source.call_id else ("trace", source.trace_id)
        rows = self._client.annotations(source.project_id or "", kind, [target or ""])
        answers = (row["result"] for row in rows if row["name"] == RESULT_KEY)
        return next(((each["label"], each["explanation"] or "") for each in answers), None)

    def _item(self, package: Package) -> Item:
        item = super()._item(package)
        messages = [_for_playground(message) for message in item.input.get("messages", [])]
        return replace(item, input=item.input | {"messages": messages})

    def _store(self, item: Item, dataset: str, source: Source | None) -> Exported:
        dataset_id = self._dataset_id(dataset)
        # An upsert replaces the whole example, and with it an expected output that someone wrote.
        examples = self._examples(dataset_id) if dataset_id else []
        existing = next((example for example in examples if example["id"] == item.name), {})
        item = item.over(existing.get("output"), existing.get("metadata"))
        upload = {
            # "update", and the client's create_dataset, would delete the other examples.
            "action": "append",
            "name": dataset,
            "example_ids": [item.name],
            "inputs": [item.input],
            "outputs": [item.output or {}],
            # A dataset's list shows only the start of the metadata.
            "metadata": [{"cause": item.metadata["cause"]} | item.metadata | item.inline_archive],
        }
        if source and source.call_id:
            upload["span_ids"] = [source.call_id]
        if dataset_id is None:
            upload["description"] = self.description
        reply = self._client.request("POST", "/v1/datasets/upload", {"sync": True}, upload)
        url = links.example_url(self._client.ui_url, reply["data"]["dataset_id"], item.name)
        return Exported(url, item.name)

    def _list(self, dataset: str) -> Iterator[Stored]:
        dataset_id = self._existing_dataset_id(dataset)
        return (self._stored(dataset_id, example) for example in self._examples(dataset_id))

    def _find(self, item: str, dataset: str | None) -> Stored | None:
        dataset_id, example_id = links.example(item)
        if links.node_type(example_id):
            links.refuse_if_elsewhere(item, self._client.ui_url)
        dataset_id = dataset_id or self._existing_dataset_id(dataset or Destination.dataset)
        with Tolerate(404, 422):
            for example in self._examples(dataset_id):
                if example_id in (example["id"], example.get("node_id")):
                    return self._stored(dataset_id, example)
        return None

    def _dataset_id(self, name: str) -> str | None:
        datasets = self._client.listing("/v1/datasets", name=name)
        return next((dataset["id"] for dataset in datasets if dataset["name"] == name), None)

    def _existing_dataset_id(self, name: str) -> str:
        dataset_id = self._dataset_id(name)
        if dataset_id is None:
            raise InputError(
                f"Phoenix at {self._client.ui_url} has no dataset {name!r}. ",
                advice("Name it with {dataset}."),
            )
        return dataset_id

    def _examples(self, dataset_id: str) -> list[Json]:
        reply = self._client.request("GET", f"/v1/datasets/{segment(dataset_id)}/examples")
        return self._client.connection.rows(reply["data"], "examples")

    def _stored(self, dataset_id: str, example: Json) -> Stored:
        url = links.example_url(self._client.ui_url, dataset_id, example["id"])
        return Stored(example["id"], url, example.get("metadata") or {})


def _for_playground(message: Json) -> Json:
    """The Playground takes a call's arguments as an object, and would encode text twice."""
    if not isinstance(message.get("tool_calls"), list):
        return message
    return message | {"tool_calls": [_with_parsed_arguments(c) for c in message["tool_calls"]]}


def _with_parsed_arguments(call: Any) -> Any:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return call
    parsed = ToolCall(name="", arguments=function["arguments"]).parsed_arguments
    return call | {"function": function | {"arguments": storable(parsed)}}
