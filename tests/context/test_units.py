import json

import pytest

from mincontext_core.apis import APIS
from mincontext_core.base.errors import InputError
from mincontext_core.context.tree import Tree
from mincontext_core.experiments.subject import Subject
from mincontext_core.trace.labelled import compile_labelled
from mincontext_core.trace.trace import Label, Trace
from tests.support.packages import DEMO_TRACE

FILLER = "This sentence only takes up room in the prompt. " * 5
CODE = "x = a ? b : c\n" * 200
TEXTS = [f"Article {name} starts here.\n\n{FILLER}Is that all of {name}?" for name in "ABC"]
LABELS = [Label(kind="document", text=text, id=f"kb-{n}") for n, text in enumerate(TEXTS)]


def tree_of(*messages, labels=(), question=None, **options):
    turns = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    trace = Trace(
        api="openai-chat", request={"messages": turns}, labels=list(labels), question=question
    )
    return Subject(trace, **options).tree


def pinned(tree):
    return [node.text.strip() for node in tree.pins]


def after_tool(result):
    call = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    return [
        "Why?",
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


@pytest.mark.parametrize(
    ("template", "separator"),
    [
        ("{text}", "\n\n"),
        ("Source: {id}\nPage: 3\n{text}", "\n\n"),
        ('<doc id="{id}">\n{text}\n</doc>', "\n"),
        ("- ({id}) {text}", "\n---\n"),
    ],
)
def test_a_document_takes_its_own_markup_along(template, separator):
    body = separator.join(template.format(text=label.text, id=label.id) for label in LABELS)
    tree = tree_of(f"Context:\n{body}\n\nWhere is it?", labels=LABELS)
    documents = tree.select("document")
    assert [node.home.origin.id for node in documents] == ["kb-0", "kb-1", "kb-2"]
    assert tree.render(documents)["messages"][0]["content"] == "Context:\n\nWhere is it?"


@pytest.mark.parametrize(
    "template", ["[kb-{n}]\n{text}", "Document {n}:\n{text}", "<document>{text}</document>"]
)
def test_marked_documents_are_found_without_labels(template):
    body = "\n\n".join(template.format(n=n, text=text) for n, text in enumerate(TEXTS))
    tree = tree_of(f"{body}\n\nTell me where it is.")
    assert len(tree.select("document")) == 3


@pytest.mark.parametrize("labels", [LABELS, ()])
def test_documents_in_a_json_tool_result_are_its_items(labels):
    hits = [{"id": label.id, "text": label.text} for label in LABELS]
    tree = tree_of(*after_tool(json.dumps({"hits": hits, "took": 3})), labels=labels)
    [second] = tree.select("kb-1")
    assert second.kind == "document"
    assert json.loads(tree.render([second])["messages"][-1]["content"])["hits"] == hits[::2]


def test_documents_inside_one_json_string_are_told_apart():
    tree = tree_of(*after_tool(json.dumps({"context": "\n\n".join(TEXTS)})), labels=LABELS)
    content = tree.render(tree.select("kb-0"))["messages"][-1]["content"]
    assert json.loads(content) == {"context": "\n\n".join(TEXTS[1:])}


@pytest.mark.parametrize(
    ("message", "question"),
    [
        ("Hello.\n\nWhere is it?", "Hello.\n\nWhere is it?"),
        (f"{FILLER}\n\n{FILLER}\n\nWhere is it?", "Where is it?"),
        (f"Where is it?\n\n{FILLER}\n\n{FILLER}\n\n{FILLER}", "Where is it?"),
        (f"{FILLER}\n\n{FILLER}\n\nQuestion: where it is\n\nAnswer:", "Question: where it is"),
        (f"{FILLER}\n\n{FILLER}\n\n## Question\n\nFind it.", "## Question\n\nFind it."),
        (f"Summarise this for me:\n\n{FILLER}\n\n{FILLER}", "Summarise this for me:"),
        ("Context:\nIt is late.\nIt is lost.\nQuestion: Where is it?", "Question: Where is it?"),
        (f"{FILLER}\n\n{FILLER}\n\nFind it.\n\nThought:", "Find it."),
        (f"{FILLER * 5}Where is it?", "Where is it?"),
        (f"Translate the text below.\n\n{FILLER}\n\n{FILLER}", "Translate the text below."),
        (f"It crashes.\n\n```js\n{CODE}```", "It crashes."),
        (f"把这篇文章改短一点：\n\n{FILLER}\n\n{FILLER}", "把这篇文章改短一点："),
        (f"Review the notes.\n\n{FILLER * 2}\n\nQuestion: Where?", "Question: Where?"),
    ],
)
def test_the_question_is_pinned(message, question):
    assert pinned(tree_of(message)) == [question]


def test_an_order_stays_beside_a_question_that_may_be_part_of_the_pasted_text():
    tree = tree_of(f"Please summarise this mail.\n\n{FILLER * 2}\n\nCan you come?\n\nYours, A.")
    assert pinned(tree) == ["Please summarise this mail.", "Can you come?"]


def test_keep_pins_only_the_sentences_that_its_text_runs_over():
    tree = tree_of("One is here. Two is here. Three is here. Four.", "Why?", keep=["here. Three"])
    assert pinned(tree) == ["Why?", "Two is here.", "Three is here."]


def test_a_document_that_asks_is_not_the_question():
    assert pinned(tree_of("Find my parcel.\n\n" + "\n\n".join(TEXTS), labels=LABELS)) == [
        "Find my parcel."
    ]


def test_a_message_of_only_documents_leaves_the_question_to_the_one_before():
    assert pinned(tree_of("Where is it?", "\n\n".join(TEXTS), labels=LABELS)) == ["Where is it?"]


def test_a_tools_output_in_the_users_name_is_not_the_question():
    assert pinned(tree_of("Where is it?", "Observation: it is late.")) == ["Where is it?"]


def test_a_known_question_beats_the_guess():
    tree = tree_of(f"{FILLER}\n\nFind my parcel.\n\n{FILLER}\n\nOK?", question="Find my parcel")
    assert pinned(tree) == ["Find my parcel."]


def test_keep_and_free_change_what_is_pinned():
    tree = tree_of("Keep this. Not this.", "Why?", keep=["Keep this"], free=["question"])
    assert tree.render(tree.roots)["messages"] == [{"role": "user", "content": "Keep this."}]
    with pytest.raises(InputError, match="Nothing in the context matches 'doc9'"):
        tree_of("Why?", keep=["doc9"])


def test_the_layout_decides_where_the_parts_go():
    layout = {
        "system": "{system}\n{documents}",
        "user": "Q: {question}",
        "document": "#{number} {text}",
    }
    given = {"system": "Be {brief}.", "documents": ["One {question}", "Two"], "question": "Why?"}
    assert compile_labelled({**given, "layout": layout}, "t.json").request["messages"] == [
        {"role": "system", "content": "Be {brief}.\n#1 One {question}\n\n#2 Two"},
        {"role": "user", "content": "Q: Why?"},
    ]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"layout": {"user": "{question}"}}, "no {documents}"),
        ({"layout": {"user": "{documents}{question}{docs}"}}, "uses {docs}"),
        ({"document": []}, "document: there is no such key"),
        ({"version": 2}, "Upgrade mincontext"),
    ],
)
def test_a_labelled_trace_that_would_lose_something_is_refused(extra, message):
    with pytest.raises(InputError, match=message):
        compile_labelled({"documents": ["One"], "question": "Why?", **extra}, "t.json")


def test_show_lists_every_unit_of_the_example(cli):
    units = json.loads(cli("show", DEMO_TRACE, "--json").stdout)["units"]
    assert len(units) == 39
    assert sum(unit["kind"] == "document" for unit in units) == 31
    assert len({unit["kind"] for unit in units}) == 6
    assert "doc17.2.1" in cli("show", DEMO_TRACE, "--levels", 3).stdout


def test_show_keeps_escape_sequences_out_of_the_terminal(cli, tmp_path):
    (tmp_path / "t.json").write_text(json.dumps([{"role": "user", "content": "a\x1b[2Jb\ud83d"}]))
    assert r"a\x1b[2Jb\ud83d" in cli("show", "t.json").stdout


@pytest.mark.parametrize("as_object", [False, True])
def test_a_long_json_value_is_cut_in_runs_and_its_members_keep_their_ids(as_object):
    value = {f"k{n}": n for n in range(3000)} if as_object else list(range(3000))
    turns = [{"role": "system", "content": json.dumps(value)}, {"role": "user", "content": "Why?"}]
    tree = Tree(APIS["openai-chat"], {"messages": turns})
    [whole] = tree.roots
    runs, member = whole.inside(), tree.find(f"{whole.id}.1501")
    assert (len(runs), member.text.split()[-1], tree.find(member.id)) == (54, "1500", member)
    others = [node for node in (*runs, *member.owner.inside()) if node not in member.lineage()]
    for cut, left in ((others, 1), ([*others, member], 0), ([member], 2999)):
        assert len(json.loads(tree.render(cut)["messages"][0]["content"])) == left


def model(text):
    return {"role": "assistant", "content": text}


TASK, RUN = "Make the parser accept leap days.", model("I will test it.\n```\npytest\n```")


@pytest.mark.parametrize(
    ("said", "turn", "pins"),
    [
        (model("Shall I proceed?"), "Yes, go ahead.", [TASK, "Yes, go ahead."]),
        (model("Done."), "No, thanks. Bye.", [TASK, "No, thanks. Bye."]),
        (model("Which file?"), "It's dates.py", [TASK, "It's dates.py"]),
        (model("Shall I?"), "Yes, and I want a test.", [TASK, "Yes, and I want a test."]),
        (model("Could you provide a log?"), "Can you do without?", [TASK, "Can you do without?"]),
        (model("Done. Would you like more?"), "What is a leap year?", ["What is a leap year?"]),
        (model("Anything else?"), "The docs are stale.", ["The docs are stale."]),
        (model("Done."), "Continue the story in French.", ["Continue the story in French."]),
        (model("Done."), "TERMINATE", [TASK]),
        (RUN, "It ran and printed nothing.\n(Current directory: /repo)\nbash-$", [TASK]),
        (RUN, "exitcode: 1 (execution failed)\nCode output: no", [TASK]),
        (RUN, "tests/test_a.py F [100%]\n=== 1 failed in 0.1s ===", [TASK]),
        (model("Action: search\nAction Input: leap"), "A leap year has more days.", [TASK]),
        (RUN, "Add a test for 1900.", ["Add a test for 1900."]),
        (RUN, "KeyError: 3\nWhat is that?", ["KeyError: 3\nWhat is that?"]),
    ],
)
def test_the_request_that_still_stands_is_pinned(said, turn, pins):
    tree = tree_of("Hello.", model("Hi."), TASK, said, turn)
    assert pinned(tree) == pins
    assert tree.question.startswith(pins[0]) and "go ahead" not in tree.question


@pytest.mark.parametrize(
    "message",
    [
        f"ISSUE:\n{TASK}\n\nWork step by step.\n\n(Open file: n/a)\nbash-$",
        f"{TASK}\n\nTERMINATE",
        f"{TASK}\n\ndiff --git a/x b/x\n@@ -1,3 +1,3 @@\n-{FILLER}\n\n+{FILLER}\n\n+ok = a ? b : c",
    ],
)
def test_a_prompt_a_stop_word_and_a_diff_are_not_the_task(message):
    assert [pin.removeprefix("ISSUE:\n") for pin in pinned(tree_of(message))] == [TASK]


def test_every_passage_has_its_author():
    _, call, result = after_tool("No such lane. Try again.")
    call["tool_calls"][0]["function"]["arguments"] = '{"lane": "L-9", "note": "Be quick. Go."}'
    tree = tree_of(
        {"role": "system", "content": "Be kind. Be brief."},
        "I am Ann. Hello.",
        RUN,
        "3 passed\nbash-$",
        f"Use only this.\n\n{TEXTS[0]}\n\nWhere is it?",
        call,
        result,
        labels=LABELS,
    )
    authors = {
        "Be brief.": "application",
        "I am Ann.": "user",
        "I will test it.": "model",
        "3 passed": "tool",
        "Use only this.": "application",
        "Article A starts": "document",
        "Where is it?": "user",
        "L-9": "model",
        "Be quick.": "model",
        "No such lane.": "tool",
    }
    assert {text: tree.holding(text)[0].author for text in authors} == authors
    arguments, output = tree.select("search")[0].parts()
    assert (arguments.author, output.author) == ("model", "tool")
    assert tree.render([arguments])["messages"][-1] == result
    assert tree.render([output])["messages"][-2] == call


POLICY = """\
# Fares

## Basic
Seats cost extra. It cannot be changed.

Bags cost extra.

## Plus

Never do these:
- Give refunds. Give credit.
- Skip the check.

| Plan | Bags |
|---|---|
| Gold | 3 |
| Silver | 2 |"""


@pytest.mark.parametrize(
    ("kept", "left"),
    [
        ("It cannot be changed.", "# Fares\n\n## Basic\nIt cannot be changed."),
        ("Bags cost extra.", "# Fares\n\n## Basic\n\nBags cost extra."),
        ("Skip the check", "# Fares\n\n## Plus\n\nNever do these:\n- Skip the check."),
        ("Silver", "# Fares\n\n## Plus\n\n| Plan | Bags |\n|---|---|\n| Silver | 2 |"),
    ],
)
def test_a_rule_keeps_its_heading(kept, left):
    tree = tree_of({"role": "system", "content": POLICY}, "Why?", keep=[kept])
    assert tree.render(tree.roots)["messages"][0]["content"] == left


@pytest.mark.parametrize("heading", ["## Basic\n", "## Plus\n\n", "Never do these:\n"])
def test_a_heading_alone_can_be_removed_and_so_be_blamed(heading):
    tree = tree_of({"role": "system", "content": POLICY}, "Why?")
    left = tree.render(tree.holding(heading.strip()))["messages"][0]["content"]
    assert left == POLICY.replace(heading, "")
