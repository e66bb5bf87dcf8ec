"""What only one of the platforms does to an export."""

import pytest

from mincontext_core.base.errors import EndpointError, InputError
from mincontext_core.base.jsontext import digest
from tests.platforms.samples import asking
from tests.platforms.targets import Langfuse, LangSmith, Phoenix, edited


@pytest.fixture
def smith(langsmith, pauses):
    return LangSmith(langsmith)


@pytest.fixture
def fuse(langfuse, pauses):
    return Langfuse(langfuse)


def test_langsmith_attaches_the_package_and_does_not_extend_retention(smith, demo_package):
    package = edited(demo_package, source=smith.source)
    example = smith.server.examples[smith.export(package).item_id]
    assert example["attachments"] == {"reproducer": package.to_zip()}
    assert "zip_base64" not in example["metadata"]
    (request,) = smith.server.seen("POST .*/feedback")
    assert request.json["extend_trace_retention"] is False


def test_langsmith_keeps_attachments_that_people_added(smith, demo_package, monkeypatch):
    example = smith.server.examples[smith.export(demo_package).item_id]
    example["attachments"]["screenshot"] = b"theirs"
    update = smith.server._update_example

    def as_documented(example_id, fields):
        retained = fields.get("attachments_operations", {}).get("retain", [])
        example["attachments"] = {name: example["attachments"][name] for name in retained}
        return update(example_id, fields)

    monkeypatch.setattr(smith.server, "_update_example", as_documented)
    smith.export(demo_package)
    assert example["attachments"] == {"screenshot": b"theirs", "reproducer": demo_package.to_zip()}


def test_numbers_that_a_database_refuses_are_stored_as_text(target, demo_package):
    function = {"name": "count", "arguments": '{"ratio": NaN, "id": 99999999999999999999999}'}
    request = asking("How many?") | {
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"maximum": 2**64}}}]
    }
    request["messages"] += [
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
    ]
    package = edited(demo_package, request)
    exported = target.export(package)
    [(context, *_)] = target.items()
    assert context["tools"][0]["function"]["parameters"] == {"maximum": str(2**64)}
    assert "numbers" in exported.warnings[0]
    assert target.exporter.pull(exported.location).files == package.files


def test_an_item_says_that_its_input_is_only_the_first_turn(smith, demo_package):
    assert "only the first turn" in smith.export(edited(demo_package, turns=3)).warnings[0]


def test_the_annotation_opens_with_the_finding(target, package):
    link = target.export(package).location
    [(_, _, text)] = target.annotations()
    assert text.startswith("Cause, in document Depot delays") and "\nDataset: " in text
    assert '"' not in text.splitlines()[0]
    assert text.endswith(link)


def test_an_old_langsmith_keeps_the_package_in_the_metadata(smith, demo_package):
    smith.server.become_old()
    smith.server.multipart = False
    package = edited(demo_package, source=smith.source.model_copy(update={"project_id": None}))
    smith.export(package)
    assert smith.exporter.pull(smith.export(package).item_id).files == package.files
    assert (len(smith.items()), len(smith.annotations())) == (1, 1)


def test_langsmith_feedback_is_sent_whatever_the_sampling_rate(smith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_SAMPLING_RATE", "0")
    smith.exporter.annotate(smith.source, "over_budget", "Stopped.")
    assert smith.annotations() == [("mincontext_result", "over_budget", "Stopped.")]


def test_a_deleted_langsmith_example_can_be_exported_again(smith, demo_package):
    deleted = smith.export(demo_package).item_id
    del smith.server.examples[deleted]
    smith.server.deleted_examples.add(deleted)
    assert smith.export(demo_package).item_id == smith.export(demo_package).item_id != deleted
    assert len(smith.items()) == 1


def test_a_source_run_that_langsmith_rejects_is_left_out(smith, demo_package):
    smith.server.fail("POST .*/examples", 404, times=1)
    smith.export(edited(demo_package, source=smith.source))
    ((_, _, metadata, source_run),) = smith.items()
    assert source_run is None and metadata["source"]["call_id"] == smith.source.call_id


def test_langfuse_stores_the_package_once_and_an_unchanged_score_once(fuse, demo_package):
    package = edited(demo_package, source=fuse.source)
    fuse.export(package)
    fuse.export(package)
    assert [media["content"] for media in fuse.server.media.values()] == [package.to_zip()]
    assert len(fuse.server.seen("PUT /bucket")) == len(fuse.server.seen("POST .*/scores")) == 1


def test_langfuse_without_a_bucket_keeps_the_package_in_the_metadata(fuse, demo_package):
    fuse.server.has_bucket = False
    exported = fuse.export(demo_package)
    assert "package is in the metadata" in exported.warnings[-1]
    assert fuse.exporter.pull(exported.item_id).files == demo_package.files


def test_a_reply_that_the_langfuse_sdk_rejects_is_still_a_success(fuse, demo_package, monkeypatch):
    fuse.server.legacy = True
    item_id = fuse.export(demo_package).item_id
    del fuse.server.items[item_id]["mediaReferences"]
    monkeypatch.setattr(fuse.server.spec, "violations", lambda *_: [])
    assert fuse.export(edited(demo_package, source=None)).item_id == item_id
    assert fuse.exporter.pull(item_id).files == demo_package.files


def test_a_large_langfuse_item_sheds_its_copies_and_a_larger_one_is_named(fuse, demo_package):
    fuse.server.body_limit = 100_000
    package = edited(demo_package, asking("word " * 12_000))
    exported = fuse.export(package)
    assert "too large" in exported.warnings[0]
    assert fuse.exporter.pull(exported.item_id).files == package.files
    with pytest.raises(EndpointError, match="too large"):
        fuse.export(edited(demo_package, asking("word " * 30_000)))


def test_an_archived_langfuse_item_stays_archived_and_is_not_run(fuse, demo_package):
    fuse.server.items[fuse.export(demo_package).item_id]["status"] = "ARCHIVED"
    fuse.export(demo_package)
    assert list(fuse.exporter.items(fuse.dataset)) == []


@pytest.mark.parametrize("status", [403, None])
def test_a_bucket_out_of_reach_does_not_stop_the_export(fuse, demo_package, status):
    fuse.server.fail("PUT /bucket", status)
    exported = fuse.export(demo_package)
    assert "file storage" in exported.warnings[-1] and "s3cret" not in str(exported.warnings)
    assert fuse.exporter.pull(exported.item_id).files == demo_package.files


def test_a_renamed_langfuse_dataset_keeps_its_item_and_frees_its_name(fuse, demo_package):
    first = fuse.export(demo_package, "old").item_id
    assert first.endswith(digest("old")[:8])  # Earlier releases use this id too.
    fuse.server.rename_dataset("old", "new")
    assert fuse.export(demo_package, "new").item_id == first
    assert fuse.export(demo_package, "old").item_id == fuse.export(demo_package, "old").item_id
    assert [len([*fuse.exporter.items(name)]) for name in ("old", "new")] == [1, 1]


def test_an_unchanged_langfuse_item_adds_no_version(fuse, demo_package):
    fuse.export(demo_package)
    fuse.export(demo_package)
    assert len(fuse.server.seen("POST .*/dataset-items")) == 1


def test_a_langfuse_score_is_in_its_traces_environment(fuse):
    fuse.server.observations[fuse.source.call_id]["environment"] = "production"
    fuse.exporter.annotate(fuse.source, "reduced", "Why.")
    assert [score["environment"] for score in fuse.server.scores.values()] == ["production"]


def test_an_item_says_if_the_playground_would_change_it(target, demo_package):
    plain = asking("Where is it?")
    tools = [{"type": "function", "function": {"name": "track"}}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    for request in (plain, plain | {"tools": tools}, asking([image])):
        exported = target.export(edited(demo_package, request))
        [note] = [m.get("playground") for _, _, m, _ in target.items() if m["request"] == request]
        assert (note in exported.warnings and "does not replay truly" in note) == (request != plain)


@pytest.mark.parametrize("name", ["smith", "fuse"])
def test_the_dataset_says_how_to_run_it(name, request, demo_package):
    target = request.getfixturevalue(name)
    target.export(demo_package)
    [dataset] = target.server.datasets.values()
    assert "placeholder named `messages`" in dataset["description"]
    assert f"verify --from {target.name}" in dataset["description"]


@pytest.mark.parametrize("name", ["smith", "fuse"])
def test_items_are_listed_across_pages(name, request, demo_package):
    target = request.getfixturevalue(name)
    table = target.server.examples if name == "smith" else target.server.items
    theirs = table[target.export(demo_package).item_id] | {"metadata": None}
    table |= {str(number): theirs | {"id": str(number)} for number in range(130)}
    items = list(target.exporter.items(target.dataset))
    assert len({item.id for item in items}) == 131
    assert sum(item.package is not None for item in items) == 1


@pytest.mark.phoenix
def test_phoenixs_address_bar_names_an_example_only_on_its_own_server(phoenix, demo_package):
    target = Phoenix(phoenix)
    target.export(demo_package)
    (dataset,) = phoenix.get("/v1/datasets", name=target.dataset)
    path = f"/datasets/{dataset['id']}/examples/{phoenix.examples(target.dataset)[0]['node_id']}"
    assert target.exporter.pull(phoenix.url + path).files == demo_package.files
    with pytest.raises(InputError, match="row numbers of its own"):
        target.exporter.pull("https://other.example" + path)


@pytest.mark.phoenix
def test_without_a_span_phoenix_annotates_the_trace_once(phoenix):
    target = Phoenix(phoenix)
    source = target.source.model_copy(update={"call_id": None})
    for label in ("failed", "not_reproduced"):
        target.exporter.annotate(source, label, "Why.")
    rows = phoenix.get("/v1/projects/demo/trace_annotations", trace_ids=source.trace_id)
    assert [row["result"]["label"] for row in rows] == ["not_reproduced"]
