import json
from pathlib import Path

import pytest

from mincontext_core.artifacts.report import render_report
from mincontext_core.artifacts.report.passages import Passages
from mincontext_core.trace.trace import Source
from tests.sharing.cases import CAUSE, NOISE, QUESTION, chat, reduction_of
from tests.support.model_server import FAILURE, fails_with
from tests.support.packages import DEMO_CASSETTE, DEMO_CAUSES, DEMO_TRACE
from tests.support.reducing import written

MARKUP = "</div></title></style><script>window.ran=1</script><img src=x onerror='window.ran=1'>"


def with_result(output, arguments="{}"):
    request = chat(NOISE)
    call = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": arguments}}
    request["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": output},
    ]
    return request


def show(page, html):
    Path("report.html").write_text(html)
    page.goto(Path("report.html").absolute().as_uri())


def test_a_sentence_in_a_json_result_is_shown_in_its_place():
    output = json.dumps({"rows": [{"id": 1}, {"id": 2, "note": f"{NOISE} {CAUSE}"}]}, indent=1)
    reduction = reduction_of(with_result(output))
    passages = Passages(reduction.subject.tree, reduction.record.removed, reduction.result)
    stretches = passages.of(passages.units["result1"])
    assert "".join(each.text for each in stretches) == f"lookup()\n{output}"
    assert [each.text for each in stretches if each.fate == "cause"] == [CAUSE]
    left = "".join(each.text for each in stretches if each.fate != "removed")
    assert json.loads(left.removeprefix("lookup()")) == {"rows": [{"note": CAUSE}]}


@pytest.mark.parametrize(
    "value",
    [
        {"a": 1, "o": {"FLAG": "Some words. More words."}},
        {"a": 1, "o": {"FLAG": {"x": 1, "y": 2}, "z": 3}},
        {"a": 1, "o": {"p": {"FLAG": [1, 2]}}},
        {"o": {"FLAG": [{"x": 1}]}},
        {"FLAG": {"x": 1, "y": 2}},
    ],
)
def test_a_key_whose_value_was_emptied_is_highlighted_and_only_what_went_is_grey(value):
    reduction = reduction_of(with_result(json.dumps(value)), fails_with("FLAG"))
    passages = Passages(reduction.subject.tree, reduction.record.removed, reduction.result)
    stretches = passages.of(passages.units["result1"])
    assert any("FLAG" in each.text for each in stretches if each.fate == "cause")
    left = "".join(each.text for each in stretches if each.fate != "removed")
    assert left == f"lookup(){reduction.package.request['messages'][-1]['content']}"


def test_a_cause_in_a_calls_arguments_or_in_an_enum_is_highlighted():
    arguments = json.dumps({"order": 7, "note": CAUSE})
    schema = {"properties": {"mode": {"description": NOISE, "enum": ["destroy"]}}}
    tool = {"type": "function", "function": {"name": "lookup", "parameters": schema}}
    request = with_result("ok", arguments) | {"tools": [tool]}
    reduction = reduction_of(request, fails_with(CAUSE, "destroy"))
    passages = Passages(reduction.subject.tree, reduction.record.removed, reduction.result)
    call, tool = (passages.of(passages.units[name]) for name in ("result1", "tool1"))
    assert arguments in "".join(each.text for each in call)
    assert [each.text for each in call + tool if each.fate == "cause"] == [
        f'"note": "{CAUSE}"',
        '{"name": "lookup", "parameters": {"properties": {"mode": {"enum": ["destroy"]}}}}',
    ]


@pytest.mark.parametrize(
    ("options", "title"),
    [
        ({"max_calls": 6}, "Stopped early"),
        ({"behave": lambda *_: FAILURE}, "it fails with only the question"),
    ],
)
def test_nothing_is_highlighted_where_no_cause_was_established(options, title):
    html = render_report(reduction_of(**options))
    assert (title in html, "<mark>" in html) == (True, False)


@pytest.mark.browser
@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages"])
def test_the_demo_opens_with_its_cause_and_gains_the_controls(cli, page, api):
    cli("reduce", DEMO_TRACE, "--cassette", DEMO_CASSETTE)
    [report] = Path("results").absolute().glob("*/report.html")
    page.goto(report.as_uri())
    assert page.locator("dd.removals").count() == 0
    assert cli("explain", "reproducer", "--cassette", DEMO_CASSETTE, "--api", api).exit_code == 0
    page.reload()
    assert page.locator("#passages mark").all_inner_texts() == list(DEMO_CAUSES)
    rate = written("result.json")["rate"]
    assert f"fails {rate['failures']}/{rate['samples']}" in page.locator("#evidence").inner_text()
    assert page.locator("dd.removals blockquote").all_inner_texts()[:2] == list(DEMO_CAUSES)
    assert "Removing it cures" in page.locator("dd.removals").inner_text()
    assert page.locator("#map a").count() == 39
    assert page.locator("#search circle").count() > 5
    page.locator("#map a").first.click()
    assert page.locator("#context details[open]").count() == 1


@pytest.mark.browser
def test_markup_and_scripts_in_a_trace_stay_text(browser):
    request = with_result(f"{CAUSE[:-1]} {MARKUP}\x00") | {"model": MARKUP}
    request["messages"][0]["content"] = MARKUP
    request["messages"][1]["content"] = f"{QUESTION[:-1]} {MARKUP}"
    source = Source(platform="x", url="javascript:window.ran=1")
    behave = fails_with(CAUSE[:-1], reply=f"{MARKUP}\ud83d")
    reduction = reduction_of(request, behave, f"contains:{MARKUP}", source=source)
    # Without the policy, so that it is the escaping that is tested.
    with browser.new_context(bypass_csp=True) as context:
        page, loaded = context.new_page(), []
        page.on("request", lambda request: loaded.append(request.url))
        show(page, render_report(reduction))
        assert page.evaluate("window.ran") is None
        assert page.locator("script, img, a:not([href^='#'])").count() == 0
        assert MARKUP in page.locator("#passages mark").inner_text()
        assert page.locator(".bad_reply").inner_text() == f"{MARKUP}\\ud83d"
        assert loaded == [page.url]


@pytest.mark.browser
def test_the_policy_stops_a_script_that_got_in(page):
    show(page, render_report(reduction_of()).replace("<main>", f"<main>{MARKUP}"))
    assert (page.locator("script").count(), page.evaluate("window.ran")) == (1, None)


@pytest.mark.browser
def test_a_long_context_fits_a_phone_in_dark_mode(page):
    filler = " ".join(f"Parcel {number} is {'x' * 300}." for number in range(500))
    html = render_report(reduction_of(chat(f"{filler} {CAUSE} {filler}")))
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    show(page, html)
    cause = page.locator("#finding .cause blockquote")
    assert CAUSE in cause.inner_text() and cause.bounding_box()["y"] < 740
    page.locator("#context summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 23)"
