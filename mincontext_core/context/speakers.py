"""What a turn in the user's name is: a person's request, their answer, or a command's output.

These are guesses from wording. A turn that shows no sign of anything else counts as a request.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from mincontext_core.apis.outline import Entry


class Speech(Enum):
    REQUEST = auto()
    ANSWER = auto()
    """An assent, thanks, or a detail that the model asked for. An earlier request still stands."""
    FOLLOW_UP = auto()
    """An answer that also asks for something. It stands beside the earlier request."""
    OUTPUT = auto()
    """What a command or a tool gave back, which the agent sends in the user's name."""
    SIGNAL = auto()
    """A framework's own word or reminder."""


SHELL_PROMPT = re.compile(
    r"^(?:\(\S{1,40}\) )?(?:(?:ba|z)?sh[-\d.]*|[^\s@]++@\S{1,120}|)[$#] ?\s*\Z", re.MULTILINE
)
STOP_WORD = re.compile(r"\W*+(?:TERMINATE|STOP|DONE|FINISHED|CONTINUE)\W*+")
_REMINDER = re.compile(
    r"\s*+<system-reminder>(?:(?!</system-reminder>).)*+(?:</[\w-]+>)?\s*+", re.S
)
_CAPTIONED_OUTPUT = re.compile(
    r"\s*+(?:(?:observation|exit ?code|execution (?:result|logs?)|code output|call id)\s*:"
    r"|(?:tool|function) (?:result|output|response)s?\b|execution result of\b"
    r"|<(?:tool_(?:response|result|output)|function_results?|observation|returncode)\b"
    r"|\[[^\]\n]{1,200}\] result:)",
    re.IGNORECASE,
)
_ACTION = re.compile(
    r"^Action(?: Input)?:|</(?:execute\w*|function\w*|tool_(?:call|use)|invoke)>\s*\Z", re.MULTILINE
)
"""Only a program answers these."""
_CODE_AT_THE_END = re.compile(r"(?:```|</\w+>|\})\s*\Z")
"""A program may run this, or a person may read it."""
_PLAIN_WORD = re.compile(r"[\"'(¿¡]?[^\W\d_]+(?:['’-][^\W\d_]+)*[\"').,:;!?]*")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_WANTS = re.compile(
    r"[?？؟](?![\w=&])|\b(?:want|need|['’]d like|would (?:also )?like|instead|also|now)\b", re.I
)
_ASSENT = re.compile(
    r"\W*+(?:please\W+)?(?:(?:y|yes|yeah|yep|ok|okay|sure|alright|all right|fine|great|perfect"
    r"|correct|confirm(?:ed)?|approved?|agreed|absolutely|of course|sounds good|looks good|lgtm"
    r"|go ahead|go on|do it|proceed|continue|i (?:agree|confirm)|that(?:['’]s| is) (?:right|fine"
    r"|correct)|thanks|thank you|no|nope|bye|goodbye|ja|oui|sí|sim|да|danke|merci|gracias)"
    r"(?=\s*(?:[^\w\s]|\Z|please|do\b|go\b|for\b|with\b|and\b|that\b|thank|i\b))|好的|是的|はい)",
    re.IGNORECASE,
)
_ASKS_FOR_DETAILS = re.compile(r"\b(?:please|you) (?:provide|share)\b|\bwhat is your\b", re.I)
_ASKS = re.compile(r"[?？؟]|\bplease (?:provide|confirm|tell|share|let me know)", re.I)
_OFFERS_HELP = re.compile(
    r"\b(?:anything else|how (?:can i|i can|may i) (?:help|assist)|you need\?)", re.I
)
_DETAIL = re.compile(r"\W*+(?:(?:it|that)(?:['’]s| is)|my|the)\b|\S*[\d@]\S*\s*\Z|\S+\s*\Z", re.I)
_FAREWELL = re.compile(
    r"\b(?:(?:good)?bye|that['’]s all|thanks|thank you|(?-i:STOP|TERMINATE))\b", re.I
)
_LONGEST_ANSWER = 300
_ENDS = 200
"""How much of a turn's end is read for a sign, so that long outputs cost nothing."""


def speech_by_turn(entries: Sequence[Entry]) -> dict[int, Speech]:
    """For each turn in the user's name that has text."""
    texts: dict[tuple[int, str], list[str]] = defaultdict(list)
    for entry in entries:
        if entry.kind == "message" and entry.role in ("user", "assistant"):
            texts[entry.turn, entry.role] += [s.text for s in entry.slots if s.text.strip()]
    exchanges, said = [], ""
    for (turn, role), parts in texts.items():
        if role == "assistant":
            said = "\n".join(parts)
        elif parts:
            exchanges.append((turn, said, parts))
            said = ""
    # A program wraps every output alike, and a person seldom ends two messages in the same line.
    endings = Counter(_last_line(parts[-1]) for _, _, parts in exchanges if "\n" in parts[-1])
    return {
        turn: _speech(parts, said, is_wrapped=endings[_last_line(parts[-1])] > 1)
        for turn, said, parts in exchanges
    }


def is_farewell(text: str) -> bool:
    return len(text) <= _LONGEST_ANSWER and bool(_FAREWELL.search(text)) and "?" not in text


def _speech(parts: list[str], said: str, is_wrapped: bool) -> Speech:
    """`said` is what the model said just before, if anything."""
    spoken = [
        part for part in parts if not (_REMINDER.fullmatch(part) or STOP_WORD.fullmatch(part))
    ]
    if not spoken:
        return Speech.SIGNAL
    text = "\n".join(spoken).strip()
    if all(map(_CAPTIONED_OUTPUT.match, spoken)) or (said and _is_output(text, said, is_wrapped)):
        return Speech.OUTPUT
    return _of_a_person(text, said) if said else Speech.REQUEST


def _is_output(text: str, said: str, is_wrapped: bool) -> bool:
    if SHELL_PROMPT.search(_last_line(text)) or _ACTION.search(said):
        return True
    if not _CODE_AT_THE_END.search(said[-_ENDS:]):
        return False
    # A person who pastes an error says something before it or after it.
    lines = (text.partition("\n")[0][:_ENDS], _last_line(text))
    return not any(map(_WANTS.search, lines)) and (is_wrapped or not any(map(_is_prose, lines)))


def _is_prose(line: str) -> bool:
    words = line.split()
    plain = [word for word in words if _PLAIN_WORD.fullmatch(word)]
    is_error = re.match(r"Traceback|\w*(?:Error|Exception):", line)
    return bool(_UNSPACED_SCRIPT.search(line)) or (len(plain) > len(words) / 2 and not is_error)


def _of_a_person(text: str, said: str) -> Speech:
    closing = said[-2 * _ENDS :]
    was_asked = _ASKS.search(closing) and not _OFFERS_HELP.search(closing)
    answers = _ASSENT.match(text) or (was_asked and _DETAIL.match(text))
    if answers and len(text) <= _LONGEST_ANSWER and not _WANTS.search(text):
        return Speech.ANSWER
    # The model has not yet dealt with the earlier request if it asked for something first.
    if was_asked and (_ASKS_FOR_DETAILS.search(closing) or _ASSENT.match(text)):
        return Speech.FOLLOW_UP
    return Speech.REQUEST


def _last_line(text: str) -> str:
    return text[-_ENDS:].rstrip().rpartition("\n")[2]
