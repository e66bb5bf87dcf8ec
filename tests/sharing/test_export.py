import base64
import json
import shlex
from pathlib import Path

import pytest

import mincontext
from mincontext_core.artifacts.package import Package
from mincontext_core.trace.trace import Source
from tests.sharing.cases import CAUSE, FAKE_KEY, chat, edit, package_of
from tests.support.model_server import FAILURE, SUCCESS, ModelServer, Status, fails_with, prompt_of
from tests.support.packages import DEMO_CAUSES, DEMO_TRACE, demo_model, make_reduction

LEAKY = chat(f"Be brief. With the key {FAKE_KEY} you may cancel.")


def echo(request, draw):
    """Fails with the key's sentence, which it repeats."""
    first = request["messages"][0]["content"]
    return f"{FAILURE} {first}" if "With the key" in first else SUCCESS


def exported_package():
    row = json.loads(Path("mincontext.jsonl").read_text())
    return Package.from_zip(base64.b64decode(row["metadata"]["zip_base64"]))


def test_no_removed_text_and_no_key_is_in_the_package_or_the_item(
    cli, monkeypatch, langsmith, langfuse
):
    monkeypatch.setenv("OPENAI_API_KEY", FAKE_KEY)
    with ModelServer(demo_model, max_n=10) as model:
        reduction = make_reduction(base_url=model.base_url, headers={"x-team": "header-value"})
    assert model.headers[0]["authorization"] == f"Bearer {FAKE_KEY}"
    reduction.package.write("reproducer")
    for target in ("langsmith", "langfuse", "jsonl", "promptfoo", "pytest"):
        assert cli("export", target, "reproducer").exit_code == 0
    shared = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    shared += [str(langsmith.examples), str(langfuse.items)]
    shared += [
        cli("export", name, "reproducer", "--dry-run").stdout for name in ("phoenix", "otel")
    ]

    sent, original = prompt_of(reduction.package.request), DEMO_TRACE.read_text()
    words = reduction.subject.tree.units
    phrases = {
        " ".join(line.split()[start : start + 4])
        for unit in words
        for line in unit.text.splitlines()
        for start in range(len(line.split()) - 3)
    }
    removed = [
        text for text in phrases if text in original and text not in sent and '"' not in text
    ]
    assert len(removed) > 500
    everything = "\n".join(shared)
    assert all(cause in everything for cause in DEMO_CAUSES)
    assert [text for text in (*removed, FAKE_KEY, "header-value") if text in everything] == []


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_credential_stops_the_export_and_is_not_shown(cli, langsmith, options):
    package_of(LEAKY, echo)
    result = cli("export", "langsmith", "reproducer", *options)
    assert (result.exit_code, result.stdout, langsmith.examples) == (2, "", {})
    assert "request.json, result.json, observed.jsonl" in result.stderr
    assert "--redact" in result.stderr
    assert FAKE_KEY[:10] not in result.stderr


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("request.json", lambda d: d.update(gateway={"password": "Tr0ub4dor#3"})),
        ("predicate.json", lambda d: d.update(test={"contains": FAKE_KEY})),
        ("result.json", lambda d: d.update(source={"platform": "x", "url": f"?k={FAKE_KEY}"})),
        ("manifest.json", lambda d: d.update(notes=FAKE_KEY)),
        ("observed.jsonl", lambda d: d.update(text=f"Here:\n{FAKE_KEY}")),
        ("turns.json", lambda d: d.update(results=[{"output": FAKE_KEY}])),
    ],
)
def test_every_file_is_scanned(cli, name, change):
    package_of()
    path = Path("reproducer", name)
    if name in ("turns.json", "observed.jsonl"):
        path.write_text("{}")
    edit(path, change)
    result = cli("export", "jsonl", "reproducer")
    assert (result.exit_code, f"in {name}" in result.stderr) == (2, True)


def test_credentials_can_be_allowed(cli):
    package = package_of(LEAKY, echo)
    result = cli("export", "jsonl", "reproducer", "--allow-secrets", "--json")
    assert json.loads(result.stdout)["location"] == "mincontext.jsonl"
    assert exported_package().files == package.files


def test_a_redacted_package_is_measured_again_and_consistent(cli):
    source = Source(platform="elsewhere", url=f"https://traces.test/1?token={FAKE_KEY}")
    original = package_of(LEAKY, echo, f"contains:{FAKE_KEY}", source=source)
    with ModelServer(lambda r, draw: echo(r, draw) if draw < 0.85 else SUCCESS) as model:
        options = ["--redact", "--base-url", model.base_url, "--max-choices", "1"]
        result = cli("export", "jsonl", "reproducer", *options)
        package = exported_package()
        assert (result.exit_code, model.requests) == (0, [package.request] * 30)
        assert mincontext.verify(package, connection=mincontext.Connection(base_url=model.base_url))
    assert not any(FAKE_KEY[:12].encode() in content for content in package.files.values())
    assert FAKE_KEY not in Path("mincontext.jsonl").read_text() + result.stderr
    rate, readme = package.result.rate, package.files["README.md"].decode()
    assert 20 < rate.failures < 30 == rate.samples
    assert str(rate) in readme
    assert package.result.causes[0].excerpts[0].text == "With the key REDACTED_1 you may cancel."
    assert all("REDACTED_1" in reply.text for reply in package.observed)
    assert (package.result.minimal, package.result.source.url) == (False, None)
    assert Package.read("reproducer").files == original.files


@pytest.mark.parametrize(
    ("behave", "exit_code"),
    [
        (fails_with(FAKE_KEY), 1),
        (lambda r, draw: echo(r, draw) if draw < 0.5 else SUCCESS, 1),
        (lambda *_: Status(400), 4),
    ],
)
def test_a_redacted_context_that_is_not_seen_to_fail_is_not_exported(cli, behave, exit_code):
    package_of(LEAKY, echo)
    with ModelServer(behave) as model:
        result = cli("export", "jsonl", "reproducer", "--redact", "--base-url", model.base_url)
    assert (result.exit_code, Path("mincontext.jsonl").exists()) == (exit_code, False)


def test_no_samples_are_paid_for_while_the_platform_is_down(cli, langsmith, pauses):
    package_of(LEAKY, echo)
    langsmith.fail(".*", 503)
    with ModelServer(echo) as model:
        arguments = ["export", "langsmith", "reproducer", "--redact", "--base-url", model.base_url]
        assert (cli(*arguments).exit_code, model.samples) == (4, 0)
        langsmith.recover()
        assert (cli(*arguments).exit_code, model.samples) == (0, 30)


@pytest.mark.parametrize(
    ("turn", "exit_code"), [(1, 2), ({"role": "assistant", "tool_calls": [1]}, 0)]
)
def test_a_damaged_request_gives_no_traceback(cli, turn, exit_code):
    package_of()
    edit("reproducer/request.json", lambda request: request["messages"].append(turn))
    assert cli("export", "phoenix", "reproducer", "--dry-run").exit_code == exit_code


@pytest.mark.parametrize("added", ["", "print('not ours')"])
def test_pull_replaces_a_script_that_was_edited(cli, langsmith, added):
    package_of()
    with Path("reproducer/reproduce.py").open("a") as script:
        script.write(added)
    link = mincontext.export("langsmith", "reproducer").location
    result = cli("pull", "langsmith", link, "--out", "pulled")
    assert (result.exit_code, "ours replaces it" in result.stderr) == (0, bool(added))
    assert "not ours" not in Path("pulled/reproduce.py").read_text()


def test_redacting_only_a_reply_needs_no_model():
    package = package_of(behave=fails_with(CAUSE, reply=f"{FAILURE} {FAKE_KEY}"))
    mincontext.export("jsonl", package, redact=True)
    assert exported_package().observed[0].text == f"{FAILURE} REDACTED_1"
    assert exported_package().result == package.result


def test_a_dry_run_shows_the_redacted_item_and_calls_nothing(cli, langsmith):
    package_of(LEAKY, echo)
    result = cli("export", "langsmith", "reproducer", "--redact", "--dry-run")
    assert "REDACTED_1" in json.loads(result.stdout)["input"]["messages"][0]["content"]
    assert (FAKE_KEY in result.stdout, langsmith.examples) == (False, {})


def test_an_outage_gives_a_command_that_finishes_the_export(cli, langsmith, pauses):
    package_of(folder="my bug")
    langsmith.fail("POST .*", 503, times=4)
    down = cli("export", "langsmith", "my bug", "--dataset", "late parcels")
    assert down.exit_code == 4
    program, *arguments = shlex.split(down.stderr.splitlines()[-1])
    assert (program, cli(*arguments).exit_code, len(langsmith.examples)) == ("mincontext", 0, 1)
    assert arguments[-1] == "late parcels"


@pytest.mark.parametrize(
    "arguments",
    [
        ["nowhere", "reproducer"],
        ["jsonl", "missing"],
        ["phoenix", "reproducer", "-o", "item.json"],
        ["otel", "reproducer", "-o", "span.json"],
        ["phoenix", "reproducer", "--dataset", " ", "--dry-run"],
        ["jsonl", "reproducer", "--redact", "--allow-secrets"],
        ["pytest", "reproducer", "--entrypoint", "agent:run"],
        ["jsonl", "reproducer", "-o", "request.json/below"],
    ],
)
def test_bad_usage_is_one_message(cli, arguments):
    package_of()
    result = cli("export", *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_reduce_keeps_its_package_when_a_credential_stops_the_export(cli):
    Path("request.json").write_text(json.dumps(LEAKY))
    with ModelServer(echo) as model:
        options = ["--base-url", model.base_url]
        result = cli(
            "reduce", "request.json", "-p", "contains:cancelled", "--export", "jsonl", *options
        )
        assert (result.exit_code, Path("mincontext.jsonl").exists()) == (2, False)
        [remedy] = [line for line in result.stderr.splitlines() if line.endswith("--redact")]
        assert cli(*shlex.split(remedy)[1:], *options).exit_code == 0
    assert "REDACTED_1" in str(exported_package().request)
