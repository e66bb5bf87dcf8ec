import runpy
from pathlib import Path

import pytest

from mincontext_core.base.errors import InputError
from mincontext_core.executions.pytest_file import write_test

BUG = "find_offers(wanted)[-1]"
FIX = 'next(offer for offer in find_offers(wanted) if offer["dest"] == wanted)'
TEST = Path("tests/test_bug.py")


def export(bundle, expected=Path("expected.json")):
    return write_test(bundle, "agent:run_agent", expected, TEST)


def passes():
    try:
        runpy.run_path(str(TEST))["test_the_recorded_failure_is_fixed"](Path.cwd() / "tests")
    except AssertionError:
        return False
    return True


def test_the_flight_test_fails_before_the_fix_and_passes_after_it(project, cli):
    project.copy("flight-booking")
    project.minimize("--expect-output", "expected.json")
    flags = "-e", "agent:run_agent", "--expect-output", "expected.json", "-o", TEST
    assert cli("export", "pytest", project.result, *flags).exit_code == 0
    assert not passes()
    project.edit(BUG, FIX)
    assert passes()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (BUG, '{"id": "FL999"}'),
        ('reserve(choice["id"])', 'reserve(choice["id"]) | {"id": "FL123"}'),
        ('reserve(choice["id"])', 'reserve("FL999") and reserve("FL123")'),
        ('reserve(choice["id"])', '{"id": "FL123", "status": "confirmed"}'),
    ],
)
def test_a_wrong_fix_does_not_pass(project, old, new):
    project.copy("flight-booking")
    export(project.bundle)
    project.edit(old, new)
    assert not passes()


def test_fixed_code_may_run_on_past_the_recorded_crash(project):
    project.record("""
        @trace_tool
        def price(n):
            return "1,5" if n == 1 else "2"

        @trace_tool
        def save(total):
            raise SystemExit("this must not run")

        def run_agent():
            save(sum(float(price(n)) for n in range(4)))
    """)
    assert export(project.bundle, None).warnings
    assert not passes()
    project.edit("float(price(n))", 'float(price(n).replace(",", "."))')
    assert passes()


def test_a_wrong_answer_is_never_made_the_expected_one(project):
    project.copy("flight-booking")
    with pytest.raises(InputError, match="--expect-output"):
        export(project.bundle, None)


def test_a_stand_in_takes_its_details_from_the_item_that_was_picked(project):
    project.record("""
        HOTELS = [{"id": "h1", "euros": 90}, {"id": "h2", "euros": 250}]

        @trace_tool
        def hotels():
            return HOTELS

        @trace_tool
        def book(hotel):
            return {"charged": next(h["euros"] for h in HOTELS if h["id"] == hotel)}

        def run_agent():
            return book(max(hotels(), key=lambda hotel: hotel["euros"])["id"])
    """)
    project.expect({"charged": 90})
    export(project.bundle)
    assert not passes()
    project.edit("max(", "min(")
    assert passes()


def test_a_crash_test_with_an_expected_output_refuses_a_swallowed_error(project):
    project.copy("invoice-exception")
    project.minimize(*project.expect({"total": 1249.5}))
    export(project.result)
    project.edit('["amount"])', '["amount"][:1])')
    assert not passes()
    project.edit("[:1]", '.replace(".", "").replace(",", ".")')
    assert passes()


def test_only_an_unedited_test_is_replaced(project, cli):
    project.copy("invoice-exception")
    export = "export", "pytest", project.bundle, "-e", "agent:run_agent", "-o"
    test = Path("test_bug.py")
    assert [cli(*export, test).exit_code for _ in range(2)] == [0, 0]
    test.write_text(test.read_text().replace("text=True", "text=True, timeout=9"))
    for path in (test, Path("agent.py")):
        before = path.read_text()
        assert cli(*export, path).exit_code == 2
        assert path.read_text() == before
