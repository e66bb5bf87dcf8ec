import pytest

from mincontext_core.search.found import Lesson
from mincontext_core.search.problem import Said
from mincontext_core.search.wording import WordIndex, learn
from tests.search.problems import node

PASSAGES = [
    node("a", "document", "退货期限是三十天。"),
    node("b", "document", "It is nearly there."),
]


def said(texts):
    return [Said(text, (), "", False) for text in texts]


@pytest.mark.parametrize(
    ("better", "bare", "word"),
    [
        (["It comes on Friday.", "Expect it Friday!", "Soon."], ["I cannot say."], "Friday"),
        (["In 3 days.", "It takes 3 days."], ["In a few days."], "3"),
        (["可以在三十天内退货", "期限是三十天"], ["我不知道"], "三十天"),
        (["三十天内にできます。"] * 3, ["わかりません。"], "三十天"),
        # A word that the context lacks is only the model's manner.
        (["Sorry, no information."] * 3, ["Sorry."], None),
        # The bare question gets it too, or it is the question's own.
        (["It comes on Friday."] * 3, ["It comes on Friday."], None),
        (["Your parcel."] * 3, ["Your what?"], None),
        # A common word in only most of the replies is no fact.
        (["It is nearly there.", "Nearly!", "Wait."], ["Wait."], None),
    ],
)
def test_what_is_learned_is_what_only_the_better_replies_share(better, bare, word):
    lesson = learn(said(better), [], said(bare), WordIndex(PASSAGES, "Where is my parcel?"))
    assert lesson == (word and Lesson("word", word))


def test_a_tool_that_the_bad_replies_call_too_is_no_lesson():
    better = [Said("", ("look_up", "track"), "", False)] * 3
    bad = [Said("", ("look_up", "cancel"), "", True)]
    assert learn(better, bad, [], WordIndex([], "")) == Lesson("tool", "track")


def test_a_reply_points_to_the_passages_with_its_rare_words():
    passages = [node(f"p{n}", "document", f"Orders ship daily from depot D{n}.") for n in range(9)]
    reply = Said("Your orders ship from D4.", (), "", True)
    assert WordIndex(passages, "").echoed_by(reply, frozenset(passages)) == {passages[4]}
