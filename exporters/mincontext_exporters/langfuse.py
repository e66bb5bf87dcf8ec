"""Langfuse: a dataset item with the package as media, and a score on the observation."""

import base64
import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import ClassVar

import httpx
from langfuse.api import CreateScoreRequest, MediaContentType, ScoreDataType

from mincontext_core.artifacts.answer import RESULT_KEY
from mincontext_core.artifacts.exporter import Exported
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest
from mincontext_core.base.records import Json
from mincontext_core.trace.trace import Source
from mincontext_exporters.datasets import ALTERED, DatasetExporter, Stored
from mincontext_exporters.item import Item, storable
from mincontext_importers.platforms.connection import Tolerate, segment
from mincontext_importers.platforms.langfuse import links
from mincontext_importers.platforms.langfuse.client import LangfuseClient

_ZIP = "application/zip"
_MEDIA_ID = re.compile(r"\|id=([^|]+)\|")
_REPEATED_TEXT = ("request", "survivors", "cause", "support", "failing_reply")
_NO_MEDIA = (
    "This Langfuse server does not store media for items, so the package is in the metadata."
)
_TOO_LARGE = "The item was too large for Langfuse, so only its package has the exact request."


class LangfuseExporter(DatasetExporter):
    platform = "langfuse"
    steps = "run a prompt experiment whose prompt is only a message placeholder named `messages`"
    distortions: ClassVar = {
        "tools": "ignores the item's tools",
        "calls": 'sends a tool call as the text "null" and its result as an assistant message',
        "parts": "sends content parts as JSON text",
    }

    @cached_property
    def _client(self) -> LangfuseClient:
        return LangfuseClient()

    def annotate(self, source: Source, label: str, text: str, key: str = RESULT_KEY) -> None:
        """A score, since a comment can be neither named nor replaced."""
        # The server takes a score for any trace id, so a wrong project would go unnoticed.
        if not source.trace_id or source.project_id not in (None, self._client.project["id"]):
            raise InputError("The trace is not in the project that the Langfuse keys belong to.")
        score = CreateScoreRequest(
            id=_score_id(source, key),
            name=key,
            value=label,
            data_type=ScoreDataType.CATEGORICAL,
            comment=storable(text),
            trace_id=source.trace_id,
            observation_id=source.call_id,
        )
        # Scores are stored by day as well as by id, so an unchanged one is not sent again.
        held = self._client.scores(source.trace_id)
        if (score.id, label, score.comment) not in map(_content_of_score, held):
            # Without its trace's environment, the score would be hidden by the UI's filter.
            environment = self._client.environment(source.trace_id)
            placed = score.model_copy(update={"environment": environment} if environment else {})
            self._client.call(lambda api: api.scores.create(request=placed))

    def answer_on(self, source: Source) -> tuple[str, str] | None:
        scores = map(_content_of_score, self._client.scores(source.trace_id or ""))
        ours = (each for each in scores if each[0] == _score_id(source, RESULT_KEY))
        return next(((str(label), str(text or "")) for _, label, text in ours), None)

    def _store(self, item: Item, dataset: str, source: Source | None) -> Exported:
        held = self._dataset(dataset)
        existing = self._earlier(item, held) if held else None
        held = held or self._client.call(
            lambda api: api.datasets.create(name=dataset, description=self.description)
        )
        # An id stays with its dataset for good, also after that was renamed or the item deleted.
        first, spare = _ids(item, held)
        with Tolerate(409):
            return self._write(item, held, existing or {"id": first}, source)
        # Or someone else was writing the same item.
        existing = self._earlier(item, held)
        return self._write(item, held, existing or {"id": spare}, source)

    def _earlier(self, item: Item, dataset: Json) -> Json | None:
        """The item as it was exported before, under this or a former name of the dataset."""
        for item_id in _ids(item, dataset):
            if (found := self._read_item(item_id)) and found["datasetId"] == dataset["id"]:
                return found
        same = (each for each in self._items(dataset["name"]) if each["id"].startswith(item.name))
        return next(same, None)

    def _write(self, item: Item, dataset: Json, existing: Json, source: Source | None) -> Exported:
        item_id, warnings = existing["id"], list[str]()
        item = item.over(existing.get("expectedOutput"), existing.get("metadata"))
        token = self._upload(item.archive, dataset["id"], item_id, warnings)
        metadata = item.metadata | ({"zip_media": token} if token else item.inline_archive)
        # Every write makes a new version of the dataset.
        held = [existing.get(name) for name in ("input", "expectedOutput", "metadata")]
        if held == [item.input, item.output, metadata]:
            return Exported(self._stored(existing).url, item_id, warnings)

        def upsert(metadata: Json) -> Json:
            reply: Json = self._client.call(
                lambda api: api.dataset_items.create(
                    dataset_name=dataset["name"],
                    id=item_id,
                    input=item.input,
                    expected_output=item.output,
                    metadata=metadata,
                    source_trace_id=source and source.trace_id,
                    source_observation_id=source and source.call_id,
                    status=existing.get("status"),
                )
            )
            return reply

        written = None
        with Tolerate(413):
            written = upsert(metadata)
        if written is None:
            written = upsert({k: v for k, v in metadata.items() if k not in _REPEATED_TEXT})
            warnings.append(_TOO_LARGE)
        if written.get("input") != item.input:
            warnings.append(ALTERED)
        return Exported(self._stored(written).url, item_id, warnings)

    def _upload(
        self, archive: bytes, dataset_id: str, item_id: str, warnings: list[str]
    ) -> str | None:
        """The token that refers to the stored zip, or None if this server cannot keep it."""
        checksum = base64.b64encode(hashlib.sha256(archive).digest()).decode()
        place = None
        # 500 is the answer of a server without a bucket. Older ones keep media only for traces.
        with Tolerate(400, 404, 500):
            place = self._client.call(
                lambda api: api.media.get_upload_url(
                    content_type=MediaContentType(_ZIP),
                    content_length=len(archive),
                    sha256hash=checksum,
                    dataset_id=dataset_id,
                    dataset_item_id=item_id,
                    field="metadata",
                )
            )
        if place is None:
            warnings.append(_NO_MEDIA)
            return None
        if url := place.get("uploadUrl"):
            headers = {"Content-Type": _ZIP}
            if not httpx.URL(url).host.endswith("storage.googleapis.com"):
                headers |= {"x-amz-checksum-sha256": checksum, "x-ms-blob-type": "BlockBlob"}
            try:
                status = self._client.connection.transfer("PUT", url, headers, archive).status_code
            except EndpointError as error:
                # The stock set-up signs its URLs for localhost, which only the server can reach.
                warnings.append(f"{error} So the package is in the item's metadata.")
                return None
            self._client.call(
                lambda api: api.media.patch(
                    place["mediaId"], uploaded_at=datetime.now(UTC), upload_http_status=status
                )
            )
        return f"@@@langfuseMedia:type={_ZIP}|id={place['mediaId']}|source=bytes@@@"

    def _list(self, dataset: str) -> Iterator[Stored]:
        if self._dataset(dataset) is None:
            name = self._client.project.get("name")
            raise InputError(f"The Langfuse project {name!r} has no dataset {dataset!r}.")
        items = self._items(dataset)
        return (self._stored(item) for item in items if item.get("status") != "ARCHIVED")

    def _items(self, dataset: str) -> Iterator[Json]:
        return self._client.numbered_pages(
            lambda api, page: api.dataset_items.list(dataset_name=dataset, page=page, limit=50)
        )

    def _find(self, item: str, dataset: str | None) -> Stored | None:
        found = self._read_item(links.item_id(item))
        return self._stored(found) if found else None

    def _attachment(self, stored: Stored) -> bytes | None:
        media_id = _MEDIA_ID.search(str(stored.metadata.get("zip_media")))
        return self._client.media(media_id[1]) if media_id else None

    def _dataset(self, name: str) -> Json | None:
        with Tolerate(404):
            return dict(self._client.call(lambda api: api.datasets.get(segment(name))))
        return None

    def _read_item(self, item_id: str) -> Json | None:
        with Tolerate(404):
            return dict(self._client.call(lambda api: api.dataset_items.get(segment(item_id))))
        return None

    def _stored(self, item: Json) -> Stored:
        client, metadata = self._client, item.get("metadata")
        url = links.item_url(client.ui_url, client.project["id"], item["datasetId"], item["id"])
        return Stored(item["id"], url, metadata if isinstance(metadata, dict) else {})


def _score_id(source: Source, key: str) -> str:
    return digest([key, source.trace_id, source.call_id])[:32]


def _ids(item: Item, dataset: Json) -> list[str]:
    """An id is unique across the project's datasets."""
    return [f"{item.name}-{digest(dataset[key])[:8]}" for key in ("name", "id")]


def _content_of_score(score: Json) -> tuple[object, object, object]:
    return score.get("id"), score.get("value"), score.get("comment")
