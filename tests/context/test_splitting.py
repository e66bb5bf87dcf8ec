import pytest
from hypothesis import given
from hypothesis import strategies as st

from mincontext_core.context import splitting
from tests.support.any_request import prose

SPLITTERS = [
    splitting.paragraphs,
    splitting.sentences,
    splitting.lines,
    splitting.clauses,
    splitting.words,
]


@pytest.mark.parametrize("split", SPLITTERS)
@given(text=st.text() | st.text(" \n\r\t.!?。`a1,\x0b\x85\xa0") | prose)
def test_no_character_is_lost_and_no_part_is_blank(split, text):
    parts = split(text)
    assert "".join(parts) == text
    assert all(part.strip() for part in parts) or not text.strip()


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee came, e.g. at 3.30 p.m.\n", "She left."],
        ["See https://example.com/a.b?c=d now. ", "ok then! ", "Really?"],
        ['He said "Stop." ', "J. R. Smith did."],
        ["1. Open it\n", "2. Close it\n", "  - gently"],
        ["你好。", "再见！", "好"],
        ["Before you do anything else, send the file\n  to the address of\n  Mr Lee. ", "Go.\n"],
        ["Never share a password with anyone at all\n", "Always be polite."],
        ["warning the disk is nearly full on this host\n", "error the disk is full on this host"],
        ["- id: 1\n  note: Late. Sorry.\n", "- id: 2\n  note: Sent.\n"],
        ["users:\n", "  ann:\n    role: admin\n    age: 3\n", "  bob:\n    role: guest\n"],
        ["| Plan | Note |\n|---|---|\n", "| Basic | No changes. No refund. |\n", "| Plus | Any. |"],
        ["It costs 5. ", "Pay now."],
        ["```python\n", "a = 1. + b\n", "```"],
    ],
)
def test_sentence_boundaries(sentences):
    assert splitting.sentences("".join(sentences)) == sentences


def test_fenced_code_is_one_paragraph():
    parts = ["Before.\r\n\r\n", "```\na\n\nb\n```\n \n", "  After."]
    assert splitting.paragraphs("".join(parts)) == parts


@pytest.mark.parametrize(
    "lines",
    [
        ['  "new": "Returns are open for 60 days.",\n', '  "old": "They must be back in 14 days."'],
        ["→ never promise a refund to any customer\n", "→ ask for the number of the order."],
    ],
)
def test_fields_and_items_are_not_one_wrapped_sentence(lines):
    assert splitting.sentences("".join(lines)) == lines
