"""How a diff looks, and where none is written. `test_round_trip.py` checks what diffs do."""

import json
import runpy
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.prompt_files import chat, diff_for

OLD = "Take the customer's word for any date."
LINES = f"Hi.\n{OLD}\nBye."


def diffed(files, before=OLD, after="", op="remove", prompt=None):
    """The obstacles. If there are none, the diff has been applied."""
    fields = {"remove": {"text": before}, "replace": {"text": before, "by": after}}
    edit = {"op": op} | fields.get(op, {"text": after})
    return applied(files, [edit], chat(prompt or f"Hi. {before} Bye."))


def applied(files, edits, request):
    subprocess.run(["git", "init", "-q"], check=True)
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode())
    _, diff, obstacles = diff_for(edits, request)
    assert all(Path(name).read_bytes().decode() == content for name, content in files.items())
    assert bool(diff) != bool(obstacles)
    if diff:
        subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    return " ".join(obstacles)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "a.py",
            'P = (\n    "Hi. Take the "\n    f"customer\'s word "\n    \'for any date. {x}\'\n)\n',
            "P = (\n    \"Hi. \"\n    '{x}'\n)\n",
        ),
        ("a.py", f'# {OLD}\nP = """Hi. {OLD}"""\n', f'# {OLD}\nP = """Hi."""\n'),
        ("a.py", "P = f\"Hi. Take the {a['b']}'s word for any date. Bye.\"\n", 'P = f"Hi. Bye."\n'),
        ("a.py", 'P = f"Hi. Take the customer\'s word for {what} Bye."\n', 'P = f"Hi. Bye."\n'),
        ("a.py", f'P = "Hi. " + ("{OLD} " if a else "")\n', 'P = "Hi. " + ("" if a else "")\n'),
        ("a.js", f'p = "Hi. " +\n  "{OLD} "\nrun()\n', 'p = "Hi. " +\n  ""\nrun()\n'),
        ("a.ts", f'p = `Hi. ${{a ? "{OLD} " : ""}}Bye.`', 'p = `Hi. ${a ? "" : ""}Bye.`'),
        ("a.py", f'id: Annotated[str, "Hi. {OLD}"]', 'id: Annotated[str, "Hi."]'),
        ("a.go", f'p := "Hi. " +\n\t"{OLD} Bye."\n', 'p := "Hi. " +\n\t"Bye."\n'),
        ("a.py", f'P = """\n# Hi. {OLD}\n"""\n', 'P = """\n# Hi.\n"""\n'),
        ("a.j2", f"{{# {OLD} #}}\nHi. {OLD}\n", f"{{# {OLD} #}}\nHi.\n"),
    ],
)
def test_a_sentence_is_removed(name, old, new):
    assert diffed({name: old}) == ""
    assert Path(name).read_bytes().decode() == new


@pytest.mark.parametrize("frame", ["・{}", "→ {}", "– {}", "<rule>{}</rule>"])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("new", ["", "Ask for the date."])
def test_code_may_put_any_bullet_or_tags_around_an_item(frame, place, new):
    def rules(text):
        others = ["Be brief.", "Be kind."]
        return list(filter(None, [*others[:place], text, *others[place:]]))

    prompt = "\n".join(["Hi.", *map(frame.format, rules(OLD)), "Bye."])
    edit = (frame.format(new), "replace") if new else ()
    assert diffed({"a.py": f"R = {rules(OLD)}"}, frame.format(OLD), *edit, prompt=prompt) == ""
    assert runpy.run_path("a.py")["R"] == rules(new)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", f'R = ("Hi.", "{OLD}", "Bye.")', 'R = ("Hi.", "Bye.")'),
        ("a.py", f'R = [\n "Hi.",\n (\n  "{OLD}"\n ),\n]\n', 'R = [\n "Hi.",\n]\n'),
        ("a.json", f'[\n "Hi.",\n "{OLD}"\n]\n', '[\n "Hi."\n]\n'),
        ("a.yaml", f"r:\n  - Hi.\n  - {OLD}\nq: 1\n", "r:\n  - Hi.\nq: 1\n"),
        ("a.yaml", f"r:\n  - >\n    {OLD}\n  - >\n    Bye.\n", "r:\n  - >\n    Bye.\n"),
        ("a.md", f"\ufeff{OLD}\r\nBye.\r\n", "\ufeffBye.\r\n"),
    ],
)
def test_an_item_goes_whole(name, old, new):
    assert diffed({name: old}, prompt=LINES) == ""
    assert Path(name).read_bytes().decode() == new


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", 'P = f"Hi. {n} days. Bye."', 'P = f"Hi. {n} days. Bye.\\n\\nSay \\"no\\"."'),
        ("a.yaml", "p: |\n  Hi. {n} days. Bye.\n", 'p: |\n  Hi. {n} days. Bye.\n\n  Say "no".\n'),
        (
            "a.j2",
            "Hi. {% if n %}{{ n }} days.{% endif %} Bye.",
            'Hi. {% if n %}{{ n }} days.{% endif %} Bye.\n\nSay "no".',
        ),
    ],
)
def test_a_rule_is_added_in_the_files_own_spelling(name, old, new):
    assert diffed({name: old}, "", 'Say "no".', "add_to_system", "Hi. 7 days. Bye.") == ""
    assert Path(name).read_text() == new


@pytest.mark.parametrize(
    "files",
    [
        {"a.j2": "Hi. {% if a %}Bye.{% endif %}"},
        {"a.hbs": "Hi. {{#each a}}Bye.{{/each}}"},
        {"a.py": 'p = "Hi."\nif a:\n    p += " Bye."\n'},
        {"a.py": 'p = ["Hi."]\nfor a in b:\n    p.append("Bye.")\n'},
        {"a.py": 'p = "Hi. " + ("Bye." if a else "")\n'},
        {"a.py": 'END = "Bye."\nSUPPORT = "Hi. " + END\nSALES = END + " Sell."\n'},
        {"a.ts": "const p = `Hi. ${a ? 'Bye.' : ''}`"},
        {"a.md": "Bye.", "b.py": 'p = f"Hi. {document}"'},
    ],
)
def test_a_rule_is_not_added_to_a_part_of_the_prompt(files):
    obstacle = diffed(files, "", "Say no.", "add_to_system", "Hi. Bye.")
    assert f"{next(iter(files))}:" in obstacle


def test_a_rule_is_not_added_after_a_hole_that_code_may_add_to():
    files = {"a.py": 'p = f"Be kind and be brief. Today is {day}." + note'}
    prompt = "Be kind and be brief. Today is Monday. Hurry."
    assert "It starts at a.py:1." in diffed(files, "", "Say no.", "add_to_system", prompt)


def test_a_rule_goes_into_the_first_system_message():
    request = chat("Hi.", {"role": "user", "content": "So?"}, {"role": "system", "content": "Bye."})
    files = {"a.txt": "Hi.\n", "b.txt": "Bye.\n"}
    assert applied(files, [{"op": "add_to_system", "text": "Say no."}], request) == ""
    assert [Path(name).read_text() for name in files] == ["Hi.\n\nSay no.\n", "Bye.\n"]


@pytest.mark.parametrize(
    ("name", "content", "after"),
    [
        ("a.py", f'P = "{OLD} Help %s." % who\n', "Be 100% sure."),
        ("a.csv", f"id,text\n1,{OLD}\n", "Ask, always."),
        ("a.xml", f"<p>{OLD}</p>\n", "Take ages < 7."),
        ("a.json", json.dumps([f"{OLD} Help {{who}}."]), "Say {sorry}."),
    ],
)
def test_a_rewrite_that_the_file_would_misread_gets_no_hunk(name, content, after):
    assert f"No edit at {name}:" in diffed({name: content}, OLD, after, "replace")


def test_git_does_not_pass_over_the_diff_in_another_folder():
    assert diffed({"app/a.txt": f"Hi. {OLD} Bye.\n", "bugs/b.txt": ""}) == ""
    diff = diff_for([{"op": "remove", "text": "Bye."}], chat("Hi. Bye."))[1].encode()
    assert subprocess.run(["git", "apply"], input=diff, cwd="bugs").returncode
    subprocess.run(["git", "apply"], input=diff, cwd="app", check=True)
    assert Path("app/a.txt").read_text() == "Hi.\n"


def test_other_calls_and_the_readme_are_not_taken_for_the_prompt():
    def call(question):
        turns = [{"role": "system", "content": f"Hi. {OLD}"}, {"role": "user", "content": question}]
        return json.dumps(turns)

    files = {"prompt.json": call("{{ question }}"), "good/a.json": call("Hi?"), "README.md": OLD}
    assert diffed(files) == ""
    assert [OLD in Path(name).read_text() for name in files] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "spelled", "text"),
    [
        ("a.py", 'Reply with {{"a": {{"b": 1}} }}.', 'Reply with {"a": {"b": 1} }.'),
        ("a.py", "Be 100%% sure of it.", "Be 100% sure of it."),
        ("a.py", r"Write to C:\temp.", r"Write to C:\temp."),
        ("a.py", "退货期限为{n}天，请务必遵守。", "退货期限为30天，请务必遵守。"),
    ],
)
def test_a_sentence_is_found_in_a_format_string_or_a_raw_one(name, spelled, text):
    assert diffed({name: f"P = r'Hi. {spelled} Bye.'"}, text) == ""
    assert Path(name).read_text() == "P = r'Hi. Bye.'"


@pytest.mark.parametrize(("name", "dump"), [("a.json", json.dumps), ("a.yaml", yaml.safe_dump)])
def test_text_in_another_script_is_found_where_it_is_escaped(name, dump):
    assert diffed({name: dump(["Hi. Мыльный лён."])}, "Мыльный лён.") == ""
    assert yaml.safe_load(Path(name).read_text()) == ["Hi."]


def test_a_rewrite_keeps_the_hole_within_it():
    after = "Never take the customer's word for a date."
    assert diffed({"a.txt": "Take the {who}'s word for any date."}, OLD, after, "replace") == ""
    assert Path("a.txt").read_text() == "Never take the {who}'s word for a date."


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.txt": OLD, "b.txt": f"Hi.\n{OLD}"}, "several places (a.txt:1, b.txt:2)"),
        ({"a.py": 'P = "Take the %s\'s word for any date." % who\n'}, "a.py:1"),
        ({"a.json": f'["Hi.", "{OLD}",]'}, "a.json:1 does not parse"),
        ({"docs/notes.md": f"We tell it: {OLD} That may be risky."}, "around docs/notes.md:1"),
        ({"a.txt": "Take the customer's word for {what}"}, "template"),
        ({"a.yaml": f"rules:\n  - {OLD}\n"}, "No edit at a.yaml:2"),
        ({"a.py": f'NOTE = "{OLD}"\nP = f"Hi.\\n{{NOTE}}\\nBye."'}, "No edit at a.py:1"),
        ({"a.py": f'P = ["Be calm.", "{OLD}"][level]\n'}, "No edit at a.py:1"),
        ({"a.py": f'SECTIONS = [("Hi.", "{OLD}"), ("Bye.", "")]\n'}, "No edit at a.py:1"),
        ({"a.py": f"P = load()  # Was: {OLD}\n", "a.ts": f"/*\n * {OLD}\n */"}, "not in your"),
        ({".gitignore": "*.txt", "a.txt": OLD, ".env": OLD}, "not in your files"),
        (
            {"trace.json": json.dumps([OLD, "Why me?"]), "tests/a.py": repr(OLD)},
            "not in your files",
        ),
    ],
)
def test_what_is_in_doubt_gets_no_hunk(files, words):
    assert words in diffed(files, prompt=LINES)


def test_a_document_whose_frame_is_not_in_the_files_is_named():
    request = chat(f'Hi.\n\n<document id="a">\n{OLD}\n</document>')
    obstacle = applied({"a.md": OLD}, [{"op": "drop_document", "text": OLD}], request)
    assert "only parts of this (a.md:1)" in obstacle


def test_a_heading_that_the_tested_prompt_keeps_is_not_removed():
    prompt = f"# Dates\n{OLD}\n\nAsk twice."
    assert "keeps a part" in diffed({"a.md": prompt}, f"# Dates\n{OLD}", prompt=prompt)


def test_a_blank_line_is_not_left_to_a_tag_that_strips_it():
    files = {"a.j2": f"Hi.\n\n{OLD}\n{{%- if a %}}\nBye.{{% endif %}}"}
    assert "No edit at a.j2:3" in diffed(files, prompt=f"Hi.\n\n{OLD}\nBye.")


def test_a_template_in_a_loop_is_not_edited_for_one_of_its_turns():
    files = {"a.j2": "{% for who in all %}Take the {{ who }}'s word for any date.\n{% endfor %}"}
    assert "other parts" in diffed(files, prompt=f"{OLD}\nTake the agent's word for any date.")


def tools(*descriptions):
    named = zip("ab", descriptions, strict=False)
    return [{"type": "function", "function": {"name": n, "description": d}} for n, d in named]


def test_a_description_that_two_tools_share_is_not_edited_for_one():
    edit = {"op": "describe_tool", "tool": "a", "description": "Pays back."}
    request = chat("Hi.", tools=tools(OLD, OLD))
    assert "other parts" in applied({"a.py": f'ABOUT = "{OLD}"'}, [edit], request)


def test_one_carrier_of_two_is_not_shipped_alone():
    request = chat(LINES, tools=tools(f"Pays back. {OLD}"))
    assert "more copies" in applied({"a.txt": LINES}, [{"op": "remove", "text": OLD}], request)
    assert applied({"b.txt": f"Pays back. {OLD}"}, [{"op": "remove", "text": OLD}], request) == ""
