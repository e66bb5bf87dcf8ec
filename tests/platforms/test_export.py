"""What holds for the datasets of all three platforms."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from mincontext_core.artifacts.exporter import Destination, Platform
from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import EndpointError, InputError
from mincontext_exporters.item import ItemMetadata
from mincontext_importers.platforms.connection import ServerConnection
from tests.platforms.targets import Langfuse, LangSmith, edited
from tests.support.packages import DEMO_CAUSES, as_pair


def test_the_item_is_the_minimal_context_and_the_trace_gets_the_finding(target, package):
    exported = target.export(package)
    assert isinstance(target.exporter, Platform)
    [about_its_tools] = exported.warnings
    assert "playground" in about_its_tools and exported.location.startswith(target.server.url)

    ((given, expected, metadata, source_call),) = target.items()
    for message in given["messages"] if target.name == "phoenix" else ():
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    assert given == {name: package.request[name] for name in ("messages", "tools")}
    assert expected == {"role": "assistant", "content": package.good_replies[0].text}
    assert source_call == target.source.call_id
    facts, result = ItemMetadata.parse(metadata, "the item"), package.result
    assert (facts.request, facts.predicate) == (package.request, package.predicate)
    assert (facts.rate, facts.before, facts.after) == (result.rate, result.before, result.after)
    assert (facts.survivors, facts.source) == (result.survivors, target.source)
    assert set(facts.cause) == set(DEMO_CAUSES)
    assert facts.fair and "Thursday" in facts.support[0] and facts.output_written_by == "model"
    assert facts.failing_reply.tool_calls[0].name == "cancel_shipment"

    ((name, label, text),) = target.annotations()
    assert (name, label) == ("mincontext_result", "reduced")
    assert all(part in text for part in (*DEMO_CAUSES, exported.location))


def test_pull_gives_the_same_bytes_by_link_and_by_id(target, package, cli):
    exported = target.export(package)
    by_id = [exported.item_id, "--dataset", target.dataset]
    for folder, arguments in {"by-link": [exported.location], "by-id": by_id}.items():
        result = cli("pull", target.name, *arguments, "--out", folder)
        assert (result.exit_code, result.stdout) == (0, f"{folder}\n"), result.stderr
        assert {file.name: file.read_bytes() for file in Path(folder).iterdir()} == package.files


def test_a_second_export_updates_ours_and_keeps_what_people_wrote(target, package):
    first = target.export(package)
    ((given, _, metadata, _),) = target.items()
    target.write(first.item_id, given, {"answer": "At the depot."}, metadata | {"owner": "Ada"})
    target.write(None, {"question": "Theirs"}, {"answer": "Kept"}, {"by": "hand"})

    rerun = edited(package, status="inconclusive", cause=[])
    assert target.export(rerun).location == first.location

    theirs, ours = sorted(target.items(), key=lambda item: "messages" in item[0])
    assert theirs[:3] == ({"question": "Theirs"}, {"answer": "Kept"}, {"by": "hand"})
    assert ours[1] == {"answer": "At the depot."}
    assert (ours[2]["owner"], ours[2]["status"], ours[2]["cause"]) == ("Ada", "inconclusive", [])
    assert [label for _, label, _ in target.annotations()] == ["inconclusive"]
    listed = {item.id: item.package for item in target.exporter.items(target.dataset)}
    assert listed.pop(first.item_id).files == rerun.files
    ((their_id, their_package),) = listed.items()
    assert their_package is None
    with pytest.raises(InputError, match="not made by mincontext"):
        target.exporter.pull(their_id, target.dataset)


def test_the_expected_output_is_the_models_good_reply_until_a_person_edits_it(target, package):
    def export(package):
        item_id = target.export(package).item_id
        ((given, output, metadata, _),) = target.items()
        return (output.get("content"), metadata.get("output_written_by")), item_id, given, metadata

    assert export(as_pair(package, "At the depot."))[0] == ("At the depot.", "model")
    assert export(as_pair(package, "In the depot."))[0] == ("In the depot.", "model")
    kept, item_id, given, metadata = export(as_pair(package, None))
    assert kept == ("In the depot.", "model")
    assert (metadata["fair"], metadata["diagnosis"], metadata["good"]) == (True, "cause", "good")
    target.write(item_id, given, {"content": "Theirs"}, metadata)
    for _ in range(2):
        assert export(as_pair(package, "At the depot."))[0] == ("Theirs", None)


class Crash(BaseException):
    pass


@pytest.mark.parametrize("after_effect", [False, True])
def test_a_crash_at_any_step_is_repaired_by_exporting_again(
    target, demo_package, monkeypatch, after_effect
):
    send = ServerConnection.handle_request

    def crash_at(step):
        steps = count()

        def handle_request(connection, request):
            if next(steps) != step:
                return send(connection, request)
            try:
                return send(connection, request) if after_effect else None
            finally:
                raise Crash

        return handle_request

    for step in count():
        for table in ("feedback", "scores", "media"):
            getattr(target.server, table, {}).clear()
        target = type(target)(target.server)
        package = edited(demo_package, source=target.source)
        with monkeypatch.context() as patch:
            patch.setattr(ServerConnection, "handle_request", crash_at(step))
            try:
                target.export(package)
                break
            except Crash:
                pass
        exported = target.export(package)
        assert (len(target.items()), len(target.annotations())) == (1, 1), step
        assert target.exporter.pull(exported.location).files == package.files, step
    assert step >= 3


def test_exports_at_the_same_moment_leave_one_item(target, package):
    with ThreadPoolExecutor(4) as pool:
        links = {exported.location for exported in pool.map(target.export, [package] * 4)}
    assert (len(links), len(target.items()), len(target.annotations())) == (1, 1, 1)


def test_one_package_can_be_in_two_datasets_and_two_in_one(target, package):
    other = edited(package, request=package.request | {"temperature": 0.1})
    exports = [(package, None), (package, target.dataset + " too"), (other, None)]
    links = [target.export(*each).location for each in exports]
    assert len(set(links)) == 3 and len(target.items()) == 2
    assert [target.exporter.pull(link).files for link in links] == [p.files for p, _ in exports]


def test_text_that_a_platform_alters_is_exact_in_the_package(target, package):
    text = "\x1b[31mred\x00 and half an emoji \ud83d"
    package = edited(package, {"model": "m", "messages": [{"role": "user", "content": text}]})
    exported = target.export(package)
    assert ["package is exact" in warning for warning in exported.warnings] == [True]
    assert target.exporter.pull(exported.location).request["messages"][0]["content"] == text


def test_another_api_becomes_chat_messages_beside_the_exact_request(target, package):
    request = {
        "model": "claude",
        "max_tokens": 9,
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": "Where is it?"},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "track", "input": {"n": 1}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Depot"}],
            },
        ],
    }
    target.export(edited(package, request, api="anthropic-messages"))
    ((given, _, metadata, _),) = target.items()
    assert [m["role"] for m in given["messages"]] == ["system", "user", "assistant", "tool"]
    arguments = given["messages"][2]["tool_calls"][0]["function"]["arguments"]
    assert (arguments if target.name == "phoenix" else json.loads(arguments)) == {"n": 1}
    assert metadata["request"] == request


def test_an_item_whose_package_was_changed_is_reported_and_not_run(target, package):
    exported = target.export(package)
    ((given, _, metadata, _),) = target.items()
    target.write(exported.item_id, given, {}, metadata | {"zip_base64": "UEs="})
    (item,) = target.exporter.items(target.dataset)
    assert item.package is None and "has changed since its export" in item.problem


def test_what_is_not_there_is_named(target, package, cli):
    with pytest.raises(InputError, match="no dataset"):
        list(target.exporter.items(target.dataset))
    target.export(package)
    result = cli("pull", target.name, "typo", "--dataset", target.dataset)
    assert result.exit_code == 2 and "no item 'typo'" in result.stderr
    assert not Path("reproducer").exists()


def test_a_trace_that_is_gone_costs_only_the_annotation(target, package):
    gone = target.source.model_copy(update={"call_id": "0" * 16, "project_id": "other"})
    exported = target.export(edited(package, source=gone))
    assert len(target.items()) == 1
    assert "got no annotation" in exported.warnings[-1]


def test_the_preview_is_what_would_be_sent_and_sends_nothing(target, package, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ServerConnection, "__post_init__", lambda _: pytest.fail("It connected"))
        preview = target.exporter.preview(package, Destination(target.dataset))
    target.export(package)
    ((given, _, metadata, _),) = target.items()
    assert preview["input"] == given
    assert preview["metadata"].items() <= metadata.items()
    assert preview["annotation"]["on"] == target.source.call_id


def test_a_package_from_another_platform_still_annotates_its_trace(
    demo_package, langsmith, langfuse, monkeypatch
):
    home, away = Langfuse(langfuse), LangSmith(langsmith)
    package = edited(demo_package, source=home.source)
    exported = away.export(package)
    assert away.items()[0][3] is None and not away.annotations()
    assert exported.location in home.annotations()[0][2]

    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    warning = away.export(package).warnings[-1]
    assert "got no annotation" in warning and "LANGFUSE_SECRET_KEY" in warning


@pytest.mark.parametrize("kind", [LangSmith, Langfuse])
@pytest.mark.parametrize(("status", "after_effect"), [(503, False), (None, True)])
def test_an_outage_from_any_step_on_is_an_error_and_a_blip_is_not(
    kind, status, after_effect, demo_package, monkeypatch, pauses, request
):
    fake_class = type(request.getfixturevalue(kind.name))
    for step in count():
        for times in (None, 1):
            with fake_class() as fake:
                target = kind(fake.configure(monkeypatch))
                package = edited(demo_package, source=target.source)
                fake.fail(status=status, skip=step, times=times, after_effect=after_effect)
                try:
                    target.export(package)
                except EndpointError:
                    assert times is None
                    fake.recover()
                    target.export(package)
                else:
                    if times is None:
                        assert step == len(fake.requests) > 5
                        return
                assert (len(target.items()), len(target.annotations())) == (1, 1)
                (item,) = target.exporter.items(target.dataset)
                assert item.package.files == package.files


def test_pull_refuses_someones_folder_and_has_a_default_one(cli, langfuse, demo_package):
    exported = Langfuse(langfuse).export(demo_package)
    Path("notes.txt").write_text("mine")
    result = cli("pull", "langfuse", exported.item_id, "--out", ".")
    assert result.exit_code == 2 and "notes.txt" in result.stderr
    assert cli("pull", "langfuse", exported.item_id).exit_code == 0
    assert Package.read("reproducer").files == demo_package.files
