import json
from pathlib import Path

import pytest

from mincontext_core.executions.signature import message_pattern

SIDE_EFFECTS = """
    def touch(name):
        with open("ran", "a") as file:
            file.write(name + " ")

    @trace_tool
    def names():
        touch("names")
        return ["a", "b", "c"]

    @trace_tool
    def convert(text):
        touch("convert")
        return text

    @trace_tool
    def store(items):
        touch(f"store:{len(items)}")
        return convert("x")

    def run_agent():
        return int(store(names()))

    def derive(name, arguments):
        return "y" if name == "store" else NotImplemented
"""


@pytest.fixture
def ran(project):
    project.record(SIDE_EFFECTS)
    Path("ran").write_text("")
    return lambda: set(Path("ran").read_text().split())


def replay(project, *flags, **options):
    return json.loads(project.run("replay", "--json", *flags, **options).stdout)


def test_frozen_runs_no_tool(project, ran):
    done = project.run("replay")
    assert done.exit_code == 0 and "Raised ValueError" in done.stdout
    assert ran() == set()


def test_live_runs_only_the_named_tool_and_never_on_a_cut_input(project, ran):
    result = project.minimize("--mode", "live", "--allow-live-tool", "store")
    assert ran() == {"store:3"}
    assert [call["name"] for call in result["calls"]] == ["names", "store", "convert"]


def test_forbidden_fails_on_the_first_call(project, ran):
    done = project.run("minimize", "--mode", "forbidden")
    assert done.exit_code == 2 and "names({})" in done.stderr
    assert ran() == set()


def test_manual_asks_once_about_each_call(project, ran):
    result = project.minimize("--mode", "manual", input="y\nl\ny\n")
    assert result["status"] == "reduced"
    assert ran() == {"store:3"}


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_manual_stops_without_approval(project, ran, typed):
    done = project.run("replay", "--mode", "manual", input=typed)
    assert done.exit_code == 2 and "did not approve" in done.stderr


def test_derived_answers_are_written_into_the_result(project, ran):
    result = project.minimize("--mode", "derived", "--derive", "agent:derive")
    assert "'y'" in result["failure"]["exception"]
    assert project.run("replay", bundle=project.result).exit_code == 0
    assert ran() == set()


def test_a_call_in_a_thread_does_not_really_run(project, ran):
    project.edit("store(names())", "store(ThreadPoolExecutor().submit(names).result())")
    project.edit("def touch", "from concurrent.futures import ThreadPoolExecutor\ndef touch")
    assert replay(project)["as_recorded"]
    assert ran() == set()


def test_a_recorded_policy_is_obeyed(project):
    project.record("""
        @trace_tool(replay_policy="forbidden")
        def pay():
            return 1

        def run_agent():
            return pay()
    """)
    done = project.run("replay", "--mode", "live", "--allow-live-tool", "pay")
    assert done.exit_code == 2 and "replay_policy" in done.stderr


def test_recorded_errors_reach_the_agents_own_handlers(project):
    project.record("""
        import urllib.error

        class Unavailable(OSError):
            def __init__(self, status, url):
                super().__init__(f"HTTP {status} from {url}")

        @trace_tool
        def fail(n):
            errors = [Unavailable(503, "/a"), KeyError("k"), urllib.error.URLError("down")]
            raise errors[n]

        @trace_tool
        async def slow():
            await asyncio.sleep(9)

        async def run_agent():
            seen = []
            for n, kind in enumerate([Unavailable, LookupError, urllib.error.URLError]):
                try:
                    fail(n)
                except kind as error:
                    seen.append(f"{type(error).__name__} {error}")
            try:
                llm_request(model="m", input="hi", call=lambda: 1 / 0)
            except ArithmeticError:
                seen.append("model")
            try:
                await asyncio.wait_for(slow(), 0.01)
            except TimeoutError:
                return seen
    """)
    assert replay(project)["output"] == [
        "Unavailable HTTP 503 from /a",
        "KeyError 'k'",
        "URLError <urlopen error down>",
        "model",
    ]


def test_an_entrypoint_that_records_leaves_the_bundle_alone(project):
    project.copy("invoice-exception")
    project.edit('if __name__ == "__main__":', "def main():")
    before = (project.bundle / "events.jsonl").read_bytes()
    assert project.run("replay", "-e", "agent.py:main").exit_code == 0
    assert (project.bundle / "events.jsonl").read_bytes() == before


def test_a_fixed_run_does_not_end_as_recorded(project):
    project.copy("invoice-exception")
    project.edit('["amount"])', '["amount"].replace(".", "").replace(",", "."))')
    assert project.run("replay").exit_code == 1
    assert project.run("replay", *project.expect({"total": 1249.5})).exit_code == 0


def test_the_death_of_the_process_is_a_failure(project):
    project.record(SIDE_EFFECTS)
    project.edit("return int(store(names()))", 'return "b" in names() and os._exit(7)')
    result = project.minimize()
    assert result["failure"] == {"exception": "ProcessExit: exit status 7"}
    assert result["calls"][0]["output"] == ["b"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-e", "agent"], "MODULE:FUNCTION"),
        (["-e", "nowhere:run"], "No module named 'nowhere'"),
        (["-e", "agent:fetch_invoice"], "needs arguments"),
        (["--mode", "live"], "--allow-live-tool"),
        (["--derive", "agent:f"], "--mode derived"),
        (["--expect-output", "agent.py"], "not valid JSON"),
    ],
)
def test_bad_usage_gets_one_message(project, flags, message):
    project.copy("invoice-exception")
    done = project.run("replay", *flags)
    assert done.exit_code == 2 and message in done.stderr


def test_a_missing_stepfork_names_what_to_install(project, monkeypatch):
    project.copy("invoice-exception")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "mincontext[stepfork]" in project.run("replay").stderr


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("row 37 of 50 has no price", "row 1 of 1 has no price", True),
        ("bad <Order at 0x7f3a2c001230>", "bad <Order at 0x7f3a2c009990>", True),
        ("items.37.price\n  Field required", "items.0.price\n  Field required", True),
        ("1 of 50 invoices failed", "1 of 1 invoices failed", True),
        ("1 out of 50 failed", "1 out of 2 failed", True),
        ("1 of 50 invoices failed", "50 of 50 invoices failed", False),
        ("expected 3 fields, got 2", "expected 3 fields, got 0", False),
        ("invalid flight ID FL456", "invalid flight ID FL123", False),
        ("'email'", "'id'", False),
    ],
)
def test_messages_match_up_to_positions_and_addresses(first, second, same):
    assert (message_pattern(first) == message_pattern(second)) is same
